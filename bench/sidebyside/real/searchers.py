"""What the races of text, vectors and substrings share: their sides, and how those are timed."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from ..report import OURS, Samples
from ..timing import Process, Sample, afresh, timed
from ..trial import Trial
from ..workload import load, save

TOP = 10


@dataclass
class Searcher(ABC):
    """An index of the column `value`, whose searches return the column `id`."""

    folder: Path

    @property
    def name(self) -> str:
        """Its label in a report."""
        return type(self).__name__

    @abstractmethod
    def write(self, rows: pa.Table) -> None:
        """Does whatever comes before the timed build."""

    @abstractmethod
    def build(self) -> None:
        """Builds the index, in the place of any earlier one."""

    @abstractmethod
    def index_bytes(self) -> int:
        """The size of the index."""

    @abstractmethod
    def search(self, query: Any) -> Any:
        """Returns the ids that a query finds, as a sequence of whatever kind is quickest."""


class OurSearcher(Searcher):
    """A table of ours, with an index named `i`."""

    @property
    def name(self) -> str:
        return OURS

    @cached_property
    def table(self) -> Any:
        """The table."""
        import fragmenta

        return fragmenta.connect(self.folder).table("t")

    def write(self, rows: pa.Table) -> None:
        import fragmenta

        if not self.folder.exists():
            fragmenta.connect(self.folder).create_table("t", rows)

    def index_bytes(self) -> int:
        return int(self.table.indexes()[0]["size_bytes"])


class LanceSearcher(Searcher):
    """A dataset of Lance's, with an index named `i`."""

    @property
    def name(self) -> str:
        return "Lance"

    @cached_property
    def dataset(self) -> Any:
        """The dataset."""
        os.environ.setdefault("LANCE_LOG", "error")
        import lance

        return lance.dataset(self.folder)

    def write(self, rows: pa.Table) -> None:
        import lance

        if not self.folder.exists():
            lance.write_dataset(rows, self.folder)

    def index_bytes(self) -> int:
        return int(self.dataset.describe_indices()[0].total_size_bytes)


S = TypeVar("S", bound=Searcher)


def chosen(trial: Trial, ours: type[S], **peers: type[S]) -> list[S]:
    """Returns our side, and then those of `peers` that the run includes."""
    included = [kind(trial.folder / name) for name, kind in peers.items() if name in trial.peers]
    return [ours(trial.folder / "ours"), *included]


def build_all(trial: Trial, sides: Sequence[Searcher], values: pa.Array, repeats: int) -> tuple[Samples, Samples]:
    """Builds each side's index in new processes. Returns the times and the sizes."""
    path = trial.folder / "rows.arrow"
    save(path, [pa.table({"id": pa.array(range(len(values)), pa.int64()), "value": values})])
    times: Samples = {side.name: [] for side in sides}
    for side in [*sides] * repeats:
        times[side.name].append(afresh(side, _build, path))
    return times, {side.name: [Sample(afresh(side, type(side).index_bytes))] for side in sides}


@contextmanager
def started(sides: Sequence[S]) -> Iterator[dict[str, Process[S]]]:
    """Starts a process for each side."""
    with ExitStack() as stack:
        yield {side.name: stack.enter_context(Process(side)) for side in sides}


def time_queries(trial: Trial, sides: Sequence[S], running: dict[str, Process[S]], queries: Sequence[Any]) -> Samples:
    """Divides `queries` among the runs. A run's figure is its mean time for a query."""
    return trial.in_turn(sides, lambda side, run: running[side.name].run(_time_each, queries[run :: trial.repeats]))


def found_by(side: Searcher, queries: Sequence[Any]) -> list[set[int]]:
    """Returns the ids that each query finds. It runs in the side's process."""
    return [as_set(side.search(query)) for query in queries]


def as_set(ids: Any) -> set[int]:
    """Converts what `Searcher.search` returns."""
    return set(ids.to_pylist() if hasattr(ids, "to_pylist") else map(int, ids))


def _build(side: Searcher, path: Path) -> Sample:
    side.write(load(path))
    return timed(side.build)


def _time_each(side: Searcher, queries: Sequence[Any]) -> Sample:
    search: Callable[[Any], Any] = side.search
    return Sample(sum(timed(search, query).value for query in queries) / len(queries))
