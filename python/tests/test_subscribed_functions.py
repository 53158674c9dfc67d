"""A subscription to a query that calls a registered function, which need not give the same result twice."""

from itertools import count

import pyarrow as pa

import fragmenta


def test_a_rebuild_retracts_the_rows_that_were_sent_and_repeats_no_call(tmp_path):
    db, tickets = fragmenta.connect(tmp_path), count(100)
    db.register_function(
        fragmenta.Function("ticket", lambda rows: [next(tickets) for _ in rows[0]], pa.int64(), version=1)
    )
    db.sql("CREATE TABLE t (id INT); INSERT INTO t VALUES (1), (2)")

    def changes(batch):
        return [(row["mz_diff"], row["id"], row["ticket"]) for row in batch.to_pylist()]

    with db.subscribe("SELECT id, ticket(id) AS ticket FROM t") as subscription:
        assert changes(next(subscription)) == [(1, 1, 100), (1, 2, 101)]
        # A new NOT NULL forces a rebuild.
        db.sql("BEGIN; ALTER TABLE t ALTER COLUMN id SET NOT NULL; DELETE FROM t WHERE id = 2; COMMIT")
        assert changes(next(subscription)) == [(-1, 2, 101)]
    assert next(tickets) == 102
