"""Each role may run what it needs to, and nothing more."""

import psycopg
import pytest
from serving import ROLES, Server, outcome, refused

FORBIDDEN = "42501"

# In an order in which each succeeds. A statement comes after the lowest role that may run it.
STATEMENTS = """
writer CREATE TABLE t (id INT PRIMARY KEY, s TEXT, v FLOAT[2], p TEXT) PARTITIONED BY (p)
writer CREATE TABLE copied AS SELECT 1 AS n
writer CREATE TEMPORARY TABLE mine (n INT)
writer CREATE SCHEMA other
writer INSERT INTO t VALUES (1, 'a', [1, 2], 'x'), (2, 'b', [3, 4], 'y')
writer INSERT OVERWRITE copied SELECT 2
writer UPDATE t SET s = 'c' WHERE id = 1 RETURNING id
writer MERGE INTO t USING copied ON id = n WHEN MATCHED THEN UPDATE SET s = 'd'
writer DELETE FROM copied
writer TRUNCATE copied
writer EXPLAIN ANALYZE INSERT INTO copied VALUES (3)
writer COPY (DELETE FROM copied RETURNING n) TO STDOUT
writer COPY copied FROM STDIN
writer ALTER TABLE t ADD COLUMN twice INT AS id * 2
writer REFRESH COLUMN twice ON t
writer ALTER TABLE t RENAME COLUMN twice TO double_id
writer ALTER TABLE t DROP COLUMN double_id
writer ALTER TABLE t ADD CONSTRAINT positive CHECK (id > 0)
writer ALTER TABLE t SET ('note' = 'a')
writer ALTER TABLE t UNSET TBLPROPERTIES ('note')
writer ALTER TABLE t CREATE TAG first
writer ALTER TABLE copied RENAME TO renamed
writer CREATE INDEX i ON t USING fts (s)
writer ALTER TABLE t REFRESH INDEX i
writer ALTER TABLE t OPTIMIZE INDEX i
writer CALL sys.create_global_index('t', 'p', 'bitmap')
writer CALL sys.drop_global_index('t', 'p', 'bitmap')
writer CREATE VIEW w AS SELECT id FROM t
writer CREATE INDEX arranged ON w (id)
writer CREATE MATERIALIZED VIEW m AS SELECT count(*) AS n FROM t
writer REFRESH MATERIALIZED VIEW m
writer EXPLAIN ANALYZE REFRESH MATERIALIZED VIEW m
writer CREATE CLUSTER c
writer OPTIMIZE t
writer RESTORE TABLE renamed TO VERSION AS OF 1
writer VACUUM renamed
reader SELECT * FROM t JOIN w USING (id) CROSS JOIN m
reader SELECT * FROM t VERSION AS OF 'first'
reader SELECT * FROM table_changes('t', 1, 2)
reader SELECT * FROM full_text_search('t', 's', 'c', 3)
reader SELECT * FROM vector_search('t', 'v', [1, 1], 3)
reader SELECT * FROM "t$history"
reader SELECT * FROM pg_class, information_schema.tables
reader VALUES (1)
reader EXPLAIN ANALYZE SELECT * FROM t
reader COPY t TO STDOUT
reader SUBSCRIBE w UP TO 0
reader DESCRIBE t
reader SHOW TABLES
reader SHOW DROPPED TABLES
reader SHOW CREATE TABLE t
reader SHOW TBLPROPERTIES t
reader SHOW INDEXES FROM t
reader SHOW VIEWS
reader SHOW CLUSTERS
reader SHOW memory_limit
reader SET TIME ZONE 'Europe/Paris'
reader SET view_freshness = 'stored'
reader SET CLUSTER = c
reader SET statement_timeout = '1min'
reader USE db
reader BEGIN; SAVEPOINT s; SELECT 1; COMMIT
reader PREPARE reads AS SELECT 1; EXECUTE reads
writer DEALLOCATE ALL; PREPARE writes AS DELETE FROM renamed; EXECUTE writes
admin COPY t TO '{path}/a.parquet'
admin COPY (SELECT 1 AS n) TO '{path}/b.csv'
admin SELECT (SELECT n FROM read_csv('{path}/b.csv'))
admin DEALLOCATE ALL; PREPARE copies AS COPY t TO '{path}/d.parquet'; EXECUTE copies
admin ALTER TABLE renamed SET ('global-index.external-path' = '{path}')
admin CREATE TABLE far (n INT) TBLPROPERTIES ('global-index.external-path' = '{path}')
admin SET memory_limit = '1GB'
admin SET datafusion.execution.target_partitions = 3
admin SET datafusion.execution.batch_size = 100
writer ALTER TABLE t DROP PARTITION (p = 'y')
writer DROP INDEX i
writer DROP MATERIALIZED VIEW m
writer DROP VIEW w CASCADE
writer DROP CLUSTER c
writer DROP TABLE t
writer UNDROP TABLE t
writer DROP TABLE t PURGE
writer DROP SCHEMA other
""".strip().splitlines()


