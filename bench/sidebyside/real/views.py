"""TPC-H's queries as materialized views, while orders and their lines are deleted and inserted."""

import statistics
from collections.abc import Iterable
from dataclasses import replace

from ..report import OURS, Samples
from ..timing import Sample
from ..trial import Trial, require
from .analytics import agree, ask
from .data import TABLES, generate, scale_of
from .engines import DuckDB, Engine, engines
from .queries import queries

KEYS = {"orders": "o_orderkey", "lineitem": "l_orderkey"}

# Orders fall into this many groups by their key, so a group is 0.1% of them, from all over the table.
GROUPS = 997

Times = dict[int, Samples]


def compare(trial: Trial) -> None:
    """Each run replaces one group of orders, refreshes each view, and has DuckDB run each query."""
    times = _refreshes(trial, GROUPS)
    rows = [trial.report.race(f"view of TPC-H {number}", own, 1) for number, own in times.items()]
    trial.report.mean("views of TPC-H, geometric mean", rows, 5)


def compare_scales(trial: Trial) -> None:
    """Changes as many rows in tables that are three times as large."""

    def mean(factor: int) -> list[Sample]:
        larger = replace(trial, folder=trial.folder / str(factor), rows=factor * trial.rows, peers=[])
        return _mean(own[OURS] for own in _refreshes(larger, factor * GROUPS).values())

    trial.report.limit("views of TPC-H, at three times the scale", {"small": mean(1), "large": mean(3)}, 1.5)


def compare_with_rebuild(trial: Trial) -> None:
    """Deletes a quarter of the orders and inserts as many, which changes half of the rows."""
    [ours], views = _prepare(replace(trial, peers=[]), groups=5, spare=1)
    _replace_group(ours, groups=5, new=0, old=1)
    pairs = [[ask(ours, _refresh(view) + full)[0] for full in ("", " WITH (full = true)")] for view in views]
    times = {"rebuild": _mean([full] for _, full in pairs), "refresh": _mean([own] for own, _ in pairs)}
    trial.report.limit("views of TPC-H, half the rows changed, geometric mean", times, 1.3)
    own, full = max(pairs, key=lambda pair: pair[0].value / pair[1].value)
    trial.report.limit("the same, the worst view", {"rebuild": [full], "refresh": [own]}, 1.3)


def _prepare(trial: Trial, groups: int, spare: int) -> tuple[list[Engine], dict[int, str]]:
    """Loads the tables without the first `spare` groups, and creates the views of the queries that read orders."""
    trial.folder.mkdir(exist_ok=True)
    every, scale = engines(trial, DuckDB), scale_of(trial)
    for table, path in zip(TABLES, generate(trial.folder / "data", scale, TABLES), strict=True):
        for engine in every:
            engine.load(f"all_{table}" if table in KEYS else table, path)
            if key := KEYS.get(table):
                engine.sql(f"CREATE TABLE {table} AS SELECT * FROM all_{table} WHERE {key} % {groups} >= {spare}")
                engine.sql(f"CREATE TABLE new_{table} AS SELECT * FROM all_{table} WHERE {key} % {groups} < {spare}")
                engine.sql(f"DROP TABLE all_{table}")
    numbered = enumerate(queries(0, scale), 1)
    views = {number: text for number, text in numbered if any(table in text for table in KEYS)}
    for number, text in views.items():
        every[0].sql(f"CREATE MATERIALIZED VIEW q{number} AS {text}")
    return every, views


def _replace_group(engine: Engine, groups: int, new: int, old: int) -> None:
    for table, key in KEYS.items():
        engine.sql(f"DELETE FROM {table} WHERE {key} % {groups} = {old}")
        engine.sql(f"INSERT INTO {table} SELECT * FROM new_{table} WHERE {key} % {groups} = {new}")


def _refreshes(trial: Trial, groups: int) -> Times:
    """Times each repeat after one run that warms both sides up."""
    runs = trial.repeats + 1
    every, views = _prepare(trial, groups, runs)
    ours, *peers = every
    times: Times = {number: {engine.name: [] for engine in every} for number in views}
    for run in range(runs):
        for engine in every:
            _replace_group(engine, groups, run, runs + run)
        for number, text in views.items():
            sample, [(mode, *_)] = ask(ours, _refresh(number))
            require(mode == "incremental", f"the view of TPC-H {number} had the mode {mode}")
            times[number][OURS] += [sample] * (run > 0)
            for peer in peers:
                sample, rows = ask(peer, text)
                require(agree(ask(ours, f"SELECT * FROM q{number}")[1], rows), f"DuckDB has another answer to {text}")
                times[number][peer.name] += [sample] * (run > 0)
    return times


def _refresh(number: int) -> str:
    return f"REFRESH MATERIALIZED VIEW q{number}"


def _mean(runs: Iterable[list[Sample]]) -> list[Sample]:
    return [Sample(statistics.geometric_mean(statistics.median(sample.value for sample in own) for own in runs))]
