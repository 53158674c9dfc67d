"""Rows on their way into a table."""

import itertools
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from .errors import InvalidInputError


@dataclass(frozen=True)
class WriteOptions:
    rows_per_fragment: int | None = None
    refresh: bool = False
    partition_by: list[str] | None = None
    properties: dict[str, str] = field(default_factory=dict)


def reader(data: Any) -> pa.RecordBatchReader:
    """A stream of the rows in any Arrow source, data frame, dict of columns, or iterable of batches or dicts."""
    try:
        return _reader(data)
    except (pa.ArrowException, TypeError) as error:
        raise InvalidInputError(f"a {type(data).__name__} cannot be read as rows: {error}") from error


def _reader(data: Any) -> pa.RecordBatchReader:
    pandas = sys.modules.get("pandas")
    if isinstance(data, pa.RecordBatchReader):
        return data
    if isinstance(data, pa.Schema):
        return pa.RecordBatchReader.from_batches(data, [])
    if pandas is not None and isinstance(data, pandas.DataFrame):
        # As in the frame's other writers, an index counts only if it has a name.
        keeps_index = any(name is not None for name in data.index.names)
        return pa.Table.from_pandas(data, preserve_index=keeps_index).replace_schema_metadata().to_reader()
    if hasattr(data, "__arrow_c_stream__"):
        return pa.RecordBatchReader.from_stream(data)
    if hasattr(data, "__arrow_c_array__") or isinstance(data, Mapping):
        return pa.table(data).to_reader()
    if hasattr(data, "scanner"):
        return data.scanner().to_reader()
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise TypeError("it is no Arrow source")
    items = iter(data)
    first = next(items, None)
    if first is None:
        raise TypeError("it is empty, and so has no columns")
    if isinstance(first, Mapping):
        return pa.Table.from_struct_array(pa.array([first, *items])).to_reader()
    head = _reader(first)
    return pa.RecordBatchReader.from_batches(
        head.schema, itertools.chain(head, itertools.chain.from_iterable(map(_reader, items)))
    )
