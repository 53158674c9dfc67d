"""Where a database is, in a form that can be sent to another process."""

import functools
import os
from dataclasses import dataclass
from typing import NoReturn

from . import _native
from .errors import InvalidInputError, NotFoundError

# The full storage options of this process's connections, including credentials, for workers that share its memory.
_known_options: dict["Location", dict[str, str]] = {}


@dataclass(frozen=True)
class Location:
    """An address and its options, except credentials. Another process takes those from its own environment."""

    address: str
    storage_options: frozenset[tuple[str, str]]
    cache_bytes: int | None
    memory_limit: int | None

    @classmethod
    def of(cls, address: str, options: dict[str, str], cache_bytes: int | None, memory_limit: int | None) -> "Location":
        """Returns the location, and remembers its credentials in this process."""
        public = frozenset(option for option in options.items() if not _native.is_secret(*option))
        location = cls(address, public, cache_bytes, memory_limit)
        if len(public) < len(options):
            _known_options[location] = options
        return location

    def connect(self) -> _native.Connection:
        """Opens a new connection."""
        options = _known_options.get(self, dict(self.storage_options))
        return _native.Connection(self.address, options, self.cache_bytes, self.memory_limit)


def refuse_transaction() -> NoReturn:
    """Refuses to pickle a transaction or anything that reads through one, since no other process can see its writes."""
    raise InvalidInputError("what belongs to a transaction cannot be pickled; commit first")


def to_send(location: Location | None, is_in_transaction: bool) -> Location:
    """Returns `location`, unless another process could not read what this one does."""
    if is_in_transaction:
        refuse_transaction()
    if location is None:
        raise InvalidInputError("what is in a ':memory:' database cannot be pickled; pickle its to_arrow()")
    return location


@dataclass(frozen=True)
class Address:
    """One version of one table."""

    location: Location
    name: tuple[str, str]
    table_id: int
    version: int

    @classmethod
    def of(cls, snapshot: _native.Snapshot, location: Location | None) -> "Address":
        """Returns the address of `snapshot`, which was read from `location`."""
        location = to_send(location, snapshot.is_in_transaction())
        return cls(location, snapshot.name(), snapshot.table_id(), snapshot.version())

    def open(self) -> _native.Snapshot:
        """Reads that version, or fails."""
        snapshot = _shared(self.location, os.getpid()).snapshot(self.name, self.version, None, None)
        if snapshot.table_id() != self.table_id:
            raise NotFoundError(f"the table that was pickled as '{'.'.join(self.name)}' has been dropped or renamed")
        return snapshot


@functools.lru_cache(maxsize=4)
def _shared(location: Location, process: int) -> _native.Connection:
    """Lets the snapshots that a process unpickles share one cache."""
    return location.connect()