def run(connection, statement):
    if "STDIN" in statement or "STDOUT" in statement:
        with connection.cursor().copy(statement) as copy:
            return list(copy) if "STDOUT" in statement else copy.write("1\n")
    connection.execute(statement)


def files(folder):
    return {path: path.stat().st_size for path in folder.rglob("*") if path.is_file()}


def test_each_statement_needs_its_role(server, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    connections = [server.address.named(role).connect(prepare_threshold=None) for role in ROLES]
    for line in STATEMENTS:
        role, statement = line.replace("{path}", str(outside)).split(" ", 1)
        before = files(outside)
        for lower in connections[: ROLES.index(role)]:
            with refused(FORBIDDEN):
                run(lower, statement)
        assert files(outside) == before
        run(connections[ROLES.index(role)], statement)
    assert len(files(outside)) == 3


def test_no_statement_or_function_lets_a_reader_change_a_byte_or_read_a_file(tmp_path):
    secret = tmp_path / "secret.csv"
    secret.write_text("classified\nclassified\n")
    with Server(tmp_path) as server, server.address.connect() as connection:
        for line in STATEMENTS[: STATEMENTS.index("writer OPTIMIZE t")]:
            run(connection, line.split(" ", 1)[1])
    # Without maintenance, so that any change is the client's. Here the admin is a reader too.
    with Server(tmp_path, "--read-only") as server, server.address.connect() as connection:
        before = files(server.location)
        for line in STATEMENTS:
            try:
                run(connection, line.replace("{path}", str(tmp_path / "out")).split(" ", 1)[1])
            except psycopg.Error as error:
                assert (error.sqlstate == FORBIDDEN) == (not line.startswith("reader")), (line, error)
            else:
                assert line.startswith("reader")
        names = [row[0] for row in connection.execute("SELECT DISTINCT routine_name FROM information_schema.routines")]
        assert len(names) > 200
        calls = [f"SELECT {name}('{secret}')" for name in names]
        sources = [f"{name}('{secret}')" for name in ["read_csv", "read_parquet", "read_json", "table_changes"]]
        for query in calls + [f"SELECT * FROM {source}" for source in [*sources, f"'{secret}'", f'"{secret}"']]:
            assert "classified" not in str(outcome(connection, query))
        assert files(server.location) == before and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "statement",
    [
        "EXPLAIN ANALYZE COPY t TO '{path}'",
        "CREATE EXTERNAL TABLE e STORED AS CSV LOCATION '{path}'",
        "CREATE TABLE e (n INT) LOCATION '{path}'",
        "CREATE TABLE e (n INT) OPTIONS ('GLOBAL-INDEX.EXTERNAL-PATH' '{path}')",
        "CREATE TABLE e WITH ('global-index.external-path' = '{path}') AS SELECT 1 AS n",
        "ALTER TABLE t ADD COLUMN m INT, SET ('global-index.external-path' = '{path}')",
        "CREATE INDEX i ON t (n) WITH ('global-index.external-path' = '{path}')",
        "CALL sys.create_global_index('t', 'n', 'btree', options => 'global-index.external-path={path}')",
        "SET `global-index.external-path` = '{path}'",
        "SET datafusion.runtime.temp_directory = '{path}'",
    ],
)
def test_a_writer_reaches_no_path(server, tmp_path, statement):
    with server.address.named("writer").connect() as connection:
        connection.execute("CREATE TABLE t AS SELECT 1 AS n")
        with pytest.raises(psycopg.Error):
            connection.execute(statement.format(path=tmp_path / "outside"))
        assert not (tmp_path / "outside").exists()


def test_a_setting_at_login_needs_its_role_too(server):
    with pytest.raises(psycopg.OperationalError, match="needs the role admin"):
        server.address.named("writer").connect(options="-c memory_limit=100GB")
