"""Python functions that compute columns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa


@dataclass(frozen=True)
class Function:
    """A named, versioned function that computes a column, such as an embedding.

    `body` gets a `pyarrow.RecordBatch` of at most `batch_size` rows' inputs, and gives a value of `type` for each:
    as a pyarrow array, a list or a NumPy array. It may be called on several threads at once. Whenever it would
    give other values than before, it needs a new `version`.
    """

    name: str
    body: Callable[[pa.RecordBatch], Any]
    type: pa.DataType
    version: int = 1
    batch_size: int = 1024

    def __call__(self, rows: pa.RecordBatch) -> pa.Array:
        """The values of some rows."""
        values = self.body(rows)
        if isinstance(values, pa.ChunkedArray):
            return values.combine_chunks()
        if isinstance(values, pa.Array):
            return values
        is_matrix = getattr(values, "ndim", 1) > 1
        # Asked for integers, pyarrow would cut 2.5 to 2. Its cast refuses to.
        if pa.types.is_integer(self.type) and not is_matrix:
            return pa.array(values).cast(self.type)
        return pa.array(list(values) if is_matrix else values, self.type)
