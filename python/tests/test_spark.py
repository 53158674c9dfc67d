import datetime
import decimal
import os
import time

import pyarrow as pa
import pytest
from test_docs import run_distributed_example

import fragmenta
from fragmenta.spark import SparkExecutor


class Watched(SparkExecutor):
    """Calls `before` in the worker, ahead of each task."""

    def __init__(self, spark, before):
        super().__init__(spark)
        self.before = before

    def map(self, run, tasks):
        before = self.before
        return super().map(lambda task: (before(), run(task))[1], tasks)


def stale_table(address):
    table = fragmenta.connect(address).create_table("t", {"id": range(100)})
    table.create_index("i", "id")
    table.append({"id": range(100, 140_100)}, rows_per_fragment=35_000)
    return table


def test_a_refresh_on_s3_runs_in_two_executors_and_answers_as_a_local_one(spark, s3, tmp_path):
    def meet():
        # A Python worker's parent is its executor's daemon. Neither task goes on until both have started.
        (tmp_path / f"executor-{os.getppid()}").touch()
        deadline = time.monotonic() + 60
        while len(list(tmp_path.glob("executor-*"))) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)

    stale_table(s3)
    near, far = stale_table(tmp_path / "db"), fragmenta.connect(s3, Watched(spark, meet)).table("t")
    assert (far.refresh_index("i")["segments_added"], near.refresh_index("i")["segments_added"]) == (2, 1)
    assert len(list(tmp_path.glob("executor-*"))) == 2
    for filter in "id = 99", "id = 139000", "id BETWEEN 70000 AND 70200":
        assert far.scan(filter=filter).to_arrow() == near.scan(filter=filter).to_arrow()
    assert (far.indexes()[0]["num_unindexed_rows"], far.verify()) == (0, [])


def test_compaction_and_a_python_function_run_there_too(spark, s3):
    table = fragmenta.connect(s3, SparkExecutor(spark)).create_table("t", {"id": range(8)}, rows_per_fragment=2)
    table.add_computed_column("pid", fragmenta.Function("pid", lambda rows: [os.getpid()] * len(rows), pa.int64()))
    assert (
        table.refresh_column("pid", rows_per_task=4)["rows_computed"],
        table.compact()["fragments_added"],
    ) == (8, 1)
    assert table.count(f"pid <> {os.getpid()}") == 8


def test_a_task_that_dies_once_commits_once_and_one_that_always_does_commits_nothing(spark, s3, tmp_path):
    def die_once():
        try:
            (tmp_path / "died").touch(exist_ok=False)
        except FileExistsError:
            return
        os._exit(1)

    table = stale_table(s3)
    with pytest.raises(fragmenta.TaskError, match="ZeroDivisionError"):
        fragmenta.connect(s3, Watched(spark, lambda: 1 / 0)).sql("ALTER TABLE t REFRESH INDEX i")
    assert table.version == 3
    fragmenta.connect(s3, Watched(spark, die_once)).sql("ALTER TABLE t REFRESH INDEX i")
    assert ((tmp_path / "died").exists(), table.version, table.status()[0].stale_rows) == (True, 4, 0)


def test_a_read_goes_by_fragment_and_pushes_filters_down(spark, s3):
    moment = datetime.datetime(2026, 1, 2, 3, 4, 5)
    rows = {
        "id": pa.array(range(6), pa.uint32()),
        "Name": pa.array(["a'", "b", None] * 2).dictionary_encode(),
        "price": [decimal.Decimal("1.50"), decimal.Decimal("2.25")] * 3,
        "at": pa.array([moment] * 6, pa.timestamp("ns")),
        "v": pa.array([[1, 2]] * 6, pa.list_(pa.float32(), 2)),
    }
    table = fragmenta.connect(s3).create_table("t", rows, rows_per_fragment=2)
    table.delete("id = 5")
    frame = spark.read.format("fragmenta").option("table", "t").load(s3)
    assert frame.rdd.getNumPartitions() == 3

    condition = "id > 0 AND Name IN ('a\\'', 'b') AND price < 3 AND at > '2026-01-01' AND id % 3 = 0"
    some = spark.read.format("fragmenta").options(table="t", pushdown="true").load(s3).where(condition)
    assert [tuple(row) for row in some.collect()] == [(3, "a'", decimal.Decimal("2.25"), moment, [1, 2])]
    left_to_spark = some._jdf.queryExecution().executedPlan().toString().splitlines()[1]
    assert "% 3" in left_to_spark and "Name" not in left_to_spark and "price" not in left_to_spark
    assert (frame.where(condition).count(), frame.count()) == (1, 5)
    assert spark.read.format("fragmenta").options(table="t", filter="id >= 3").load(s3).count() == 2
    assert spark.read.format("fragmenta").options(table="t", version="1").load(s3).count() == 6


def test_a_write_is_one_commit_or_none(spark, s3):
    def write(frame, mode):
        frame.write.format("fragmenta").options(table="t", partition_by="odd").mode(mode).save(s3)

    numbers = spark.range(0, 100, numPartitions=3).selectExpr("id", "id % 2 = 1 AS odd")
    write(numbers, "append")
    table = fragmenta.connect(s3).table("t")
    assert (table.count("odd"), [own["operation"] for own in table.history()]) == (
        50,
        ["create_table", "append"],
    )
    with pytest.raises(Exception, match="DIVIDE_BY_ZERO"):
        write(numbers.selectExpr("1 DIV (id - 99) AS id", "odd"), "append")
    write(numbers.where("id < 10"), "overwrite")
    assert (table.version, table.count()) == (3, 10)


def test_the_example_in_the_docs(spark, s3):
    db = run_distributed_example(1, s3, spark=spark)
    assert db.table("jfk").count() == 1
    assert [own["num_indexed_rows"] for own in db.table("flights").indexes()] == [0, 2]
