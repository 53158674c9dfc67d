"""How our own costs grow: with the table, with its fragments, with its refreshes, and with what changed."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

import fragmenta

from . import generated
from .indexes import ask_once
from .report import OURS
from .sides.ours import Ours
from .tables import APPENDS, append_each
from .timing import Process, Sample, afresh, timed, watched
from .trial import Trial, require
from .workload import VECTOR_METHODS, Case

BUDGETS = {"1 GiB": 1 << 30, "64 MiB": 64 << 20}
REFRESHES = 50


@dataclass
class Sized(Ours):
    """One of two tables that are compared."""

    label: str
    rows: int
    columns: tuple[str, ...]

    @property
    def name(self) -> str:
        """The table's label in a report."""
        return self.label

    def more(self, first: int, count: int) -> pa.Table:
        """Returns rows to append, starting at an offset past the table's initial rows."""
        return pa.concat_tables(generated.rows(self.columns, self.rows + first, count))


def measure(trial: Trial) -> None:
    """Runs every growth measurement except the view's."""
    for case in trial.wanted(generated.cases(trial.rows) + generated.vector_cases()):
        # The larger table of texts or vectors has the main table's rows, and that of scalars ten times as many.
        rows = trial.rows // 10 if case.method in ("fts", *VECTOR_METHODS) else trial.rows
        _ten_times(trial, case, rows)
        _under_maintenance(trial, case, trial.rows // 10 if case.method in VECTOR_METHODS else trial.rows)
    _changes(trial)
    _many_fragments(trial)


@contextmanager
def _tables(trial: Trial, sizes: dict[str, int], columns: tuple[str, ...]) -> Iterator[list[Sized]]:
    tables = [Sized(trial.folder / str(at), label, sizes[label], ("id", *columns)) for at, label in enumerate(sizes)]
    for table in tables:
        afresh(table, _fill, trial.rows // 8)
    yield tables
    for table in tables:
        shutil.rmtree(table.folder)


@contextmanager
def _running(tables: list[Sized]) -> Iterator[dict[str, Process[Sized]]]:
    with ExitStack() as stack:
        yield {table.name: stack.enter_context(Process(table)) for table in tables}


def _ten_times(trial: Trial, case: Case, rows: int) -> None:
    limit, name = trial.report.limit, f"{case.method} at {10 * rows:,} rows"
    with _tables(trial, {"a tenth": rows, OURS: 10 * rows}, case.columns) as tables:
        least = afresh(tables[1], _build, case, BUDGETS["64 MiB"])
        builds = trial.in_turn(tables, lambda table, _: afresh(table, _build, case, BUDGETS["1 GiB"]))
        limit(f"{name}: build", builds, 12)
        for (label, budget), samples in zip(BUDGETS.items(), (builds[OURS], [least]), strict=True):
            if peak := max(sample.peak_bytes or 0 for sample in samples):
                limit(f"{name}: peak within {label}", {"budget": [Sample(budget)], OURS: [Sample(peak)]}, 1.25, "B")
        with _running(tables) as running:
            times = trial.in_turn(tables, lambda table, run: running[table.name].run(_refresh, case, run, rows // 100))
        limit(f"{name}: the same refresh", times, 1.3)


def _under_maintenance(trial: Trial, case: Case, rows: int) -> None:
    step = rows // 100
    with _tables(trial, {"a fresh index": rows, OURS: rows}, case.columns) as tables:
        afresh(tables[0], _grow_and_build, case, step)
        afresh(tables[1], _build_and_grow, case, step)
        with _running(tables) as running:
            times = ask_once(trial, tables, running, case)
    trial.report.limit(f"{case.method} after {REFRESHES} refreshes: query", times, 1.5)


def _changes(trial: Trial) -> None:
    limit, name = trial.report.limit, f"at {10 * trial.rows:,} rows"
    lookups = Case("btree", ("id",), [f"id = {row * 7919 % trial.rows}" for row in range(100)])
    with (
        _tables(trial, {"a tenth": trial.rows, OURS: 10 * trial.rows}, ("user_id",)) as tables,
        _running(tables) as own,
    ):
        for process in own.values():
            process.run(Sized.build, lookups)
        limit(f"{name}: point lookup", ask_once(trial, tables, own, lookups), 1.3)
        limit(
            f"{name}: one-row update", trial.in_turn(tables, lambda table, run: own[table.name].run(_update, run)), 1.3
        )
        row = tables[0].more(0, 1)
        commits = trial.in_turn(tables, lambda table, _: own[table.name].run(append_each, row, APPENDS))
        limit(f"{name}: commit", commits, 1.3)
        changed = trial.rows // 1000
        refreshes = trial.in_turn(tables, lambda table, run: own[table.name].run(_recompute, run, changed))
        limit(f"{name}: a computed column's refresh of {changed:,} scattered rows", refreshes, 1.3)


def _many_fragments(trial: Trial) -> None:
    count = trial.rows // 20
    tables = [
        Sized(trial.folder / str(rows), label, rows, ("id",)) for label, rows in [("at 100", 100), (OURS, count + 1)]
    ]
    with _running(tables) as running:
        for process in running.values():
            process.run(_fill, 1)
        row = tables[0].more(0, 1)
        times = trial.in_turn(tables, lambda table, _: running[table.name].run(append_each, row, APPENDS))
    trial.report.limit(f"at {count:,} fragments: commit", times, 2)


# These run in a table's process.


def _fill(table: Sized, rows_per_fragment: int) -> None:
    rows = generated.rows(table.columns, 0, table.rows)
    fragmenta.connect(table.folder).create_table("t", rows, rows_per_fragment=rows_per_fragment)


def _build(table: Sized, case: Case, budget: int) -> Sample:
    table.table = fragmenta.connect(table.folder, memory_limit=budget).table("t")
    table.prepare(case)
    return watched(table.build, case)


def _refresh(table: Sized, case: Case, run: int, count: int) -> Sample:
    table.append(table.more(run * count, count))
    return timed(table.refresh, case)


def _grow_and_build(table: Sized, case: Case, step: int) -> None:
    table.append(pa.concat_tables(table.more(run * step, step) for run in range(REFRESHES)))
    table.build(case)


def _build_and_grow(table: Sized, case: Case, step: int) -> None:
    table.build(case)
    for run in range(REFRESHES):
        table.append(table.more(run * step, step))
        table.table.maintain()


def _update(table: Sized, run: int) -> list[Sample]:
    rows = range(run, table.rows, table.rows // APPENDS)
    return [timed(table.table.update, {"user_id": "user_id + 1"}, f"id = {row}") for row in rows]


def _recompute(table: Sized, run: int, count: int) -> Sample:
    if run == 0:
        doubled = fragmenta.Function("doubled", lambda rows: pc.multiply(rows[0], 2), pa.int64())
        table.table.add_computed_column("twice", doubled, "user_id")
        table.table.refresh_column("twice")
    changed = table.table.update({"user_id": "user_id + 1"}, f"id % {table.rows // count} = {run + 1}")
    complaint = "a refresh has computed other rows than those that changed"
    return timed(lambda: require(table.table.refresh_column("twice")["rows_computed"] == changed, complaint))
