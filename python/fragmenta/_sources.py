"""Turns the many kinds of data that a write accepts into validated Arrow batches."""

import contextlib
import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from . import _arguments, _frames, _native
from ._frames import Target
from .errors import FragmentaError, InvalidInputError
from .results import STREAM_SOURCES, ArrowSource

# Tells whether omitting the column with this name differs from giving it NULL.
KeepsOmission = Callable[[str], bool]


@dataclass(frozen=True)
class WriteOptions:
    rows_per_fragment: int | None = None
    refresh: bool = False
    partition_by: list[str] | None = None
    properties: dict[str, str] = field(default_factory=dict)
    add_columns: bool = False

    @classmethod
    def of(
        cls, rows_per_fragment: object, refresh: object = False, add_columns: object = False, **others: Any
    ) -> "WriteOptions":
        """Checks a user's arguments, and returns the options."""
        rows = _arguments.optional_whole("rows_per_fragment", rows_per_fragment, 1, 2**32 - 1)
        return cls(
            rows, _arguments.flag("refresh", refresh), add_columns=_arguments.flag("add_columns", add_columns), **others
        )


@dataclass(frozen=True)
class Rows:
    """Validated batches, which may differ in columns and types. A new table that is made from them gets `schema`."""

    schema: pa.Schema
    batches: Iterator[pa.RecordBatch]
    read_from: list[_native.Snapshot] = field(default_factory=list)


def rows(data: Any, target: Target = lambda: None, keeps_omission: KeepsOmission = lambda name: False) -> Rows:
    """Reads any Arrow source, data frame, dict of columns, or iterable of dicts or of such sources.

    If a dict lacks a key for which `keeps_omission` is true, its batch lacks that column. Other omissions are NULL.
    """
    read_from = _versions_behind(data)
    with _as_invalid_input(data):
        found = _rows(data, functools.cache(target), keeps_omission)

    # Arrow's C interface would truncate a name at a NUL character.
    if cut := [field.name for field in found.schema if "\0" in f"{field.name}{field.type}"]:
        raise InvalidInputError(f"column {cut[0]!r} has a zero character in its name, or in a field's")

    def batches() -> Iterator[pa.RecordBatch]:
        with _as_invalid_input(data):
            for batch in found.batches:
                for name, values in zip(batch.schema.names, batch.columns, strict=True):
                    validate(name, values)
                yield batch

    return Rows(found.schema, batches(), read_from)


def in_memory(data: Any) -> Rows:
    """Reads all of `data`, as batches that have one schema."""
    found = rows(data)
    parts = [pa.Table.from_batches([batch]) for batch in found.batches]
    with _as_invalid_input(data):
        whole = pa.concat_tables([found.schema.empty_table(), *parts], promote_options="default")
    return Rows(whole.schema, iter(whole.to_batches()))


def _versions_behind(data: Any) -> list[_native.Snapshot]:
    """Returns the table versions that `data` was read from, so that an overwrite can detect changes made since then."""
    if isinstance(data, list | tuple) and data and not isinstance(data[0], Mapping):
        return [version for item in data for version in _versions_behind(item)]
    if isinstance(data, pa.RecordBatchReader):
        return STREAM_SOURCES.get(data, [])
    return list(data._read_from()) if hasattr(type(data), "_read_from") else []


def validate(name: str, values: pa.Array) -> None:
    """Rejects a malformed Arrow array. Neither pyarrow nor Arrow's C interface checks that by default."""
    try:
        if values.offset and values.type.num_fields:
            # Copy the slice first. Otherwise the full check would cover the items of the whole underlying array.
            values.validate()
            values = pa.concat_arrays([values])
        values.validate(full=True)
    except pa.ArrowException as error:
        raise InvalidInputError(f"column '{name}' is not valid Arrow data: {error}") from error


@contextlib.contextmanager
def _as_invalid_input(data: object) -> Iterator[None]:
    try:
        yield
    except FragmentaError:
        raise
    except Exception as error:
        raise InvalidInputError(f"a {type(data).__name__} cannot be read as rows: {error}") from error


def _rows(data: Any, target: Target, keeps_omission: KeepsOmission) -> Rows:
    if (reader := _reader(data, target)) is not None:
        return Rows(reader.schema, iter(reader))
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise TypeError("it is no Arrow source")
    items = iter(data)
    try:
        first = next(items)
    except StopIteration:
        raise TypeError("it is empty, and so has no columns") from None
    if isinstance(first, Mapping):
        return _dicts([first, *items], target, keeps_omission)
    head = _rows(first, target, keeps_omission)

    def known() -> pa.Schema:
        return head.schema if target() is None else target()

    later = (_rows(item, known, keeps_omission).batches for item in items)
    return Rows(head.schema, itertools.chain(head.batches, itertools.chain.from_iterable(later)))


def _reader(data: Any, target: Target) -> pa.RecordBatchReader | None:
    """Returns a reader if all batches of `data` have one schema, and otherwise None."""
    if isinstance(data, pa.RecordBatchReader):
        return data
    if isinstance(data, pa.Schema):
        return pa.RecordBatchReader.from_batches(data, [])
    if isinstance(data, ArrowSource):
        return data.to_reader()
    if _frames.is_a(data, "pandas", "DataFrame"):
        return _frames.from_pandas(data, target).to_reader()
    if _frames.is_a(data, "polars", "DataFrame") and sys.modules["polars"].Object in data.dtypes:
        return _frames.table(data.to_dict().items(), target).to_reader()
    if hasattr(data, "__arrow_c_stream__"):
        return pa.RecordBatchReader.from_stream(data)
    if hasattr(data, "__arrow_c_array__"):
        return pa.table(data).to_reader()
    if isinstance(data, Mapping):
        return _frames.table(data.items(), target).to_reader()
    return data.scanner().to_reader() if hasattr(data, "scanner") else None


def _dicts(dicts: list[Any], target: Target, keeps_omission: KeepsOmission) -> Rows:
    for cls in set(map(type, dicts)):
        if not issubclass(cls, Mapping):
            raise TypeError(f"it mixes dicts with a {cls.__name__}")
    names = dict.fromkeys(itertools.chain.from_iterable(dicts))
    if not names:
        if not any(map(keeps_omission, getattr(target(), "names", ()))):
            raise TypeError("its dicts name no column")
        return Rows(pa.schema([]), iter([pa.record_batch([pa.nulls(len(dicts))], [""]).select([])]))
    table = _frames.table(((name, [row.get(name) for row in dicts]) for name in names), target)
    is_ragged = any(len(row) < len(names) for row in dicts)
    kept = frozenset(filter(keeps_omission, names) if is_ragged else ())
    if not kept:
        return Rows(table.schema, iter(table.to_batches()))

    def runs() -> Iterator[pa.RecordBatch]:
        start = 0
        for omitted, run in itertools.groupby(dicts, kept.difference):
            count = sum(1 for _ in run)
            for batch in table.slice(start, count).to_batches():
                yield batch.select([name for name in names if name not in omitted])
            start += count

    return Rows(table.schema, runs())
