"""Sources under kills, restarts, rival followers, backups and mistakes in setting them up."""

import os
import random
import signal
import subprocess
import time

import postgres
import pytest
from components import free_ports
from serving import Server, command, refused
from upstream import PASSWORD, Upstream
from waiting import wait_until

import fragmenta

TABLE = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)"
CREATE = "CREATE SOURCE s FROM POSTGRES CONNECTION {} (PUBLICATION 'p') FOR ALL TABLES"
BANK = [f"pgbench_{name}" for name in ["accounts", "branches", "tellers", "history"]]
JOIN = """SELECT tid, count(*) AS moves, sum(delta) AS moved, sum(abalance) AS held
    FROM pgbench_history JOIN pgbench_accounts USING (aid) GROUP BY tid"""
# Each of pgbench's transactions adds one amount to all four.
TOTALS = """SELECT (SELECT sum(abalance) FROM pgbench_accounts), (SELECT sum(bbalance) FROM pgbench_branches),
    (SELECT sum(tbalance) FROM pgbench_tellers), (SELECT coalesce(sum(delta), 0) FROM pgbench_history)"""


def test_pgbench_while_followers_are_killed_and_postgresql_restarts(upstream):
    assert upstream.pgbench("--initialize", "--quiet").wait() == 0
    upstream.run("ALTER TABLE pgbench_history REPLICA IDENTITY FULL")
    load = ["--no-vacuum", "--client=2", "--rate=200", "--time=600"]
    bench = upstream.pgbench(*load)
    upstream.follow()
    upstream.db.sql(f"CREATE MATERIALIZED VIEW moves AS {JOIN}")
    rng, seen = random.Random(26), set()

    def read_until_it_moves():
        count, deadline = len(seen), time.monotonic() + 60
        while len(seen) == count:
            assert time.monotonic() < deadline
            [totals] = upstream.rows(TOTALS)
            assert len(set(totals)) == 1
            seen.add(totals)
            time.sleep(0.1)

    try:
        for restart in [None, signal.SIGINT, None, signal.SIGQUIT, None]:
            with upstream.watched(), upstream.watched():
                read_until_it_moves()
                if restart:
                    upstream.cluster.stop(restart)
                    bench.wait()
                    upstream.cluster.start()
                    bench = upstream.pgbench(*load)
                    upstream.run(f"ALTER TABLE pgbench_tellers ADD c{restart.value} int DEFAULT 1")
                    wait_until(lambda: upstream.rows("SELECT * FROM pgbench_tellers")[0][-1] == 1)
                read_until_it_moves()
                time.sleep(rng.random())
    finally:
        bench.kill()
        bench.wait()
    upstream.check("BEGIN; LOCK TABLE pgbench_accounts; COMMIT", *BANK)
    assert sorted(upstream.rows("SELECT * FROM moves")) == sorted(upstream.run(JOIN))
    assert command("verify", upstream.location).returncode == 0


def test_a_first_copy_that_is_killed_is_finished_by_maintain(upstream):
    upstream.run(f"{TABLE}; CREATE PUBLICATION p FOR ALL TABLES")
    with upstream.cluster.connect(upstream.name) as holder, holder.transaction():
        # A new slot waits for the transactions that are running.
        holder.execute("INSERT INTO t VALUES (2)")
        with subprocess.Popen([os.environ["FRAGMENTA"], "sql", upstream.location, "-c", CREATE.format("pg")]) as create:
            wait_until(upstream.slots)
            create.kill()
        with pytest.raises(fragmenta.InvalidInputError, match="first copy has not finished"):
            upstream.rows("SELECT * FROM t")
    upstream.check("INSERT INTO t VALUES (3)", "t")
    assert len(upstream.slots()) == 1


