"""Frames and files in SQL, other readers of a table, pickles, notebooks and type checkers."""

import datetime
import decimal
import multiprocessing
import pickle
import random
import subprocess
import time
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest

import fragmenta


@pytest.fixture
def table(db):
    rows = {"id": range(5000), "name": [f"n{n % 500}" for n in range(5000)], "other": [0.5] * 5000}
    table = db.create_table("t", rows, rows_per_fragment=2000)
    table.create_index("by_name", "name")
    return table


def test_duckdb_and_polars_read_only_what_the_index_finds(table, monkeypatch):
    reads, to_reader = [], fragmenta.Scan.to_reader

    def counting(scan):
        reads.append((scan.columns, scan.count(), "by_name" in scan.explain()))
        return to_reader(scan)

    monkeypatch.setattr(fragmenta.Scan, "to_reader", counting)
    dataset, lazy = table.to_dataset(), table.to_lazy()  # noqa: F841
    table.delete("true")
    assert duckdb.sql("SELECT sum(id) FROM dataset WHERE name = 'n7'").fetchall() == [(22570,)]
    assert duckdb.sql("SELECT sum(id) FROM dataset WHERE name IN ('n7', 'z')").fetchall() == [(22570,)]
    assert lazy.filter(pl.col("name") == "n7").select(pl.sum("id")).collect().item() == 22570
    assert lazy.filter(pl.col("name").is_in(["n7", "z"])).select(pl.sum("id")).collect().item() == 22570
    assert reads == [(["id", "name"], 10, True)] * 4
    assert duckdb.sql("SELECT count(*) FROM dataset a JOIN dataset b USING (id)").fetchall() == [(5000,)]
    assert (lazy.select(pl.len()).collect().item(), len(lazy.head(3).collect())) == (5000, 3)


def test_random_filters_keep_the_rows_that_pyarrow_does(db, tmp_path):
    instant = datetime.datetime(2024, 1, 1, tzinfo=datetime.timezone.utc)
    values = {
        "i": (pa.int32(), [0, -1, 7, None], [7.5, 2**40]),
        "f": (pa.float32(), [0.0, -0.0, 0.1, 0.7, float("nan"), float("inf"), None], [1]),
        "odd ?": (pa.string(), ["", "a", "é'", None], []),
        "d": (pa.decimal128(5, 2), [decimal.Decimal("1.25"), None], [decimal.Decimal("1.251")]),
        "t": (pa.timestamp("s", "UTC"), [instant, None], [instant + datetime.timedelta(microseconds=1)]),
        "b": (pa.bool_(), [True, False, None], []),
    }
    rng = random.Random(27)
    rows = pa.table({name: pa.array(rng.choices(stored, k=200), kind) for name, (kind, stored, _) in values.items()})
    rows = rows.append_column("id", pa.array(range(200)))
    dataset = db.create_table("t", rows).to_dataset()

    def expression(depth):
        if depth and rng.random() < 0.6:
            left, right = expression(depth - 1), expression(depth - 1)
            return rng.choice([left & right, left | right, ~left])
        name = rng.choice(list(values))
        kind, stored, others = values[name]
        column, literal = pc.field(name), pc.scalar(pa.scalar(rng.choice([*stored[:-1], *others])))
        tests = [column == literal, column != literal, column < literal, literal <= column, column > literal]
        tests += [
            column.is_null(),
            column.is_null(nan_is_null=True),
            ~column.is_null(),
            column.is_valid(),
            pc.field("b"),
        ]
        return rng.choice([*tests, column.isin(pa.array(rng.sample(stored, 2), kind))])

    for _ in range(400):
        wanted = expression(2)
        assert dataset.to_table(["id"], wanted).sort_by("id") == rows.filter(wanted).select(["id"]), wanted
    assert dataset.filter(pc.field("i") == 7).count_rows(pc.field("b")) == len(
        rows.filter((pc.field("i") == 7) & pc.field("b"))
    )
    assert dataset.to_table({"twice": pc.field("id") * 2})["twice"].to_pylist() == list(range(0, 400, 2))
    ds.write_dataset(dataset, tmp_path / "out", format="parquet")
    assert ds.dataset(tmp_path / "out").count_rows() == 200
    with pytest.raises(OSError, match="has no files"):
        ds.Scanner.from_dataset(dataset).to_table()


