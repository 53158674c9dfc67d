"""Writes through Spark: what they mean, and what failed tasks and other writers do to them."""

import random
import threading

import duckdb
import pytest
from answers import only, operations, plan, values
from mock_s3 import LOCATION, failure

PARTITIONED = "CREATE TABLE t PARTITIONED BY (dt) AS FROM (VALUES (1, 'a'), (2, 'b'), (3, NULL)) AS v(id, dt)"


def ids(db):
    return sorted(db.table("t").scan("id").to_arrow()["id"].to_pylist())


@pytest.mark.parametrize(
    ("mode", "statement", "expected"),
    [
        (None, "INSERT OVERWRITE t VALUES (9, 'a')", [9]),
        (None, "INSERT OVERWRITE t SELECT id + 10, dt FROM t WHERE id > 1", [12, 13]),
        (None, "INSERT OVERWRITE t SELECT * FROM t WHERE false", []),
        (None, "INSERT OVERWRITE t PARTITION (dt = 'a') VALUES (9)", [2, 3, 9]),
        (None, "INSERT OVERWRITE t PARTITION (dt = NULL) VALUES (9)", [1, 2, 9]),
        (None, "INSERT INTO t REPLACE WHERE id > 1 VALUES (9, 'a')", [1, 9]),
        ("dynamic", "INSERT OVERWRITE t VALUES (8, 'a'), (9, 'c')", [2, 3, 8, 9]),
        ("property", "INSERT OVERWRITE t VALUES (9, 'b')", [1, 3, 9]),
        (None, "ALTER TABLE t DROP PARTITION (dt = 'b')", [1, 3]),
        (None, "TRUNCATE TABLE t", []),
    ],
)
def test_overwrites(spark, db, mode, statement, expected):
    db.sql(PARTITIONED)
    if mode == "property":
        db.table("t").set_properties({"dynamic-partition-overwrite": "true"})
    elif mode:
        spark.conf.set("spark.sql.sources.partitionOverwriteMode", mode)
    before = db.table("t").version
    spark.sql(statement)
    assert (ids(db), db.table("t").version) == (expected, before + 1)


def test_changes_end_as_in_duckdb(spark, db):
    start = "CREATE TABLE t AS SELECT n AS id, n % 3 AS p, CASE WHEN n % 5 > 0 THEN n END AS v, 'x' AS s FROM {} r(n)"
    model, choose = duckdb.connect(), random.Random(1).randrange
    model.sql(start.format("range(60)"))
    db.sql(start.format("range(60)").replace(" AS ", " PARTITIONED BY (p) AS ", 1) + "; CREATE INDEX ON t (v)")
    for step in range(12):
        source = f"(SELECT n * {choose(1, 4)} + {choose(40)} AS id FROM range(20) AS r(n)) AS m"
        statement = [
            f"UPDATE t SET v = v + {step}, s = concat(s, 'y') WHERE v > {choose(60)}",
            f"UPDATE t SET p = {choose(4)} WHERE id % 7 = {choose(7)}",
            f"DELETE FROM t WHERE v < {choose(10)}",
            f"DELETE FROM t WHERE id % 9 = {choose(9)} AND id IN (SELECT v FROM t)",
            f"""MERGE INTO t USING {source} ON t.id = m.id WHEN MATCHED AND t.v IS NULL THEN DELETE
                WHEN MATCHED THEN UPDATE SET v = -t.v
                WHEN NOT MATCHED THEN INSERT (id, p, v, s) VALUES (m.id, 0, m.id, 'new')""",
            f"MERGE INTO t USING {source} ON t.id = m.id WHEN NOT MATCHED BY SOURCE THEN UPDATE SET s = 'alone'",
        ][step % 6]
        before = db.table("t").version
        model.sql(statement)
        spark.sql(statement)
        assert values(spark, "SELECT * FROM t") == sorted(model.sql("FROM t").fetchall(), key=repr), statement
        assert db.table("t").version <= before + 1
    assert db.table("t").verify() == []


