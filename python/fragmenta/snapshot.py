"""Reading one version of a table."""

import json
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import pyarrow as pa

from . import _native, _sql
from .errors import InvalidInputError
from .results import ArrowSource, Result, Status, warn

Order = str | Iterable[str | tuple[str, Literal["ascending", "descending"]]]
TextQuery = str | Mapping[str, Any]
Sought = tuple[str, str] | tuple[str, list[float], str]


def query_text(query: TextQuery) -> str:
    """Words as they are, or else JSON."""
    return query if isinstance(query, str) else json.dumps(query)


@dataclass(frozen=True)
class Scan(ArrowSource):
    """A read of one version of a table. It runs, as a stream, each time that its rows are asked for."""

    _snapshot: _native.Snapshot = field(repr=False)
    columns: list[str] | None = None
    filter: str | None = None
    order: list[tuple[str, bool]] = field(default_factory=list)
    limit: int | None = None
    batch_size: int | None = None
    fragment: int | None = None

    @property
    def schema(self) -> pa.Schema:
        """The columns."""
        return self._snapshot.plan(self)[0]

    def explain(self) -> str:
        """One line that names each index that will be searched."""
        return self._snapshot.plan(self)[1]

    def count(self) -> int:
        """The number of rows. Where an index is sure of them, no column is read."""
        _, batches, warnings = self._snapshot.batches(replace(self, columns=[], order=[], batch_size=None))
        warn(warnings)
        return sum(batch.num_rows for batch in batches)

    def to_reader(self) -> pa.RecordBatchReader:
        """The rows, as a stream of batches."""
        schema, batches, warnings = self._snapshot.batches(self)
        warn(warnings)
        return pa.RecordBatchReader.from_batches(schema, batches)

    def to_arrow(self) -> pa.Table:
        """The rows, as a pyarrow table."""
        schema, batches, warnings = self._snapshot.batches(self)
        warn(warnings)
        return pa.Table.from_batches(batches, schema)


@dataclass(frozen=True)
class Fragment:
    """Some rows of one partition, and the name and size of each file that holds them."""

    _snapshot: "Snapshot" = field(repr=False)
    id: int
    partition: str | None
    rows: int
    deleted_rows: int
    files: list[tuple[str, int]]

    def scan(self, columns: str | Iterable[str] | None = None, filter: str | None = None) -> Scan:
        """A scan of its rows alone."""
        return replace(self._snapshot.scan(columns, filter), fragment=self.id)


class Snapshot:
    """One version of a table. It gives the same answers whatever is committed later."""

    def __init__(self, native: _native.Snapshot) -> None:
        self._pinned = native

    def _read(self) -> _native.Snapshot:
        return self._pinned

    @property
    def version(self) -> int:
        """The version."""
        return self._read().version()

    @property
    def schema(self) -> pa.Schema:
        """The columns."""
        return self._read().schema()

    def scan(
        self,
        columns: str | Iterable[str] | None = None,
        filter: str | None = None,
        *,
        order_by: Order = (),
        limit: int | None = None,
        batch_size: int | None = None,
    ) -> Scan:
        """Some columns of the rows that pass `filter`, which is SQL. They may include `_rowid`."""
        terms = [order_by] if isinstance(order_by, str) else order_by
        order = [(term, "ascending") if isinstance(term, str) else term for term in terms]
        if any(way not in ("ascending", "descending") for _, way in order):
            raise InvalidInputError(f"an order is 'ascending' or 'descending', and {order} has another")
        if min(limit or 0, batch_size or 0) < 0:
            raise InvalidInputError("limit and batch_size cannot be negative")
        names = None if columns is None else _sql.listed(columns)
        return Scan(
            self._read(),
            names,
            filter,
            [(name, way == "descending") for name, way in order],
            limit,
            batch_size,
        )

    def count(self, filter: str | None = None) -> int:
        """The number of rows that pass `filter`."""
        return self.scan(filter=filter).count()

    def take(self, row_ids: Iterable[int], columns: str | Iterable[str] | None = None) -> Result:
        """The rows with these values of `_rowid`, in the order given."""
        pinned, rows = self._read(), [operator.index(row) for row in row_ids]
        if min(rows, default=0) < 0:
            raise InvalidInputError(f"{min(rows)} is no row id")
        names = pinned.schema().names if columns is None else _sql.listed(columns)
        return Result(pa.Table.from_batches([pinned.take(rows, names)]))

    def search_text(
        self,
        column: str,
        query: TextQuery,
        k: int = 10,
        *,
        columns: str | Iterable[str] | None = None,
        filter: str | None = None,
    ) -> Result:
        """The best `k` rows for some words or a JSON query: `columns`, or else all and `_score`."""
        return self._search((column, query_text(query)), k, columns, filter)

    def search_vector(
        self,
        column: str,
        vector: Iterable[float],
        k: int = 10,
        *,
        columns: str | Iterable[str] | None = None,
        filter: str | None = None,
        **options: object,
    ) -> Result:
        """The nearest `k` rows: `columns`, or else all, `_score` and `_distance`."""
        settings = ";".join(f"{name}={value}" for name, value in options.items())
        return self._search((column, list(map(float, vector)), settings), k, columns, filter)

    def _search(self, sought: Sought, k: int, columns: str | Iterable[str] | None, filter: str | None) -> Result:
        if k < 0:
            raise InvalidInputError(f"k must be a whole number from 0, not {k}")
        rows, warnings = self._read().search(sought, k, None if columns is None else _sql.listed(columns), filter)
        warn(warnings, depth=2)
        return Result(pa.Table.from_batches([rows]))

    def fragments(self) -> list[Fragment]:
        """The fragments, in order."""
        pinned = self._read()
        return [Fragment(Snapshot(pinned), *own) for own in pinned.fragments()]

    def tags(self) -> dict[str, int]:
        """The version that each tag names."""
        return dict(self._read().tags())

    def status(self) -> list[Status]:
        """How current it is as a materialized view, and each of its computed columns and indexes."""
        return [Status(*own) for own in self._read().status()]

    def stale_rows(self, column: str) -> list[int]:
        """The ids of the rows that a refresh of a computed column would compute."""
        return self._read().stale_rows(column)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.scan().__arrow_c_stream__(requested_schema)
