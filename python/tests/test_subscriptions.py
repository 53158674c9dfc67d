"""A subscriber's changes add up to its query, and a server's views are current. DuckDB computes what they should be."""

import random
import threading
from collections import Counter
from itertools import groupby, takewhile

import duckdb
import pytest
from serving import refused

import fragmenta

TABLES = """
CREATE TABLE accounts (id INT, branch INT, balance BIGINT); CREATE TABLE branches (branch INT, city TEXT);
INSERT INTO accounts VALUES (0, 0, 5), (1, 1, 5); INSERT INTO branches VALUES (0, 'Oslo'), (1, 'Lima'), (1, 'Lima');
"""
QUERIES = [
    "SELECT * FROM accounts",
    "SELECT city, count(*) AS n, max(balance) AS most FROM accounts LEFT JOIN branches USING (branch) GROUP BY city",
    "SELECT id, balance FROM accounts ORDER BY balance DESC, id LIMIT 2",
    "SELECT branch, median(CAST(balance AS DOUBLE)) AS middle FROM accounts GROUP BY branch",
]


def transactions(seed, count):
    chance = random.Random(seed)
    for number in range(2, count + 2):
        branch = chance.randrange(3)
        changes = [
            f"INSERT INTO accounts VALUES ({number}, {branch}, {chance.randrange(9)})",
            f"UPDATE accounts SET balance = balance + 1 WHERE branch = {branch}",
            f"DELETE FROM accounts WHERE id = {chance.randrange(number)}",
            f"UPDATE branches SET branch = (branch + 1) % 3 WHERE city = '{chance.choice(['Oslo', 'Lima'])}'",
        ]
        yield f"BEGIN; {'; '.join(chance.sample(changes, chance.randint(1, 3)))}; COMMIT"


def expected_states(query, changes):
    """Returns the query's rows at the start, and after each transaction that changes them."""
    model = duckdb.connect()
    states = [Counter(model.execute(change).execute(query).fetchall()) for change in [TABLES, *changes]]
    return [state for state, _ in groupby(states)]


def added_up(changes):
    """Returns each time with the sum of the changes up to it."""
    total, states = Counter(), []
    for time, rows in groupby(changes, lambda row: row[0]):
        for _, diff, *row in rows:
            total[tuple(row)] += diff
        assert min(total.values()) >= 0 and (not states or time > states[-1][0])
        states.append((time, +total))
    return states


def rows_of(batches):
    return [tuple(row.values()) for batch in batches for row in batch.to_pylist()]


def end_of(db):
    """Returns a time after every commit so far."""
    with db.subscribe("SELECT 1 AS n", progress=True, snapshot=False) as subscription:
        return rows_of([next(subscription)])[0][0] + 1