def test_an_update_leaves_the_indexes_of_other_columns_current(spark, db):
    table = db.create_table("t", {"id": range(20_000), "a": range(20_000), "b": range(20_000)})
    for column in "id", "a", "b":
        table.create_index(column, column)
    spark.sql("UPDATE t SET a = a + 1, b = IF(id < 19000, b, 0)")
    assert {index["name"]: index["num_unindexed_rows"] for index in table.indexes()} == {
        "id": 0,
        "a": 20_000,
        "b": 20_000 - 2 * 8192,
    }
    assert (table.count("a = id + 1"), table.count("b = 0"), table.count("b = id")) == (20_000, 1001, 19_000)


def test_defaults_keys_and_computed_columns(spark, db):
    db.sql(
        """CREATE TABLE t (n BIGINT GENERATED ALWAYS AS IDENTITY, id INT PRIMARY KEY, s STRING DEFAULT 'a\\''b',
                           r DOUBLE DEFAULT random(), at TIMESTAMPTZ DEFAULT now());
           ALTER TABLE t ADD COLUMN twice AS id * 2"""
    )
    spark.sql("INSERT INTO t (id, r) VALUES (1, 0), (2, 0)")
    spark.sql("UPDATE t SET id = 5 WHERE twice = 4")
    merge = "MERGE INTO t USING (SELECT 7 AS id) m ON t.id = m.id"
    spark.sql(f"{merge} WHEN NOT MATCHED THEN INSERT (id, r) VALUES (7, 0)")
    assert values(spark, "SELECT id, s, twice, at IS NULL FROM t") == [(n, "a\\'b", n * 2, False) for n in (1, 5, 7)]
    assert only(spark, "SELECT count(DISTINCT n) AS n FROM t") == {"n": 3}
    for statement, cause in [
        ("INSERT INTO t (id) VALUES (3)", "has a default that Spark cannot compute"),
        ("INSERT INTO t (id, r) VALUES (3, 0), (5, 0)", "breaks constraint"),
        ("UPDATE t SET id = 1", "breaks constraint"),
        ("UPDATE t SET twice = 1", "'twice' cannot be written"),
        ("UPDATE t x SET x._rowid = 1", "'x._rowid' cannot be written"),
        (f"{merge} WHEN MATCHED THEN UPDATE SET N = 1", "'N' cannot be written"),
        (f"{merge} WHEN NOT MATCHED THEN INSERT (id, r, twice) VALUES (8, 0, 1)", "'twice' cannot be written"),
        ("INSERT INTO t REPLACE WHERE id = 1 VALUES (2, '', 0, NULL)", "id"),
    ]:
        with pytest.raises(Exception, match=cause):
            spark.sql(statement)
    assert ids(db) == [1, 5, 7]


def test_without_the_extensions_an_assignment_to_a_generated_column_is_refused(open_spark, db, tmp_path):
    db.sql("CREATE TABLE t (n BIGINT GENERATED ALWAYS AS IDENTITY, id INT); ALTER TABLE t ADD COLUMN twice AS id * 2")
    spark = open_spark(tmp_path / "db", has_extensions=False)
    merge = "MERGE INTO t USING (SELECT 2 AS id UNION SELECT 7) m ON t.id = m.id"
    spark.sql("INSERT INTO t VALUES (1), (2), (3), (4)")
    for statement, column in [
        ("UPDATE t SET twice = 1", "twice"),
        ("UPDATE t SET id = 0, n = 1", "n"),
        ("UPDATE t SET _rowid = 1", "_rowid"),
        (f"{merge} WHEN MATCHED THEN UPDATE SET n = 1", "n"),
        (f"{merge} WHEN NOT MATCHED THEN INSERT (id, twice) VALUES (7, 1)", "twice"),
        (f"{merge} WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (id, n) VALUES (7, 1)", "n"),
    ]:
        with pytest.raises(Exception, match=f"`{column}` cannot be resolved"):
            spark.sql(statement)
    assert ids(db) == [1, 2, 3, 4]
    spark.sql("UPDATE t SET id = 5 WHERE id = 1")
    spark.sql(f"{merge} WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (id) VALUES (m.id)")
    spark.sql("DELETE FROM t WHERE twice % 4 = 0")
    spark.sql("INSERT INTO t SELECT twice FROM t WHERE twice = 6")
    assert values(spark, "SELECT id, twice FROM t") == [(3, 6), (5, 10), (6, 12), (7, 14)]


