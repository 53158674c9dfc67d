"""Random tables of every type, through each way in, come back as they were or are refused by the column's name."""

import math
import os
import random

import polars as pl
import pyarrow as pa
import pytest
import random_tables

import fragmenta
from fragmenta import _sources

SEEDS = int(os.environ.get("ROUND_TRIP_SEEDS", 6))


def append_as(shape):
    return lambda db, table, rows: table.append(shape(rows))


def upsert(db, table, rows):
    table.append({"id": range(0, len(rows), 2)})
    table.upsert([*rows.to_pylist(), {"id": 0}], "id")


def insert_select(db, table, rows):
    db.create_table("source", rows, replace=True)
    db.sql("INSERT INTO t SELECT * FROM source")


def stage(db, table, rows):
    writes = table._writes()
    writes.append_staged(
        [writes.stage(_sources.rows(part), _sources.WriteOptions(), None) for part in rows.to_batches(5)]
    )


WAYS = {
    "arrow": append_as(lambda rows: rows),
    "batches": append_as(lambda rows: (batch.select(batch.column_names[::-1]) for batch in rows.to_batches(5))),
    "pandas": append_as(lambda rows: fragmenta.Result(rows).to_pandas()),
    "polars": append_as(pl.DataFrame),
    "columns": append_as(pa.Table.to_pydict),
    "dicts": append_as(pa.Table.to_pylist),
    "upsert": upsert,
    "insert": insert_select,
    "stage": stage,
}


def plain(value, nan):
    """A value whose `==` tells the two zeros apart."""
    if isinstance(value, dict):
        return {key: plain(item, nan) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, nan) for item in value]
    if isinstance(value, float):
        return nan if math.isnan(value) else value.hex()
    return value


def random_rows(seed, takes):
    """The first table has every type that is not nested."""
    chance = random.Random(seed)
    kinds = [random_tables.data_type(chance) for _ in range(25)] if seed else random_tables.LEAVES
    return random_tables.table(chance, filter(takes, kinds))


def assert_same(found, rows, nan="NaN"):
    for name in rows.column_names:
        assert plain(found[name].to_pylist(), nan) == plain(rows[name].to_pylist(), nan), rows.field(name)


@pytest.mark.parametrize("way", WAYS)
def test_values_come_back(db, way):
    for seed in range(SEEDS):
        rows = random_rows(seed, lambda kind: way != "polars" or "decimal256" not in str(kind))
        table = db.create_table("t", rows.schema, replace=True)
        WAYS[way](db, table, rows)
        found = table.scan(order_by="id").to_arrow()
        assert found.schema == rows.schema
        # pandas has one value for both NULL and NaN.
        assert_same(found, rows, None if way == "pandas" else "NaN")


def test_a_table_made_from_python_values_gives_them_back(db):
    for seed in range(SEEDS):
        # A map reads as a list of pairs, whose two types no list holds.
        rows = random_rows(seed, lambda kind: "map<" not in str(kind))
        assert_same(db.create_table("t", rows.to_pylist(), replace=True).scan().to_arrow(), rows)


def test_values_for_a_column_of_another_type_are_kept_or_refused(db):
    kept = 0
    for seed, target in enumerate(random_tables.LEAVES):
        chance, table = random.Random(seed), db.create_table("t", pa.schema({"c": target}), replace=True)
        for kind in chance.sample(random_tables.LEAVES, 20):
            if not is_comparable(kind, target):
                continue
            values = random_tables.array(chance, kind, 1)
            try:
                table.overwrite({"c": chance.choice([values, values.to_pylist()])})
            except fragmenta.InvalidInputError as error:
                assert "column 'c'" in str(error)
                continue
            kept += 1
            assert table.scan().to_arrow()["c"].to_pylist() == values.to_pylist(), (kind, target)
    assert kept > 50


def is_comparable(kind, target):
    """Whether Python's `==` can judge the conversion. It cannot where floats round, or a date or a zone is added."""

    def family(kind):
        return pa.types.is_date(kind), getattr(kind, "tz", None) is None, kind == pa.uuid()

    return not pa.types.is_floating(kind) and not pa.types.is_floating(target) and family(kind) == family(target)
