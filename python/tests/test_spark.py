import datetime
import decimal
import os
import random
import time

import pyarrow as pa
import pytest
import random_tables
from test_docs import run_distributed_example
from test_round_trips import assert_same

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


def test_a_read_goes_by_fragment_and_keeps_its_version(spark, s3):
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
    assert [tuple(row) for row in frame.where(condition).collect()] == [
        (3, "a'", decimal.Decimal("2.25"), moment, [1, 2])
    ]
    table.append({"id": [9]})
    assert (frame.where("id >= 0").count(), frame.count()) == (5, 5)
    assert spark.read.format("fragmenta").options(table="t", filter="id >= 3").load(s3).count() == 3
    assert spark.read.format("fragmenta").options(table="t", version="1").load(s3).count() == 6

    fragmenta.connect(s3).create_table("t", {"at": pa.array([1], pa.timestamp("ns"))}, replace=True)
    assert frame.count() == 5
    fragmenta.connect(s3).sql("DROP TABLE t; UNDROP TABLE t AS u; CREATE TABLE t AS SELECT * FROM u")
    read = lambda **options: spark.read.format("fragmenta").options(table="t", **options)  # noqa: E731
    for cause, call in [
        ("was replaced", frame.count),
        ("no option 'pushdown'", lambda: read(pushdown="true").load(s3)),
        ("column 'at' has the type timestamp_ntz", lambda: read().schema("at DATE").load(s3).collect()),
        ("column 'at' .* cannot hold .*000000001", lambda: read().load(s3).collect()),
    ]:
        with pytest.raises(Exception, match=cause):
            call()


def test_random_tables_come_back_through_spark(spark, tmp_path):
    def fits(kind):
        return not any(part in str(kind) for part in ("[ns", "decimal256", "time32", "time64"))

    chance = random.Random(1)
    leaves = list(filter(fits, random_tables.LEAVES))
    rows = random_tables.table(chance, leaves + [random_tables.data_type(chance, leaves) for _ in range(25)])
    db = fragmenta.connect(tmp_path)
    db.create_table("source", rows)
    copy = db.create_table("copy", rows.schema)
    frame = spark.read.format("fragmenta").option("table", "source").load(str(tmp_path))
    frame.write.format("fragmenta").option("table", "copy").mode("append").save(str(tmp_path))
    assert_same(copy.scan(order_by="id").to_arrow(), rows)


def test_an_overwrite_obeys_the_partition_overwrite_mode(spark, tmp_path):
    table = fragmenta.connect(tmp_path).create_table("t", {"day": [1, 2], "n": [1, 2]}, partition_by="day")

    def overwrite(query, **options):
        spark.sql(query).write.format("fragmenta").options(table="t", **options).mode("overwrite").save(str(tmp_path))
        return table.scan("n", order_by="n").to_arrow()["n"].to_pylist()

    spark.conf.set("spark.sql.sources.partitionOverwriteMode", "dynamic")
    try:
        assert overwrite("SELECT 2L AS day, 3L AS n") == [1, 3]
        assert overwrite("SELECT 2L AS day, 3L AS n WHERE false") == [1, 3]
        assert overwrite("SELECT 2L AS day, 4L AS n", partitionOverwriteMode="static") == [4]
    finally:
        spark.conf.unset("spark.sql.sources.partitionOverwriteMode")
    assert overwrite("SELECT 2L AS day, 3L AS n WHERE false") == []
    with pytest.raises(Exception, match="(?i)partition"):
        spark.range(1).write.format("fragmenta").option("table", "u").partitionBy("id").mode("append").save(
            str(tmp_path)
        )


def test_a_write_is_one_commit_or_none(spark, s3):
    def write(frame, mode):
        frame.write.format("fragmenta").options(table="t", partition_by="odd").mode(mode).save(s3)

    numbers = spark.range(0, 100, numPartitions=3).selectExpr("id", "id % 2 = 1 AS odd")
    failing = numbers.selectExpr("1 DIV (id - 99) AS id", "odd")
    with pytest.raises(Exception, match="DIVIDE_BY_ZERO"):
        write(failing, "append")
    assert fragmenta.connect(s3).table_names() == []
    write(numbers, "append")
    table = fragmenta.connect(s3).table("t")
    assert (table.count("odd"), [own["operation"] for own in table.history()]) == (
        50,
        ["create_table", "append"],
    )
    with pytest.raises(Exception, match="DIVIDE_BY_ZERO"):
        write(failing, "append")
    write(numbers.where("id < 10"), "overwrite")
    assert (table.version, table.count()) == (3, 10)


def test_a_write_obeys_constraints_and_fills_defaults(spark, tmp_path):
    db = fragmenta.connect(tmp_path)
    db.sql("CREATE TABLE t (id SERIAL PRIMARY KEY, n BIGINT UNIQUE CHECK (n >= 0), state TEXT DEFAULT 'new')")
    table = db.table("t")

    def write(start, value, mode="append"):
        frame = spark.range(start, start + 20, numPartitions=2).selectExpr(f"{value} AS n")
        frame.write.format("fragmenta").option("table", "t").mode(mode).save(str(tmp_path))

    write(0, "id")
    for constraint, arguments in [
        ("t_n_key", (19, "id")),
        # Each task's rows are distinct, so only the commit can find these duplicates.
        ("t_n_key", (0, "id % 10", "overwrite")),
        ("t_n_check", (1, "-id")),
    ]:
        with pytest.raises(Exception, match=constraint):
            write(*arguments)
    counts = db.sql("SELECT count(*) AS rows, count(DISTINCT id) AS ids FROM t").to_pylist()
    assert (counts, table.count("state = 'new'")) == ([{"rows": 20, "ids": 20}], 20)
    options = {"table": "t", "filter": "n = ANY($n)", "params": '{"n": [3, 4, 99]}'}
    assert spark.read.format("fragmenta").options(**options).load(str(tmp_path)).count() == 2


def test_the_example_in_the_docs(spark, s3):
    db = run_distributed_example(1, s3, spark=spark)
    assert db.table("jfk").count() == 1
    assert [own["num_indexed_rows"] for own in db.table("flights").indexes()] == [0, 2]
