"""A stream of the changes to a table, a view or a query."""

import math
import re
from collections.abc import Iterable, Iterator

import pyarrow as pa

from . import _arguments, _native, _sql

_QUERY = re.compile(r"\s*(\(|(select|with|values|from)[\s(*])", re.IGNORECASE)


def statement(
    source: str | tuple[str, str],
    key: str | Iterable[str] | None,
    snapshot: bool,
    progress: bool,
    as_of: int | None,
    up_to: int | None,
) -> str:
    """Returns the `SUBSCRIBE` statement for the arguments of `Database.subscribe`."""
    is_query = isinstance(source, str) and _QUERY.match(source)
    text = f"SUBSCRIBE ({source}\n)" if is_query else f"SUBSCRIBE {_sql.identifier(*_sql.split(source))}"
    if key is not None:
        text += f" ENVELOPE UPSERT (KEY ({', '.join(map(_sql.identifier, _arguments.key('key', key)))}))"
    text += f" WITH (SNAPSHOT = {_arguments.flag('snapshot', snapshot)}"
    text += f", PROGRESS = {_arguments.flag('progress', progress)})"
    for clause, name, time in ("AS OF", "as_of", as_of), ("UP TO", "up_to", up_to):
        if time is not None:
            text += f" {clause} {_arguments.optional_whole(name, time)}"
    return text


class Subscription:
    """An iterator over batches of changes, as `Database.subscribe` returns it. It waits for each batch."""

    def __init__(self, changes: _native.Changes) -> None:
        self._changes = changes

    @property
    def schema(self) -> pa.Schema:
        """The columns of each batch."""
        return self._changes.schema()

    def poll(self, seconds: float = 0) -> pa.RecordBatch | None:
        """Returns the next changes. The batch is empty if there are none within `seconds`, and `None` at the end."""
        if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds >= 0:
            _arguments.refuse("seconds", "a number that is not negative", seconds)
        return self._changes.next(seconds)

    def close(self) -> None:
        """Ends the subscription. Another thread may call this."""
        self._changes.close()

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return self

    def __next__(self) -> pa.RecordBatch:
        if (batch := self.poll(math.inf)) is None:
            raise StopIteration
        return batch

    def __enter__(self) -> "Subscription":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
