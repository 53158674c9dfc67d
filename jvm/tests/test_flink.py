"""Flink SQL on a mini cluster."""

import contextlib
import re
from pathlib import Path

import fragmenta
import pyarrow as pa
import pytest
from answers import operations, our_values
from mock_s3 import HANG_UP, LOCATION, failure
from programs import FlinkError

RESTARTS = {
    "restart-strategy.type": "fixed-delay",
    "restart-strategy.fixed-delay.attempts": "50",
    "restart-strategy.fixed-delay.delay": "100 ms",
}
# Flink's own parser refuses the reserved word without backticks.
INDEX = "`table` => 'db.my_table', index_column => 'name', index_type => 'btree'"


def ids(db, table="t"):
    return sorted(db.table(table).scan("id").to_arrow()["id"].to_pylist())


def test_paimons_statements(flink_process, s3):
    flink, db = flink_process.open(s3), fragmenta.connect(s3)
    flink.sql("CREATE TABLE my_table (id INT, name STRING, dt STRING) PARTITIONED BY (dt) WITH ('bucket' = '-1')")
    flink.sql("INSERT INTO my_table VALUES (1, 'a', '2026-06-18'), (2, 'b', '2026-06-19'), (3, 'c', '2026-06-20')")
    some = f"CALL sys.create_global_index({INDEX}, partitions => 'dt=2026-06-18;dt=2026-06-19');"
    assert flink.sql(some) == [{"result": True}]
    assert db.table("my_table").indexes()[0]["num_indexed_rows"] == 2
    flink.sql(f"CALL sys.create_global_index({INDEX});")
    columns = "index_type, index_field_name, row_range_start, row_range_end"
    segments = flink.values(f"SELECT {columns} FROM `my_table$table_indexes` WHERE index_field_name IS NOT NULL;")
    assert segments == our_values(db, f'SELECT {columns} FROM "my_table$table_indexes"')
    files = flink.values("SELECT file_path, first_row_id, record_count FROM `my_table$file_key_ranges`;")
    assert sorted(row[1:] for row in files) == [(0, 1), (1, 1), (2, 1)]

    flink.sql(
        "ALTER TABLE my_table SET ('visibility-callback.enabled' = 'true', 'visibility-callback.timeout' = '30 min');"
    )
    flink.sql("ALTER TABLE my_table RESET ('visibility-callback.enabled')")
    assert db.table("my_table").properties() == {"bucket": "-1", "visibility-callback.timeout": "30 min"}
    assert flink.values("SELECT id FROM my_table WHERE name = 'b' OR id > 2") == [(2,), (3,)]
    dropped = flink.sql("CALL sys.drop_global_index('db.my_table', 'name', 'btree');")
    assert dropped == [{"result": True, "dropped_file_count": len(segments)}] and db.table("my_table").indexes() == []


def test_every_type_makes_the_round_trip(flink, db):
    cells = {
        "b": ("BOOLEAN", "true", True),
        "y": ("TINYINT", "-128", -128),
        "h": ("SMALLINT", "7", 7),
        "n": ("BIGINT", "9007199254740993", 9007199254740993),
        "f": ("FLOAT", "1.5", 1.5),
        "x": ("DOUBLE", "0.1", 0.1),
        "m": ("DECIMAL(30, 2)", "-12.34", "-12.34"),
        "s": ("VARCHAR(3)", "'é😀'", "é😀"),
        "z": ("BYTES", "X'00ff'", "AP8="),
        "d": ("DATE", "DATE '1500-06-18'", "1500-06-18"),
        "c": ("TIME(3)", "TIME '01:02:03'", "01:02:03"),
        "t": ("TIMESTAMP(6)", "TIMESTAMP '1969-12-31 23:59:59.999999'", "1969-12-31T23:59:59.999999"),
        "i": ("TIMESTAMP_LTZ(3)", "TO_TIMESTAMP_LTZ(1001, 3)", "1970-01-01T00:00:01.001Z"),
        "a": ("ARRAY<ARRAY<INT>>", "ARRAY[ARRAY[1, CAST(NULL AS INT)], ARRAY[2]]", [[1, None], [2]]),
        "p": ("MAP<STRING, INT>", "MAP['k', 1]", {"k": 1}),
        "r": ("ROW<u INT, v STRING>", "ROW(1, 'w')", "+I[1, w]"),
    }
    flink.sql(
        f"CREATE TABLE t (id INT NOT NULL, {', '.join(f'{name} {kind}' for name, (kind, _, _) in cells.items())})"
    )
    flink.sql("INSERT INTO t (id) VALUES (1)")
    flink.sql(f"INSERT INTO t SELECT 2, {', '.join(f'CAST({text} AS {kind})' for kind, text, _ in cells.values())}")
    flink.sql("CREATE TABLE u AS SELECT * FROM t")
    assert flink.values("SELECT * FROM u") == [(1, *[None] * len(cells)), (2, *(one for _, _, one in cells.values()))]
    assert db.sql("FROM t ORDER BY id").to_arrow() == db.sql("FROM u ORDER BY id").to_arrow()
    pushed = [f"{name} >= {cells[name][1]}" for name in "yhnmsdti"] + ["b = true", "x = 0.1", "n < 1e17"]
    assert flink.values(f"SELECT id FROM t WHERE {' AND '.join(pushed)}") == [(2,)]


