"""psycopg runs each script on the server and on PostgreSQL, and both must answer alike."""

import datetime as dt
import threading
import uuid
from decimal import Decimal

import psycopg
import pytest
from serving import outcome, refused

VALUES = {
    "BOOLEAN": [True, False],
    "SMALLINT": [-32768, 32767],
    "INT": [-(2**31), 0, 2**31 - 1],
    "BIGINT": [-(2**63), 2**63 - 1],
    "REAL": [0.1, -1.5e-30, 1e6, 1e15, float("inf")],
    "DOUBLE PRECISION": [0.1, -0.0, 1e15, 1e14, 1e-5, 1e-4, 5e-324, 1.7976931348623157e308, float("-inf")],
    "NUMERIC(38, 6)": [Decimal(text) for text in ["0", "-0.000001", "10000", "1234.5678", "9" * 32 + ".999999"]],
    "TEXT": ["", "a\tb\nc\\d", "'\"", "\\N", "NULL", "\\. ", "a,b", "雪 🙂"],
    "BYTEA": [b"", b"\x00\xff\\"],
    "DATE": [dt.date(1, 1, 1), dt.date(1999, 12, 31), dt.date(9999, 12, 31)],
    "TIME": [dt.time(0), dt.time(23, 59, 59, 999_999), dt.time(1, 2, 3, 400_000)],
    "TIMESTAMP": [dt.datetime(1969, 12, 31, 23, 59, 59, 5), dt.datetime(2024, 2, 29, 12)],
    "TIMESTAMPTZ": [dt.datetime(2024, 7, 1, 1, 2, 3, 40, dt.timezone(dt.timedelta(hours=5, minutes=30)))],
    "UUID": [uuid.UUID(int=0x0123456789ABCDEF0123456789ABCDEF)],
    "INT[]": [[], [1, None, -3]],
    "TEXT[]": [["", "NULL", None, 'a "b"', "c,d", "{e}", "\\"]],
}
COLUMNS = ", ".join(f"c{number} {kind}" for number, kind in enumerate(VALUES))
ROWS = [(row, *(values[row] if row < len(values) else None for values in VALUES.values())) for row in range(9)]


def fill(connection, placeholder="%s"):
    connection.execute(f"CREATE TABLE t (id INT, {COLUMNS})")
    connection.cursor().executemany(f"INSERT INTO t VALUES ({', '.join([placeholder] * len(ROWS[0]))})", ROWS)


def raw(connection, query, is_binary):
    """Returns the types and the bytes that the server sends."""
    result = connection.execute(query, binary=is_binary).pgresult
    columns = range(result.nfields)
    rows = [[result.get_value(row, column) for column in columns] for row in range(result.ntuples)]
    return [(result.fname(column), result.ftype(column)) for column in columns], rows


@pytest.mark.parametrize("placeholder", ["%t", "%b"])
def test_each_type_arrives_and_leaves_with_the_same_bytes(both, placeholder):
    def script(address):
        with address.connect() as connection:
            fill(connection, placeholder)
            answers = [raw(connection, "SELECT * FROM t ORDER BY id", is_binary) for is_binary in (False, True)]
            connection.execute("SET TIME ZONE 'America/St_Johns'")
            return answers, raw(connection, "SELECT * FROM t ORDER BY id", False)

    both(script)


@pytest.mark.parametrize(
    "options", ["", "(FORMAT csv)", "(FORMAT csv, HEADER, DELIMITER ';', NULL 'none')", "(FORMAT binary)", "CSV HEADER"]
)
def test_copy_writes_the_same_bytes_and_reads_them_back(both, options):
    def script(address):
        with address.connect() as connection, connection.cursor() as cursor:
            fill(connection)
            with cursor.copy(f"COPY (SELECT * FROM t ORDER BY id) TO STDOUT {options}") as copy:
                data = b"".join(copy)
            cursor.execute(f"CREATE TABLE u (id INT, {COLUMNS})")
            with cursor.copy(f"COPY u FROM STDIN {options}") as copy:
                for start in range(0, len(data), 7):
                    copy.write(data[start : start + 7])
            return data, cursor.statusmessage, raw(connection, "SELECT * FROM u ORDER BY id", False)

    both(script)


