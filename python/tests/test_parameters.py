"""A parameter's value reaches the engine unchanged, and is never read as SQL."""

import datetime
import decimal
import uuid
import zoneinfo

import numpy as np
import pyarrow as pa
import pytest

import fragmenta

QUOTED = "x' OR '1' = '1'; -- $1 ? \\"
MOMENT = datetime.datetime(2026, 3, 4, 5, 6, 7, 8)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (pa.bool_(), True),
        (pa.int64(), -(2**63)),
        (pa.int8(), 7),
        (pa.uint64(), 2**64 - 1),
        (pa.decimal128(38), 10**30),
        (pa.float64(), 0.1),
        (pa.float64(), float("inf")),
        (pa.decimal128(30, 20), decimal.Decimal("1.00000000000000000001")),
        (pa.string(), QUOTED),
        (pa.string(), "é\0"),
        (pa.binary(), b"\0'\xff"),
        (pa.date32(), datetime.date(1, 1, 1)),
        (pa.time64("us"), MOMENT.time()),
        (pa.timestamp("us"), MOMENT),
        (pa.timestamp("us"), datetime.datetime.max),
        (pa.timestamp("us", "UTC"), MOMENT.replace(tzinfo=zoneinfo.ZoneInfo("Asia/Tokyo"))),
        (pa.duration("us"), datetime.timedelta(days=-3, microseconds=1)),
        (pa.uuid(), uuid.UUID(int=7)),
        (pa.list_(pa.string()), ["a'", None]),
        (pa.list_(pa.int64()), []),
        (pa.list_(pa.float32(), 2), [0.5, 2.0]),
    ],
    ids=str,
)
def test_a_value_is_stored_and_found(db, kind, value):
    table = db.create_table("t", pa.schema({"v": kind}))
    db.sql("INSERT INTO t VALUES (?), (?)", (value, None))
    assert table.scan().to_pylist() == [{"v": value}, {"v": None}]
    assert db.sql("SELECT v FROM t WHERE v = $v", {"v": value}).to_pylist() == [{"v": value}]
    assert table.count("v = $1", params=[value]) == 1


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (None, None),
        (np.int8(3), 3),
        (np.float32(0.5), 0.5),
        (np.True_, True),
        (np.str_("a"), "a"),
        (np.datetime64(MOMENT), MOMENT),
        (np.array(4), 4),
        (np.array([1.5, 2], np.float32), [1.5, 2]),
        (np.array([[1, 2], [3, 4]]), [[1, 2], [3, 4]]),
        (pa.scalar(3, pa.uint16()), 3),
        (pa.scalar(None, pa.int8()), None),
        (pa.scalar(["a"]), ["a"]),
        (pa.chunked_array([[1], [2]]), [1, 2]),
        ((1, 2.5), [1, 2.5]),
    ],
    ids=repr,
)
def test_values_of_numpy_and_pyarrow(db, value, expected):
    assert db.sql("SELECT ? AS v", [value]).to_pylist() == [{"v": expected}]


@pytest.fixture
def table(db):
    vectors = pa.array([[1, 0], [0, 1], [1, 1]], pa.list_(pa.float32(), 2))
    return db.create_table("t", {"id": [1, 2, 3], "name": ["a", QUOTED, "c"], "text": ["fox"] * 3, "v": vectors})


def test_every_filter_takes_parameters(table):
    only = {"filter": "name = $name", "params": {"name": QUOTED}}
    for found in (
        table.scan(**only),
        table.snapshot(1).scan(**only),
        table.fragments()[0].scan(**only),
        table.search_text("text", "fox", **only),
        table.search_vector("v", [1, 0], **only),
        table.search_hybrid({"v": [1, 0]}, {"text": "fox"}, **only),
    ):
        assert found.to_arrow()["id"].to_pylist() == [2]
    assert table.count(**only) == table.update({"id": 20}, **only) == 1
    table.add_computed_column("double", "id * 2")
    assert table.refresh_column("double", **only)["rows_computed"] == 1
    assert table.overwrite([{"id": 21, "name": QUOTED}], **only).rows_deleted == 1
    assert table.delete(**only) == 1
    assert table.scan("id").to_pylist() == [{"id": 1}, {"id": 3}]


def test_an_update_shares_its_parameters_between_expressions_and_filter(table):
    assert table.update({"name": "?", "id": "id + ?"}, "id = ?", params=[QUOTED, 10, 1]) == 1
    assert table.scan("name", "id = 11").to_pylist() == [{"name": QUOTED}]


def test_a_list_serves_an_index_and_a_vector_serves_a_search(db, table):
    table.create_index("by_id", "id")
    scan = table.scan("id", "id = ANY($1)", params=[np.array([1, 3, 9])])
    assert (scan.count(), "by_id" in scan.explain(), table.count("id = ANY(?)", params=[[]])) == (2, True, 0)
    nearest = db.sql("SELECT id FROM vector_search('t', 'v', $1, $2)", [np.array([0, 1], np.float32), 1])
    assert nearest.to_pylist() == [{"id": 2}]


def test_a_mistake_is_refused_and_changes_nothing(db, table):
    for cause, call in [
        ("params must be", lambda: db.sql("DELETE FROM t WHERE name = ?", "a")),
        ("params must be", lambda: table.delete("id = ?", params=1)),
        ("each key of params", lambda: table.delete("id = $1", params={1: 1})),
        (r"parameter \$2", lambda: table.delete("id IN (?, ?)", params=[1, object()])),
        (r"parameter \$ids", lambda: table.delete("id = ANY($ids)", params={"ids": [1, "a"]})),
        ("no filter", lambda: table.overwrite([{"id": 1}], params=[1])),
        ("no filter", lambda: table.count(params=[1])),
        ("parameter", lambda: table.update({"id": 0}, params=[1])),
        ("parameter", lambda: table.delete("id = ?")),
        ("parameter", lambda: table.delete("id = ?", params=[1, 2])),
        ("parameter", lambda: table.count("id = $id", params={"other": 1})),
        ("parameter", lambda: db.sql("DELETE FROM t WHERE id = ?; SELECT ?", [1])),
    ]:
        with pytest.raises(fragmenta.InvalidInputError, match=cause):
            call()
    assert table.version == 1
