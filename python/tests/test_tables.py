import datetime
import os
import signal
import threading
import time

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest
from waiting import wait_until

import fragmenta

ROWS = [{"id": 1, "Name": "Ada"}, {"id": 2, "Name": "Bo's"}]


def ids(source):
    return pa.table(source)["id"].to_pylist()


def test_any_arrow_source_is_written(db):
    rows = pa.Table.from_pylist(ROWS)
    sources = [
        rows,
        rows.to_batches()[0],
        rows.to_reader(),
        ds.dataset(rows),
        iter(rows.to_batches(1)),
        ROWS,
        rows.to_pydict(),
        pd.DataFrame(ROWS, index=[5, 9]),
        pl.DataFrame(ROWS),
        duckdb.from_arrow(rows),
    ]
    table = db.create_table("t", rows.schema)
    for source in sources:
        assert table.append(source).rows_inserted == 2
    assert table.scan().to_pylist() == ROWS * len(sources)


def test_others_read_a_result_without_a_copy(db):
    table = db.create_table("t", ROWS)
    result = db.sql("SELECT * FROM t")
    addresses = {pa.table(result)["id"].chunk(0).buffers()[1].address for _ in range(2)}
    assert len(addresses) == 1
    for source in result, table.scan(), table:
        assert pl.DataFrame(source).to_dicts() == ROWS
        assert pd.DataFrame.from_arrow(source).to_dict("records") == ROWS
        assert duckdb.sql("SELECT sum(id) FROM source").fetchall() == [(3,)]
    assert len(db.sql("CREATE TABLE u (n INT)")) == 0


def test_scans_changes_and_history(db):
    table = db.create_table("shop.t", {"id": range(10), "n": [0] * 10}, rows_per_fragment=4)
    first, then = table.snapshot(), datetime.datetime.now()
    assert table.create_index("by id", "id", zone_size=64)["fragments_indexed"] == 3
    assert (table.update({"n": "id * 2"}, "id > 6"), table.delete("id = 0")) == (3, 1)
    assert table.upsert({"id": [1, 50], "n": [5, 5]}, "id") == fragmenta.Written(5, 1, 1, 0)

    scan = table.scan("id", "n > 4 AND id < 40", order_by=[("n", "descending")], limit=2)
    assert (ids(scan), scan.count(), "by id" in scan.explain()) == ([9, 8], 2, True)
    assert ids(table.take(np.array([9, 1]))) == [9, 1]
    assert [ids(own.scan(filter="n = 0")) for own in table.fragments()] == [[2, 3], [4, 5, 6], [], []]
    assert [(own.name, own.stale_rows) for own in table.status()] == [("by id", 1)]
    assert (first.count(), table.snapshot(then).version, len(table.changes(4))) == (10, 1, 3)

    assert {own.work for own in table.maintain()} >= {"compact", "refresh index by id"}
    table.create_tag("start", 1)
    table.restore("start")
    assert (ids(table), table.history()[-1]["operation"], table.tags()) == (
        list(range(10)),
        "restore",
        {"start": 1},
    )
    assert table.vacuum(before_version=99)["old_versions"] > 0
    assert (db.verify(), db.table_names()) == ([], ["shop.t"])


def test_search(db):
    vectors = pa.array([[0, 1], [1, 0], [1, 1]], pa.list_(pa.float32(), 2))
    table = db.create_table("t", {"id": [1, 2, 3], "text": ["a red fox", "red wine", "it's blue"], "v": vectors})
    table.create_index("words", "text", "fts", stem=False)
    assert ids(table.search_text("text", "red", filter="id > 1")) == [2]
    assert ids(table.search_text("text", {"match_phrase": {"query": "it's blue"}})) == [3]
    assert table.snapshot(1).search_text("TEXT", "fox", columns="id").to_pylist() == [{"id": 1}]
    assert ids(table.search_vector("v", np.array([1, -1e-9]), 2)) == [2, 3]
    assert ids(table.search_hybrid({"v": [0, 1]}, {"text": "wine"}, 1, weights={"text": 5})) == [2]

    table.append({"id": [4], "text": ["red"]})
    db.sql("SET 'global-index.search-mode' = 'fast'")
    with pytest.warns(fragmenta.FragmentaWarning, match="1 row"):
        assert len(table.search_text("text", "red")) == 2


