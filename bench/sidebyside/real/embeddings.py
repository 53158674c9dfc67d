"""The 10 nearest of real embeddings at a recall of 0.95, against faiss's graph and Lance's IVF_RQ."""

import bisect
import math
import statistics
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ..recall import RECALL
from ..report import OURS, Samples
from ..timing import Sample, timed
from ..trial import Trial, require
from .corpora import Matrix, embeddings, glosses
from .searchers import TOP, LanceSearcher, OurSearcher, Searcher, build_all, chosen, found_by, started, time_queries

TUNING_QUERIES = 200
QUERIES_PER_RUN = 100
BATCH_QUERIES = 1000

Effort = dict[str, int]

# Each is about a tenth more than the one before.
STEPS = sorted({round(1.1**power) for power in range(20, 62)})


class Tunable(Searcher):
    """A vector index with settings that trade time for recall."""

    effort: Effort

    def ways(self) -> list[list[Effort]]:
        """Returns some series of settings, each from the cheapest on."""
        return [[{"nprobes": step, "refine_factor": factor} for step in STEPS] for factor in (1, 2, 4, 8)]

    def search_all(self, queries: Matrix) -> Any:
        """Runs all queries in one call."""
        raise NotImplementedError


class Ours(OurSearcher, Tunable):
    """An `ivf_rq` index."""

    def build(self) -> None:
        self.table.create_index("i", "value", "ivf_rq", replace=True)

    def search(self, query: Matrix) -> Any:
        return self.table.search_vector("value", query, TOP, columns="id", **self.effort).to_arrow().column("id")

    def search_all(self, queries: Matrix) -> Any:
        return self.search(queries)


class Lance(LanceSearcher, Tunable):
    """Lance's IVF_RQ, with the square root of the rows as its lists."""

    def ways(self) -> list[list[Effort]]:
        # Its queries are slow, so it is tuned in steps of a fifth.
        return [[{"nprobes": step, "refine_factor": factor} for step in STEPS[::2]] for factor in (2, 4)]

    def build(self) -> None:
        lists = math.isqrt(self.dataset.count_rows())
        self.dataset.create_index("value", "IVF_RQ", "i", replace=True, num_partitions=lists)

    def search(self, query: Matrix) -> Any:
        nearest = {"column": "value", "q": query, "k": TOP, **self.effort}
        scanner = self.dataset.scanner(columns=["id"], nearest=nearest, disable_scoring_autoprojection=True)
        return scanner.to_table().column("id")


class Faiss(Tunable):
    """faiss's HNSW with a byte for each dimension, in memory."""

    @property
    def name(self) -> str:
        return "faiss"

    @cached_property
    def _index(self) -> Any:
        import faiss

        return faiss.read_index(str(self.folder))

    def write(self, rows: pa.Table) -> None:
        self._vectors = rows["value"].combine_chunks().flatten().to_numpy().reshape(len(rows), -1)

    def build(self) -> None:
        import faiss

        index = faiss.index_factory(self._vectors.shape[1], "HNSW32,SQ8")
        index.train(self._vectors)
        index.add(self._vectors)
        faiss.write_index(index, str(self.folder))

    def index_bytes(self) -> int:
        return self.folder.stat().st_size

    def ways(self) -> list[list[Effort]]:
        return [[{"efSearch": step} for step in STEPS]]

    def search(self, query: Matrix) -> Any:
        return self.search_all(query[None])[0]

    def search_all(self, queries: Matrix) -> Any:
        self._index.hnsw.efSearch = self.effort["efSearch"]
        return self._index.search(queries, TOP)[1]


def compare(trial: Trial) -> None:
    """Holds some glosses back as queries. Each side is tuned on some of those, and timed on the others."""
    vectors = np.random.default_rng(1).permutation(embeddings(glosses(trial)))
    sizes = [TUNING_QUERIES, 2 * TUNING_QUERIES, QUERIES_PER_RUN * trial.repeats, BATCH_QUERIES * min(trial.repeats, 3)]
    require(len(vectors) > 2 * sum(sizes), "--rows leaves too few embeddings")
    tuning, fresh, single, batches, stored = np.split(vectors, np.cumsum(sizes))
    sides: list[Tunable] = chosen(trial, Ours, faiss=Faiss, lance=Lance)
    times, index_sizes = build_all(trial, sides, pa.FixedSizeListArray.from_arrays(stored.ravel(), stored.shape[1]), 1)
    _race_each(trial, "embeddings: build", times, {"faiss": None, "Lance": None})
    _race_each(trial, "embeddings: size", index_sizes, {"faiss": None, "Lance": 1.5}, "B")

    # A gloss may occur twice, so any row counts that is as near as the tenth.
    products = tuning @ stored.T
    tenth = np.partition(products, -TOP)[:, -TOP, None]
    truth = [set(np.flatnonzero(row).tolist()) for row in products >= tenth - 1e-6]
    with started(sides) as running:
        notes = {name: process.run(_tune, tuning, truth, fresh) for name, process in running.items()}
        times = time_queries(trial, sides, running, list(single))
        _race_each(trial, "embeddings: top 10", times, {"faiss": 1, "Lance": 10}, notes=notes)
        parts = np.split(batches, len(batches) // BATCH_QUERIES)
        times = {side.name: [] for side in sides if not isinstance(side, Lance)}
        for part in parts:
            for name, samples in times.items():
                samples.append(running[name].run(_time_all, part))
        _race_each(trial, f"embeddings: {BATCH_QUERIES:,} queries in one call", times, {"faiss": 1})


def _race_each(
    trial: Trial,
    name: str,
    samples: Samples,
    targets: dict[str, Any],
    unit: Any = "s",
    notes: dict[str, str] | None = None,
) -> None:
    for peer in filter(samples.__contains__, targets):
        note = "; ".join(f"{side}: {notes[side]}" for side in (OURS, peer)) if notes else ""
        trial.report.race(
            f"{name}, against {peer}", {side: samples[side] for side in (OURS, peer)}, targets[peer], unit, note
        )


# These run in a side's process.


def _tune(side: Tunable, queries: Matrix, truth: list[set[int]], fresh: Matrix) -> str:
    """Gives `side` its quickest settings that reach the recall, and describes them.

    Each setting is timed on its own share of `fresh`, since a repeated query would measure a cache.
    """

    def recall_with(effort: Effort) -> float:
        side.effort = effort
        return statistics.mean(
            len(ids & true) / TOP for ids, true in zip(found_by(side, list(queries)), truth, strict=True)
        )

    def seconds_with(effort: Effort, unseen: Matrix) -> float:
        side.effort = effort
        return statistics.median(timed(side.search, query).value for query in unseen)

    reached = []
    for way in side.ways():
        # Recall grows along a series, so a binary search finds the first setting that is enough.
        first = bisect.bisect_left(way, RECALL, key=recall_with)
        reached += way[first : first + 1]
    require(bool(reached), f"{side.name} does not reach a recall of {RECALL}")
    times = list(map(seconds_with, reached, np.array_split(fresh, len(reached))))
    recall = recall_with(reached[times.index(min(times))])
    return ", ".join([f"recall {recall:.3f}", *(f"{name} {value}" for name, value in side.effort.items())])


def _time_all(side: Tunable, queries: Matrix) -> Sample:
    return timed(side.search_all, queries)
