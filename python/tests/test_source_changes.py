"""Subsources against PostgreSQL's own tables, under each kind of value and of change."""

import random

import pytest
from serving import command

import fragmenta

LARGE = "(SELECT string_agg(md5(n::text || '{}'), '') FROM generate_series(1, 400) n)"

VALUES = {
    "bool": ["true", "false"],
    "int2": ["-32768"],
    "int8": ["9223372036854775807"],
    "float4": ["1.5", "'-Infinity'"],
    "float8": ["0.1::float8 + 0.2", "1e-300"],
    "numeric(12, 3)": ["-123456789.123"],
    "numeric(60, 10)": ["12345678901234567890123456789012345678901234567890.0123456789"],
    "numeric": ["1 / 3.0", "-1e40", "0"],
    "text": [r"E'a\tb\\c\n北京'", "''"],
    "char(4)": ["'ab'"],
    "bytea": [r"'\x00ff5c'", "''"],
    "date": ["'2024-02-29'", "'0001-01-01'"],
    "time": ["'23:59:59.999999'"],
    "timestamp": ["'1969-12-31 23:59:59.5'", "'9999-12-31 00:00'"],
    "timestamptz": ["'1900-01-01 00:00 Asia/Kathmandu'"],
    "uuid": ["'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"],
    "mood": ["'so so'"],
    "positive": ["7"],
    "int4[]": ["'{1,NULL,3}'", "'{}'"],
    "text[]": [r"""ARRAY['a,b', 'NULL', NULL, '"', E'\\', '', ' x ']"""],
    "numeric(5, 2)[]": ["'{1.25,-3}'"],
    "positive[]": ["'{2}'"],
    "timestamptz[]": ["'{2024-01-01 00:00+02}'"],
    "uuid[]": ["'{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11,NULL}'"],
}
AS_TEXT = {
    "json": ["""'{"b":  1, "a": [true]}'"""],
    "jsonb": ["""'{"b": 1.50, "a": "é"}'"""],
    "int4range": ["'[1,5)'"],
    "int4[][]": ["'{{1,2},{3,4}}'"],
    "interval": ["'1 year -2 days 03:04:05.678'", "'-100000 hours'"],
    "point": ["'(1,2)'"],
}


def test_each_type_has_the_same_values_in_the_copy_and_in_the_stream(upstream):
    types = VALUES | AS_TEXT
    columns = ", ".join(f"c{at} {name}" for at, name in enumerate(types))
    rows = [[values[row] if row < len(values) else "NULL" for values in types.values()] for row in range(4)]

    def insert(first):
        return "INSERT INTO t VALUES " + ", ".join(f"({first + at}, {', '.join(row)})" for at, row in enumerate(rows))

    kinds = "CREATE TYPE mood AS ENUM ('fine', 'so so'); CREATE DOMAIN positive AS int CHECK (VALUE > 0)"
    upstream.follow(f"{kinds}; CREATE TABLE t (id int, {columns}); ALTER TABLE t REPLICA IDENTITY FULL; {insert(0)}")
    # Under this identity, the update must find each row by all its values.
    upstream.run(f"{insert(10)}; UPDATE t SET id = id + 100 WHERE id < 10")
    upstream.maintain()
    for at, name in enumerate(VALUES | AS_TEXT):
        theirs = f"c{at}::text" if name in AS_TEXT else f"c{at}::int[]" if name == "positive[]" else f"c{at}"
        expected = upstream.run(f"SELECT {theirs} FROM t ORDER BY id")
        assert upstream.rows(f"SELECT c{at} FROM t ORDER BY id") == expected, name


