"""The types that the package's calls return."""

import sys
import warnings
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import pyarrow as pa

from . import _frames, _html, _native
from .errors import FragmentaWarning

# The table versions that each of our streams reads. They are kept here because a pyarrow stream allows no attributes.
STREAM_SOURCES: weakref.WeakKeyDictionary[pa.RecordBatchReader, list[_native.Snapshot]] = weakref.WeakKeyDictionary()


def tracked(stream: pa.RecordBatchReader, sources: list[_native.Snapshot]) -> pa.RecordBatchReader:
    """Records that `stream` reads `sources`, and returns `stream`."""
    STREAM_SOURCES[stream] = sources
    return stream


class ArrowSource(ABC):
    """Rows that pyarrow, pandas, Polars and DuckDB read without a copy, any number of times.

    In dicts and data frames, a repeated column name gets a suffix: a second `k` becomes `k:1`.
    """

    @abstractmethod
    def to_reader(self) -> pa.RecordBatchReader:
        """Returns the rows as a stream of batches."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_reader().__arrow_c_stream__(requested_schema)

    def to_arrow(self) -> pa.Table:
        """Returns the rows as a pyarrow table."""
        return self.to_reader().read_all()

    def to_pylist(self) -> list[dict[str, Any]]:
        """Returns the rows as a list of dicts."""
        return list(_frames.with_distinct_names(self.to_arrow()).to_pylist())

    def to_pandas(self) -> Any:
        """Returns the rows as a pandas data frame. An integer column with NULLs gets a dtype such as `Int64`."""
        return _frames.to_pandas(_frames.with_distinct_names(self.to_arrow()))

    def to_polars(self) -> Any:
        """Returns the rows as a Polars data frame."""
        import polars

        return polars.DataFrame(_frames.with_distinct_names(self.to_arrow()))


class Result(ArrowSource):
    """Rows in memory. The result of a statement without output columns is empty."""

    def __init__(self, rows: pa.Table, sources: Iterable[_native.Snapshot] = ()) -> None:
        self._rows = rows
        self._sources = list(sources)

    def __reduce__(self) -> tuple[type["Result"], tuple[pa.Table]]:
        return Result, (self._rows,)

    def _read_from(self) -> list[_native.Snapshot]:
        return self._sources

    @property
    def schema(self) -> pa.Schema:
        """The names and types of the columns."""
        return self._rows.schema

    def to_reader(self) -> pa.RecordBatchReader:
        """Returns the rows as a stream of batches."""
        return tracked(self._rows.to_reader(), self._sources)

    def to_arrow(self) -> pa.Table:
        """Returns the rows as a pyarrow table."""
        return self._rows

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<fragmenta.Result of {len(self)} rows: {', '.join(self.schema.names)}>"

    def _repr_html_(self) -> str:
        return _html.table(self._rows, len(self))


@dataclass(frozen=True)
class Written:
    """The version that a write committed, and the numbers of rows that it changed.

    Inside a transaction, `version` is provisional: the commit makes one version of each table.
    """

    version: int
    rows_inserted: int
    rows_updated: int
    rows_deleted: int


@dataclass(frozen=True)
class Imported(Written):
    """What an import wrote. `notes` says what it guessed about the files, such as their delimiter."""

    notes: list[str]


@dataclass(frozen=True)
class Status:
    """How current an index, a computed column or a materialized view is. `stale_rows` is None if that is unknown."""

    kind: str
    name: str
    definition: str
    stale_rows: int | None


class Statuses(list[Status]):
    """A list that a notebook shows as a table."""

    def _repr_html_(self) -> str:
        return _html.table(pa.Table.from_pylist([asdict(status) for status in self]), len(self), len(self))


@dataclass(frozen=True)
class Constraint:
    """A constraint, whose `kind` is `primary key`, `unique`, `unique index`, `check` or `foreign key`.

    `definition` is the condition of a check, the keys of a unique index, or what a foreign key refers to.
    """

    name: str
    kind: str
    columns: list[str]
    definition: str | None
    is_enforced: bool


@dataclass(frozen=True)
class Usage:
    """The size of the files that have one purpose, such as `live data`, `old versions` or `leftovers`.

    `name` names the index, tag or dropped table. `external_bytes` are in external paths, and not counted in `bytes`.
    """

    table: str | None
    purpose: str
    name: str | None
    bytes: int
    external_bytes: int


@dataclass(frozen=True)
class MaintenanceJob:
    """One maintenance job, and why it is due."""

    table: str
    work: str
    reason: str


@dataclass(frozen=True)
class Finding:
    """Some damage that a repair found in a table or, if `table` is None, in the database's log.

    `losses` describes the data that cannot be recovered. If it is empty, a repair restores every answer.
    """

    table: str | None
    damage: list[str]
    losses: list[str]
    is_mended: bool


@dataclass(frozen=True)
class BackedUp:
    """The number of tables in a backup, and the numbers of files and bytes that one run copied."""

    tables: int
    files_copied: int
    bytes_copied: int


def warn(messages: Iterable[str]) -> None:
    """Issues the engine's warnings, attributed to the nearest caller outside this package."""
    for message in messages:
        frame, level = sys._getframe(), 1
        while frame.f_back is not None and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
            frame, level = frame.f_back, level + 1
        warnings.warn(message, FragmentaWarning, stacklevel=level)
