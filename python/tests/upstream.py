"""A database in a real PostgreSQL for a source to follow, and the checks that compare the two."""

import contextlib
import itertools
import os
import subprocess
from collections import Counter

import postgres
import pytest
from components import free_ports
from serving import command

import fragmenta

PASSWORD = "an upstream pass'word"
NUMBERS = itertools.count()


class Upstream:
    """A new upstream database, and a database of ours with the connection `pg` to it."""

    def __init__(self, cluster, location):
        self.cluster, self.location, self.name = cluster, location, f"db{next(NUMBERS)}"
        with cluster.connect() as connection:
            connection.execute(f"CREATE DATABASE {self.name}")
            self.version = connection.info.server_version // 10_000
        self.db = fragmenta.connect(location)
        self.define("pg")

    def define(self, name, user="follower", more=""):
        address = f"HOST '127.0.0.1', PORT {self.cluster.port}, DATABASE '{self.name}'"
        self.db.sql(f"CREATE CONNECTION {name} TO POSTGRES ({address}, USER '{user}', PASSWORD SECRET pg {more})")

    def run(self, statements):
        """Runs statements upstream, in one transaction. Returns the rows of the first."""
        with self.cluster.connect(self.name) as connection:
            cursor = connection.execute(statements)
            return cursor.description and cursor.fetchall()

    def follow(self, statements="", publication="FOR ALL TABLES", options="", tables="FOR ALL TABLES"):
        self.run(f"{statements}; CREATE PUBLICATION p {publication}")
        self.db.sql(f"CREATE SOURCE s FROM POSTGRES CONNECTION pg (PUBLICATION 'p' {options}) {tables}")

    def rows(self, query):
        return [tuple(row.values()) for row in self.db.sql(query).to_arrow().to_pylist()]

    def source(self):
        [row] = self.db.sql("SHOW SOURCES").to_arrow().to_pylist()
        return row

    def slots(self):
        return self.run(f"SELECT slot_name FROM pg_replication_slots WHERE database = '{self.name}'")

    def maintain(self):
        done = command("maintain", self.location)
        assert done.returncode == 0, done.stderr

    def agrees(self, *tables):
        return all(Counter(self.rows(f"SELECT * FROM {name}")) == Counter(self.run(f"TABLE {name}")) for name in tables)

    def check(self, statements, *tables):
        """Runs statements upstream, catches up, and compares the tables."""
        self.run(statements)
        self.maintain()
        for name in tables:
            assert Counter(self.rows(f"SELECT * FROM {name}")) == Counter(self.run(f"TABLE {name}")), statements

    @contextlib.contextmanager
    def watched(self):
        """Runs `maintain --watch`, and kills it at the end."""
        arguments = [os.environ["FRAGMENTA"], "maintain", self.location, "--watch"]
        with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as watch:
            try:
                yield watch
                assert watch.poll() is None
            finally:
                watch.kill()
                assert "panicked" not in watch.stderr.read()

    def pgbench(self, *options):
        address = ["--host=127.0.0.1", f"--port={self.cluster.port}", "--username=tests"]
        program = postgres.binaries() / "pgbench"
        return subprocess.Popen([program, *address, *options, self.name], stdout=subprocess.DEVNULL)


@pytest.fixture(scope="module")
def cluster():
    [port] = free_ports(1)
    # The defaults for text are odd ones, which a follower must not depend on.
    settings = [
        "--wal_level=logical",
        "--max_replication_slots=100",
        "--timezone=Asia/Kathmandu",
        "--bytea_output=escape",
    ]
    with postgres.cluster(port, *settings, "--extra_float_digits=1") as cluster, cluster.connect() as connection:
        password = PASSWORD.replace("'", "''")
        connection.execute(f"CREATE ROLE follower LOGIN REPLICATION PASSWORD '{password}'")
        connection.execute(
            "ALTER ROLE follower SET datestyle = 'German'; ALTER ROLE follower SET extra_float_digits = -5"
        )
        with cluster.connect("template1") as template:
            template.execute("ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO follower")
            template.execute("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO follower")
        yield cluster


@pytest.fixture
def upstream(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("FRAGMENTA_SECRET_PG", PASSWORD)
    return Upstream(cluster, tmp_path / "db")