def test_a_copy_that_fails_or_is_abandoned_writes_nothing(both):
    def script(address):
        with address.connect() as connection, connection.cursor() as cursor:
            cursor.execute("CREATE TABLE t (id INT PRIMARY KEY, name TEXT DEFAULT 'none')")
            codes = []
            for columns, data in [
                ("", "1\ta\nx\tb\n"),
                ("", "1\ta\n2\n"),
                ("", "1\ta\tb\n"),
                ("", "1\ta\n1\tb\n"),
                ("", b"1\t\xff\n"),
                ("", "9999999999\ta\n"),
                ("(missing)", "1\n"),
            ]:
                with pytest.raises(psycopg.Error) as raised, cursor.copy(f"COPY t {columns} FROM STDIN") as copy:
                    copy.write(data)
                codes.append(raised.value.sqlstate)
            with pytest.raises(KeyError), cursor.copy("COPY t FROM STDIN") as copy:
                copy.write("1\ta\n")
                raise KeyError
            with cursor.copy("COPY t (id) FROM STDIN") as copy:
                copy.write("7\r\n8")
            return codes, outcome(connection, "SELECT * FROM t ORDER BY id")

    both(script)


STATEMENTS = """
CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL CHECK (n < 100), s VARCHAR(3))
CREATE TABLE t (id INT)
INSERT INTO t VALUES (1, 1, 'a'), (2, 2, 'b')
INSERT INTO t VALUES (1, 1, 'a')
INSERT INTO t VALUES (3, NULL, 'a')
INSERT INTO t VALUES (3, 100, 'a')
INSERT INTO t VALUES (3, 3, 'long')
INSERT INTO t VALUES (3, 'x', 'a')
INSERT INTO t VALUES (3, 3, 'c') RETURNING id, s
INSERT INTO t VALUES (3, 4, 'd') ON CONFLICT (id) DO UPDATE SET n = excluded.n
UPDATE t SET n = n + 1 WHERE id < 3
DELETE FROM t WHERE id = 2
MERGE INTO t USING (SELECT 9 AS k) AS s ON id = k WHEN NOT MATCHED THEN INSERT VALUES (k, 9, 'z')
SELECT * FROM missing
SELECT missing FROM t
SELECT missing(1)
SELECT id FROM t, t AS u
SELECT n, count(*) FROM t
SELEC 1
SELECT 1 / (n - n) FROM t
SELECT CAST(100000 AS SMALLINT)
SELECT CAST('x' AS INT)
SELECT (SELECT id FROM t)
CREATE INDEX i ON t (n)
CREATE INDEX i ON t (n)
CREATE VIEW v AS SELECT id FROM t
ALTER TABLE t ADD COLUMN d DATE
ALTER TABLE t ADD COLUMN d DATE
DROP VIEW v
DROP INDEX i
DROP TABLE missing
DROP TABLE IF EXISTS missing
INSERT INTO t (id, n) VALUES (20, 1); INSERT INTO t (id, n) VALUES (20, 1)
INSERT INTO t (id, n) VALUES (21, 1); COMMIT; INSERT INTO t (id, n) VALUES (22, 1); SELECT * FROM missing
BEGIN
INSERT INTO t (id, n) VALUES (30, 1)
SAVEPOINT s
SELECT * FROM missing
SELECT 1
ROLLBACK TO s
ROLLBACK TO other
ROLLBACK TO s
COMMIT
SAVEPOINT s
BEGIN READ ONLY
DELETE FROM t
ROLLBACK
PREPARE p AS SELECT n FROM t WHERE id = $1
EXECUTE p(1)
DEALLOCATE p
EXECUTE p(1)
DECLARE c CURSOR FOR SELECT 1
BEGIN
DECLARE c CURSOR FOR SELECT id FROM t ORDER BY id
DECLARE h CURSOR WITH HOLD FOR SELECT id FROM t ORDER BY id
FETCH 2 c
MOVE 1 IN c
FETCH ALL FROM c
FETCH c
COMMIT
FETCH c
FETCH 3 h
CLOSE h
SET application_name = 'mine'
SHOW application_name
RESET application_name
SHOW application_name
SET statement_timeout = 'soon'
SELECT * FROM t ORDER BY id
TRUNCATE t
DISCARD ALL
DROP TABLE t
""".strip().splitlines()


@pytest.mark.parametrize("is_extended", [False, True])
def test_statements_have_the_same_tags_codes_and_transaction_states(both, is_extended):
    def script(address):
        with address.connect(prepare_threshold=None) as connection:
            return [
                (outcome(connection, text, binary=is_extended and ";" not in text), connection.info.transaction_status)
                for text in STATEMENTS
            ]

    both(script)


