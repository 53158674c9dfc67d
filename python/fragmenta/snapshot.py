"""Reading one version of a table."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from . import _arguments, _html, _native, _parameters
from ._location import Address, Location
from ._parameters import Params
from .errors import InvalidInputError
from .results import Constraint, Result, Status, Statuses, warn
from .scan import Order, Scan, sort_order
from .search import Searchable


@dataclass(frozen=True)
class Fragment:
    """Some rows of one partition, and the name and size of each file that holds them."""

    _snapshot: "Snapshot" = field(repr=False)
    id: int
    partition: str | None
    rows: int
    deleted_rows: int
    files: list[tuple[str, int]]

    def scan(
        self, columns: str | Iterable[str] | None = None, filter: str | None = None, *, params: Params = None
    ) -> Scan:
        """Returns a scan of only this fragment."""
        return replace(self._snapshot.scan(columns, filter, params=params), fragment=self.id)


class Snapshot(Searchable):
    """One version of a table. Later commits do not change what it reads."""

    def __init__(self, native: _native.Snapshot, location: Location | None) -> None:
        self._pinned = native
        self._location = location

    def __reduce__(self) -> tuple[object, ...]:
        return _reopen, (Address.of(self._pinned, self._location),)

    def _repr_html_(self) -> str:
        pinned = Snapshot(self._read(), None)
        title = f"{'.'.join(pinned._read().name()).removeprefix('db.')}, version {pinned.version}: "
        return _html.table(pinned.scan(limit=_html.ROWS).to_arrow(), pinned.count(), title=title)

    def _read(self) -> _native.Snapshot:
        return self._pinned

    def _read_from(self) -> list[_native.Snapshot]:
        return [self._read()]

    @property
    def version(self) -> int:
        """The version number."""
        return self._read().version()

    @property
    def schema(self) -> pa.Schema:
        """The names and types of the columns."""
        return self._read().schema()

    def scan(
        self,
        columns: str | Iterable[str] | None = None,
        filter: str | None = None,
        *,
        params: Params = None,
        order_by: Order = (),
        limit: int | None = None,
        batch_size: int | None = None,
    ) -> Scan:
        """Returns a scan of the rows that match the SQL condition `filter`. `columns` may include `_rowid`.

        Here and beside every other filter, `params` is a list of values for `$1` or `?`, or a dict for `$name`.
        """
        return Scan(
            self._read(),
            _arguments.optional_names("columns", columns),
            _arguments.optional_text("filter", filter),
            sort_order(() if order_by is None else order_by),
            _arguments.optional_whole("limit", limit),
            _arguments.optional_whole("batch_size", batch_size, 1),
            _params=_parameters.of_filter(filter, params),
            _location=self._location,
        )

    def count(self, filter: str | None = None, *, params: Params = None) -> int:
        """Returns the number of rows that match `filter`."""
        return self.scan(filter=filter, params=params).count()

    def take(self, row_ids: Iterable[int], columns: str | Iterable[str] | None = None) -> Result:
        """Returns the rows with these values of `_rowid`, in the order given."""
        rows = [_arguments.whole("each of row_ids", row, 0, 2**64 - 1) for row in _arguments.items("row_ids", row_ids)]
        pinned = self._read()
        names = pinned.schema().names if columns is None else _arguments.names("columns", columns)
        found, warnings = pinned.take(rows, names)
        warn(warnings)
        return Result(pa.Table.from_batches([found]))

    def batches(
        self,
        columns: str | Iterable[str] | None = None,
        batch_size: int = 1024,
        *,
        shuffle: bool = True,
        seed: int = 0,
        shard: tuple[int, int] = (0, 1),
        drop_last: bool = False,
        filter: str | None = None,
        params: Params = None,
    ) -> Iterator[pa.RecordBatch]:
        """Yields batches of exactly `batch_size` rows for training, and then the rest, unless `drop_last` is set.

        `shard=(i, n)` reads the i-th of n shards, whose sizes differ by at most one row. With the same snapshot and
        `seed`, they have each row once. Use another seed for each epoch.
        """
        if not isinstance(shard, tuple | list) or len(shard) != 2:
            _arguments.refuse("shard", "a pair of an index and a count", shard)
        count = _arguments.whole("the count of shard", shard[1], 1, 2**31)
        index = _arguments.whole("the index of shard", shard[0], 0, count - 1)
        seed, size = _arguments.whole("seed", seed, 0, 2**64 - 1), _arguments.whole("batch_size", batch_size, 1)
        scan = self.scan(columns, filter, params=params)
        if scan.columns == []:
            raise InvalidInputError("columns must name a column")
        windows, warnings = scan._snapshot.windows(
            scan, seed if _arguments.flag("shuffle", shuffle) else None, (index, count)
        )
        warn(warnings)
        return _cut(windows, size, _arguments.flag("drop_last", drop_last))

    def to_dataset(self) -> Any:
        """Returns a pyarrow dataset of this version, from which DuckDB and pyarrow read just what they need."""
        from .dataset import Dataset

        return Dataset(Snapshot(self._read(), self._location))

    def to_lazy(self) -> Any:
        """Returns a Polars `LazyFrame` of this version, which reads just the columns and rows that it needs."""
        import polars

        return polars.scan_pyarrow_dataset(self.to_dataset())

    def fragments(self) -> list[Fragment]:
        """Returns the fragments, in order."""
        pinned = self._read()
        return [Fragment(Snapshot(pinned, self._location), *fields) for fields in pinned.fragments()]

    def constraints(self) -> list[Constraint]:
        """Returns the keys and checks, oldest first."""
        return [Constraint(*fields) for fields in self._read().constraints()]

    def tags(self) -> dict[str, int]:
        """Returns the version that each tag names."""
        return dict(self._read().tags())

    def status(self) -> list[Status]:
        """Returns the status of each computed column and index, and of the table if it is a materialized view."""
        return Statuses(Status(*fields) for fields in self._read().status())

    def stale_rows(self, column: str) -> list[int]:
        """Returns the ids of the rows that a refresh of a computed column would compute."""
        return self._read().stale_rows(_arguments.text("column", column))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.scan().__arrow_c_stream__(requested_schema)


def _reopen(address: Address) -> Snapshot:
    return Snapshot(address.open(), address.location)


def _cut(windows: Iterator[pa.RecordBatch], size: int, drop_last: bool) -> Iterator[pa.RecordBatch]:
    """Yields the rows of `windows` in batches of `size`."""
    held: list[pa.RecordBatch] = []
    for window in windows:
        while len(window) >= (missing := size - sum(map(len, held))):
            yield _joined([*held, window.slice(0, missing)])
            held, window = [], window.slice(missing)
        held += [window] if len(window) else []
    if held and not drop_last:
        yield _joined(held)


def _joined(parts: list[pa.RecordBatch]) -> pa.RecordBatch:
    """Copies the parts, so that a batch which is kept or pickled does not hold its whole window."""
    columns = [pa.concat_arrays(arrays) for arrays in zip(*(part.columns for part in parts), strict=True)]
    return pa.RecordBatch.from_arrays(columns, schema=parts[0].schema)
