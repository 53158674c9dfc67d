"""Writing, scanning, taking and appending."""

import shutil
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa

from . import generated, sides
from .indexes import FRAGMENTS
from .report import OURS
from .sides import Versioned
from .timing import Process, Sample, afresh, timed, watched
from .trial import Trial, bytes_below, require
from .workload import Workload, load

TAKES = 2000
APPENDS = 20
MOST_METADATA = 30_000_000


def compare(trial: Trial, workload: Workload) -> None:
    """Writes the table, scans it and takes rows from it."""
    every, race = sides.versioned(trial.folder, trial.peers), trial.report.race
    race("write the table", trial.in_turn(every, lambda side, _: afresh(side, _write, workload.rows)), 1.5)
    race("size of the table", {side.name: [Sample(bytes_below(side.folder))] for side in every}, 0.8, "B")
    for side in every:
        require(afresh(side, _holds, workload.rows), f"{side.name} gives other rows than it was given")
    rows = load(workload.rows)
    columns = ["id", "user_id", "title"] if "title" in rows.column_names else rows.column_names[:3]
    places = np.random.default_rng(7).integers(0, len(rows), TAKES).tolist()
    with ExitStack() as stack:
        running = {side.name: stack.enter_context(Process(side)) for side in every}
        race("scan the table", trial.in_turn(every, lambda side, _: running[side.name].run(_scan)), 1)
        shares = [places[run :: trial.repeats + 1] for run in range(trial.repeats + 1)]
        for side in every:
            right = running[side.name].run(_takes_right, shares[-1], rows.select(columns).take(shares[-1]))
            require(right, f"{side.name} takes other rows than it was asked for")
        takes = trial.in_turn(every, lambda side, run: running[side.name].run(_take_each, shares[run], columns))
        race("take one row of 3 columns", takes, 4)


def compare_appends(trial: Trial) -> None:
    """Appends one row at a time: 5,000 of them at the standard size."""
    every, count = sides.versioned(trial.folder, trial.peers), trial.rows // 400
    row = next(generated.rows(generated.COLUMNS, 0, 1))
    with ExitStack() as stack:
        running = {side.name: stack.enter_context(Process(side)) for side in every}
        for side in every:
            running[side.name].run(type(side).write, row, 1)
            running[side.name].run(append_each, row, count - 1)
        sizes = {side.name: [Sample(bytes_below(side.folder, _is_metadata))] for side in every}
        times = trial.in_turn(every, lambda side, _: running[side.name].run(append_each, row, APPENDS))
    trial.report.race(f"append one row at {count:,} fragments", times, 4)
    trial.report.race("metadata by then", sizes, None, "B")
    trial.report.limit("metadata, against its limit", {"limit": [Sample(MOST_METADATA)], OURS: sizes[OURS]}, 1, "B")


def _is_metadata(path: Path) -> bool:
    return path.parent.name != "data"


# These run in a side's process.


def _write(side: Versioned, path: Path) -> Sample:
    shutil.rmtree(side.folder, ignore_errors=True)
    return watched(side.write, load(path), FRAGMENTS)


def _holds(side: Versioned, path: Path) -> bool:
    return _same(side.scan().read_all(), load(path))


def _same(found: pa.Table, wanted: pa.Table) -> bool:
    # NaN equals nothing.
    return bool(found.equals(wanted)) or repr(found.to_pydict()) == repr(wanted.to_pydict())


def _scan(side: Versioned) -> Sample:
    return watched(lambda: sum(map(len, side.scan())))


def _takes_right(side: Versioned, places: list[int], wanted: pa.Table) -> bool:
    return _same(pa.concat_tables(side.take([place], wanted.column_names) for place in places), wanted)


def _take_each(side: Versioned, places: list[int], columns: list[str]) -> list[Sample]:
    return [timed(side.take, [place], columns) for place in places]


def append_each(side: Versioned, row: pa.Table, count: int) -> list[Sample]:
    """Times the given number of appends."""
    return [timed(side.append, row) for _ in range(count)]
