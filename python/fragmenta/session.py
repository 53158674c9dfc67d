"""The calls that a database and a transaction share: SQL, and tables by name."""

import os
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from . import _arguments, _native, _parameters, _sql
from ._location import Location
from ._parameters import Params
from ._retry import with_retries
from ._sources import Rows, WriteOptions, in_memory, rows
from ._statements import statement
from .errors import InvalidInputError
from .function import Function
from .results import Imported, Result, tracked, warn
from .table import Table


class Session:
    """What `Database` and `Transaction` have in common. A function that takes a `Session` works with either."""

    def __init__(self, connection: _native.Connection, location: Location | None) -> None:
        self._connection = connection
        self._location = location
        # This runs when the session is collected, or else when the interpreter exits.
        weakref.finalize(self, _abandon, connection)

    @property
    def in_transaction(self) -> bool:
        """Whether a transaction is open."""
        return self._connection.is_in_transaction()

    @statement
    def sql(self, text: str, params: Params = None, *, tables: Mapping[str, Any] | None = None) -> Result:
        """Runs one or more statements, stopping at the first error. Returns the rows of the last statement.

        `params` is a list of values for `$1` or `?`, or a dict of values for `$name`. A value is never read as SQL.
        `tables` gives names to frames, or to any other rows that a write accepts, for this call to read.
        """
        schema, batches, warnings, sources = self._connection.sql(
            _arguments.text("text", text), _parameters.convert(params), [] if tables is None else _read_frames(tables)
        )
        warn(warnings)
        schema = pa.schema([]) if schema is None else schema
        return Result(pa.Table.from_batches([_with_schema(batch, schema) for batch in batches], schema), sources)

    @statement
    def stream(
        self, text: str, params: Params = None, *, tables: Mapping[str, Any] | None = None
    ) -> pa.RecordBatchReader:
        """Like `sql` for one query, which runs as its batches are read. The whole result is never held in memory."""
        (schema, _, warnings, sources), batches = self._connection.stream(
            _arguments.text("text", text), _parameters.convert(params), [] if tables is None else _read_frames(tables)
        )
        warn(warnings)
        batches = (_with_schema(batch, schema) for batch in batches)
        return tracked(pa.RecordBatchReader.from_batches(schema, batches), sources)

    @statement
    def import_files(
        self,
        table: str | tuple[str, str],
        paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
        *,
        upsert: str | Iterable[str] | None = None,
        partition_by: str | Iterable[str] | None = None,
        add_columns: bool = False,
        rows_per_fragment: int | None = None,
        refresh: bool = False,
        **options: object,
    ) -> Imported:
        """Creates a table from Parquet, CSV or JSON files, or adds their rows to it, in one commit.

        A path is a file, a folder, or a pattern with `*`. `upsert` names the key on which to update existing rows.
        `options` override what is guessed, as in `delimiter=";"`, `nulls=["NA"]` or `types={"zip": "text"}`.
        """
        given = [paths] if isinstance(paths, str | os.PathLike) else _arguments.items("paths", paths)
        if not given:
            raise InvalidInputError("paths must name a file")
        written, notes, warnings = self._connection.writes(_sql.split(table)).import_files(
            [_arguments.path("each of paths", path) for path in given],
            [] if upsert is None else _arguments.key("upsert", upsert),
            WriteOptions.of(
                rows_per_fragment,
                refresh,
                add_columns,
                partition_by=_arguments.optional_names("partition_by", partition_by),
            ),
            _sql.repeated_options(options),
        )
        warn(warnings)
        return Imported(*written, notes)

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


def _read_frames(tables: object) -> list[tuple[str, Rows]]:
    named = _arguments.mapping("tables", tables)
    if len({name.lower() for name in named}) < len(named):
        raise InvalidInputError("two names in tables differ only in case")
    return [(name, in_memory(data)) for name, data in named.items()]


def _with_schema(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """A batch may mark a column as non-nullable although the plan's schema marks it as nullable."""
    return batch if batch.schema == schema else batch.cast(schema)


def _abandon(connection: _native.Connection) -> None:
    if connection.abandon():
        warn(["a transaction was left open, and has been rolled back"])
