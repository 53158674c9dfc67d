"""A database: tables by name, and SQL."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from . import _arguments, _native, _sql
from ._retry import with_retries
from ._sources import WriteOptions, rows
from .executor import Executor, attach
from .function import Function
from .results import BackedUp, Finding, MaintenanceJob, Result, Usage, warn
from .table import Table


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
    the store's environment variables, such as `aws_endpoint`, and override them.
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
    """Returns `location` in a form that does not depend on the working directory or the user."""
    given = _arguments.text("location", os.fspath(location) if isinstance(location, os.PathLike) else location)
    if given in ("", ":memory:"):
        _arguments.refuse("location", "a folder or an address", given)
    return _native.resolve(os.path.expanduser(given))


class Database:
    """A connection, as `connect` returns it. Threads can share one, and many processes can use its tables at once."""

    def __init__(self, connection: _native.Connection) -> None:
        self._connection = connection
        self._functions: dict[tuple[str, int], Function] = {}

    def sql(self, text: str) -> Result:
        """Runs one or more statements, stopping at the first error. Returns the rows of the last statement."""
        schema, batches, warnings, sources = self._connection.sql(_arguments.text("text", text))
        warn(warnings)
        schema = pa.schema([]) if schema is None else schema
        # A batch may mark a column as non-nullable although the plan's schema marks it as nullable.
        batches = [batch if batch.schema == schema else batch.cast(schema) for batch in batches]
        return Result(pa.Table.from_batches(batches, schema), sources)

    def table_names(self) -> list[str]:
        """Returns the sorted names of the tables and materialized views."""
        return [Table(self, name).name for name in self._connection.table_names()]

    def table(self, name: str | tuple[str, str]) -> Table:
        """Opens the table `table` or `namespace.table`. If either part contains a dot, pass the two as a tuple."""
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

        With `replace`, an existing table is replaced in a new version, and keeps its history and tags.
        """
        options = WriteOptions.of(
            rows_per_fragment,
            partition_by=_arguments.optional_names("partition_by", partition_by),
            properties=_sql.options("properties", {} if properties is None else properties),
        )
        writes = self._connection.writes(_sql.split(name))
        replace = _arguments.flag("replace", replace)
        with_retries(data, lambda: writes.create(rows(data), options, replace))
        return Table(self, _sql.split(name))

    def drop_table(self, name: str | tuple[str, str], *, purge: bool = False) -> None:
        """Drops a table that no view depends on. `undrop_table` can restore it, unless `purge` erased its files."""
        self.sql(f"DROP TABLE {_sql.identifier(*_sql.split(name))}{' PURGE' * _arguments.flag('purge', purge)}")

    def undrop_table(self, name: str | tuple[str, str], new_name: str | tuple[str, str] | None = None) -> Table:
        """Restores the table that was last dropped under `name`, with its history, tags and indexes."""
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
        other = connect(target, storage_options=storage_options)._connection.maintenance(None)
        return BackedUp(*self._connection.maintenance(None).backup(other, _arguments.flag("history", history)))