@pytest.mark.parametrize("query", QUERIES)
def test_changes_add_up_at_every_timestamp_beside_another_process_and_after_resuming(server, query):
    db, changes = fragmenta.connect(server.location), list(transactions(len(query), 24))
    db.sql(TABLES + f"CREATE VIEW v AS {query}")
    expected = expected_states(query, changes)
    with server.address.named("reader").connect() as reader, server.address.connect() as writer:
        reader.execute("BEGIN; DECLARE c CURSOR FOR SUBSCRIBE v WITH (PROGRESS)")

        def write():
            for number, change in enumerate(changes):
                (writer.execute if number % 3 == 0 else db.sql)(change)

        thread, rows, end = threading.Thread(target=write), [], None
        thread.start()
        while not (end and rows and rows[-1][1] and rows[-1][0] >= end):
            end = None if thread.is_alive() else end or end_of(db)
            rows += reader.execute("FETCH 5 c WITH (timeout = '100ms')").fetchall()
        assert [row[0] for row in rows] == sorted(row[0] for row in rows)
        sent = [(time, *rest) for time, is_progress, *rest in rows if not is_progress]
        states = added_up(sent)
        assert [state for _, state in states] == expected

        middle, state = states[len(states) // 2]
        later = [row for row in sent if row[0] > middle]
        resumed = reader.execute(f"SUBSCRIBE v WITH (SNAPSHOT = false) AS OF {middle} UP TO {end}").fetchall()
        assert Counter(resumed) == Counter(later)
    assert added_up(rows_of(db.subscribe(query, as_of=middle, up_to=end))) == states[len(states) // 2 :]


def test_a_read_of_a_materialized_view_includes_every_acknowledged_commit(server):
    changes, model = list(transactions(1, 15)), duckdb.connect()
    with server.address.named("reader").connect() as reader, server.address.named("writer").connect() as writer:
        writer.execute(TABLES)
        writer.execute(f"CREATE MATERIALIZED VIEW m AS {QUERIES[1]}")
        writer.execute("CREATE MATERIALIZED VIEW above AS SELECT * FROM m")
        writer.execute(f"CREATE VIEW v AS {QUERIES[1]}; CREATE INDEX arranged ON v (city)")
        model.execute(TABLES)
        for number, change in enumerate(changes):
            writer.execute(change)
            expected = Counter(model.execute(change).execute(QUERIES[1]).fetchall())
            for view in ["above", "m", "v"][number % 2 :]:
                assert Counter(reader.execute(f"SELECT * FROM {view}", prepare=True)) == expected


def test_a_read_fails_if_its_views_refresh_does(server):
    with server.address.connect() as connection:
        connection.execute("CREATE TABLE t AS SELECT 1 AS n")
        connection.execute("CREATE MATERIALIZED VIEW m AS SELECT 10 / n AS share FROM t")
        connection.execute("INSERT INTO t VALUES (0)")
        with refused("22012"):
            connection.execute("SELECT * FROM m")
        connection.execute("SET view_freshness = 'stored'")
        assert connection.execute("SELECT * FROM m").fetchall() == [(10,)]


def test_copy_and_single_rows_stream_until_they_are_cancelled(server):
    with server.address.connect() as reader, server.address.connect() as writer:
        writer.execute("CREATE TABLE t AS SELECT 1 AS n")
        writer.execute("CREATE MATERIALIZED VIEW m AS SELECT sum(n) AS total FROM t")
        with refused("57014"), reader.cursor().copy("COPY (SUBSCRIBE m) TO STDOUT") as copy:
            assert copy.read_row()[1:] == ("1", "1")
            writer.execute("INSERT INTO t VALUES (2)")
            assert {copy.read_row()[1:], copy.read_row()[1:]} == {("-1", "1"), ("1", "3")}
            reader.cancel()
            copy.read_row()
        rows = reader.cursor().stream("SUBSCRIBE (SELECT n FROM t WHERE n > 1)")
        assert next(rows)[1:] == (1, 2)
        writer.execute("DROP TABLE t CASCADE")
        with refused("42P01"):
            next(rows)


def test_an_upsert_envelope_gives_each_keys_new_row(db):
    db.sql("CREATE TABLE t (n INT, k TEXT); INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    with db.subscribe("t", key="k", snapshot=False) as subscription:
        assert subscription.schema.names == ["mz_timestamp", "mz_state", "k", "n"]
        assert subscription.poll().num_rows == 0
        db.sql("BEGIN; UPDATE t SET n = 5 WHERE k = 'a'; DELETE FROM t WHERE k = 'b'; COMMIT")
        db.sql("OPTIMIZE t; INSERT INTO t VALUES (3, 'c'), (4, 'c')")
        rows = rows_of(takewhile(len, iter(subscription.poll, None)))
    assert [row[1:] for row in rows] == [("upsert", "a", 5), ("delete", "b", None), ("key_violation", "c", None)]
    assert list(subscription) == []


def test_a_subscriber_whose_history_was_removed_gets_an_error_and_no_gap(db):
    db.sql("CREATE TABLE t AS SELECT 1 AS n")
    start = end_of(db) - 1
    db.sql("UPDATE t SET n = 2; UPDATE t SET n = 3; VACUUM t WITH (before_version = 3)")
    with pytest.raises(fragmenta.FragmentaError):
        list(db.subscribe("t", as_of=start, up_to=end_of(db)))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda db: db.sql("SUBSCRIBE t"), "use subscribe"),
        (lambda db: db.subscribe("missing"), "missing"),
        (lambda db: db.subscribe("t", key="missing"), "missing"),
        (lambda db: db.subscribe("SELECT 1); DROP TABLE t; SUBSCRIBE (SELECT 1"), "one query"),
        (lambda db: db.subscribe("t", as_of=-1), "as_of"),
        (lambda db: db.subscribe("SELECT n AS mz_diff FROM t"), "another name"),
    ],
)
def test_a_bad_subscription_is_refused(db, call, words):
    db.sql("CREATE TABLE t AS SELECT 1 AS n")
    with pytest.raises(fragmenta.FragmentaError, match=words):
        call(db)
    assert db.table_names() == ["t"]


def test_an_index_that_retains_history_keeps_it_from_a_vacuum(db):
    db.sql("CREATE TABLE t (n INT) TBLPROPERTIES ('history.retention' = '0 s'); CREATE VIEW v AS FROM t")
    db.sql("CREATE INDEX i ON v (n) WITH (RETAIN HISTORY = FOR '1h'); INSERT INTO t VALUES (1); DELETE FROM t")
    assert db.table("t").vacuum()["old_versions"] == 0
    db.sql("DROP INDEX i")
    assert db.table("t").vacuum()["old_versions"] == 2


def test_a_subscriber_that_falls_too_far_behind_gets_an_error():
    db = fragmenta.connect(":memory:")
    table = db.create_table("t", {"n": [1]})
    with db.subscribe("t", snapshot=False) as changes:
        for number in range(10_001):
            table.set_properties({"note": number})
        with pytest.raises(fragmenta.InvalidInputError, match="10000 commits behind"):
            changes.poll(60)