@pytest.mark.parametrize("identity", ["DEFAULT", "USING INDEX by_code", "FULL"])
def test_random_changes_with_large_values_and_changed_keys(upstream, identity):
    unique = (
        "" if identity == "FULL" else "CREATE UNIQUE INDEX by_code ON t (code, id); ALTER TABLE t ADD PRIMARY KEY (id);"
    )
    table = "CREATE TABLE t (id int NOT NULL, code text NOT NULL, n int, a text, b text)"
    filler = "INSERT INTO t SELECT n, 'filler' FROM generate_series(100, 3000) n"
    upstream.follow(f"{table}; {unique} ALTER TABLE t REPLICA IDENTITY {identity}; {filler}")
    upstream.db.sql("ALTER TABLE t ADD COLUMN size INT AS (length(a)); CREATE INDEX ON t USING bitmap (n)")
    rng = random.Random(26)

    def change():
        key, other, large = rng.randrange(12), rng.randrange(12), LARGE.format(rng.random())
        return rng.choice(
            [
                f"INSERT INTO t SELECT {key}, 'x', NULL, {large}, {large} FROM generate_series(1, 2)"
                " ON CONFLICT DO NOTHING",
                f"INSERT INTO t VALUES ({key}, 'y', 1, 'short') ON CONFLICT DO NOTHING",
                f"UPDATE t SET n = {other} WHERE id = {key}",
                f"UPDATE t SET {rng.choice('ab')} = {large} WHERE id = {key}",
                f"UPDATE t SET code = 'c{other}', b = NULL WHERE id = {key}",
                f"UPDATE t SET id = {other} WHERE id = {key} AND NOT EXISTS (SELECT FROM t WHERE id = {other})",
                f"DELETE FROM t WHERE ctid = (SELECT ctid FROM t WHERE id = {key} LIMIT 1)",
            ]
        )

    for _ in range(8):
        upstream.run("; ".join(change() for _ in range(15)))
        upstream.run("; ".join(change() for _ in range(15)))
        upstream.maintain()
        expected = upstream.run("SELECT *, length(a) FROM t WHERE id < 102")
        assert sorted(upstream.rows("SELECT * FROM t WHERE id < 102"), key=repr) == sorted(expected, key=repr)


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE t ADD COLUMN c int; INSERT INTO t VALUES (9, 'z', 'fine', 1); UPDATE t SET c = 2 WHERE id = 1",
        "ALTER TABLE t ADD COLUMN c int DEFAULT 5",
        "UPDATE t SET v = 'w'; ALTER TABLE t ADD COLUMN c serial; DELETE FROM t WHERE id = 2",
        "ALTER TABLE t ADD c int; UPDATE t SET c = 1; ALTER TABLE t DROP c; ALTER TABLE t ADD c int",
        "ALTER TABLE t ADD a int, ADD b int; UPDATE t SET a = 1;"
        " ALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME b TO a",
        "ALTER TABLE t DROP m; ALTER TABLE t ADD m mood",
        "ALTER TABLE t ALTER v TYPE varchar(9) USING upper(v)",
        "ALTER TABLE t ALTER v TYPE varchar(99); UPDATE t SET v = repeat(v, 50)",
        "ALTER TYPE mood RENAME VALUE 'fine' TO 'good'",
        "UPDATE t SET v = 'w'; TRUNCATE t; INSERT INTO t VALUES (1, 'new')",
        "ALTER PUBLICATION p DROP TABLE t; DELETE FROM t WHERE id = 1; ALTER PUBLICATION p ADD TABLE t",
        "ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET v = 'w';"
        " ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t TABLE t",
    ],
)
def test_an_altered_table_is_followed(upstream, change):
    table = "CREATE TYPE mood AS ENUM ('fine'); CREATE TABLE t (id int PRIMARY KEY, v varchar(9), m mood)"
    rows = "INSERT INTO t VALUES (1, 'a', 'fine'), (2, 'b', NULL); CREATE TABLE other (id serial PRIMARY KEY)"
    upstream.follow(f"{table}; {rows}", "FOR TABLE t, other")
    upstream.check(f"INSERT INTO other DEFAULT VALUES; {change}", "t", "other")
    upstream.check("INSERT INTO other DEFAULT VALUES; UPDATE t SET id = id + 10", "t", "other")
    assert len(upstream.slots()) == 1


def test_a_plain_new_column_copies_nothing_and_another_keeps_the_row_ids(upstream):
    upstream.follow("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
    ids = upstream.rows("SELECT _rowid, id FROM t")
    upstream.check("ALTER TABLE t ADD a int", "t")
    assert "updated" not in upstream.rows('SELECT summary FROM "t$history" ORDER BY version')[-1][0]
    upstream.check("ALTER TABLE t ADD b int DEFAULT 1", "t")
    assert upstream.rows("SELECT _rowid, id FROM t") == ids


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("ALTER TABLE t DROP n", "column 'n' was dropped"),
        ("ALTER TABLE t ALTER n TYPE text", "column 'n' got another type"),
        ("DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, n numeric, d date)", "was dropped upstream"),
        ("UPDATE t SET n = 'NaN'", "column 'n' has a value"),
        ("UPDATE t SET n = 1e-31", "over 30 digits"),
        ("UPDATE t SET d = 'infinity'", "column 'd' has a value"),
        ("UPDATE t SET d = '0044-03-15 BC'", "column 'd' has a value"),
    ],
)
def test_a_change_that_cannot_be_followed_stops_only_its_subsource(upstream, change, cause):
    tables = "CREATE TABLE t (id int PRIMARY KEY, n numeric, d date); CREATE TABLE other (id int PRIMARY KEY)"
    upstream.follow(f"{tables}; INSERT INTO t VALUES (1)")
    upstream.db.sql("CREATE MATERIALIZED VIEW v AS SELECT count(*) AS n FROM t")
    upstream.run(f"{change}; INSERT INTO other VALUES (1)")
    done = command("maintain", upstream.location)
    assert done.returncode == 1
    assert cause in done.stderr
    assert upstream.agrees("other")
    for statement in ["SELECT * FROM t", "SELECT count(*) FROM t", "REFRESH MATERIALIZED VIEW v"]:
        with pytest.raises(fragmenta.InvalidInputError, match=cause):
            upstream.rows(statement)
    assert cause in upstream.source()["error"]
    assert cause in command("status", upstream.location).stdout
    assert [row[3] for row in upstream.rows("SHOW SUBSOURCES")] == ["following", "stopped"]

    text = "WITH (TEXT COLUMNS (t.d, t.n))" if "UPDATE" in change else ""
    upstream.db.sql(f"DROP TABLE t CASCADE; ALTER SOURCE s ADD SUBSOURCE t {text}")
    upstream.check("INSERT INTO t VALUES (2)")
    assert upstream.rows("SELECT id FROM t ORDER BY id") == upstream.run("SELECT id FROM t ORDER BY id")


