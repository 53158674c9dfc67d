"""The table that a read or a write names."""

from collections.abc import Mapping
from dataclasses import dataclass

from .. import _native, _sql
from ..database import connect, resolve
from ..errors import InvalidInputError
from ..table import Table


@dataclass(frozen=True)
class TableLocation:
    """A database address and a table name, which can be pickled and sent to workers."""

    address: str
    name: _sql.Name

    @classmethod
    def of(cls, options: Mapping[str, str], *others: str) -> "TableLocation":
        """Reads `path` and `table` from `options`. Any other option must be named in `others`."""
        known = ("path", "table", *others)
        if unknown := [name for name in options if name.lower() not in map(str.lower, known)]:
            raise InvalidInputError(f"there is no option '{unknown[0]}' here; there are {', '.join(known)}")
        if "path" not in options or "table" not in options:
            raise InvalidInputError("give the database as the path, and the table as the option 'table'")
        return cls(resolve(options["path"]), _sql.split(options["table"]))

    def table(self) -> Table:
        """Opens the table, which must exist."""
        return connect(self.address).table(self.name)

    def writes(self) -> _native.Writes:
        """Returns a handle for writing to the table, which need not exist."""
        return connect(self.address)._connection.writes(self.name)