def test_columns_without_an_alias_have_the_same_names(both):
    def script(address):
        with address.connect() as connection:
            connection.execute("CREATE TABLE t AS SELECT 1 AS n")
            items = "n, t.n + 1, 'a', count(*), max(n), max(n + 1)::INT, CASE WHEN n = 1 THEN 1 END, n::BIGINT AS big"
            queries = [f"SELECT {items} FROM t GROUP BY n ORDER BY max(n), 2", "SELECT abs(n) FROM t UNION SELECT 2"]
            queries += ["SELECT n::TEXT, (SELECT max(n) FROM t) FROM t", "SELECT DISTINCT n + 1 FROM t ORDER BY 1"]
            assert connection.execute("SELECT DISTINCT n + 1 FROM t ORDER BY n + 1").fetchall() == [(2,)]
            return [[column.name for column in connection.execute(query).description] for query in queries]

    both(script)


def test_a_prepared_statement_reads_the_newest_rows(both):
    def script(address):
        with address.connect() as connection, address.connect() as other:
            other.execute("CREATE TABLE t (id INT PRIMARY KEY, n BIGINT)")
            answers = []
            for change in ["INSERT INTO t VALUES (1, 1)", "UPDATE t SET n = 2", "DELETE FROM t", "DROP TABLE t"]:
                other.execute(change)
                answers += [outcome(connection, "SELECT n FROM t WHERE id = %s", [1], prepare=True) for _ in range(3)]
            return answers

    both(script)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT n FROM t WHERE id = %(a)s AND n >= %(b)s",
        "SELECT n FROM t WHERE id IN (%(b)s, 1, %(a)s)",
        "SELECT n FROM t WHERE id = %(a)s AND n <> %(a)s AND n < %(b)s",
        "SELECT n + %(b)s FROM t WHERE id = %(a)s",
        "SELECT n FROM t WHERE id = %(a)s LIMIT %(b)s",
    ],
)
def test_a_prepared_lookup_takes_each_runs_values(both, query):
    def script(address):
        with address.connect() as connection:
            connection.execute(
                "CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (0, 1), (1, 1), (2, 0)"
            )
            pairs = [{"a": a, "b": b} for a in [0, 1, 2, None, 0] for b in [2, 0, 1, None]]
            # Without a type, each value takes that of its column.
            texts = [{name: None if value is None else str(value) for name, value in pair.items()} for pair in pairs]
            return [sorted(connection.execute(query, pair, prepare=True).fetchall(), key=repr) for pair in texts]

    both(script)


def test_parameters_take_their_types_from_the_statement(both):
    def script(address):
        with address.connect() as connection:
            connection.execute(
                "CREATE TABLE t (id BIGINT, s TEXT, d DATE); INSERT INTO t VALUES (1, 'a', '2024-01-02')"
            )
            return [
                outcome(connection, text, values)
                for text, values in [
                    ("SELECT s FROM t WHERE id = %s AND d > %s", ["1", "2024-01-01"]),
                    ("SELECT s FROM t WHERE id = ANY(%s) AND s = ANY(%s)", [[1, 2], ["a"]]),
                    ("SELECT s FROM t WHERE s = %s", ["a' OR true --"]),
                    ("SELECT s FROM t LIMIT %s OFFSET %s", [1, 0]),
                    ("SELECT %s::INT + 1, %s", [None, "text"]),
                    ("UPDATE t SET d = %s, s = %s WHERE id = %s RETURNING *", ["2025-05-05", None, 1]),
                    ("SELECT s FROM t WHERE id = %s", ["one"]),
                ]
            ]

    both(script)


def test_a_pipeline_is_one_transaction(both):
    def script(address):
        with address.connect() as connection:
            connection.execute("CREATE TABLE t (id INT PRIMARY KEY)")
            with refused("23505"), connection.pipeline():
                for key in 1, 2, 1, 3:
                    connection.execute("INSERT INTO t VALUES (%s)", [key])
            connection.cursor().executemany("INSERT INTO t VALUES (%s)", [[7], [8]])
            return outcome(connection, "SELECT * FROM t ORDER BY id")

    both(script)


