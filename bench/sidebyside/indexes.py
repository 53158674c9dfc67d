"""Each index method: its build, size, queries and refresh, and then a compaction with them all."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from . import recall, sides
from .report import OURS, Row, Samples
from .sides import Indexer, Side, Versioned
from .timing import Process, Sample, afresh, timed, watched
from .trial import N, Trial, bytes_below, require
from .workload import VECTOR_METHODS, Case, Workload, load

FRAGMENTS = 8

# How many times faster than Lance's each method's build and refresh are to be.
TARGETS: dict[str, tuple[float, float | None]] = {
    "btree": (3, 2),
    "bitmap": (10, 2),
    "zonemap": (1.5, 2),
    "bloomfilter": (2, 2),
    "label_list": (10, 5),
    "ngram": (5, 10),
    "rtree": (4, 2),
    "fts": (10, 10),
    "ivf_flat": (1.5, None),
    "ivf_sq": (1.5, None),
}

# The number of queries whose matches are compared. It is small for full text, because a common word has many matches.
CHECKS = 100
TEXT_CHECKS = 3


def compare(trial: Trial, workload: Workload) -> None:
    """Measures every case of a workload."""
    point = next((case.columns for case in workload.cases if case.method == "rtree"), ())
    every = sides.every(trial.folder, trial.peers, len(load(workload.rows)))
    every = [dataclasses.replace(side, point=point) for side in every if any(map(side.answers, workload.cases))]
    for side in every:
        afresh(side, _write, workload.rows)
    lookups = []
    for case in workload.cases:
        able = [side for side in every if side.answers(case)]
        _compare_builds(trial, able, case)
        note = recall.tune(able, case, workload.rows) if case.method in VECTOR_METHODS else ""
        row = _compare_queries(trial, able, case, note)
        lookups += [row] if case.method not in ("fts", *VECTOR_METHODS) else []
    trial.report.mean("scalar queries, as a geometric mean", lookups, 5)
    # Indexes with the same name replace each other, so only the last one remains.
    left = list({case.index: case for case in workload.cases}.values())
    with ExitStack() as stack:
        changing = [side for side in every if isinstance(side, Versioned)]
        running = {side.name: stack.enter_context(Process(side)) for side in changing}
        _compare_refreshes(trial, changing, running, left, workload.more)
        if any(case.method not in VECTOR_METHODS for case in left):
            _compare_compactions(trial, changing, running, len(left))


def _compare_builds(trial: Trial, able: list[Side], case: Case) -> None:
    builders = [side for side in able if isinstance(side, Indexer)]
    for side in (side for side in able if not isinstance(side, Indexer)):
        afresh(side, _build, case)
    builds = trial.in_turn(builders, lambda side, _: afresh(side, _build, case))
    if "tantivy" in builds:
        trial.report.race("fts: build, against tantivy", {OURS: builds[OURS], "tantivy": builds.pop("tantivy")}, 3)
    trial.report.race(f"{case.method}: build", builds, TARGETS[case.method][0])
    sizes = {side.name: [Sample(afresh(side, type(side).index_bytes, case))] for side in builders}
    trial.report.race(f"{case.method}: size", sizes, 1, "B")


def _compare_queries(trial: Trial, able: list[Side], case: Case, note: str) -> Row:
    with ExitStack() as stack:
        running = {side.name: stack.enter_context(Process(side)) for side in able}
        if case.method not in VECTOR_METHODS:
            for query in case.queries[: TEXT_CHECKS if case.method == "fts" else CHECKS]:
                found = {name: process.run(_matches, _bare(case), query) for name, process in running.items()}
                for name, ids in found.items():
                    require(np.array_equal(ids, found[OURS]), f"{name} and {OURS} find different rows for {query}")
    with ExitStack() as stack:
        times = ask_once(trial, able, {side.name: stack.enter_context(Process(side)) for side in able}, case)
    row = trial.report.race(
        f"{case.method}: query", times, 2 if note == "" and case.method != "fts" else 1.5, note=note
    )
    openers = [side for side in able if isinstance(side, Versioned)]
    queries = list(itertools.islice(itertools.cycle(case.queries), trial.repeats))
    firsts = trial.in_turn(openers, lambda side, run: afresh(side, _first_query, _bare(case), queries[run]))
    trial.report.race(f"{case.method}: first query", firsts, 1)
    return row


def ask_once(trial: Trial, able: Sequence[N], running: Mapping[str, Process[Any]], case: Case) -> Samples:
    """Times each distinct query once, in processes that have not seen it. One share of them only warms up."""
    distinct = list({repr(query): query for query in case.queries}.values())
    count = trial.repeats + 1
    # A column with very few values has too few queries, so some are repeated.
    shares = [dataclasses.replace(case, queries=distinct[run::count] or distinct[:1]) for run in range(count)]
    for process in running.values():
        process.run(_query_each, shares[-1])
    return trial.in_turn(able, lambda side, run: running[side.name].run(_query_each, shares[run]))


def _compare_refreshes(
    trial: Trial, changing: list[Versioned], running: dict[str, Process[Versioned]], cases: list[Case], more: list[Path]
) -> None:
    samples = trial.in_turn(changing, lambda side, run: running[side.name].run(_refresh_each, cases, more[run]))
    for at, case in enumerate(cases):
        own = {name: all_cases[at :: len(cases)] for name, all_cases in samples.items()}
        trial.report.race(f"{case.method}: refresh of 1%", own, TARGETS[case.method][1])


def _compare_compactions(
    trial: Trial, changing: list[Versioned], running: dict[str, Process[Versioned]], indexes: int
) -> None:
    thinned = {side.name: running[side.name].run(type(side).delete, "id % 50 = 0") for side in changing}

    def index_bytes() -> int:
        return bytes_below(changing[0].folder, lambda path: path.suffix == ".segment")

    before = index_bytes()
    times = trial.in_turn(changing, lambda side, _: running[side.name].run(_compact, thinned[side.name]))
    require(index_bytes() == before, "a compaction has written to an index")
    trial.report.race(f"compact, with {indexes} indexes and 2% deleted", times, 1.5)


def _bare(case: Case) -> Case:
    return dataclasses.replace(case, queries=[])


# These run in a side's process.


def _write(side: Side, rows: Path) -> None:
    side.write(load(rows), FRAGMENTS)


def _build(side: Side, case: Case) -> Sample:
    side.prepare(case)
    return watched(side.build, case)


def _matches(side: Side, case: Case, query: Any) -> Any:
    return np.sort(np.asarray(side.matches(case, query), np.int64))


def _query_each(side: Side, case: Case) -> list[Sample]:
    return [timed(side.query, case, query) for query in case.queries]


def _first_query(side: Side, case: Case, query: Any) -> Sample:
    return watched(side.query, case, query)


def _refresh_each(side: Versioned, cases: list[Case], rows: Path) -> list[Sample]:
    side.append(load(rows))
    return [timed(side.refresh, case) for case in cases]


def _compact(side: Versioned, version: int) -> Sample:
    side.restore(version)
    return watched(lambda: require(side.compact() > 0, f"{side.name} has compacted nothing"))
