"""Tunes each side's vector search to the cheapest settings that reach the target recall."""

import statistics
from pathlib import Path
from typing import Any

import numpy as np

from .sides import Side
from .sides.side import TOP
from .timing import afresh, timed
from .trial import require
from .workload import Case, load

RECALL = 0.95
PROBES = [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40, 48, 64, 96, 128, 256, 1024]


def tune(able: list[Side], case: Case, rows: Path) -> str:
    """Sets each side's effort, and says what recall they then have."""
    truth, recalls = true_neighbours(case, rows), []
    for side in able:
        found = afresh(side, _quickest, case, truth)
        require(bool(found), f"{side.name} does not reach a recall of {RECALL} with {case.method}")
        _, recall, side.effort[case.method] = found[0]
        recalls.append(recall)
    return f"recall {min(recalls):.3f} to {max(recalls):.3f}"


def true_neighbours(case: Case, rows: Path) -> list[set[int]]:
    """The ids that are nearest to each query, by looking at every row."""
    table = load(rows).select(["id", case.columns[0]]).drop_null()
    vectors = table[1].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    distances = (vectors**2).sum(axis=1) - 2 * np.array(case.queries, np.float32) @ vectors.T
    return [set(own.tolist()) for own in table["id"].to_numpy()[np.argpartition(distances, TOP)[:, :TOP]]]


def _quickest(side: Side, case: Case, truth: list[set[int]]) -> list[tuple[float, float, dict[str, int]]]:
    """The time, recall and options of each way that reaches the recall, quickest first."""

    def recall_with(effort: dict[str, int]) -> float:
        side.effort[case.method] = effort
        hits: list[Any] = [side.query(case, query).to_pylist() for query in case.queries]
        return statistics.mean(len(true.intersection(own)) / TOP for true, own in zip(truth, hits, strict=True))

    ways: list[dict[str, int]] = [{}, {"refine_factor": 1}, {"refine_factor": 2}]
    found = []
    for way in ways if case.method == "ivf_sq" else ways[:1]:
        for efforts in ([way], (way | {"nprobes": probes} for probes in PROBES)):
            for effort in efforts:
                if (recall := recall_with(effort)) >= RECALL:
                    found.append((timed(recall_with, effort).value, recall, effort))
                    break
    return sorted(found, key=lambda way: way[0])
