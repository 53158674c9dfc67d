"""The interface of a side: one of the systems that the benchmark compares."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..workload import Case

TOP = 10
BOX_DEGREES = 2


@dataclass
class Side(ABC):
    """One table in a folder. Nothing is opened before its first use, so a side can be sent to a new process."""

    folder: Path
    # The columns that are a point's x and y.
    point: tuple[str, ...] = field(default=(), kw_only=True)
    # How far each vector method searches.
    effort: dict[str, dict[str, int]] = field(default_factory=dict, kw_only=True)

    @property
    def name(self) -> str:
        """The side's label in a report."""
        return type(self).__name__

    @abstractmethod
    def answers(self, case: Case) -> bool:
        """Whether this side runs the case's queries."""

    @abstractmethod
    def write(self, rows: pa.Table, fragments: int) -> None:
        """Creates the table."""

    def prepare(self, case: Case) -> None:  # noqa: B027
        """Does the preparation for a build that should not be timed."""

    @abstractmethod
    def build(self, case: Case) -> None:
        """Builds the case's index anew."""

    @abstractmethod
    def query(self, case: Case, query: Any) -> Any:
        """The ids of the rows that pass a query, or of its top 10, in an array or a list."""

    def matches(self, case: Case, query: Any) -> Any:
        """The ids of all rows that match a query, where `query` gives only the best."""
        return self.query(case, query)


class Indexer(Side):
    """A side that has the same index methods, so that its build times and index sizes are compared too."""

    @abstractmethod
    def index_bytes(self, case: Case) -> int:
        """The size of the case's index."""


class Versioned(Indexer):
    """A side whose table has fragments and versions."""

    def answers(self, case: Case) -> bool:
        """This side has every index method."""
        return True

    @abstractmethod
    def append(self, rows: pa.Table) -> None:
        """Commits more rows."""

    @abstractmethod
    def refresh(self, case: Case) -> None:
        """Indexes the new rows, in the quickest way."""

    @abstractmethod
    def scan(self) -> pa.RecordBatchReader:
        """Every column of every row."""

    @abstractmethod
    def take(self, rows: list[int], columns: list[str]) -> pa.Table:
        """Some rows, by their positions."""

    @abstractmethod
    def delete(self, condition: str) -> int:
        """Deletes rows, and returns the new version."""

    @abstractmethod
    def restore(self, version: int) -> None:
        """Makes an earlier version the latest."""

    @abstractmethod
    def compact(self) -> int:
        """Merges the fragments, in the quickest way, and returns how many were removed."""