def test_the_slot_advances_while_the_tables_are_idle_and_goes_with_the_source(upstream):
    upstream.follow(f"{TABLE}; CREATE TABLE unpublished (n int)", "FOR TABLE t")
    upstream.db.sql("CREATE VIEW v AS SELECT * FROM t")
    version = upstream.db.table("t").snapshot().version
    upstream.run("INSERT INTO unpublished SELECT generate_series(1, 10000)")
    [(end,)] = upstream.run("SELECT pg_current_wal_lsn()")
    assert upstream.source()["lag_bytes"] > 100_000
    assert (upstream.source()["status"], upstream.source()["error"]) == ("idle", None)
    with upstream.watched():
        passed = (
            f"SELECT FROM pg_replication_slots WHERE database = '{upstream.name}' AND confirmed_flush_lsn >= '{end}'"
        )
        wait_until(lambda: upstream.run(f"SELECT EXISTS ({passed})") == [(True,)])
        wait_until(lambda: upstream.source()["lag_seconds"] == 0)
        assert upstream.source()["status"] == "running"
        assert upstream.db.table("t").snapshot().version == version
        with pytest.raises(fragmenta.InvalidInputError, match="CASCADE"):
            upstream.db.sql("DROP SOURCE s")
        assert upstream.slots()
        upstream.db.sql("DROP SOURCE s CASCADE")
        assert (upstream.slots(), upstream.rows("SHOW TABLES"), upstream.rows("SHOW SOURCES")) == ([], [], [])
    upstream.db.sql("DROP CONNECTION pg; UNDROP TABLE t; INSERT INTO t VALUES (5)")


def test_a_subsource_is_read_only_and_can_be_renamed(upstream):
    upstream.follow(TABLE)
    for statement in [
        "INSERT INTO t VALUES (2)",
        "DELETE FROM t",
        "TRUNCATE t",
        "ALTER TABLE t ADD COLUMN n INT",
        "ALTER TABLE t RENAME COLUMN id TO n",
        "CREATE OR REPLACE TABLE t (n INT)",
        "RESTORE TABLE t TO VERSION AS OF 1",
        "ALTER TABLE t UNSET TBLPROPERTIES ('subsource.of')",
    ]:
        with pytest.raises(fragmenta.InvalidInputError, match="subsource"):
            upstream.db.sql(statement)
    with upstream.watched():
        wait_until(lambda: upstream.source()["status"] == "running")
        upstream.db.sql("ALTER TABLE t RENAME TO u; CREATE TABLE t (id INT); ALTER SOURCE s ADD SUBSOURCE t AS again")
        upstream.run("INSERT INTO t VALUES (2)")
        wait_until(lambda: upstream.rows("SELECT count(*) FROM u JOIN again USING (id)") == [(2,)])
    assert upstream.rows("SELECT * FROM t") == []


def test_a_backup_is_paused_and_leaves_the_originals_slot_alone(upstream, tmp_path):
    upstream.follow(TABLE)
    for _ in range(2):
        upstream.check("UPDATE t SET id = id + 1", "t")
        for name in ["dropped", "restored"]:
            assert command("backup", upstream.location, tmp_path / name).returncode == 0
    upstream.run("INSERT INTO t VALUES (9)")
    dropped, restored = fragmenta.connect(tmp_path / "dropped"), fragmenta.connect(tmp_path / "restored")
    restored.maintain()
    assert restored.sql("SHOW SOURCES").to_arrow()["status"].to_pylist() == ["paused"]
    assert restored.table("t").scan().to_arrow().num_rows == 1
    dropped.sql("DROP SOURCE s")
    restored.sql("ALTER SOURCE s RESTART")
    assert restored.table("t").scan().to_arrow().num_rows == 2
    upstream.check("INSERT INTO t VALUES (10)", "t")
    assert len(upstream.slots()) == 2


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        ("pg_drop_replication_slot('{}')", "is missing"),
        ("pg_replication_slot_advance('{}', pg_current_wal_lsn())", "is ahead"),
    ],
)
def test_a_slot_that_is_missing_or_ahead_is_an_error_until_a_restart(upstream, damage, problem):
    upstream.follow(TABLE)
    upstream.run("INSERT INTO t VALUES (2)")
    upstream.run(f"SELECT {damage.format(upstream.source()['slot'])}")
    assert problem in command("maintain", upstream.location).stderr
    assert upstream.source()["status"] == "stalled"
    assert command("status", upstream.location, "--check").returncode == 1
    upstream.db.sql("ALTER SOURCE s RESTART")
    upstream.check("INSERT INTO t VALUES (3)", "t")
    assert upstream.source()["error"] is None


