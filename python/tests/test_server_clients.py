"""Real clients run each script on the server and on PostgreSQL, and both must answer alike."""

import os
import re
import subprocess
from pathlib import Path

import pandas as pd
import postgres
import pytest
import sqlalchemy as sa
from serving import Server
from sqlalchemy import orm
from waiting import wait_until

SCHEMA = """
CREATE TABLE items (
  id BIGINT PRIMARY KEY, name VARCHAR(20) NOT NULL, price NUMERIC(10, 2) DEFAULT 1.5, made DATE, seen TIMESTAMPTZ,
  tags TEXT[], weight DOUBLE PRECISION, CONSTRAINT named UNIQUE (name), CONSTRAINT heavy CHECK (weight > 0)
);
CREATE TABLE "Odd name" (a INT, b INT, flag BOOLEAN, PRIMARY KEY (b, a));
CREATE INDEX by_day ON items (made);
CREATE VIEW cheap AS SELECT id, price FROM items WHERE price < 5;
INSERT INTO items VALUES (1, 'pen', 2.5, '2024-01-02', '2024-01-02 03:04:05+00', ARRAY['a', 'b c'], 0.25),
  (2, 'desk', 120, NULL, NULL, NULL, NULL);
CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n FROM items;
"""


@pytest.mark.parametrize(
    "script",
    [r"\d", r"\dt", r"\di", r"\dv", r"\dm", r"\dt db.it*", r"\d items", r'\d "Odd name"', r"\d cheap", r"\d by_day"],
)
def test_psql_describes_the_same_objects(both, script):
    def describe(address):
        address.psql(SCHEMA)
        printed = address.psql(script, "--no-align")
        # Owners differ, and PostgreSQL prints expressions in its own way.
        return re.sub(r"\|(tests|admin|fragmenta)\b|(?<=CHECK ).*", "", printed)

    both(describe)


def test_psql_shows_sizes_comments_and_the_users_that_a_role_may_see(server):
    def fields(script, user="admin"):
        printed = server.address.named(user).psql(script, "--no-align", "--tuples-only")
        return [line.split("|") for line in printed.splitlines()]

    server.address.psql(SCHEMA)
    server.address.psql(
        """CREATE TABLE big AS SELECT n, md5(n::TEXT) AS s FROM generate_series(1, 5000) AS g(n);
        ALTER TABLE big SET ('comment' = 'many rows'); CREATE INDEX by_s ON big (s)"""
    )
    [[*_, size, comment]] = fields(r"\dt+ big")
    [[*_, index_size, _]] = fields(r"\di+ by_s")
    [[name, *_, database_size, _, _]] = fields(r"\l+")
    table, index, database = (int(text.removesuffix(" kB")) for text in [size, index_size, database_size])
    assert (name, comment) == ("fragmenta", "many rows") and table + index <= database
    for name in ["items", "cheap", "total", "by_day"]:
        assert [row[:2] for row in fields(rf"\d+ {name}")] == [row[:2] for row in fields(rf"\d {name}")]
    assert [row[:2] for row in fields(r"\du")] == [["admin", "Superuser"], ["reader", ""], ["writer", ""]]
    assert [row[0] for row in fields(r"\du+", "writer")] == ["writer"]


def test_psql_runs_a_script_and_copies_files(both, tmp_path):
    def script(address):
        file = tmp_path / f"{address.port}.csv"
        copies = rf"""
            \copy (SELECT * FROM items ORDER BY id) TO '{file}' WITH (FORMAT csv, HEADER)
            DELETE FROM items;
            \copy items FROM '{file}' CSV HEADER
            SELECT * FROM items ORDER BY id;
            SELECT name FROM items WHERE id = 1 \gset
            \echo :name
            \set FETCH_COUNT 1
            SELECT id FROM items ORDER BY id;
        """
        return address.psql(SCHEMA, "--quiet"), address.psql(copies), file.read_text()

    both(script)


def balances(address):
    tables = [("abalance", "accounts"), ("bbalance", "branches"), ("tbalance", "tellers"), ("delta", "history")]
    sums = ", ".join(f"(SELECT coalesce(sum({column}), 0) FROM pgbench_{table})" for column, table in tables)
    with address.connect() as connection:
        return connection.execute(f"SELECT (SELECT count(*) FROM pgbench_history), {sums}").fetchone()


def test_pgbench_leaves_the_same_balances_in_each_mode(both):
    def script(address):
        address.run("pgbench", "--initialize", "--quiet")
        for seed, mode in enumerate(["simple", "extended", "prepared"]):
            address.run("pgbench", f"--protocol={mode}", f"--random-seed={seed + 1}", "--transactions=5", "--no-vacuum")
        found = balances(address)
        address.run("pgbench", "--select-only", "--protocol=prepared", "--client=4", "--transactions=50")
        return found

    assert both(script)[0] == 15