def test_overwrites_history_and_generated_columns(flink, db):
    db.sql(
        """CREATE TABLE t (n BIGINT GENERATED ALWAYS AS IDENTITY, id INT, s STRING DEFAULT 'd', p INT)
           PARTITIONED BY (p);
           ALTER TABLE t ADD COLUMN twice AS id * 2; CREATE VIEW v AS SELECT sum(id) AS total FROM t"""
    )
    flink.sql("INSERT INTO t (id, p) VALUES (1, 1), (2, 2), (3, 3)")
    assert flink.values("SELECT twice, s, id FROM t WHERE twice > 4") == [(6, "d", 3)]
    flink.sql("INSERT OVERWRITE t VALUES (8, 'x', 1)")
    flink.sql("INSERT OVERWRITE t PARTITION (p = 2) SELECT id, s FROM t WHERE id < 0")
    assert (ids(db), flink.values("SELECT * FROM v")) == ([3, 8], [(11,)])
    flink.sql("INSERT OVERWRITE t /*+ OPTIONS('dynamic-partition-overwrite' = 'false') */ VALUES (9, 'x', 9)")
    assert ids(db) == [9]
    assert flink.values("SELECT count(*) FROM t /*+ OPTIONS('scan.snapshot-id' = '3') */") == [(3,)]


def test_partitions_with_any_value(flink, db):
    db.create_table("t", {"id": [1, 2, 3], "p": ["a='b',c", None, "NULL"], "q": [1, 2, 2]}, partition_by=["p", "q"])
    assert flink.values("SHOW PARTITIONS t PARTITION (q = 1)") == [("p=a='b',c/q=1",)]
    assert len(flink.sql("SHOW PARTITIONS t")) == 3 and flink.values("SELECT id FROM t WHERE q = 2") == [(2,), (3,)]


def test_definitions(flink, db):
    flink.sql("CREATE DATABASE shop")
    flink.sql("CREATE TABLE shop.t (id INT COMMENT 'who', gone STRING) COMMENT 'x'")
    for change in "ADD (n VARCHAR(2))", "RENAME n TO m", "DROP gone", "MODIFY id BIGINT COMMENT 'who'", "RENAME TO u":
        flink.sql(f"ALTER TABLE shop.t {change}")
    assert [(row["name"], row["type"]) for row in flink.sql("DESCRIBE shop.u")] == [
        ("id", "BIGINT"),
        ("m", "VARCHAR(2)"),
    ]
    assert (flink.values("SHOW DATABASES"), flink.values("SHOW TABLES IN shop")) == ([("db",), ("shop",)], [("u",)])
    flink.sql("DROP DATABASE shop CASCADE")
    assert db.table_names() == []


