"""Python's values, data frames and streams on their way into a table, and out of it."""

import enum
import random
import sqlite3
import uuid
from collections import UserDict
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fragmenta

NINE, UTC, OSLO = datetime(2024, 1, 2, 9), timezone.utc, ZoneInfo("Europe/Oslo")
NANO = pd.Timestamp("2024-01-02 09:00:00.000000001")
ID = uuid.UUID(int=7)
POINT = pa.struct({"x": pa.int64(), "y": pa.int64()})
COLOUR = enum.Enum("Colour", {"RED": "red"}, type=str)

KEPT = [
    (pa.int64(), [2**53 + 1, 2.0, Decimal(3), np.uint8(4), pd.NA], [2**53 + 1, 2, 3, 4, None]),
    (pa.uint64(), [2**64 - 1, 0], None),
    (pa.float64(), [2**70, Decimal("0.1"), np.float32(0.5)], [2.0**70, 0.1, 0.5]),
    (pa.list_(pa.float32(), 2), [[0.1, 1], np.array([2, 3]), None], [[float(np.float32(0.1)), 1], [2, 3], None]),
    (pa.decimal128(38, 2), [10**30, 0.1, Decimal("1E+3")], [10**30, Decimal("0.1"), 1000]),
    (pa.timestamp("us"), [date(2024, 1, 1), NINE, pd.NaT], [datetime(2024, 1, 1), NINE, None]),
    (pa.timestamp("ns"), [NINE, NANO, np.datetime64("NaT"), np.datetime64("2024-01-02T09")], [NINE, NANO, None, NINE]),
    (pa.timestamp("us", "UTC"), [NINE.replace(tzinfo=OSLO), NINE.replace(tzinfo=UTC)], None),
    (pa.duration("ns"), [timedelta(1), pd.Timedelta(1)], None),
    (pa.string(), ["a", float("nan"), np.str_("b"), COLOUR.RED, pa.scalar("c")], ["a", None, "b", "red", "c"]),
    (pa.uuid(), [ID, str(ID)], [ID, ID]),
    (
        POINT,
        [{"x": 1}, {"Y": 2**53 + 1, "x": 2.0}, {}],
        [{"x": 1, "y": None}, {"x": 2, "y": 2**53 + 1}, {"x": None, "y": None}],
    ),
    (pa.map_(pa.string(), pa.int64()), [{"a": 1}, [("b", None)], {}, None], [[("a", 1)], [("b", None)], [], None]),
]
REFUSED = [
    (pa.int64(), [1, 2.5]),
    (pa.int64(), [1, True]),
    (pa.int64(), [2**64]),
    (pa.int64(), [1, float("nan")]),
    (pa.float64(), [1.5, True]),
    (pa.float64(), [0.5, 2**53 + 1]),
    (pa.float32(), [1e60]),
    (pa.decimal128(5, 2), [Decimal("1.005")]),
    (pa.decimal128(5, 2), [Decimal("NaN")]),
    (pa.date32(), [date(2024, 1, 1), NINE]),
    (pa.timestamp("us"), [NINE, NANO]),
    (pa.timestamp("us"), [NINE, 5]),
    (pa.timestamp("us"), [NINE.replace(tzinfo=UTC), NINE.replace(tzinfo=OSLO)]),
    (pa.timestamp("us", "UTC"), [NINE, NINE.replace(tzinfo=OSLO)]),
    (pa.timestamp("us", "Europe/Oslo"), [NINE]),
    (pa.time64("us"), [time(9, tzinfo=UTC)]),
    (pa.string(), ["a", b"b"]),
    (pa.string(), ["\ud800"]),
    (pa.string(), [object()]),
    (pa.list_(pa.string()), ["ab"]),
    (POINT, [{"x": 1}, {"z": None}]),
    (pa.map_(pa.string(), pa.int64()), [{None: 1}]),
]


def shapes(values):
    return [{"c": values}, [{"c": value} for value in values], pd.DataFrame({"c": pd.Series(values, dtype=object)})]


def column(table, name="c"):
    return table.scan().to_arrow()[name].to_pylist()


@pytest.mark.parametrize(("kind", "values", "wanted"), KEPT)
def test_mixed_values_are_kept(db, kind, values, wanted):
    table = db.create_table("t", pa.schema({"c": kind}))
    for rows in shapes(values):
        table.append(rows)
    assert column(table) == (wanted or values) * 3


@pytest.mark.parametrize(("kind", "values"), REFUSED)
def test_a_value_that_would_change_is_refused(db, kind, values):
    table = db.create_table("t", pa.schema({"c": kind}))
    for rows in shapes(values)[:2]:
        with pytest.raises(fragmenta.InvalidInputError, match="column 'c'"):
            table.append(rows)


def test_columns_of_numpy_and_polars(db):
    table = db.create_table("t", {"c": np.array(["a\0b"]), "v": np.ones((1, 2), np.float32), "id": [ID]})
    table.append(pl.DataFrame({"id": pl.Series([ID], dtype=pl.Object)}))
    assert table.scan().to_pylist() == [{"c": "a\0b", "v": [1, 1], "id": ID}, {"c": None, "v": None, "id": ID}]
    for rows in {"c": "abc"}, {"c": ["a"], "v": []}, [{"c": "a"}, None], {"c\0d": ["a"]}:
        with pytest.raises(fragmenta.InvalidInputError):
            table.append(rows)