def test_a_static_option_never_widens_a_partition_clause(spark, db):
    db.create_table("t", {"id": [1, 2], "p": [1, 2], "q": [1, 1]}, partition_by=["p", "q"])
    db.sql(PARTITIONED.replace(" t ", " u "))
    spark.conf.set("spark.sql.sources.partitionOverwriteMode", "dynamic")
    with pytest.raises(Exception, match="partitionOverwriteMode"):
        spark.sql("INSERT OVERWRITE t WITH (partitionOverwriteMode = 'static') PARTITION (p = 1, q) VALUES (9, 9)")
    spark.sql("INSERT OVERWRITE u WITH (partitionOverwriteMode = 'static') VALUES (9, 'a')")
    assert (ids(db), db.table("u").count()) == ([1, 2], 1)


def test_not_null_is_kept_inside_a_struct(spark):
    spark.sql("CREATE TABLE t (id INT, r STRUCT<x: INT NOT NULL>)")
    spark.sql("INSERT INTO t VALUES (1, NULL), (2, struct(3))")
    with pytest.raises(Exception, match="field 'x' cannot be NULL"):
        spark.sql("INSERT INTO t VALUES (4, named_struct('x', int(NULL)))")
    assert values(spark, "SELECT id, r.x FROM t") == [(1, None), (2, 3)]


def test_tables_from_queries_and_frames(spark, db):
    spark.sql("CREATE TABLE t PARTITIONED BY (p) TBLPROPERTIES (note = 'x') AS SELECT id, id % 2 AS p FROM range(4)")
    spark.range(4, 10).selectExpr("id", "0 AS p").repartition(1).writeTo("t").option("rows_per_fragment", 3).append()
    assert ids(db) == list(range(10)) and len(db.table("t").snapshot().fragments()) == 6
    db.sql("ALTER TABLE t CREATE TAG old")
    spark.sql("CREATE OR REPLACE TABLE t PARTITIONED BY (s) AS SELECT id, string(p) AS s FROM t WHERE id < 2")
    assert values(spark, "SELECT * FROM t") == [(0, "0"), (1, "1")]
    assert values(spark, "SELECT count(*) FROM t VERSION AS OF 'old'") == [(10,)]
    spark.range(3).write.mode("overwrite").saveAsTable("t")
    spark.range(3, 5).write.mode("append").saveAsTable("t")
    spark.sql("CREATE TABLE u LIKE t")
    assert (ids(db), db.table("u").schema.names) == (list(range(5)), ["id"])


def test_a_failed_write_leaves_nothing(spark, db, tmp_path):
    # One task fails at its last row in each of its attempts, so the other has finished by then.
    rows = "SELECT sha2(string(IF(id < 39999, id, raise_error('boom'))), 256) AS id FROM range(0, 40000, 1, 2)"
    db.sql("CREATE TABLE t AS SELECT '1' AS id; ALTER TABLE t ADD CHECK (id < 'f')")
    files = list(tmp_path.glob("db/tables/*/data/*"))
    with pytest.raises(Exception, match="breaks constraint"):
        spark.sql(f"INSERT INTO t {rows} WHERE id < 39999")
    assert list(tmp_path.glob("db/tables/*/data/*")) == files
    for statement in "CREATE TABLE u AS", "INSERT INTO t", "INSERT OVERWRITE t", "REPLACE TABLE t AS":
        with pytest.raises(Exception, match="boom"):
            spark.sql(f"{statement} {rows}")
    assert (db.table_names(), ids(db), db.table("t").version) == (["t"], ["1"], 2)
    assert list(tmp_path.glob("db/tables/*/data/*")) == files


def on_first(mock, is_wanted, action):
    """Calls `action` at the first put of a file that `is_wanted`. Returns the list of such puts."""
    unused, seen = threading.Lock(), []

    def hook(request):
        if request.action == "put" and is_wanted(request.key):
            seen.append(request.key)
            return action(request) if unused.acquire(blocking=False) else None

    mock.hook = hook
    return seen


@pytest.fixture
def remote(open_spark, mock):
    return open_spark(LOCATION, **{"storage.aws_endpoint": mock.endpoint})


# Rows that do not compress, so that each task's file is too large to travel in the log.
NOISE = "SELECT id, sha2(string(id), 256) AS s FROM range({}, {}, 1, 2)"