def test_a_python_function_computes_only_what_changed(db):
    seen = []

    def embed(rows):
        seen.extend(rows["text"].to_pylist())
        return np.array([[len(text), 1] for text in rows["text"].to_pylist()], np.float32)

    table = db.create_table("t", {"id": [1, 2], "text": ["a", "bb"]})
    table.add_computed_column("v", fragmenta.Function("embed", embed, pa.list_(pa.float32(), 2)), "text")
    table.add_computed_column("size", "v[1]")
    assert table.refresh_column("size") == {"rows_computed": 2, "fragments_touched": 1}
    table.upsert({"id": [2], "text": ["ccc"]}, "id", refresh=True)
    assert (seen, table.scan("size").to_arrow()["size"].to_pylist()) == (["a", "bb", "ccc"], [1, 3])


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda rows: 1 / 0, "ZeroDivisionError"),
        (lambda rows: [1], "1 values"),
        (lambda rows: [0.5, 1], "cannot hold 0.5"),
        (lambda rows: pc.cast(rows[0], pa.string()), "type Utf8"),
    ],
)
def test_a_function_that_goes_wrong_stores_nothing(db, body, cause):
    table = db.create_table("t", {"id": [1, 2]})
    db.register_function(fragmenta.Function("f", body, pa.int64()))
    with pytest.raises(fragmenta.InvalidInputError, match=f"column 'y' .* _rowid 0, 1: .*{cause}"):
        db.sql("ALTER TABLE t ADD COLUMN y AS f(id); REFRESH COLUMN y ON t")
    assert table.stale_rows("y") == [0, 1]


def test_errors_have_types(db, tmp_path):
    table = db.create_table("t", ROWS)

    def failing():
        yield pa.RecordBatch.from_pylist(ROWS)
        raise RuntimeError("the source broke")

    for kind, text, call in [
        (fragmenta.NotFoundError, "did you mean 't'", lambda: db.table("tt")),
        (fragmenta.NotFoundError, "row '7'", lambda: table.take([7])),
        (fragmenta.AlreadyExistsError, "'t'", lambda: db.create_table("t", ROWS)),
        (fragmenta.InvalidInputError, "syntax", lambda: db.sql("SELEKT")),
        (fragmenta.InvalidInputError, "cannot hold 2.5", lambda: table.append({"id": [2.5]})),
        (fragmenta.InvalidInputError, "no Arrow source", lambda: table.append("rows.csv")),
        (fragmenta.InvalidInputError, "the source broke", lambda: table.append(failing())),
        (fragmenta.StorageError, "not supported", lambda: fragmenta.connect("ftp://127.0.0.1/db")),
    ]:
        with pytest.raises(kind, match=text):
            call()
    assert table.version == 1
    # A failed write may have left a file that the table does not use.
    for file in (tmp_path / "db").rglob("*.parquet"):
        file.write_bytes(b"")
    with pytest.raises(fragmenta.CorruptError, match="parquet"):
        fragmenta.connect(tmp_path / "db").table("t").scan().to_arrow()


def test_other_threads_run_concurrently_and_ctrl_c_commits_nothing(db):
    table = db.create_table("t", {"id": [1]})

    def interrupt(idle):
        # Only the statement uses processor time, so it is running once the process has used some.
        wait_until(lambda: time.process_time() > idle + 0.3)
        table.count()
        os.kill(os.getpid(), signal.SIGINT)

    for endless in (
        "SELECT sum(value) FROM range(1000000000000)",
        "INSERT INTO t SELECT max(value) FROM range(1000000000000)",
    ):
        threading.Thread(target=interrupt, args=[time.process_time()]).start()
        with pytest.raises(KeyboardInterrupt):
            db.sql(endless)
    assert table.version == 1