def test_a_column_of_none_takes_text_and_categories_claim_no_order(db):
    levels = pd.Categorical(["high"], ["low", "high"], ordered=True)
    table = db.create_table("t", pd.DataFrame({"c": [None], "level": levels}))
    table.append({"c": ["late"]})
    assert (column(table), table.schema.field("level").type.ordered) == ([None, "late"], False)
    db.sql("CREATE TABLE u AS SELECT NULL AS c; INSERT INTO u VALUES ('late')")
    assert column(db.table("u")) == [None, "late"]


def test_a_pandas_index_is_data_unless_it_numbers_the_rows(db):
    frame = pd.DataFrame({"c": [1]}, index=[NINE])
    assert db.create_table("t", frame).scan().to_pylist() == [{"c": 1, "index": NINE}]
    table = db.create_table("u", frame.set_index("c", drop=False))
    assert table.schema.names == ["c"]
    with pytest.raises(fragmenta.InvalidInputError, match="index"):
        table.append(frame)


def test_each_batch_is_pulled_here_validated_and_matched_by_name(db):
    cursor = sqlite3.connect(":memory:").execute("VALUES (1), (2.0)")
    batches = (pa.table({"c": [n], "s": ["x"]} if n == 1 else {"s": ["x"], "c": [n]}) for (n,) in cursor)
    table = db.create_table("t", batches)
    assert table.scan().to_pylist() == [{"c": 1, "s": "x"}, {"c": 2, "s": "x"}]
    with pytest.raises(fragmenta.InvalidInputError, match="column 's' is not valid"):
        table.append({"s": pa.array([b"caf\xe9"]).view(pa.string())})
    assert table.version == 1


def test_an_upsert_sets_only_the_cells_that_each_dict_names(db):
    table = db.create_table("t", {"id": [1, 2], "label": ["nut", "bolt"], "stock": [40, 50]}, partition_by="label")
    rows = [{"id": 1, "stock": 41}, {"id": 2, "label": "screw"}, {"id": 3, "stock": 1}, {"label": "pin", "id": 3}]
    assert table.upsert(rows, "id") == fragmenta.Written(2, 1, 2, 0)
    found = [tuple(row.values()) for row in table.scan(order_by="id").to_pylist()]
    assert found == [(1, "nut", 41), (2, "screw", 50), (3, "pin", 1)]


def test_a_functions_values_are_converted_as_a_write_is(db):
    table = db.create_table("t", {"id": [1]})
    vectors = fragmenta.Function("f", lambda rows: pa.array([[0.5, 2.0]]), pa.list_(pa.float32(), 2))
    table.add_computed_column("c", vectors, "id")
    table.refresh_column("c")
    assert column(table) == [[0.5, 2]]
    with pytest.raises(fragmenta.InvalidInputError, match="cannot hold"):
        fragmenta.Function("g", lambda rows: [NINE], pa.date32())(None)


def test_results_keep_large_integers_and_columns_of_one_name(db):
    table = db.create_table("t", {"id": [2**53 + 1, None]})
    assert table.scan().to_pandas()["id"].tolist() == [2**53 + 1, pd.NA]
    both = fragmenta.Result(pa.table([[1], [2]], names=["k", "k"]))
    for rows in both.to_pylist(), both.to_pandas().to_dict("records"), both.to_polars().to_dicts():
        assert rows == [{"k": 1, "k:1": 2}]


def test_small_lists_of_simple_values_are_stored_or_refused_as_any_others_are(db):
    rng = random.Random(18)
    kinds = [[0, -1, 300, 2**53 + 1, 2**63], [0.5, 2.0, float("inf"), float("nan")], [True], ["", "7", "é\0", "\ud800"]]
    types = [pa.int8(), pa.int64(), pa.uint64(), pa.float32(), pa.bool_(), pa.string(), pa.binary(), pa.date32()]

    tables = [db.create_table(f"t{n}", pa.schema({"a": kind, "b": pa.int64()})) for n, kind in enumerate(types)]

    def outcome(table, data):
        try:
            table.append(data)
        except (fragmenta.InvalidInputError, fragmenta.NotFoundError) as error:
            return str(error)
        return repr(table.scan().to_arrow()[-2:].to_pylist())

    converted = 0
    for _ in range(300):
        values = [None, *rng.choice(kinds), *rng.choice(kinds)[: rng.choice([0, 0, 0, 1])]]
        table = rng.choice(tables)
        columns = {"a": rng.choices(values, k=2), rng.choice("bBc"): [1, 2, 3][: rng.choice([2, 2, 2, 3])]}
        dicts = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=False)]
        dicts[1].update(rng.choice([{}, {}, {"b": 5}]))
        converted += fragmenta._native.plain_rows(columns) is not None
        assert outcome(table, columns) == outcome(table, UserDict(columns)), (table.schema, columns)
        assert outcome(table, dicts) == outcome(table, list(map(UserDict, dicts))), (table.schema, dicts)
    assert converted > 50
