"""Finding a few rows: by a key, by their positions, and by a join."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .. import sides
from ..sides import Versioned
from ..timing import Process, Sample, afresh, timed_result
from ..trial import Trial, require
from .data import generate, read, rows_of, scale_of, shuffled_orders
from .engines import DuckDB, Engine, Ours, engines

KEYS_PER_RUN = 200
RANDOM_ROWS = 256
TAKES_PER_RUN = 10
JOINED_ROWS = 10
JOINS_PER_RUN = 20

LOOKUP = "SELECT o_custkey, o_totalprice FROM orders WHERE o_orderkey = "
WAYS = {"scan()": 4, "SQL text": 2, "a prepared statement": 3}
JOINS = {
    "join": "SELECT o_custkey, o_totalprice FROM {} JOIN orders ON o_orderkey = wanted.k",
    "MERGE": "MERGE INTO orders USING {} ON o_orderkey = wanted.k WHEN MATCHED THEN UPDATE SET o_shippriority = 1",
}


def _indexed_orders(trial: Trial, every: list[Engine], count: int) -> pa.Table:
    rows = shuffled_orders(trial, count)
    pq.write_table(rows, trial.folder / "orders.parquet")
    for engine in every:
        afresh(engine, type(engine).load, "orders", trial.folder / "orders.parquet")
        afresh(engine, type(engine).sql, "CREATE INDEX by_key ON orders (o_orderkey)")
    return rows


def by_key(trial: Trial) -> None:
    """Looks up two columns of one row in a btree. Each way gets new processes, and other keys to warm up on."""
    every = engines(trial, DuckDB)
    rows = _indexed_orders(trial, every, trial.rows // 4)
    count = min(KEYS_PER_RUN, len(rows) // (trial.repeats + 1))
    places = np.random.default_rng(2).permutation(len(rows))
    *runs, warm = [rows.take(places[run * count :][:count]) for run in range(trial.repeats + 1)]
    for way, target in WAYS.items():
        with ExitStack() as stack:
            running = {engine.name: stack.enter_context(Process(engine)) for engine in every}
            for process in running.values():
                process.run(_look_up_each, way, warm)
            times = trial.in_turn(every, lambda side, run: running[side.name].run(_look_up_each, way, runs[run]))  # noqa: B023
        trial.report.race(f"lookup by {way}", times, target)


def random_rows(trial: Trial) -> None:
    """Takes whole rows of `lineitem`, which at scale 1 is four times as large as the cache."""
    every = sides.versioned(trial.folder, trial.peers)
    [path] = generate(trial.folder / "data", scale_of(trial), ["lineitem"])
    for side in every:
        afresh(side, _write, path)
    rows, random = read(path), np.random.default_rng(3)

    def takes() -> list[tuple[list[int], pa.Table]]:
        each = (random.choice(len(rows), RANDOM_ROWS, replace=False).tolist() for _ in range(TAKES_PER_RUN))
        return [(places, rows.take(places)) for places in each]

    *runs, warm = [takes() for _ in range(trial.repeats + 1)]
    with ExitStack() as stack:
        running = {side.name: stack.enter_context(Process(side)) for side in every}
        for process in running.values():
            process.run(_take_each, warm)
        times = trial.in_turn(every, lambda side, run: running[side.name].run(_take_each, runs[run]))
    trial.report.race(f"{RANDOM_ROWS} random whole rows", times, 1.2)


@dataclass
class Labelled(Ours):
    """One of two tables that are compared."""

    label: str

    @property
    def name(self) -> str:
        """The table's label in a report."""
        return self.label


def small_joins(trial: Trial) -> None:
    """Joins and merges a few keys with an indexed table, and with one that is 10 times as large."""
    counts = {"smaller": trial.rows // 4, "10 times the rows": trial.rows * 10 // 4}
    tables = [Labelled(trial.folder / str(count), label) for label, count in counts.items()]
    keys = {side.name: _indexed_orders(trial, [side], counts[side.name])["o_orderkey"].to_numpy() for side in tables}
    random = np.random.default_rng(4)
    with ExitStack() as stack:
        running = {side.name: stack.enter_context(Process(side)) for side in tables}

        def run(text: str, side: Labelled, _: int) -> list[Sample]:
            lists = [random.choice(keys[side.name], JOINED_ROWS, replace=False) for _ in range(JOINS_PER_RUN)]
            sources = [f"(VALUES {', '.join(f'({key})' for key in chosen)}) AS wanted (k)" for chosen in lists]
            return running[side.name].run(_join_each, list(map(text.format, sources)))

        for kind, text in JOINS.items():
            for side in tables:
                run(text, side, 0)
            times = trial.in_turn(tables, partial(run, text))
            trial.report.limit(f"{kind} of {JOINED_ROWS} rows, at 10 times the rows", times, 1.3)


# These run in a side's process.


def _look_up_each(engine: Engine, way: str, wanted: pa.Table) -> list[Sample]:
    look_up: Callable[[int], Any] = lambda key: engine.fetch(f"{LOOKUP}{key}")  # noqa: E731
    if way == "a prepared statement":
        engine.sql(f"PREPARE find AS {LOOKUP}$1")
        look_up = lambda key: engine.fetch(f"EXECUTE find ({key})")  # noqa: E731
    elif way == "scan()" and isinstance(engine, Ours):
        table = engine.db.table("orders")
        look_up = lambda key: table.scan(["o_custkey", "o_totalprice"], f"o_orderkey = {key}").to_arrow()  # noqa: E731
    samples, found = zip(*(timed_result(look_up, key) for key in wanted["o_orderkey"].to_pylist()), strict=True)
    rows = [row for part in found for row in (part if isinstance(part, list) else rows_of(part))]
    is_right = rows == rows_of(wanted.select(["o_custkey", "o_totalprice"]))
    require(is_right, f"{engine.name} finds the wrong rows")
    if way == "a prepared statement":
        engine.sql("DEALLOCATE find")
    return list(samples)


def _write(side: Versioned, path: Path) -> None:
    side.write(read(path), 6)


def _take_each(side: Versioned, takes: list[tuple[list[int], pa.Table]]) -> list[Sample]:
    samples = []
    for places, wanted in takes:
        sample, found = timed_result(side.take, places, wanted.column_names)
        require(found.to_pylist() == wanted.to_pylist(), f"{side.name} takes other rows than it was asked for")
        samples.append(sample)
    return samples


def _join_each(engine: Engine, statements: list[str]) -> list[Sample]:
    samples, results = zip(*(timed_result(engine.sql, text) for text in statements), strict=True)
    counts = {rows["count"][0].as_py() if "count" in rows.column_names else len(rows) for rows in results}
    require(counts == {JOINED_ROWS}, "a join has missed rows")
    return list(samples)
