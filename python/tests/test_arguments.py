"""Each argument of each public function is obeyed or refused."""

import datetime
import decimal
import pathlib
import uuid
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fragmenta


@pytest.fixture
def table(db):
    vectors = pa.array([[1, 0], [0, 1]], pa.list_(pa.float32(), 2))
    table = db.create_table("t", {"n": [1], "text": ["fox"], "v": vectors[:1], "day": pa.nulls(1, pa.date32())})
    table.append({"n": [2], "text": ["it's a hen"], "v": vectors[1:]})
    return table


def test_a_wrong_argument_is_refused_by_its_name(db, table, tmp_path):
    rows, hybrid = {"n": [3]}, ({"v": [1, 0]}, {"text": "fox"})
    for cause, call in [
        ("location", lambda: fragmenta.connect("")),
        ("location", lambda: fragmenta.connect(None)),
        ("two slashes", lambda: fragmenta.connect(pathlib.Path("s3://bucket/db"))),
        ("executor", lambda: fragmenta.connect(tmp_path, {"aws_region": "x"})),
        ("memory_limit", lambda: fragmenta.connect(tmp_path, memory_limit="1GB")),
        ("cache_bytes", lambda: fragmenta.connect(tmp_path, cache_bytes=-1)),
        ("text", lambda: db.sql(b"SELECT 1")),
        ("catalog 'backup'", lambda: db.create_table("backup.db.t", rows, replace=True)),
        ("catalog 'backup'", lambda: db.drop_table("backup.db.t")),
        ("name", lambda: db.table(("t",))),
        ("replace", lambda: db.create_table("t", rows, replace="no")),
        ("'owner'", lambda: db.create_table("u", rows, properties={"owner": None})),
        ("function", lambda: db.register_function(len)),
        ("dry_run", lambda: db.maintain(dry_run="false")),
        ("version", lambda: fragmenta.Function("f", len, pa.int8(), version=-1)),
        ("batch_size", lambda: fragmenta.Function("f", len, pa.int8(), batch_size=0)),
        ("type", lambda: fragmenta.Function("f", len, "int")),
        ("rows_per_fragment", lambda: table.append(rows, rows_per_fragment=True)),
        ("refresh", lambda: table.overwrite(rows, refresh="no")),
        ("keys", lambda: table.upsert(rows, None)),
        ("filter", lambda: table.delete(True)),
        ("filter", lambda: table.delete(None)),
        ("filter", lambda: table.delete("n = 9) OR (true")),
        ("filter", lambda: table.delete("false); DROP TABLE t; SELECT (1")),
        ("values", lambda: table.update({})),
        ("cannot hold 2.5", lambda: table.update({"n": 2.5})),
        ("expression for 'n'", lambda: table.update({"n": "1), text = ('x'"})),
        ("type of 'm'", lambda: table.add_columns({"m": pa.int8()})),
        ("by", lambda: table.add_computed_column("m", len)),
        ("replace", lambda: table.create_index("i", "n", replace=None)),
        ("'older_than'", lambda: table.vacuum(older_than=datetime.timedelta(1))),
        ("columns", lambda: table.scan({"m": "n + 1"})),
        ("limit", lambda: table.scan(limit=1.5)),
        ("batch_size", lambda: table.scan(batch_size=0)),
        ("order_by", lambda: table.scan(order_by={"n": "descending"})),
        ("order_by", lambda: table.scan(order_by=[("n", "desc")])),
        ("row_ids", lambda: table.take(np.array([True, False]))),
        ("row_ids", lambda: table.take(0)),
        ("query", lambda: table.search_text("text", None)),
        ("query", lambda: table.search_text("text", {"query": "fox"})),
        ("k", lambda: table.search_text("text", "fox", True)),
        ("vector", lambda: table.search_vector("v", "10")),
        ("vector", lambda: table.search_vector("v", [1e60, 0.0])),
        ("vector", lambda: table.search_vector("v", [float("nan"), 0.0])),
        ("option", lambda: table.search_vector("v", [1, 0], metric="l2;nprobes=1")),
        ("'txt'", lambda: table.search_hybrid(*hybrid, weights={"txt": 5})),
        ("weight", lambda: table.search_hybrid(*hybrid, weights={"text": "5"})),
        ("at", lambda: table.snapshot(datetime.date(2001, 1, 1))),
        ("at", lambda: table.snapshot(1.0)),
        ("at", lambda: table.snapshot(True)),
        ("at", lambda: table.snapshot(pd.NaT)),
        ("after", lambda: table.changes(None)),
        ("version", lambda: table.restore(True)),
        ("version", lambda: table.create_tag("x", -1)),
    ]:
        with pytest.raises(fragmenta.InvalidInputError, match=rf"(^|\W){cause}"):
            call()
    assert (db.table_names(), table.version) == (["t"], 2)


def test_numpy_scalars_are_taken_wherever_pythons_are(table):
    one = np.int64(1)
    assert len(table.search_hybrid({"v": np.array([1, 0])}, {"text": "it's"}, one, weights={"v": np.float32(2)})) == 1
    assert len(table.search_text("text", {"match": {"query": "fix", "fuzziness": one}}, one)) == 1
    assert (table.snapshot(one).version, table.snapshot(pd.Timestamp.now()).version) == (1, 2)
    assert (len(table.changes(one)), table.scan(np.array(["n"]), limit=one).count()) == (1, 1)
    table.append({"n": [3, 4]}, rows_per_fragment=one, refresh=np.False_)
    assert len(table.fragments()) == 4
    table.create_tag("first", one)
    table.restore(one)
    assert (table.count(), table.tags()) == (1, {"first": 1})


def test_update_takes_values_beside_sql(table):
    day = datetime.date(2024, 1, 2)
    assert (
        table.update({"day": day, "text": None, "n": decimal.Decimal(7), "v": np.array([0.5, 2])}, "n = 1 -- one") == 1
    )
    assert table.scan(filter="n = 7").to_pylist() == [{"n": 7, "text": None, "v": [0.5, 2], "day": day}]


def test_update_keeps_instants_bytes_and_uuids(db):
    at = datetime.datetime(2024, 1, 2, 3, 4, 5, 6, datetime.timezone(datetime.timedelta(hours=5)))
    row = {"at": at, "raw": b"\0'\xff", "id": uuid.UUID(int=7)}
    db.sql("SET TIME ZONE 'Europe/Oslo'; CREATE TABLE t (at TIMESTAMPTZ, raw BYTEA, id UUID)")
    db.table("t").append({"at": [None]})
    db.table("t").update(row)
    assert db.table("t").scan().to_pylist() == [row]


def test_a_location_may_be_a_file_url_or_start_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    fragmenta.connect("~/my db").create_table("t", {"n": [1]})
    assert fragmenta.connect((tmp_path / "my db").as_uri()).table("paimon.db.t").count() == 1


def test_a_warning_points_at_the_caller(db, table):
    table.add_computed_column("size", fragmenta.Function("size", lambda rows: [1] * len(rows), pa.int8()), "text")
    table.refresh_column("size")
    table.update({"text": "'cow'"}, "n = 1")
    for read in (
        lambda: table.scan().to_pandas(),
        lambda: table.take([0]),
        lambda: table.search_text("text", "cow"),
        lambda: table.search_hybrid({}, {"text": "cow"}),
        lambda: table.changes(1),
        lambda: db.sql("SELECT * FROM t"),
    ):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            read()
        assert [(found.category, found.filename) for found in caught] == [(fragmenta.FragmentaWarning, __file__)]