def test_a_task_that_fails_after_its_file_is_stored_runs_again_and_commits_once(remote, mock):
    def store_and_fail(request):
        mock.answer(request)
        return failure(403, "Denied")

    for statement, suffix in [
        (f"CREATE TABLE t AS {NOISE.format(0, 2000)}", ".parquet"),
        (f"INSERT INTO t {NOISE.format(2000, 4000)}", ".parquet"),
        ("ALTER TABLE t CREATE INDEX i USING btree (s) WITH (num_segments = 2)", ".segment"),
    ]:
        puts = on_first(mock, lambda key, suffix=suffix: key.endswith(suffix), store_and_fail)
        remote.sql(statement)
        assert len(puts) == 3
    db = mock.connect()
    assert ids(db) == list(range(4000)) and operations(db)[-2:] == ["append", "create_index"]
    assert (db.table("t").indexes()[0]["num_segments"], db.table("t").verify()) == (2, [])


def test_tasks_use_the_catalogs_credentials_and_no_plan_shows_them(open_spark, mock):
    keys = {"storage.aws_access_key_id": "catalog-key", "storage.aws_secret_access_key": "catalog-secret"}
    spark = open_spark(LOCATION, **keys, **{"storage.aws_endpoint": mock.endpoint})
    spark.sql(f"CREATE TABLE t AS {NOISE.format(0, 2000)}")
    spark.sql("ALTER TABLE t CREATE INDEX i USING btree (s) WITH (num_segments = 2)")
    assert only(spark, "SELECT sum(id) AS n FROM t") == {"n": sum(range(2000))}
    assert all("=catalog-key/" in request.headers["Authorization"] for request in mock.requests)
    statements = ["SELECT * FROM t", "SELECT * FROM `t$history`", "INSERT INTO t SELECT * FROM t"]
    statements += ["UPDATE t SET id = 1", "REPLACE TABLE t AS SELECT 1 AS id"]
    shown = [plan(spark, f"{form} {text}") for text in statements for form in ("EXTENDED", "FORMATTED")]
    shown += [str(spark.sql(text).collect()) for text in ("DESCRIBE EXTENDED t", "SHOW CREATE TABLE t")]
    assert "FragmentaScan" in shown[0] and "catalog-" not in "".join(shown)


def test_an_executor_that_dies_loses_no_row(spark, db, tmp_path):
    db.sql("CREATE TABLE t (id BIGINT)")
    marker = tmp_path / "died"
    spark.udf.register("is_first", lambda id: id == 29_000 and not marker.exists() and not marker.touch(), "boolean")
    dying = "IF(is_first(id), java_method('java.lang.System', 'exit', 1), NULL) IS NULL"
    spark.sql(f"INSERT INTO t SELECT id FROM range(0, 30000, 1, 2) WHERE {dying}")
    assert marker.exists() and (ids(db), db.table("t").version) == (list(range(30_000)), 2)


@pytest.mark.parametrize(
    ("statement", "other", "conflicts"),
    [
        ("INSERT OVERWRITE t SELECT * FROM t", "INSERT INTO t VALUES (-1, '')", True),
        ("REPLACE TABLE t AS SELECT * FROM t", "INSERT INTO t VALUES (-1, '')", True),
        ("UPDATE t SET s = sha2(s, 256) WHERE id > 0", "UPDATE t SET id = -1 WHERE id = 5", True),
        ("UPDATE t SET s = sha2(s, 256) WHERE id > 0", "UPDATE t SET id = -1 WHERE id = 0", False),
        (
            f"MERGE INTO t USING ({NOISE.format(-2000, 0)}) m ON t.id = m.id WHEN NOT MATCHED THEN INSERT *",
            "INSERT INTO t VALUES (-1, '')",
            True,
        ),
        (f"INSERT INTO t {NOISE.format(2000, 4000)}", "INSERT INTO t VALUES (-1, '')", False),
    ],
)
def test_another_writers_commit_is_never_lost(remote, mock, statement, other, conflicts):
    remote.sql(f"CREATE TABLE t AS {NOISE.format(0, 2000)}")
    db = mock.connect()
    on_first(mock, lambda key: key.endswith(".parquet"), lambda _: db.sql(other) and None)
    if conflicts:
        with pytest.raises(Exception, match="ConflictException"):
            remote.sql(statement)
    else:
        remote.sql(statement)
    assert db.table("t").count("id = -1") == 1