def test_not_null_is_kept_inside_a_type(flink, db):
    flink.sql("CREATE TABLE t (id INT, a ARRAY<INT NOT NULL>, r ROW<x INT NOT NULL>)")
    flink.sql("INSERT INTO t (id) VALUES (1)")
    flink.sql("INSERT INTO t SELECT 2, ARRAY[3], ROW(4)")
    assert flink.values("SELECT id, a, r.x FROM t") == [(1, None, None), (2, [3], 4)]
    with pytest.raises(FlinkError, match="column 'a'"):
        flink.sql("INSERT INTO t (a) SELECT ARRAY[CAST(NULL AS INT)]")
    assert not db.table("t").schema.field("r").type.field("x").nullable


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("CREATE TABLE u (a INT, PRIMARY KEY (a) NOT ENFORCED)", "primary key"),
        ("CREATE TABLE u (a INT) WITH ('connector' = 'datagen')", "'datagen'"),
        ("CREATE TABLE u (a INT, b AS a + 1)", "column 'b'"),
        ("CREATE TABLE u (a TIMESTAMP(9))", "column 'a'"),
        ("CREATE TABLE u (a MULTISET<INT>)", "column 'a'"),
        ("CREATE TABLE u (a VARBINARY(2))", "column 'a'.*use BYTES"),
        ("CREATE TABLE u (a BINARY(2))", "column 'a'.*use BYTES"),
        ("CREATE TABLE u (a ARRAY<VARCHAR(2)>)", "column 'a'.*use STRING"),
        ("CREATE TABLE u (a MAP<CHAR(2), INT>)", "column 'a'.*use STRING"),
        ("ALTER TABLE t ADD (a ROW<b ARRAY<VARBINARY(2)>>)", "column 'a'.*use BYTES"),
        ("ALTER TABLE t SET ('merge-engine' = 'first-row')", "merge-engine"),
        ("SELECT wait FROM t", "no type for column 'wait'"),
        ("SELECT id FROM t /*+ OPTIONS('colour' = 'red') */", "colour"),
        ("INSERT INTO t /*+ OPTIONS('colour' = 'red') */ VALUES (2)", "colour"),
        ("CALL sys.create_global_index('t', 'id', 'btree')", "with its database"),
    ],
)
def test_what_would_not_be_obeyed_is_refused(flink, db, statement, cause):
    db.create_table("t", pa.table({"id": [1], "wait": pa.array([1], pa.duration("s"))}))
    with pytest.raises(FlinkError, match=cause):
        flink.sql(statement)
    assert db.table_names() == ["t"] and db.table("t").version == 1


def test_a_build_whose_task_fails_once_commits_once(flink_process, mock):
    db, puts = mock.connect(), []
    db.create_table("my_table", {"name": [str(hash((n,))) for n in range(8000)]}, rows_per_fragment=4000)

    def fail_first(request):
        if request.action == "put" and request.key.endswith(".segment"):
            puts.append(request)
            return mock.answer(request) and failure(403, "Denied") if request is puts[0] else None

    mock.hook = fail_first
    flink = flink_process.open(LOCATION, RESTARTS, {"storage.aws_endpoint": mock.endpoint})
    flink.sql(f"CALL sys.create_global_index({INDEX}, options => 'num_segments=2')")
    assert len(puts) > 2 and len(operations(db, "my_table")) == 2
    assert [(index["num_segments"], index["num_unindexed_rows"]) for index in db.table("my_table").indexes()] == [
        (2, 0)
    ]


STREAMING = RESTARTS | {"execution.runtime-mode": "streaming", "execution.checkpointing.interval": "200 ms"}


def test_a_streaming_write_that_restarts_neither_loses_nor_doubles_a_row(flink_process, mock, tmp_path):
    db, commits = mock.connect(), []
    db.sql("CREATE TABLE t (id BIGINT)")

    def deny_all_after_the_third_commit(request):
        """The commit is stored, but its writer fails. Flink commits it again after the restart."""
        if request.is_commit and "/catalog/log/" in request.key:
            commits.append(request)
        if request.is_commit and len(commits) == 3 and request is commits[-1]:
            mock.answer(request)
            denials.extend([failure(403, "Denied")] * 20)
            return HANG_UP
        return denials.pop() if denials else None

    denials = []
    mock.hook = deny_all_after_the_third_commit
    flink = flink_process.open(LOCATION, STREAMING, {"storage.aws_endpoint": mock.endpoint})
    flink.sql(
        """CREATE TEMPORARY TABLE numbers (id BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = '1000',
           'fields.id.kind' = 'sequence', 'fields.id.start' = '1', 'fields.id.end' = '4000')"""
    )
    (failures := tmp_path / "failures").mkdir()
    flink.sql(f"INSERT INTO t SELECT fail_once(id, 1300, '{failures}') FROM numbers")
    assert len(list(failures.iterdir())) == 3 and len(commits) > 4 and not denials
    assert ids(db) == list(range(1, 4001))


