"""A subscription to a query that calls a registered function, which need not give the same result twice."""

from itertools import count

import pyarrow as pa

import fragmenta


def give_tickets(db):
    """Registers a function that counts from 100, and creates a table. Returns the counter."""
    tickets = count(100)
    db.register_function(
        fragmenta.Function("ticket", lambda rows: [next(tickets) for _ in rows[0]], pa.int64(), version=1)
    )
    db.sql("CREATE TABLE t (id INT); INSERT INTO t VALUES (1), (2)")
    return tickets


def changes(batch):
    return [(row["mz_diff"], row["id"], row["ticket"]) for row in batch.to_pylist()]


def test_a_rebuild_retracts_the_rows_that_were_sent_and_repeats_no_call(db):
    tickets = give_tickets(db)
    with db.subscribe("SELECT id, ticket(id) AS ticket FROM t") as subscription:
        assert changes(subscription.poll(30)) == [(1, 1, 100), (1, 2, 101)]
        # A new NOT NULL forces a rebuild.
        db.sql("BEGIN; ALTER TABLE t ALTER COLUMN id SET NOT NULL; DELETE FROM t WHERE id = 2; COMMIT")
        assert changes(subscription.poll(30)) == [(-1, 2, 101)]
    assert next(tickets) == 102


def test_a_query_without_change_rules_retracts_the_rows_that_were_sent(db):
    give_tickets(db)
    with db.subscribe("SELECT id, ticket(id) AS ticket FROM t WHERE _rowaddr >= 0") as subscription:
        assert changes(subscription.poll(30)) == [(1, 1, 100), (1, 2, 101)]
        db.sql("DELETE FROM t")
        assert changes(subscription.poll(30)) == [(-1, 1, 100), (-1, 2, 101)]
