"""A lazy read of some rows and columns of a table."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import pyarrow as pa

from . import _arguments, _native
from ._location import Address, Location
from .results import ArrowSource, tracked, warn

Order = str | Iterable[str | tuple[str, Literal["ascending", "descending"]]]


def sort_order(order_by: Order) -> list[tuple[str, bool]]:
    """Returns the sort columns, each with whether it is descending."""
    if isinstance(order_by, set | frozenset):
        _arguments.refuse("order_by", "a list", order_by)
    order = []
    for term in [order_by] if isinstance(order_by, str) else _arguments.items("order_by", order_by):
        match (term, "ascending") if isinstance(term, str) else term:
            case (str(name), "ascending" | "descending" as way):
                order.append((_arguments.text("order_by", name), way == "descending"))
            case _:
                _arguments.refuse(
                    "each of order_by", "a name, or a pair of a name and 'ascending' or 'descending'", term
                )
    return order


@dataclass(frozen=True)
class Scan(ArrowSource):
    """A read of one version of a table. It is lazy, and runs again each time that its rows are requested."""

    _snapshot: _native.Snapshot = field(repr=False)
    columns: list[str] | None = None
    filter: str | None = None
    order: list[tuple[str, bool]] = field(default_factory=list)
    limit: int | None = None
    batch_size: int | None = None
    fragment: int | None = None
    _params: _native.Parameters | None = field(default=None, repr=False)
    _row_ids: list[int] | None = field(default=None, repr=False)
    _location: Location | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_snapshot": Address.of(self._snapshot, self._location)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _snapshot=state["_snapshot"].open())

    def _read_from(self) -> list[_native.Snapshot]:
        return [self._snapshot]

    @property
    def schema(self) -> pa.Schema:
        """The names and types of the columns."""
        return self._snapshot.plan(self)[0]

    def explain(self) -> str:
        """Returns a one-line plan, which names each index that the scan will use."""
        return self._snapshot.plan(self)[1]

    def count(self) -> int:
        """Returns the number of rows. Where an index answers the filter exactly, no column is read."""
        _, batches, warnings = self._snapshot.batches(replace(self, columns=[], order=[], batch_size=None))
        warn(warnings)
        return sum(batch.num_rows for batch in batches)

    def to_reader(self) -> pa.RecordBatchReader:
        """Returns the rows as a stream of batches."""
        schema, batches, warnings = self._snapshot.batches(self)
        warn(warnings)
        return tracked(pa.RecordBatchReader.from_batches(schema, batches), self._read_from())

    def to_arrow(self) -> pa.Table:
        """Returns the rows as a pyarrow table."""
        schema, batches, warnings = self._snapshot.batches(self)
        warn(warnings)
        return pa.Table.from_batches(batches, schema)
