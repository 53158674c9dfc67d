"""A database: tables by name, and SQL."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from . import _arguments, _native, _sql
from ._restart import starting_over
from ._sources import WriteOptions, rows
from .executor import Executor, attach
from .function import Function
from .results import BackedUp, MaintenanceJob, Finding, Result, Usage, warn
from .table import Table


def connect(
    location: str | os.PathLike[str],
    executor: Executor | None = None,
    *,
    storage_options: Mapping[str, object] | None = None,
    cache_bytes: int | None = None,
    memory_limit: int | None = None,
) -> "Database":
    """The database in a folder, or at an `s3://`, `gs://` or `az://` address. The first write creates it.

    With an `executor`, index builds, compactions and column refreshes run there. `storage_options` have the names of
    the store's environment variables, such as `aws_endpoint`, and go before those.
    """
    address = resolve(location)
    options = _sql.options("storage_options", {} if storage_options is None else storage_options)
    cache_bytes = _arguments.optional_whole("cache_bytes", cache_bytes)
    memory_limit = _arguments.optional_whole("memory_limit", memory_limit)
    database = Database(_native.Connection(address, options, cache_bytes, memory_limit))
    if executor is not None:
        attach(database._connection, executor, address, options, memory_limit, database._functions)
    return database


def resolve(location: str | os.PathLike[str]) -> str:
    """The location as it means the same to every process."""
    given = _arguments.text("location", os.fspath(location) if isinstance(location, os.PathLike) else location)
    if given in ("", ":memory:"):
        _arguments.refuse("location", "a folder or an address", given)
    return _native.resolve(os.path.expanduser(given))


class Database:
    """What `connect` gives. Threads can share one, and any number of processes may use its tables at once."""

    def __init__(self, connection: _native.Connection) -> None:
        self._connection = connection
        self._functions: dict[tuple[str, int], Function] = {}

    def sql(self, text: str) -> Result:
        """Runs statements up to the first error, and gives the rows of the last."""
        schema, batches, warnings, sources = self._connection.sql(_arguments.text("text", text))
        warn(warnings)
        schema = pa.schema([]) if schema is None else schema
        # A plan may say that a column takes NULL where one of its batches says that it does not.
        batches = [batch if batch.schema == schema else batch.cast(schema) for batch in batches]
        return Result(pa.Table.from_batches(batches, schema), sources)

    def table_names(self) -> list[str]:
        """The names of the tables and materialized views, in order."""
        return [Table(self, name).name for name in self._connection.table_names()]

    def table(self, name: str | tuple[str, str]) -> Table:
        """The table called `table` or `namespace.table`. Give the two as a pair if one has a dot in it."""
        table = Table(self, _sql.split(name))
        table.snapshot()
        return table

    def create_table(
        self,
        name: str | tuple[str, str],
        data: Any,
        *,
        partition_by: str | Iterable[str] | None = None,
        properties: Mapping[str, object] | None = None,
        rows_per_fragment: int | None = None,
        replace: bool = False,
    ) -> Table:
        """Creates a table from a `pyarrow.Schema`, or from its first rows.

        With `replace`, one that exists gets a new version, and keeps its history and tags.
        """
        options = WriteOptions.of(
            rows_per_fragment,
            partition_by=_arguments.optional_names("partition_by", partition_by),
            properties=_sql.options("properties", {} if properties is None else properties),
        )
        writes, replace = self._connection.writes(_sql.split(name)), _arguments.flag("replace", replace)
        starting_over(data, lambda: writes.create(rows(data), options, replace))
        return Table(self, _sql.split(name))

    def drop_table(self, name: str | tuple[str, str], *, purge: bool = False) -> None:
        """Drops a table that no view needs. `undrop_table` can bring it back, unless `purge` erases its files."""
        self.sql(f"DROP TABLE {_sql.identifier(*_sql.split(name))}{' PURGE' * _arguments.flag('purge', purge)}")

    def undrop_table(self, name: str | tuple[str, str], new_name: str | tuple[str, str] | None = None) -> Table:
        """Brings back the table that was last dropped under `name`, with its history, tags and indexes."""
        old, new = _sql.split(name), _sql.split(name if new_name is None else new_name)
        self.sql(f"UNDROP TABLE {_sql.identifier(*old)} AS {_sql.identifier(*new)}")
        return Table(self, new)

    def register_function(self, function: Function) -> None:
        """Lets this connection refresh the columns that `function` computes, and name it in `ADD COLUMN … AS`."""
        if not isinstance(function, Function):
            _arguments.refuse("function", "a fragmenta.Function", function)
        self._connection.add_function(function)
        self._functions[function.name, function.version] = function

    def maintain(self, *, dry_run: bool = False) -> list[MaintenanceJob]:
        """Does the upkeep that is due in all tables, and says what that was."""
        return [MaintenanceJob(*own) for own in self._connection.upkeep(None).maintain(_arguments.flag("dry_run", dry_run))]

    def usage(self) -> list[Usage]:
        """What each byte in the database's folder is for."""
        return [Usage(*own) for own in self._connection.upkeep(None).usage()]

    def verify(self) -> list[str]:
        """Reads every file of every table, and describes all the damage that it finds."""
        return self._connection.upkeep(None).verify()

    def repair(
        self, table: str | tuple[str, str] | None = None, *, dry_run: bool = False, accept_loss: bool = False
    ) -> list[Finding]:
        """Rebuilds what is damaged and derived, and lists what is lost. Only `accept_loss` goes on without that."""
        upkeep = self._connection.upkeep(None if table is None else _sql.split(table))
        found = upkeep.repair(_arguments.flag("dry_run", dry_run), _arguments.flag("accept_loss", accept_loss))
        return [Finding(*finding) for finding in found]

    def backup(
        self,
        target: str | os.PathLike[str],
        *,
        history: bool = False,
        storage_options: Mapping[str, object] | None = None,
    ) -> BackedUp:
        """Copies the database as it is at one moment, beside any writers. Run again, it copies only what is new.

        `storage_options` are those of the `target`. With `history`, the earlier versions are copied too.
        """
        other = connect(target, storage_options=storage_options)._connection.upkeep(None)
        return BackedUp(*self._connection.upkeep(None).backup(other, _arguments.flag("history", history)))
