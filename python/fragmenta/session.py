"""The calls that a database and a transaction share: SQL, and tables by name."""

import weakref
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from . import _arguments, _native, _parameters, _sql
from ._parameters import Params
from ._retry import with_retries
from ._sources import WriteOptions, rows
from ._statements import statement
from .function import Function
from .results import Result, warn
from .table import Table


class Session:
    """What `Database` and `Transaction` have in common. A function that takes a `Session` works with either."""

    def __init__(self, connection: _native.Connection) -> None:
        self._connection = connection
        # This runs when the session is collected, or else when the interpreter exits.
        weakref.finalize(self, _abandon, connection)

    @property
    def in_transaction(self) -> bool:
        """Whether a transaction is open."""
        return self._connection.is_in_transaction()

    @statement
    def sql(self, text: str, params: Params = None) -> Result:
        """Runs one or more statements, stopping at the first error. Returns the rows of the last statement.

        `params` is a list of values for `$1` or `?`, or a dict of values for `$name`. A value is never read as SQL.
        """
        schema, batches, warnings, sources = self._connection.sql(
            _arguments.text("text", text), _parameters.convert(params)
        )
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

    @statement
    def create_table(
        self,
        name: str | tuple[str, str],
        data: Any,
        *,
        primary_key: str | Iterable[str] | None = None,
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
        key = None if primary_key is None else _arguments.key("primary_key", primary_key)
        writes = self._connection.writes(_sql.split(name))
        replace = _arguments.flag("replace", replace)
        with_retries(self._connection, data, lambda: writes.create(rows(data), options, replace, key))
        return Table(self, _sql.split(name))

    @statement
    def rename_table(self, name: str | tuple[str, str], new_name: str | tuple[str, str]) -> Table:
        """Renames a table, and returns a handle for the new name. The table keeps its history and indexes."""
        new = _sql.split(new_name)
        self.sql(f"ALTER TABLE {_sql.identifier(*_sql.split(name))} RENAME TO {_sql.identifier(*new)}")
        return Table(self, new)

    @statement
    def drop_table(self, name: str | tuple[str, str], *, purge: bool = False) -> None:
        """Drops a table that no view depends on. `undrop_table` can restore it, unless `purge` erased its files."""
        self.sql(f"DROP TABLE {_sql.identifier(*_sql.split(name))}{' PURGE' * _arguments.flag('purge', purge)}")

    @statement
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


def _abandon(connection: _native.Connection) -> None:
    if connection.abandon():
        warn(["a transaction was left open, and has been rolled back"])