def test_sql_reads_frames_for_one_call(db, table):
    frames = {"P": pd.DataFrame({"id": [1, 2]}), "l": pl.DataFrame({"id": [2], "s": ["x"]}), "t": [{"id": 2}]}
    for _ in range(3):
        assert db.sql("SELECT count(*) AS n FROM t").to_pylist() == [{"n": 5000}]
        assert db.sql("SELECT count(*) AS n FROM t", tables=frames).to_pylist() == [{"n": 1}]
    query = "SELECT s, name FROM p JOIN l USING (id) JOIN db.t USING (id) WHERE s = ?"
    assert db.sql(query, ["x"], tables=frames).to_pylist() == [{"s": "x", "name": "n2"}]
    del frames["t"]
    db.sql(
        "BEGIN; DELETE FROM t WHERE id IN (SELECT id FROM p); INSERT INTO t (id) SELECT id FROM l; COMMIT",
        tables=frames,
    )
    db.sql("MERGE INTO t USING l ON t.id = l.id WHEN MATCHED THEN UPDATE SET name = s", tables=frames)
    assert table.scan(["id", "name"], "id IN (1, 2)").to_pylist() == [{"id": 2, "name": "x"}]
    for statement, given in [("FROM p", None), ("CREATE VIEW v AS FROM p", frames)]:
        with pytest.raises(fragmenta.NotFoundError):
            db.sql(statement, tables=given)


def test_a_frame_is_never_the_target_of_a_change(db):
    table = db.create_table("t", {"id": [1, 2]})
    db.sql("DELETE FROM t WHERE id = 2", tables={"t": {"id": [2, 1]}})
    db.sql("INSERT INTO t SELECT * FROM t", tables={"t": {"id": [7]}})
    assert table.scan(order_by="id").to_pylist() == [{"id": 1}, {"id": 7}]


@pytest.mark.parametrize("kind", ["parquet", "csv", "tsv", "jsonl"])
def test_files_go_out_and_come_back_with_their_computed_cells(db, table, tmp_path, kind):
    table.add_computed_column("loud", "upper(name)")
    table.add_computed_column(
        "v", fragmenta.Function("f", lambda rows: [[1]] * len(rows), pa.list_(pa.float32(), 1)), "name"
    )
    table.refresh_column("v")
    rows, path = table.scan(order_by="id").to_arrow(), tmp_path / f"it's.{kind}"
    assert table.export(path) == 5000
    function = {"tsv": "csv", "jsonl": "json"}.get(kind, kind)
    found = db.sql(f"SELECT id, loud FROM read_{function}(?) ORDER BY id", [str(tmp_path / f"*.{kind}")])
    assert found.to_pylist() == rows.select(["id", "loud"]).to_pylist()
    imported = db.import_files("t", path, upsert="id")
    assert (imported.rows_updated, table.stale_rows("v")) == (5000, [])
    assert any("'loud' are left out" in note for note in imported.notes)
    table.delete("true")
    db.import_files("t", [path], refresh=True)
    assert table.scan(order_by="id").to_arrow() == rows


