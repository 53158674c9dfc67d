"""Connecting to a database, starting its transactions, and maintaining it."""

import os
from collections.abc import Iterable, Mapping
from typing import Literal

from . import _arguments, _native, _sql, subscription
from ._location import Location, to_send
from .errors import InvalidInputError
from .executor import Executor, attach
from .function import Function
from .results import BackedUp, Finding, MaintenanceJob, Usage
from .session import Session
from .transaction import Transaction


def connect(
    location: str | os.PathLike[str],
    executor: Executor | None = None,
    *,
    storage_options: Mapping[str, object] | None = None,
    cache_bytes: int | None = None,
    memory_limit: int | None = None,
) -> "Database":
    """Opens the database in a folder, or at an `s3://`, `gs://` or `az://` address. The first write creates it.

    With an `executor`, index builds, compactions and column refreshes run there. `storage_options` have the names of
    the store's environment variables, such as `aws_endpoint`, and override them. `":memory:"` makes a new
    database that ends with the connection.
    """
    options = _sql.options("storage_options", {} if storage_options is None else storage_options)
    cache_bytes = _arguments.optional_whole("cache_bytes", cache_bytes)
    memory_limit = _arguments.optional_whole("memory_limit", memory_limit)
    if location == ":memory:":
        if executor is not None or options:
            raise InvalidInputError("a ':memory:' database takes no executor and no storage_options")
        return Database(_native.Connection(None, {}, cache_bytes, memory_limit), None)
    place = Location.of(resolve(location), options, cache_bytes, memory_limit)
    database = Database(_native.Connection(place.address, options, cache_bytes, memory_limit), place)
    if executor is not None:
        attach(database._connection, executor, place, database._functions)
    return database


def resolve(location: str | os.PathLike[str]) -> str:
    """Returns `location` in a form that does not depend on the working directory or the user."""
    given = _arguments.path("location", location)
    if given in ("", ":memory:"):
        _arguments.refuse("location", "a folder or an address", given)
    return _native.resolve(given)


def _reconnect(location: Location) -> "Database":
    return Database(location.connect(), location)


class Database(Session):
    """A connection, as `connect` returns it. Threads can share one, and many processes can use its tables at once."""

    def __init__(self, connection: _native.Connection, location: Location | None) -> None:
        super().__init__(connection, location)
        self._functions: dict[tuple[str, int], Function] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return _reconnect, (to_send(self._location, self.in_transaction),)

    def transaction(
        self, isolation: Literal["snapshot", "serializable"] = "snapshot", *, read_only: bool = False
    ) -> Transaction:
        """Starts a transaction. Only the calls made through it belong to it, and not those made on this database."""
        if _arguments.text("isolation", isolation) not in ("snapshot", "serializable"):
            _arguments.refuse("isolation", "'snapshot' or 'serializable'", isolation)
        begun = self._connection.begin(isolation == "serializable", _arguments.flag("read_only", read_only))
        return Transaction(self, begun)

    def subscribe(
        self,
        source: str | tuple[str, str],
        *,
        key: str | Iterable[str] | None = None,
        snapshot: bool = True,
        progress: bool = False,
        as_of: int | None = None,
        up_to: int | None = None,
    ) -> subscription.Subscription:
        """Streams the changes that any process commits to `source`, which is a table, a view or a query.

        The options are those of SQL's `SUBSCRIBE`. `key` stands for `ENVELOPE UPSERT`. Times are in milliseconds.
        """
        text = subscription.statement(source, key, snapshot, progress, as_of, up_to)
        return subscription.Subscription(self._connection.subscribe(text))

    def register_function(self, function: Function) -> None:
        """Lets this connection refresh the columns that `function` computes, and name it in `ADD COLUMN … AS`."""
        super().register_function(function)
        self._functions[function.name, function.version] = function

    def maintain(self, *, dry_run: bool = False) -> list[MaintenanceJob]:
        """Runs the maintenance jobs that are due in all tables, and returns them. `dry_run` only lists them."""
        return [
            MaintenanceJob(*fields)
            for fields in self._connection.maintenance(None).maintain(_arguments.flag("dry_run", dry_run))
        ]

    def usage(self) -> list[Usage]:
        """Returns the database's disk usage, by table and purpose."""
        return [Usage(*fields) for fields in self._connection.maintenance(None).usage()]

    def verify(self) -> list[str]:
        """Reads every file of every table, and returns a description of each problem that it finds."""
        return self._connection.maintenance(None).verify()

    def repair(
        self, table: str | tuple[str, str] | None = None, *, dry_run: bool = False, accept_loss: bool = False
    ) -> list[Finding]:
        """Rebuilds damaged derived data, and lists any data that is lost. `accept_loss` discards the lost data."""
        maintenance = self._connection.maintenance(None if table is None else _sql.split(table))
        found = maintenance.repair(_arguments.flag("dry_run", dry_run), _arguments.flag("accept_loss", accept_loss))
        return [Finding(*finding) for finding in found]

    def backup(
        self,
        target: str | os.PathLike[str],
        *,
        history: bool = False,
        storage_options: Mapping[str, object] | None = None,
    ) -> BackedUp:
        """Copies a consistent snapshot of the database without blocking writers. A later run copies only new files.

        `storage_options` apply to `target`. With `history`, the earlier versions are copied too.
        """
        other = connect(resolve(target), storage_options=storage_options)._connection.maintenance(None)
        return BackedUp(*self._connection.maintenance(None).backup(other, _arguments.flag("history", history)))