def test_without_checkpoints_only_a_bounded_stream_is_written(flink_process, db, tmp_path):
    db.sql("CREATE TABLE t (id BIGINT)")
    flink = flink_process.open(tmp_path / "db", {"execution.runtime-mode": "streaming"})
    numbers = "(id BIGINT) WITH ('connector' = 'datagen'"
    flink.sql(f"CREATE TEMPORARY TABLE endless {numbers})")
    sequence = "'fields.id.kind' = 'sequence', 'fields.id.start' = '3', 'fields.id.end' = '4'"
    flink.sql(f"CREATE TEMPORARY TABLE few {numbers}, {sequence}, 'number-of-rows' = '2')")
    for query in "SELECT id FROM endless", "SELECT id FROM few UNION ALL SELECT id + 1 FROM endless":
        with pytest.raises(FlinkError, match="set execution.checkpointing.interval"):
            flink.sql(f"INSERT INTO t {query}")
    for query in "VALUES (1), (2)", "SELECT id FROM few", "SELECT id + 10 FROM t WHERE id < 3":
        flink.sql(f"INSERT INTO t {query}")
    assert ids(db) == [1, 2, 3, 4, 11, 12]


def test_an_atomic_replacement_is_refused_before_the_table_is_dropped(flink_process, db, tmp_path):
    db.create_table("t", {"id": [1]})
    flink = flink_process.open(tmp_path / "db", {"table.rtas-ctas.atomicity-enabled": "true"})
    for start in "REPLACE TABLE t", "CREATE TABLE u":
        with pytest.raises(FlinkError, match="table.rtas-ctas.atomicity-enabled"):
            flink.sql(f"{start} AS SELECT 2 AS id")
    assert (db.table_names(), ids(db)) == (["t"], [1])


def test_no_checkpoint_or_plan_holds_a_credential(flink_process, mock, tmp_path):
    mock.connect().sql("CREATE TABLE t (id BIGINT)")
    mock.take_counts()
    settings = STREAMING | {
        "execution.checkpointing.dir": (tmp_path / "checkpoints").as_uri(),
        "execution.checkpointing.num-retained": "100",
        "execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
    }
    keys = {"storage.aws_access_key_id": "catalog-key", "storage.aws_secret_access_key": "catalog-secret"}
    flink = flink_process.open(LOCATION, settings, keys | {"storage.aws_endpoint": mock.endpoint})
    flink.sql(
        """CREATE TEMPORARY TABLE numbers (id BIGINT)
           WITH ('connector' = 'datagen', 'rows-per-second' = '100', 'number-of-rows' = '400')"""
    )
    saved = []

    def keep_checkpoints(request):
        """Flink deletes the checkpoints of a job that has finished."""
        for path in tmp_path.glob("checkpoints/*/chk-*/*") if request.is_commit else ():
            with contextlib.suppress(FileNotFoundError):
                saved.append(path.read_bytes())

    mock.hook = keep_checkpoints
    flink.sql("INSERT INTO t SELECT id FROM numbers")
    assert any(b"org.fragmenta.Change" in file for file in saved) and not any(b"catalog-" in file for file in saved)
    # The tasks ran in the process that has the catalog, so they had its credentials.
    assert all("=catalog-key/" in request.headers["Authorization"] for request in mock.requests)
    plan = str(flink.sql("EXPLAIN JSON_EXECUTION_PLAN INSERT INTO t SELECT id FROM t"))
    assert "Fragmenta db.t" in plan and "catalog-" not in plan


def test_a_copy_that_restarts_reads_each_row_once(flink_process, db, tmp_path):
    db.create_table("numbers", {"id": range(600_000)}, rows_per_fragment=150_000)
    db.sql("CREATE TABLE t (id BIGINT)")
    flink = flink_process.open(tmp_path / "db", STREAMING)
    (failures := tmp_path / "failures").mkdir()
    flink.sql(f"INSERT INTO t SELECT fail_once(id, 400000, '{failures}') FROM numbers WHERE MOD(id, 1000) = 0")
    assert len(list(failures.iterdir())) == 2 and ids(db) == list(range(0, 600_000, 1000))


def test_the_examples_in_the_docs(flink, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "flink.md").read_text().replace("/data/db", str(tmp_path / "docs"))
    examples = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
    results = [[flink.sql(text) for text in example.split(";\n") if text.strip()] for example in examples]
    assert len(results) > 1 and all(statements[-1] for statements in results)
