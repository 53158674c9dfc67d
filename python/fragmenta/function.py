"""Python functions that compute columns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa

from . import _arguments, _frames, _native
from ._sources import validate


@dataclass(frozen=True)
class Function:
    """A named, versioned function that computes a column, such as an embedding.

    `body` takes a `pyarrow.RecordBatch` with the input columns of at most `batch_size` rows. It returns one value of
    `type` for each row, as a pyarrow array, a list or a NumPy array. It may be called on several threads at once.
    Change `version` whenever a change to `body` changes its results.

    With `max_concurrency`, a refresh keeps that many calls running, and a connection never makes more. A failed call is
    repeated up to `retries` times, first after `backoff` seconds and then after twice as long each time. If it still
    fails, a refresh keeps the batches that were done and raises the error. With `on_error="skip"`, it instead finds the
    rows that fail, leaves them stale, and lists them.
    """

    name: str
    body: Callable[[pa.RecordBatch], Any]
    type: pa.DataType
    version: int = 1
    batch_size: int = 1024
    max_concurrency: int | None = None
    retries: int = 0
    backoff: float = 1.0
    on_error: Literal["raise", "skip"] = "raise"

    def __post_init__(self) -> None:
        if not callable(self.body):
            _arguments.refuse("body", "callable", self.body)
        if not isinstance(self.type, pa.DataType):
            _arguments.refuse("type", "a pyarrow type", self.type)
        object.__setattr__(self, "name", _arguments.text("name", self.name))
        object.__setattr__(self, "version", _arguments.whole("version", self.version, 0, 2**32 - 1))
        object.__setattr__(self, "batch_size", _arguments.whole("batch_size", self.batch_size, 1))
        concurrency = _arguments.optional_whole("max_concurrency", self.max_concurrency, 1, 1024)
        object.__setattr__(self, "max_concurrency", concurrency)
        object.__setattr__(self, "retries", _arguments.whole("retries", self.retries, 0, 2**32 - 1))
        if not 0 <= _arguments.finite("backoff", self.backoff) <= 3600:
            _arguments.refuse("backoff", "from 0 to 3600 seconds", self.backoff)
        if self.on_error not in ("raise", "skip"):
            _arguments.refuse("on_error", "'raise' or 'skip'", self.on_error)

    def __call__(self, rows: pa.RecordBatch) -> pa.Array:
        """Calls `body` on `rows`, and converts the result to `type` by the same rules as a write."""
        field = pa.field(self.name, self.type)
        values = _frames.column(self.name, self.body(rows), lambda: pa.schema([field]))
        values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
        validate(self.name, values)
        return _native.convert(values, field)
