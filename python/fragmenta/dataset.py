"""A snapshot as a pyarrow dataset, which is how DuckDB, Polars and pyarrow push down columns and filters."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow.fs import LocalFileSystem

from . import _expressions

if TYPE_CHECKING:
    from .snapshot import Snapshot

# Readers accept only pyarrow's own classes, and those list files. This one does not exist, so code that bypasses
# `scanner` gets an error. With no file at all, it would silently read an empty table.
_NO_FILE = "/a Fragmenta dataset has no files; read it with its scanner(), to_table() or to_batches()"


class Dataset(ds.FileSystemDataset):  # type: ignore[misc]
    """One version of a table, as `to_dataset` returns it."""

    def __init__(self, snapshot: "Snapshot", filter: ds.Expression | None = None) -> None:
        format, files = ds.IpcFileFormat(), LocalFileSystem()
        super().__init__([format.make_fragment(_NO_FILE, files)], snapshot.schema, format, files)
        self._snapshot, self._filter = snapshot, filter

    def __reduce__(self) -> tuple[object, ...]:
        return Dataset, (self._snapshot, self._filter)

    def filter(self, expression: ds.Expression) -> "Dataset":
        """Returns the dataset of the rows that pass `expression`."""
        return Dataset(self._snapshot, expression if self._filter is None else self._filter & expression)

    def scanner(
        self,
        columns: Iterable[str] | Mapping[str, ds.Expression] | None = None,
        filter: ds.Expression | None = None,
        **options: Any,
    ) -> ds.Scanner:
        """Returns a scanner that can be read once. The table's indexes serve `filter`."""
        if self._filter is not None:
            filter = self._filter if filter is None else self._filter & filter
        schema = self.schema
        columns = schema.names if columns is None else dict(columns) if isinstance(columns, Mapping) else list(columns)
        # This checks the names and the types.
        ds.Scanner.from_batches(iter([]), schema=schema, columns=columns, filter=filter)

        tree = pa.scalar(True) if filter is None else _expressions.parse(filter)
        shown = columns.values() if isinstance(columns, dict) else [ds.field(name) for name in columns]
        trees = [tree, *map(_expressions.parse, shown)]
        needed = set().union(*(_expressions.columns_in(part) for part in trees if part is not None))
        reads_all = any(part is None for part in trees) or not needed <= set(schema.names)
        names = [name for name in schema.names if reads_all or name in needed]
        pushed = None if tree is None else _expressions.condition(tree, schema)
        text, values = (None, None) if pushed is None else (pushed.text, pushed.values)
        rows = self._snapshot.scan(names, text, params=values).to_reader()
        return ds.Scanner.from_batches(rows, columns=columns, filter=filter, **options)
