"""TPC-H's 22 queries."""

import math
import statistics
from contextlib import ExitStack
from decimal import Decimal
from typing import Any

from ..report import OURS, Samples
from ..timing import Process, Sample, afresh, timed_result
from ..trial import Trial, require
from .data import TABLES, generate, rows_of, scale_of
from .engines import DataFusion, DuckDB, Engine, engines
from .queries import queries

TARGETS = {"DataFusion": 2.0, "DuckDB": 0.5}

Rows = list[tuple[Any, ...]]


def compare(trial: Trial) -> None:
    """Runs the queries once to warm up, and then once for each repeat, each time with new parameters."""
    every, scale = engines(trial, DuckDB, DataFusion), scale_of(trial)
    for table, path in zip(TABLES, generate(trial.folder / "data", scale, TABLES), strict=True):
        for engine in every:
            afresh(engine, type(engine).load, table, path)
    samples: list[Samples] = [{engine.name: [] for engine in every} for _ in range(22)]
    with ExitStack() as stack:
        running = {engine.name: stack.enter_context(Process(engine)) for engine in every}
        for run in range(trial.repeats + 1):
            for number, text in enumerate(queries(run, scale)):
                outcomes = {name: process.run(ask, text) for name, process in running.items()}
                if "DuckDB" in outcomes:
                    require(agree(outcomes[OURS][1], outcomes["DuckDB"][1]), f"DuckDB has another answer to {text}")
                for name, (sample, _) in outcomes.items():
                    samples[number][name] += [sample] * (run > 0)
    for number, times in enumerate(samples, 1):
        trial.report.race(f"TPC-H {number}", times, None)

    def mean(name: str) -> list[Sample]:
        medians = (statistics.median(sample.value for sample in times[name]) for times in samples)
        return [Sample(statistics.geometric_mean(medians))]

    for peer in [engine.name for engine in every[1:]]:
        trial.report.race(f"TPC-H, geometric mean, against {peer}", {OURS: mean(OURS), peer: mean(peer)}, TARGETS[peer])


def agree(ours: Rows, theirs: Rows) -> bool:
    """A quotient of decimals is a decimal here and a double in DuckDB, so it is compared to the digits that it has."""

    def is_same(one: Any, other: Any) -> bool:
        if isinstance(one, Decimal) and isinstance(other, float):
            return math.isclose(one, other, abs_tol=10.0 ** int(one.as_tuple().exponent))
        return math.isclose(one, other) if isinstance(one, float) else bool(one == other)

    def in_order(rows: Rows) -> Rows:
        return sorted(rows, key=lambda row: [repr(value) for value in row if not isinstance(value, Decimal | float)])

    pairs = zip(in_order(ours), in_order(theirs), strict=False)
    return len(ours) == len(theirs) and all(all(map(is_same, *pair)) for pair in pairs)


def ask(engine: Engine, text: str) -> tuple[Sample, Rows]:
    """Runs a statement, and returns its time and its rows."""
    sample, rows = timed_result(engine.sql, text)
    return sample, rows_of(rows)