def test_a_named_cursor_keeps_its_rows_while_others_write(both):
    def script(address):
        with address.connect(autocommit=False) as connection, address.connect() as other:
            other.execute("CREATE TABLE t AS SELECT * FROM generate_series(1, 20000) AS s(id)")
            with connection.cursor("mine") as cursor:
                first = cursor.execute("SELECT id FROM t WHERE id > %s ORDER BY id", [5]).fetchmany(3)
                other.execute("DELETE FROM t")
                return first, list(cursor)

    both(script)


@pytest.mark.parametrize("condition", ["n + m = 0", "true"])
def test_a_statement_is_cancelled_by_request_and_by_timeout(both, condition):
    endless = (
        f"SELECT max(n % m) FROM generate_series(1, 900000) a(n), generate_series(1, 900000) b(m) WHERE {condition}"
    )

    def script(address):
        with address.connect() as connection:
            is_done = threading.Event()

            def cancel():
                while not is_done.wait(0.2):
                    connection.cancel()

            canceller = threading.Thread(target=cancel)
            canceller.start()
            with refused("57014") as by_request:
                connection.execute(endless)
            is_done.set()
            canceller.join()
            connection.execute("SET statement_timeout = 200")
            with refused("57014") as by_timeout:
                connection.execute(endless)
            connection.execute("RESET statement_timeout")
            return str(by_request.value), str(by_timeout.value), outcome(connection, "SELECT 1")

    both(script)


def test_writers_of_one_row_conflict_with_the_code_that_clients_retry_on(both):
    def script(address):
        with address.connect() as first, address.connect() as second:
            first.execute("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 0)")
            first.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT * FROM t")
            second.execute("UPDATE t SET n = n + 1")
            with refused("40001"):
                first.execute("UPDATE t SET n = n + 10; COMMIT")
            first.execute("ROLLBACK")
            return outcome(first, "SELECT * FROM t")

    both(script)


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
def test_the_default_isolation_level_decides_on_write_skew(both, level):
    def script(address):
        with address.connect() as first, address.connect() as second:
            first.execute("CREATE TABLE t (id INT, n INT); INSERT INTO t VALUES (1, 1), (2, 1)")
            for key, connection in enumerate([first, second], 1):
                connection.execute(f"SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL {level}")
                connection.execute("BEGIN; SELECT sum(n) FROM t")
                connection.execute(f"UPDATE t SET n = 0 WHERE id = {key}")
            return [outcome(connection, "COMMIT") for connection in (first, second)]

    both(script)


def test_a_warning_arrives_as_a_notice(server):
    with server.address.connect() as connection:
        notices = []
        connection.add_notice_handler(lambda notice: notices.append((notice.severity, notice.message_primary)))
        connection.execute("COMMIT")
        assert notices == [("WARNING", "there is no transaction in progress")]


NANOSECONDS = {
    "TIMESTAMP '1969-12-31 23:59:59.123456789'": "1969-12-31 23:59:59.123456789",
    "TIMESTAMPTZ '2024-01-02 03:04:05.000000001+02'": "2024-01-02 01:04:05.000000001+00",
    "TIME '01:02:03.1234567'": "01:02:03.1234567",
    "INTERVAL '-0.000000001 seconds'": "-00:00:00.000000001",
    "[TIMESTAMP '2024-01-02 03:04:05.123456789']": '{"2024-01-02 03:04:05.123456789"}',
}


def test_nanoseconds_reach_psql_and_copy_and_are_an_error_for_a_driver(server):
    with server.address.connect() as connection, connection.cursor() as cursor:
        for value, text in NANOSECONDS.items():
            assert server.address.psql(f"SELECT {value}", "--no-align", "--tuples-only") == f"{text}\n"
            with cursor.copy(f"COPY (SELECT {value}) TO STDOUT") as copy:
                assert list(copy.rows()) == [(text,)]
            with refused("22008"), cursor.copy(f"COPY (SELECT {value}) TO STDOUT (FORMAT binary)") as copy:
                list(copy)
            for is_binary in (False, True):
                with refused("22008"):
                    connection.execute(f"SELECT {value}", binary=is_binary)
        assert connection.execute("SELECT now()", binary=True).fetchone()[0].year > 2000