def test_each_mistake_says_what_to_run_and_leaves_nothing(upstream, monkeypatch):
    def fails(advice, connection="pg"):
        with pytest.raises(fragmenta.FragmentaError, match=advice):
            upstream.db.sql(CREATE.format(connection))
        assert (upstream.slots(), upstream.rows("SHOW TABLES"), upstream.rows("SHOW SOURCES")) == ([], [], [])

    fails('CREATE PUBLICATION "p"')
    upstream.run("CREATE PUBLICATION p WITH (publish = 'insert')")
    fails("SET \\(publish")
    upstream.run("ALTER PUBLICATION p SET (publish = 'insert, update, delete, truncate')")
    fails("ADD TABLE")
    upstream.run("CREATE TABLE t (n numeric); INSERT INTO t VALUES ('NaN'); ALTER PUBLICATION p ADD TABLE t")
    fails('ALTER TABLE "public"."t" REPLICA IDENTITY FULL')
    upstream.run("ALTER TABLE t REPLICA IDENTITY FULL")
    fails("TEXT COLUMNS")
    upstream.run("DELETE FROM t; ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    fails("BYPASSRLS")
    upstream.run("ALTER TABLE t DISABLE ROW LEVEL SECURITY")
    password = PASSWORD.replace("'", "''")
    upstream.run(f"SET password_encryption = md5; CREATE ROLE weak LOGIN PASSWORD '{password}'")
    upstream.define("weak", "weak")
    fails('ALTER ROLE "weak" REPLICATION', "weak")
    upstream.run(f"CREATE ROLE plain LOGIN REPLICATION PASSWORD '{password}'")
    upstream.define("plain", "plain")
    fails("GRANT SELECT", "plain")
    upstream.define("secure", more=", SSL MODE 'require'")
    fails("has no TLS", "secure")
    monkeypatch.setenv("FRAGMENTA_SECRET_PG", "wrong")
    fails("Put the right password in FRAGMENTA_SECRET_PG")
    monkeypatch.delenv("FRAGMENTA_SECRET_PG")
    fails("FRAGMENTA_SECRET_PG is not set")


def test_tls_and_a_server_without_logical_replication(tmp_path, monkeypatch):
    [port] = free_ports(1)
    with postgres.cluster(port) as cluster:
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=upstream"]
        names = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
        files = ["-keyout", "data/server.key", "-out", "data/server.crt"]
        subprocess.run([*request, *names, *files], check=True, capture_output=True, **cluster.options)
        upstream = Upstream(cluster, tmp_path / "db")
        upstream.run(f"{TABLE}; CREATE PUBLICATION p FOR ALL TABLES")

        def create(mode):
            upstream.db.sql("DROP CONNECTION IF EXISTS tls CASCADE")
            upstream.define("tls", "tests", f", SSL MODE '{mode}'")
            return command("sql", upstream.location, "-c", CREATE.format("tls")).stderr

        assert "ALTER SYSTEM SET wal_level = logical" in create("prefer")
        cluster.stop()
        cluster.settings += ["--wal_level=logical", "--ssl=on"]
        cluster.start()
        assert create("require") == ""
        assert "SSL_CERT_FILE" in create("verify-full")
        monkeypatch.setenv("SSL_CERT_FILE", str(cluster.data / "server.crt"))
        assert create("verify-full") == ""
        upstream.check("INSERT INTO t VALUES (2)", "t")
    with pytest.raises(fragmenta.InvalidInputError, match="keep_slot"):
        upstream.db.sql("DROP SOURCE s")
    assert command("maintain", upstream.location).returncode == 1
    assert "stalled" in command("status", upstream.location).stdout
    upstream.db.sql("DROP SOURCE s WITH (keep_slot = true)")


def test_the_server_follows_a_source_for_an_admin_and_keeps_no_password(upstream, tmp_path):
    upstream.run(f"{TABLE}; CREATE PUBLICATION p FOR ALL TABLES")
    with (
        Server(tmp_path) as server,
        server.address.connect() as admin,
        server.address.named("writer").connect() as writer,
    ):
        for password in ["'hunter2'", "SECRET 'hunter2'", "= hunter2"]:
            with refused("42601"):
                admin.execute(f"CREATE CONNECTION c TO POSTGRES (HOST '127.0.0.1', PASSWORD {password})")
        admin.execute(CREATE.format("pg"))
        for statement in [
            CREATE.format("pg"),
            "DROP SOURCE s",
            "ALTER SOURCE s RESTART",
            "SHOW CONNECTIONS",
            "DROP CONNECTION pg",
        ]:
            with refused("42501"):
                writer.execute(statement)
        writer.execute("CREATE MATERIALIZED VIEW total AS SELECT sum(id) AS n FROM t")
        upstream.run("INSERT INTO t VALUES (2)")
        wait_until(lambda: writer.execute("SELECT n FROM total").fetchone() == (3,))
        assert writer.execute("SHOW SOURCES").fetchone()[:2] == ("s", "running")
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert PASSWORD.encode() not in stored
    assert b"hunter2" not in stored