def test_pgbenchs_balances_agree_after_the_server_is_killed(tmp_path):
    acknowledged = 0
    for round in range(3):
        with Server(tmp_path) as server:
            address = server.address
            if round == 0:
                address.run("pgbench", "--initialize", "--quiet")
            count, *sums = balances(address)
            assert count >= acknowledged and len(set(sums)) == 1
            arguments = ["--no-vacuum", "--client=3", "--time=100", "--max-tries=100", "--protocol=prepared"]
            command = [postgres.binaries() / "pgbench", *arguments]
            load = subprocess.Popen(command, env=address.environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
            wait_until(lambda address=address, count=count: balances(address)[0] > count + 5)
        acknowledged = count + int(re.search(rb"actually processed: (\d+)", load.communicate()[0])[1])
    with Server(tmp_path) as server:
        count, *sums = balances(server.address)
        assert count >= acknowledged > 0 and len(set(sums)) == 1


def test_sqlalchemy_reflects_the_same_schema(both):
    def script(address):
        address.psql(SCHEMA)
        engine = sa.create_engine(address.url, poolclass=sa.NullPool)
        inspector, metadata = sa.inspect(engine), sa.MetaData()
        metadata.reflect(engine, views=True)
        return (
            inspector.default_schema_name,
            sorted(inspector.get_table_names()),
            inspector.get_view_names(),
            inspector.get_materialized_view_names(),
            [inspector.has_table(name) for name in ("items", "missing")],
            [(found["name"], found["column_names"]) for found in inspector.get_unique_constraints("items")],
            [found["name"] for found in inspector.get_check_constraints("items")],
            {
                name: (
                    [(column.name, repr(column.type), column.nullable) for column in table.columns],
                    (table.primary_key.name, table.primary_key.columns.keys()),
                    sorted((index.name, index.unique, index.columns.keys()) for index in table.indexes),
                )
                for name, table in metadata.tables.items()
            },
        )

    both(script)


def test_sqlalchemys_orm_creates_and_changes_rows(both):
    class Base(orm.DeclarativeBase):
        pass

    class User(Base):
        __tablename__ = "users"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True, autoincrement=False)
        name: orm.Mapped[str] = orm.mapped_column(sa.String(30), index=True)
        score: orm.Mapped[float | None]

    def script(address):
        engine = sa.create_engine(address.url, poolclass=sa.NullPool)
        Base.metadata.create_all(engine)
        with orm.Session(engine) as session:
            session.add_all(User(id=number, name=f"user {number}", score=number / 2) for number in range(5))
            session.commit()
            session.get(User, 1).name = "Ada"
            session.delete(session.get(User, 2))
            session.commit()
            rows = session.execute(sa.select(User.name, User.score).where(User.id.in_([1, 2, 3])).order_by(User.id))
            rows = rows.all()
        Base.metadata.drop_all(engine)
        return rows, sa.inspect(engine).get_table_names()

    both(script)


def test_pandas_reads_and_writes_the_same_frames(both):
    def script(address):
        address.psql(SCHEMA)
        engine = sa.create_engine(address.url, poolclass=sa.NullPool)
        written = pd.DataFrame({"n": [1, 2], "x": [0.5, None], "s": ["a", None], "t": pd.to_datetime(["2024", None])})
        written.to_sql("frame", engine, index=False)
        frames = [
            pd.read_sql("items", engine).sort_values("id"),
            pd.read_sql("frame", engine).sort_values("n"),
            pd.read_sql("SELECT name, price FROM items WHERE id = %(id)s", engine, params={"id": 2}),
        ]
        return [(frame.to_csv(index=False), list(map(str, frame.dtypes))) for frame in frames]

    both(script)


def test_jdbc_gets_the_same_rows_and_metadata(both):
    def script(address):
        address.psql(SCHEMA)
        source = Path(__file__).with_name("JdbcClient.java")
        url = f"jdbc:postgresql://127.0.0.1:{address.port}/postgres"
        command = ["java", "-cp", os.environ["JDBC_DRIVER"], source, url, address.user, address.password]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    both(script)


def test_tokio_postgres_gets_the_same_types_and_rows(both):
    def script(address):
        address.psql(SCHEMA)
        target = f"host=127.0.0.1 port={address.port} user={address.user} password='{address.password}' dbname=postgres"
        done = subprocess.run([os.environ["TOKIO_CLIENT"], target], capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    both(script)
