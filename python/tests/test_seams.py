"""Features that were built apart, used together."""

import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from serving import command

import fragmenta

FIXTURES = Path(__file__).parents[2] / "testkit/fixtures"


def rows(db, query):
    return [tuple(row.values()) for row in db.sql(query).to_pylist()]


def test_a_database_of_format_1_takes_the_new_features(upstream):
    shutil.copytree(FIXTURES / "format-1", upstream.location.with_name("old"))
    upstream.db = db = fragmenta.connect(upstream.location.with_name("old"))
    upstream.location = upstream.location.with_name("old")
    upstream.define("pg")
    upstream.follow("CREATE TABLE liked (id bigint PRIMARY KEY); INSERT INTO liked VALUES (1), (2)")
    db.sql("""
        BEGIN;
        ALTER TABLE items ADD PRIMARY KEY (id);
        ALTER TABLE items ADD COLUMN meta JSON;
        UPDATE items SET meta = '{"n": 1}' WHERE id IN (SELECT id FROM liked);
        COMMIT;
        CREATE INDEX by_part ON items USING fm (body);
        CREATE INDEX by_bits ON items USING ivf_rq (vector);
        CREATE MATERIALIZED VIEW best AS
            SELECT id, meta ->> 'n' AS n, rank() OVER (ORDER BY id DESC) AS place FROM items JOIN liked USING (id)
    """)
    upstream.check("INSERT INTO liked VALUES (3)", "liked")
    assert rows(db, "SELECT * FROM best ORDER BY id") == [(1, "1", 3), (2, "1", 2), (3, None, 1)]
    assert rows(db, "SELECT id FROM items WHERE contains(body, 'tem47')") == [(47,)]
    with pytest.raises(fragmenta.ConstraintError):
        db.sql("INSERT INTO items (id) VALUES (1)")
    assert db.verify() == []


def test_a_transaction_keeps_its_snapshot_of_a_subsource_and_a_backup_has_none_of_it(upstream, tmp_path):
    upstream.follow("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    upstream.db.sql("CREATE TABLE copied (id INT); CREATE MATERIALIZED VIEW v AS FROM t EXCEPT FROM copied")
    for isolation, conflicts in [("serializable", True), ("snapshot", False)]:
        tx = upstream.db.transaction(isolation)
        seen = rows(tx, "FROM t")
        upstream.check("UPDATE t SET id = id + 1", "t")
        tx.sql("INSERT INTO copied FROM t")
        upstream.db.backup(tmp_path / "backup")
        assert (rows(tx, "FROM copied"), rows(fragmenta.connect(tmp_path / "backup"), "FROM copied")) == (seen, [])
        if conflicts:
            with pytest.raises(fragmenta.ConflictError):
                tx.commit()
        else:
            tx.commit()
    upstream.check("INSERT INTO t VALUES (2)", "t")
    assert rows(upstream.db, "FROM v") == [(3,)]


def test_a_restore_takes_back_an_adoption_and_brings_it_again(db):
    table = db.create_table("t", {"n": [1, 2], "m": [7, None]})
    table.add_computed_column("m", fragmenta.Function("f", lambda rows: rows["n"], pa.int64()), "n", adopt=True)
    table.restore(1)
    table.update({"m": 8}, "n = 2")
    table.restore(2)
    assert table.refresh_column("m")["rows_computed"] == 1
    assert rows(db, "SELECT m FROM t ORDER BY n") == [(7,), (2,)]


def test_repair_rebuilds_every_new_kind_of_derived_file(tmp_path):
    shutil.copytree(FIXTURES / "format-2", tmp_path / "db")
    queries = [
        "SELECT * FROM ranked ORDER BY place",
        "SELECT * FROM stock WHERE item = 1",
        "SELECT * FROM moves WHERE details ->> 'kind' = 'in'",
    ]
    queries += [
        "SELECT number FROM notes WHERE contains(body, 'tem2') ORDER BY 1",
        "SELECT * FROM totals ORDER BY item",
    ]
    queries += ["SELECT number FROM vector_search('notes', 'vector', [20, 0, 1, 0], 1)"]
    db = fragmenta.connect(tmp_path / "db")
    db.sql("REFRESH MATERIALIZED VIEW ranked; REFRESH MATERIALIZED VIEW totals")
    before = [rows(db, query) for query in queries]
    lost = [path for path in (tmp_path / "db").rglob("*") if path.suffix in (".segment", ".runs")]
    assert {path.suffix for path in lost} == {".segment", ".runs"}
    for path in lost:
        path.unlink()
    done = command("repair", tmp_path / "db")
    assert done.returncode == 0, done.stderr
    db = fragmenta.connect(tmp_path / "db")
    assert ([rows(db, query) for query in queries], db.verify()) == (before, [])


def test_new_statements_mean_the_same_through_the_server(server):
    db = fragmenta.connect(":memory:")
    script = [
        """CREATE TABLE t AS SELECT value AS n, value AS m, CAST('{"a": [1, 2]}' AS JSON) AS j FROM range(3)""",
        "ALTER TABLE t ALTER COLUMN m ADOPT EXPRESSION n * 10",
        "UPDATE t SET n = 5 WHERE n = 1",
    ]
    query = "SELECT DISTINCT m + 1, j -> 'a' ->> 1, json_array_length(j, 'a') FROM t ORDER BY m + 1"
    db.sql("; ".join(script))
    with server.address.connect() as connection:
        for statement in script:
            connection.execute(statement)
        assert connection.execute(query).fetchall() == rows(db, query) == [(1, "2", 2), (3, "2", 2), (51, "2", 2)]


def test_time_travel_reads_a_time_in_the_sessions_zone(db):
    db.sql("CREATE TABLE t AS SELECT 1 AS n; DELETE FROM t; SET TIME ZONE 'Asia/Tokyo'")
    [(then,)] = rows(db, 'SELECT CAST(CAST(timestamp AS TIMESTAMP) AS TEXT) FROM "t$history" WHERE version = 1')
    assert rows(db, f"SELECT n FROM t TIMESTAMP AS OF '{then}'") == [(1,)]
    db.sql(f"RESTORE TABLE t TO TIMESTAMP AS OF '{then}'")
    assert rows(db, "FROM t") == [(1,)]


def test_maintenance_reports_its_work_through_the_server(server):
    with server.address.connect() as connection:
        connection.execute("CREATE TABLE t (n INT); CREATE INDEX i ON t (n); ALTER TABLE t ADD COLUMN m AS n + 1")
        assert connection.execute("ALTER TABLE t REFRESH INDEX i").fetchall() == [(0, 0, "i")]
        assert connection.execute("REFRESH COLUMN m ON t", prepare=True).fetchall() == [(0, 0)]
        assert connection.execute("VACUUM t WITH (dry_run = true)").fetchall() == [(0, 0)]
        assert connection.execute("VACUUM t").description is None
