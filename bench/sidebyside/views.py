"""A view that joins and groups, after 0.1% of its input changed: our refresh, our rebuild, and DuckDB's."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import fragmenta

from .report import OURS, Samples
from .timing import Sample, timed
from .trial import Trial, require

QUERY = """SELECT region, count(*) AS n, sum(cents) AS total, avg(quantity) AS mean
    FROM orders JOIN customers ON customer = customers.id GROUP BY region"""
CHECK = "SELECT region, n, CAST(total AS BIGINT) AS total, round(mean, 6) AS mean FROM totals ORDER BY region"


@dataclass(frozen=True)
class Client:
    """A database that takes SQL, and the statement that brings its `totals` up to date."""

    name: str
    sql: Callable[[str], Any]
    refresh: str


def compare(trial: Trial) -> None:
    """Each kind of change is made to both databases, and both then hold the same totals."""
    changed, customers = trial.rows // 1000, trial.rows // 20

    def orders(first: int, count: int) -> str:
        return f"""SELECT n AS id, n * 2654435761 % 4294967291 % {customers} AS customer, n % 7 + 1 AS quantity,
            n * 40503 % 99991 AS cents FROM range({first}, {first + count}) AS numbers(n)"""

    changes: dict[str, Callable[[int], str]] = {
        "appended": lambda run: f"INSERT INTO orders {orders(trial.rows + run * changed, changed)}",
        "updated in a run": lambda run: f"UPDATE orders SET cents = cents + 1 WHERE id < {changed}",
        "updated all over": lambda run: f"UPDATE orders SET cents = cents + 1 WHERE id % 1000 = {run}",
    }
    with ExitStack() as stack:
        db = fragmenta.connect(trial.folder / "ours")
        clients = [
            Client(
                OURS,
                lambda text: [tuple(row.values()) for row in db.sql(text).to_pylist()],
                "REFRESH MATERIALIZED VIEW totals",
            )
        ]
        if "duckdb" in trial.peers:
            import duckdb

            peer = stack.enter_context(duckdb.connect(trial.folder / "peer.duckdb"))
            recompute = f"CREATE OR REPLACE TABLE totals AS {QUERY}"
            clients.append(Client("DuckDB", lambda text: peer.execute(text).fetchall(), recompute))
        for client in clients:
            client.sql(f"""CREATE TABLE orders AS {orders(0, trial.rows)}; CREATE TABLE customers AS
                SELECT n AS id, 'region ' || (n % 100) AS region FROM range({customers}) AS numbers(n)""")
        db.sql(f"CREATE MATERIALIZED VIEW totals AS {QUERY}")
        rebuilds = [timed(db.sql, f"{clients[0].refresh} WITH (full = true)") for _ in range(trial.repeats)]
        for label, change in changes.items():
            times = _refreshes(trial, clients, change)
            totals = [client.sql(CHECK) for client in clients]
            require(all(own == totals[0] for own in totals), f"the totals differ after rows were {label}")
            trial.report.race(f"view, {label}: refresh", times, 3)
            trial.report.race(f"view, {label}: against our rebuild", {OURS: times[OURS], "rebuild": rebuilds}, 20)
        _compare_lookups(trial, db, customers)


def _compare_lookups(trial: Trial, db: fragmenta.Database, customers: int) -> None:
    def look_up(count: int) -> list[Sample]:
        return [
            timed(db.sql, f"SELECT total FROM spending WHERE customer = {n * 197 % customers}") for n in range(count)
        ]

    db.sql("""CREATE VIEW spending AS SELECT customer, region, sum(cents) AS total
        FROM orders JOIN customers ON customer = customers.id GROUP BY customer, region""")
    plain = look_up(trial.repeats)
    db.sql("CREATE INDEX ON spending (customer)")
    first, *later = look_up(20 * trial.repeats)
    trial.report.race("arrangement: lookup", {OURS: later, "the plain view": plain}, None)
    trial.report.race("arrangement: first lookup, which builds it", {OURS: [first]}, None)


def _refreshes(trial: Trial, clients: list[Client], change: Callable[[int], str]) -> Samples:
    def run(client: Client, number: int) -> Sample:
        client.sql(change(number))
        return timed(client.sql, client.refresh)

    return trial.in_turn(clients, run)