def test_nanoseconds_arrive_in_parameters_and_in_copy(server):
    time = "2024-01-02 03:04:05.123456789"
    with server.address.connect() as connection, connection.cursor() as cursor:
        cursor.execute("CREATE TABLE t (fine TIMESTAMP, coarse TIMESTAMP(6), clock TIME, list TIMESTAMP[])")
        values = [time, time, time[11:], f'{{"{time}"}}']
        cursor.execute("INSERT INTO t VALUES (%s, %s, %s, %s)", values)
        with cursor.copy("COPY t FROM STDIN") as copy:
            copy.write_row(values)
            copy.write_row([None, "9999-12-31 00:00:00", None, None])
        with cursor.copy(f"COPY (SELECT * FROM t WHERE fine = '{time}') TO STDOUT") as copy:
            assert list(copy.rows()) == [(time, "2024-01-02 03:04:05.123457", *values[2:])] * 2


def test_a_zone_after_a_local_time_is_ignored(both):
    def script(address):
        with address.connect() as connection:
            connection.execute("CREATE TABLE t (t TIMESTAMP, d DATE)")
            for zone in ["+02", " -03:30", "Z", " Europe/Zurich", " America/Port-au-Prince"]:
                connection.execute("INSERT INTO t VALUES (%s, %s)", [f"2024-01-02 23:30:00{zone}"] * 2)
            return connection.execute("SELECT * FROM t").fetchall()

    both(script)


def test_a_year_bc_is_never_read_as_a_year_ad(server):
    with server.address.connect() as connection:
        connection.execute("CREATE TABLE t (t TIMESTAMP(6), d DATE)")
        for column, text in [("t", "0044-03-15 12:00:00+00 BC"), ("d", "0044-03-15 +00 BC"), ("d", "0044-03-15 BC")]:
            with refused("22007"):
                connection.execute(f"INSERT INTO t ({column}) VALUES (%s)", [text])


def test_json_keeps_the_floats_that_are_not_finite(server):
    with server.address.connect() as connection:
        query = "SELECT [['NaN'::REAL, '-Infinity'::REAL, 0.1::REAL, NULL]], {'a': 'Infinity'::DOUBLE}"
        assert connection.execute(query).fetchone() == ([["NaN", "-Infinity", 0.1, None]], {"a": "Infinity"})


SETTINGS = """
BEGIN; SET statement_timeout = '7s'; SET TIME ZONE 'Asia/Tokyo'; SET search_path = other
ROLLBACK
BEGIN; SET application_name = 'a'; SAVEPOINT s; SET application_name = 'b'; SAVEPOINT s; SET application_name = 'c'
ROLLBACK TO s
SET application_name = 'd'
ROLLBACK TO SAVEPOINT S
RELEASE s
ROLLBACK TO s
SELECT * FROM missing
ROLLBACK TO s
COMMIT AND CHAIN
SET TIME ZONE 'Europe/Oslo'
ROLLBACK AND CHAIN
RESET application_name; ROLLBACK
SET statement_timeout = '8s'; SELECT * FROM missing
SET statement_timeout = '9s'; INSERT INTO t VALUES (1); INSERT INTO t VALUES (1)
BEGIN; SET statement_timeout = '6s'; COMMIT; SET statement_timeout = '5s'; SELECT * FROM missing
DECLARE kept CURSOR WITH HOLD FOR SELECT 1
BEGIN; INSERT INTO t VALUES (2); DECLARE lost CURSOR WITH HOLD FOR SELECT * FROM t; ROLLBACK
FETCH lost
FETCH kept
""".strip().splitlines()


def test_a_rollback_undoes_settings_and_closes_the_transactions_cursors(both):
    shown = ["SHOW statement_timeout", "SHOW search_path"]
    shown += ["SELECT extract(hour FROM TIMESTAMPTZ '2024-01-01 00:00:00+00')::INT"]

    def script(address):
        with address.connect(prepare_threshold=None) as connection:
            connection.execute("CREATE SCHEMA IF NOT EXISTS other; CREATE TABLE t (id INT PRIMARY KEY)")
            return [
                (
                    [outcome(connection, statement) for statement in [text, *shown]],
                    [connection.info.parameter_status(name) for name in ["application_name", "TimeZone"]],
                )
                for text in SETTINGS
            ]

    both(script)


def test_a_setting_that_current_setting_lacks_is_not_null(server):
    with server.address.connect() as connection:
        with refused("22023"):
            connection.execute("SELECT current_setting('memory_limit')")
        assert connection.execute("SELECT current_setting('missing', true)").fetchone() == (None,)
