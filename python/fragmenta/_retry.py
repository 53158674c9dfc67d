"""Retries a write after a conflict, such as a vacuum that deleted its uncommitted files."""

from collections.abc import Callable, Mapping, Sized
from typing import TypeVar

import pyarrow as pa

from . import _frames, _native
from .errors import ConflictError

T = TypeVar("T")

_MAX_ATTEMPTS = 10


def with_retries(connection: _native.Connection, data: object, write: Callable[[], T]) -> T:
    """Calls `write`. Retries it after a conflict, if `data` is in memory and so can be read again.

    Inside a transaction nothing is retried, since the caller must repeat the whole transaction.
    """
    for _ in range(_MAX_ATTEMPTS - 1):
        try:
            return write()
        except ConflictError:
            if connection.is_in_transaction() or not _is_in_memory(data):
                raise
    return write()


def _is_in_memory(data: object) -> bool:
    if isinstance(data, Mapping):
        return all(isinstance(column, Sized) for column in data.values())
    if isinstance(data, list | tuple):
        return all(isinstance(item, Mapping) or _is_in_memory(item) for item in data)
    return isinstance(data, pa.Table | pa.RecordBatch | pa.Schema) or any(
        _frames.is_a(data, module, "DataFrame") for module in ("pandas", "polars")
    )