def test_options_for_files_do_what_they_say(db, tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("007|?\n008|1,5\n")
    expected = [{"zip": "007", "x": None}, {"zip": "008", "x": 1.5}]
    db.import_files("t", path, delimiter="|", columns=["zip", "x"], nulls=["?"], decimal="comma", types={"zip": "text"})
    options = "delimiter = '|', columns => ['zip', 'x'], nulls => '?', decimal => 'comma', types => ['zip=text']"
    assert db.table("t").scan().to_pylist() == db.sql(f"FROM read_csv('{path}', {options})").to_pylist() == expected
    for statement, cause in [
        (f"FROM read_csv('{path}', colour => 1)", "no 'colour'"),
        (f"FROM read_csv('{path}', trim => 'maybe')", "true or false"),
        (f"FROM read_csv('{tmp_path}/*.none')", "no file matches"),
        (f"FROM read_parquet('{path}')", "a.txt"),
        ("FROM read_parquet('s3://bucket/a.parquet')", "local paths"),
        (f"CREATE VIEW v AS FROM read_csv('{path}')", "a view cannot call read_csv"),
        (f"CREATE MATERIALIZED VIEW v AS FROM read_csv('{path}')", "a view cannot call read_csv"),
    ]:
        with pytest.raises(fragmenta.FragmentaError, match=cause):
            db.sql(statement)


def test_a_stream_runs_as_it_is_read():
    db = fragmenta.connect(":memory:")
    stream = db.stream("SELECT value FROM range(1000000000000) WHERE value >= ?", [5])
    assert len(next(stream)) > 0
    stream.close()
    with pytest.raises(fragmenta.InvalidInputError, match="zero"):
        db.stream("SELECT 1 / (value - 99999) FROM range(100000)").read_all()
    with pytest.raises(fragmenta.InvalidInputError, match="one query"):
        db.stream("CREATE TABLE t (n INT)")
    db.create_table("t", db.stream("FROM range(3)"))
    assert (db.table("t").count(), fragmenta.connect(":memory:").table_names()) == (3, [])
    assert not Path(":memory:").exists()


def test_upsert_deletes_the_missing_rows(db):
    table = db.create_table("t", {"id": [1, 2, 3, 4], "g": ["a", "a", "b", None]}, primary_key="id")
    written = table.upsert([{"id": 1}, {"id": 5, "g": "a"}], delete_missing="g = ?", params=["a"])
    assert (written.rows_inserted, written.rows_deleted) == (1, 1)
    assert table.upsert({"id": [4, 5]}, delete_missing=True).rows_deleted == 2
    assert table.scan(order_by="id").to_pylist() == [{"id": 4, "g": None}, {"id": 5, "g": "a"}]
    assert table.upsert([], delete_missing=True).rows_deleted == 2


def shard_of(snapshot, index):
    return [batch["id"].to_pylist() for batch in snapshot.batches("id", 64, seed=1, shard=(index, 3))]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_shards_have_each_row_once_in_any_process(table):
    table.delete("id % 7 = 0")
    snapshot = table.snapshot()
    table.delete("id < 100")
    shards = [shard_of(snapshot, index) for index in range(3)]
    for method in ["fork", "spawn"]:
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert pool.starmap(shard_of, [(snapshot, index) for index in range(3)]) == shards
    assert sorted(sum(sum(shards, []), [])) == [n for n in range(5000) if n % 7]
    assert [[len(batch) for batch in shard] for shard in shards] == [[64] * 22 + [last] for last in [20, 20, 21]]
    assert {n // 1000 for n in shards[0][0]} == set(range(5))
    assert next(snapshot.batches("id", 64, seed=2))["id"].to_pylist() != shards[0][0]
    plain = snapshot.batches("id", 4, shuffle=False, drop_last=True, filter="id < 8")
    assert [batch["id"].to_pylist() for batch in plain] == [[1, 2, 3, 4]]
    assert list(snapshot.batches(filter="false")) == []


def test_batches_of_wide_rows_span_windows(db):
    db.sql("CREATE TABLE t AS SELECT value AS id, repeat('x', 1000000) AS body FROM range(150)")
    before, sizes = pa.total_allocated_bytes(), []
    for batch in db.table("t").batches(batch_size=7):
        sizes.append(len(batch))
        assert pa.total_allocated_bytes() - before < 30_000_000
    assert sizes == [7] * 21 + [3]


def test_pickles_read_the_same_rows_or_fail(db, table):
    values = ["n7"]
    scan = table.scan("id", "name = ?", params=values)
    values[0] = "changed"
    pickles = [pickle.dumps(item) for item in [table, table.snapshot(), scan, table.fragments()[2], table.to_dataset()]]
    table.delete("true")
    latest, snapshot, scan, fragment, dataset = map(pickle.loads, pickles)
    assert [latest.count(), snapshot.count(), scan.count(), fragment.scan().count(), dataset.count_rows()] == [
        0,
        5000,
        10,
        1000,
        5000,
    ]
    with db.transaction() as tx:
        for item in [tx.table("t"), tx.table("t").scan(), fragmenta.connect(":memory:")]:
            with pytest.raises(fragmenta.InvalidInputError, match="cannot be pickled"):
                pickle.dumps(item)
    db.sql("DROP TABLE t; CREATE TABLE t (id INT); INSERT INTO t VALUES (1)")
    with pytest.raises(fragmenta.NotFoundError):
        pickle.loads(pickles[1])


def test_a_pickle_has_no_credentials(mock):
    table = fragmenta.connect(
        "s3://mock/db", storage_options=mock.options | {"aws_secret_access_key": "hunter2"}
    ).create_table("t", {"n": [1]})
    pickled = pickle.dumps([table, table.scan()])
    assert b"hunter2" not in pickled and pickle.loads(pickled)[1].count() == 1


def test_html_is_escaped_and_short(db):
    table = db.create_table(
        "<t>", {"<b>": ["<script>"] * 99, "v": [[0.5] * 384] * 99, "d": [datetime.timedelta(1)] * 99}
    )
    table.add_computed_column("c", "'<i>'")
    for shown in [table, table.snapshot(), db.sql('FROM "<t>"'), table.status()]:
        page = shown._repr_html_()
        assert "&lt;i&gt;" in page and len(page) < 5000
        assert not any(tag in page for tag in ["<t>", "<b>", "<script>", "<i>"])
    assert "20 of 99 rows" in table._repr_html_() and "384 items" in table._repr_html_()


def test_long_work_reports_its_progress(db, capsys):
    table = db.create_table("t", {"n": range(8)})
    table.add_computed_column(
        "m", fragmenta.Function("f", lambda rows: time.sleep(0.15) or rows["n"], pa.int64(), 1, 1), "n"
    )
    reports = []
    try:
        for handler in [None, lambda *report: reports.append(report), True]:
            assert capsys.readouterr().err == ""
            fragmenta.show_progress(handler)
            table.refresh_column("m", "true")
    finally:
        fragmenta.show_progress(None)
    assert {(activity, total) for activity, _, total in reports} == {("computing", 8)}
    assert "of 8 rows" in capsys.readouterr().err


def test_a_users_strict_program_passes_mypy(tmp_path):
    program = """
import fragmenta
from fragmenta.paimon import CatalogFactory

def total(db: fragmenta.Session) -> int:
    table: fragmenta.Table = db.table("t")
    written: fragmenta.Written = table.upsert([{"id": 1}], "id", delete_missing=True)
    found: fragmenta.Result = table.search_vector("v", "text", rerank=lambda query, rows: [1.0] * len(rows))
    rows = sum(len(batch) for batch in table.snapshot().batches(["id"], 8, shard=(0, 2)))
    return written.rows_deleted + len(found) + rows + db.import_files("t", ["a.csv"]).rows_inserted

with fragmenta.connect(":memory:").transaction() as tx:
    total(tx)
added: int = CatalogFactory.create({"warehouse": "w"}).get_table("db.t").create_global_index("name")
wrong: str = fragmenta.connect("w").table("t").count()
"""
    done = subprocess.run(["mypy", "--strict", "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.count("error:") == 1 and "<string>:15: error: Incompatible types" in done.stdout, done.stdout
