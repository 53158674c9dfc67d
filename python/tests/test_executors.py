import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pyarrow as pa
import pytest

import fragmenta


def test_a_temporary_table_is_indexed_and_compacted_in_this_process(tmp_path):
    with ProcessPoolExecutor(1) as pool:
        db = fragmenta.connect(tmp_path, pool)
        db.sql("CREATE TEMP TABLE t AS SELECT 1 AS id; INSERT INTO t VALUES (2)")
        assert db.sql("CREATE INDEX ON t (id)").to_pylist()[0]["fragments_indexed"] > 0
        assert db.sql("OPTIMIZE t; SELECT id FROM t WHERE id = 2").to_pylist() == [{"id": 2}]


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_pool_of_processes_builds_compacts_and_computes(tmp_path, start):
    with ProcessPoolExecutor(2, multiprocessing.get_context(start)) as pool:
        table = fragmenta.connect(tmp_path, pool).create_table("t", {"id": range(100)}, rows_per_fragment=25)
        assert table.count("id % 2 = 0") == 50
        table.create_index("i", "id + 1", num_segments=4)
        assert (table.optimize_index("i")["segments_after"], table.compact()["fragments_added"]) == (1, 1)
        table.add_computed_column("pid", fragmenta.Function("pid", lambda rows: [os.getpid()] * len(rows), pa.int64()))
        table.refresh_column("pid", rows_per_task=10)
    assert (table.count(f"pid <> {os.getpid()}"), table.count("id + 1 = 7"), table.verify()) == (100, 1, [])


class Losing:
    def map(self, run, tasks):
        return [run(task) for task in tasks[1:]]


class Breaking:
    def map(self, run, tasks):
        raise TimeoutError("the cluster is gone")


@pytest.mark.parametrize(
    ("executor", "kind", "text"),
    [
        (Losing(), fragmenta.InvalidInputError, "1 results for 2 tasks"),
        (Breaking(), fragmenta.TaskError, "is gone"),
    ],
)
def test_an_executor_that_fails_leaves_the_table_unchanged(tmp_path, executor, kind, text):
    table = fragmenta.connect(tmp_path, executor).create_table("t", {"id": range(4)}, rows_per_fragment=2)
    with pytest.raises(kind, match=text):
        table.create_index("i", "id", num_segments=2)
    assert table.version == 1


def test_sql_is_refused_in_a_forked_child(db):
    db.sql("SELECT 1")

    def child():
        with pytest.raises(fragmenta.InvalidInputError, match="forked"):
            db.sql("SELECT 1")

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0
