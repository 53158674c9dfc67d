"""TPC-H's queries as materialized views, while orders and their lines are deleted and inserted."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..report import OURS, Samples
from ..timing import Sample
from ..trial import Trial, require
from .analytics import agree, ask
from .data import ORDERS_AT_SCALE_1, TABLES, generate, scale_of
from .engines import DuckDB, Engine, engines
from .queries import queries

KEYS = {"orders": "o_orderkey", "lineitem": "l_orderkey"}

Times = dict[int, Samples]


@dataclass(frozen=True)
class Groups:
    """Divides the orders by their keys into groups of equal size."""

    count: int
    # The keys in a group of adjacent orders. Without it, a group has orders from all over the table.
    width: int | None = None

    def between(self, key: str, first: int, end: int) -> str:
        """Returns the condition that `key` is in one of the groups from `first` to before `end`."""
        place, unit = (key, self.width) if self.width else (f"{key} % {self.count}", 1)
        return f"({place} >= {first * unit} AND {place} < {end * unit})"


def _thousandths(trial: Trial, is_scattered: bool, factor: int = 1) -> Groups:
    """Returns groups of 0.1% of the orders at the trial's scale, for tables that are `factor` times as large."""
    # One key in four is used, and a prime count avoids that pattern.
    return Groups(997 * factor, None if is_scattered else round(4 * ORDERS_AT_SCALE_1 * scale_of(trial) / 1000))


def compare(trial: Trial, is_scattered: bool) -> None:
    """Each run replaces one group of orders, refreshes each view, and has DuckDB run each query."""
    label = _label(is_scattered)
    times = _refreshes(trial, _thousandths(trial, is_scattered))
    rows = [trial.report.race(f"view of TPC-H {number}, {label}", own, 1) for number, own in times.items()]
    trial.report.mean(f"views of TPC-H, {label}, geometric mean", rows, 5)


def compare_scales(trial: Trial, is_scattered: bool) -> None:
    """Changes as many rows in tables that are three times as large."""

    def mean(factor: int) -> list[Sample]:
        larger = replace(trial, folder=trial.folder / str(factor), rows=factor * trial.rows, peers=[])
        return _mean(own[OURS] for own in _refreshes(larger, _thousandths(trial, is_scattered, factor)).values())

    name = f"views of TPC-H, {_label(is_scattered)}, at three times the scale"
    trial.report.limit(name, {"small": mean(1), "large": mean(3)}, 1.5)


def compare_with_rebuild(trial: Trial) -> None:
    """Deletes a quarter of the orders and inserts as many, which changes half of the rows."""
    [ours], views = _prepare(replace(trial, peers=[]), Groups(5), spare=1)
    _replace_group(ours, Groups(5), new=0, old=1)
    pairs = [[ask(ours, _refresh(view) + full)[0] for full in ("", " WITH (full = true)")] for view in views]
    times = {"rebuild": _mean([full] for _, full in pairs), "refresh": _mean([own] for own, _ in pairs)}
    trial.report.limit("views of TPC-H, half the rows changed, geometric mean", times, 1.3)
    (own, full), worst = max(zip(pairs, views, strict=True), key=lambda one: one[0][0].value / one[0][1].value)
    trial.report.limit(
        f"the same for the worst view, that of TPC-H {worst}", {"rebuild": [full], "refresh": [own]}, 1.3
    )


def _prepare(trial: Trial, groups: Groups, spare: int) -> tuple[list[Engine], dict[int, str]]:
    """Loads the tables without the first `spare` groups, and creates the views of the queries that read orders."""
    trial.folder.mkdir(exist_ok=True)
    every, scale = engines(trial, DuckDB), scale_of(trial)
    for table, path in zip(TABLES, generate(trial.folder / "data", scale, TABLES), strict=True):
        for engine in every:
            engine.load(f"all_{table}" if table in KEYS else table, path)
            if key := KEYS.get(table):
                is_spare = groups.between(key, 0, spare)
                engine.sql(f"CREATE TABLE {table} AS SELECT * FROM all_{table} WHERE NOT {is_spare}")
                engine.sql(f"CREATE TABLE new_{table} AS SELECT * FROM all_{table} WHERE {is_spare}")
                engine.sql(f"DROP TABLE all_{table}")
    numbered = enumerate(queries(0, scale), 1)
    views = {number: text for number, text in numbered if any(table in text for table in KEYS)}
    for number, text in views.items():
        every[0].sql(f"CREATE MATERIALIZED VIEW q{number} AS {text}")
    return every, views


def _replace_group(engine: Engine, groups: Groups, new: int, old: int) -> None:
    for table, key in KEYS.items():
        engine.sql(f"DELETE FROM {table} WHERE {groups.between(key, old, old + 1)}")
        engine.sql(f"INSERT INTO {table} SELECT * FROM new_{table} WHERE {groups.between(key, new, new + 1)}")


def _refreshes(trial: Trial, groups: Groups) -> Times:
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


def _label(is_scattered: bool) -> str:
    return "scattered orders" if is_scattered else "adjacent orders"


def _refresh(number: int) -> str:
    return f"REFRESH MATERIALIZED VIEW q{number}"


def _mean(runs: Iterable[list[Sample]]) -> list[Sample]:
    return [Sample(statistics.geometric_mean(statistics.median(sample.value for sample in own) for own in runs))]