GENERATED = "CREATE TABLE t (id int NOT NULL, twice int GENERATED ALWAYS AS (n * 2) STORED, n int, PRIMARY KEY ({}))"


@pytest.mark.filterwarnings("ignore:.*does not publish")
def test_a_generated_column_is_followed_if_it_is_published(upstream):
    is_published = upstream.version >= 18
    publication = "FOR TABLE t" + " WITH (publish_generated_columns = stored)" * is_published
    upstream.follow(f"{GENERATED.format('id')}; INSERT INTO t (id, n) VALUES (1, 1), (2, 2)", publication)
    upstream.check("UPDATE t SET n = 5 WHERE id = 1; INSERT INTO t (id, n) VALUES (3, 3)")
    columns = "*" if is_published else "id, n"
    assert upstream.rows("SELECT * FROM t ORDER BY id") == upstream.run(f"SELECT {columns} FROM t ORDER BY id")


def test_create_source_warns_of_a_generated_column_that_is_not_published(upstream):
    with pytest.warns(fragmenta.FragmentaWarning, match="does not publish: twice"):
        upstream.follow(GENERATED.format("id"))


@pytest.mark.filterwarnings("ignore:.*does not publish")
def test_a_key_with_an_unpublished_column_identifies_no_row(upstream):
    with pytest.raises(fragmenta.InvalidInputError, match="generated column 'twice'"):
        upstream.follow(f"{GENERATED.format('id, twice')}; INSERT INTO t (id, n) VALUES (1, 1), (1, 2)")
    if upstream.version < 18:
        upstream.run("ALTER TABLE t REPLICA IDENTITY FULL; DROP PUBLICATION p")
        upstream.follow()
        upstream.check("DELETE FROM t WHERE n = 2")
        upstream.db.sql("ALTER SOURCE s RESTART")
        assert upstream.rows("SELECT * FROM t") == [(1, 1)]
        upstream.run("ALTER TABLE t REPLICA IDENTITY DEFAULT")
        assert "generated column 'twice'" in command("maintain", upstream.location).stderr


def test_row_filters_column_lists_and_odd_names(upstream):
    if upstream.version < 15:
        pytest.skip("row filters and column lists need PostgreSQL 15")
    upstream.follow(
        """CREATE SCHEMA "Odd one"; CREATE TABLE "Odd one"."T'1" (id int PRIMARY KEY, shown text, hidden text);
        INSERT INTO "Odd one"."T'1" VALUES (1, 'a', 'b'), (20, 'c', 'd')""",
        """FOR TABLE "Odd one"."T'1" (id, shown) WHERE (id < 10)""",
        tables="""FOR TABLES ("Odd one"."T'1" AS shop.small)""",
    )
    upstream.check("""UPDATE "Odd one"."T'1" SET id = 21 - id + 1""")
    assert upstream.rows("SELECT * FROM shop.small") == [(2, "c")]


@pytest.mark.filterwarnings("ignore:.*does not publish")
def test_a_partitioned_table_is_followed_through_its_root(upstream):
    upstream.follow(
        """CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10); INSERT INTO t VALUES (1), (2);
        CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (99)""",
        "FOR TABLE t WITH (publish_via_partition_root)",
    )
    upstream.check("UPDATE t SET id = 12 WHERE id = 2")
    assert upstream.rows("SELECT * FROM t ORDER BY id") == [(1,), (12,)]
    upstream.check("ALTER TABLE t DETACH PARTITION low")
    assert upstream.rows("SELECT * FROM t") == [(12,)]


def test_a_transaction_larger_than_the_memory_limit_is_one_version(upstream):
    upstream.follow("CREATE TABLE t (id int PRIMARY KEY, v text)")
    before = upstream.db.table("t").snapshot().version
    upstream.run(
        """INSERT INTO t SELECT n, repeat(md5(n::text), 50) FROM generate_series(1, 50000) n;
        UPDATE t SET v = 'short' WHERE id % 10 = 0; DELETE FROM t WHERE id % 7 = 0"""
    )
    assert command("maintain", upstream.location, "--memory-limit", "64MiB").returncode == 0
    totals = "SELECT count(*), sum(id), sum(length(v)) FROM t"
    assert upstream.rows(totals) == upstream.run(totals) == upstream.rows(f"{totals} VERSION AS OF {before + 1}")
