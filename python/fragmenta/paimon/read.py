"""Reading a table: a scan plans splits, and a read turns them into rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from .. import _arguments, _sql
from ..database import Database
from ..errors import InvalidInputError
from ..results import Result
from ..snapshot import Fragment, Snapshot
from .predicate import Filtered, PredicateBuilder
from .search import ScoredGlobalIndexResult

# Paimon's name for a row's id, and ours.
_ROW_ID, _OUR_ROW_ID = "_ROW_ID", "_rowid"


@dataclass(frozen=True)
class Split:
    """A part of one version of a table: a fragment, the rows that a search found, or all of a system table."""

    _source: Fragment | Snapshot | pa.Table
    _row_ids: list[int] | None = None


@dataclass(frozen=True)
class Plan:
    """The splits of a scan."""

    _splits: list[Split]

    def splits(self) -> list[Split]:
        """Returns the splits, which together have each row once."""
        return list(self._splits)


class ReadBuilder(Filtered):
    """Chooses the columns and the rows to read."""

    def __init__(self, database: Database, name: _sql.Name) -> None:
        self._database, self._name = database, name
        self._projection: list[str] | None = None

    def with_projection(self, projection: Iterable[str]) -> "ReadBuilder":
        """Reads only these columns. `_ROW_ID` is the row id, which a search's `score_getter` takes."""
        self._projection = _arguments.names("projection", projection)
        return self

    def new_predicate_builder(self) -> PredicateBuilder:
        """Returns a builder of predicates for `with_filter`."""
        return PredicateBuilder()

    def new_scan(self) -> "TableScan":
        """Returns the scan that plans the splits."""
        return TableScan(self._database, self._name)

    def new_read(self) -> "TableRead":
        """Returns the read of the columns and rows chosen so far."""
        return TableRead(self._database, self._name, self._projection, *self._condition(), self._limit)


@dataclass
class TableScan:
    """Plans the splits of a table's latest version."""

    _database: Database
    _name: _sql.Name
    _row_ids: list[int] | None = None

    def with_global_index_result(self, result: ScoredGlobalIndexResult) -> "TableScan":
        """Keeps only the rows that a search found."""
        self._row_ids = result.results()
        return self

    def plan(self) -> Plan:
        """Pins the latest version, and splits it."""
        if "$" in self._name[1]:
            if self._row_ids is not None:
                raise InvalidInputError("a system table has no row ids")
            return Plan([Split(self._database.sql(f"FROM {_sql.identifier(*self._name)}").to_arrow())])
        snapshot = self._database.table(self._name).snapshot()
        if self._row_ids is not None:
            return Plan([Split(snapshot, self._row_ids)])
        return Plan([Split(fragment) for fragment in snapshot.fragments()])


@dataclass(frozen=True)
class TableRead:
    """Reads splits."""

    _database: Database
    _name: _sql.Name
    _projection: list[str] | None
    _filter: str | None
    _values: list[object] | None
    _limit: int | None

    def to_arrow(self, splits: Iterable[Split]) -> pa.Table:
        """Returns the rows of `splits`, in scan order."""
        parts, left = [], self._limit
        for split in splits:
            parts.append(self._read(split, left))
            left = None if left is None else left - len(parts[-1])
        if not parts:
            parts = [self._query(_sql.identifier(*self._name), 0, None)]
        rows = pa.concat_tables(parts)
        return rows if self._projection is None else rows.rename_columns(self._projection)

    def to_pandas(self, splits: Iterable[Split]) -> Any:
        """Returns the rows of `splits` as a pandas data frame."""
        return Result(self.to_arrow(splits)).to_pandas()

    def _columns(self) -> list[str] | None:
        return self._projection and [_OUR_ROW_ID if name == _ROW_ID else name for name in self._projection]

    def _read(self, split: Split, limit: int | None) -> pa.Table:
        if isinstance(split._source, Fragment | Snapshot):
            scan = split._source.scan(self._columns(), self._filter, params=self._values)
            return replace(scan, limit=limit, _row_ids=split._row_ids).to_arrow()
        return self._query("split", limit, {"split": split._source})

    def _query(self, source: str, limit: int | None, tables: dict[str, pa.Table] | None) -> pa.Table:
        columns = ", ".join(map(_sql.identifier, self._columns() or [])) or "*"
        query = f"SELECT {columns} FROM {source}{_sql.where(self._filter)}" + (
            "" if limit is None else f" LIMIT {limit}"
        )
        return self._database.sql(query, self._values, tables=tables).to_arrow()
