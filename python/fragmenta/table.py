"""A handle to a table."""

import datetime
import os
import threading
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from . import _arguments, _native, _parameters, _sql, _times, _values
from ._parameters import Params
from ._retry import with_retries
from ._sources import Rows, WriteOptions, rows
from ._sql import identifier, literal, snippet, with_options
from ._statements import statement
from .definition import Row, TableDefinition
from .errors import InvalidInputError
from .results import MaintenanceJob, Result, Usage, Written
from .snapshot import Snapshot


class Table(TableDefinition):
    """A table, by its name. Each call acts on its latest version, whichever process committed that.

    A method that corresponds to a SQL statement takes the statement's options, and returns its output columns.
    """

    # Writes

    @statement
    def append(
        self, data: Any, *, add_columns: bool = False, rows_per_fragment: int | None = None, refresh: bool = False
    ) -> Written:
        """Adds rows from any Arrow source, by column name. A column that a row omits gets its default, or NULL.

        With `add_columns`, the same commit adds the columns that the table lacks. `refresh` also updates computed
        columns and indexes.
        """
        options = WriteOptions.of(rows_per_fragment, refresh, add_columns)

        def write() -> Written:
            read = self._read()
            source = _native.plain_rows(data) or rows(data, read.schema, read.has_default)
            first = data[0] if isinstance(data, list) else data
            if isinstance(source, Rows) and not isinstance(first, Mapping | pa.RecordBatch | pa.Table):
                return Written(*self._writes().append(read, source, options))
            # Python delivers signals only to the main thread.
            receives_signals = threading.current_thread() is threading.main_thread()
            return Written(*self._writes().append_in_memory(read, source, options, receives_signals))

        return with_retries(self._connection, data, write)

    @statement
    def overwrite(
        self,
        data: Any,
        filter: str | None = None,
        *,
        params: Params = None,
        rows_per_fragment: int | None = None,
        refresh: bool = False,
    ) -> Written:
        """Replaces every row or, under the property `dynamic-partition-overwrite`, the partitions that `data` is in.

        With `filter`, it replaces only the rows that match, and every row of `data` must match too.
        """
        options = WriteOptions.of(rows_per_fragment, refresh)
        filter, values = _arguments.optional_text("filter", filter), _parameters.of_filter(filter, params)

        def write() -> Written:
            read = self._read()
            return Written(
                *self._writes().overwrite(rows(data, read.schema, read.has_default), options, filter, values)
            )

        return with_retries(self._connection, data, write)

    @statement
    def upsert(
        self,
        data: Any,
        keys: str | Iterable[str] | None = None,
        *,
        delete_missing: bool | str = False,
        params: Params = None,
        add_columns: bool = False,
        refresh: bool = False,
    ) -> Written:
        """Updates the rows that match a row of `data` on `keys`, and appends the other rows of `data`.

        `keys` defaults to the primary key. An update changes only the columns that the new row has. With
        `delete_missing`, the same commit deletes the rows whose keys `data` lacks: all of them for `True`, or those
        that match a filter.
        """
        names = self._primary_key() if keys is None else _arguments.names("keys", keys)
        options = WriteOptions.of(None, refresh, add_columns)
        filter = _arguments.text("delete_missing", delete_missing) if isinstance(delete_missing, str) else None
        deletes = filter is not None or _arguments.flag("delete_missing", delete_missing)
        values = _parameters.of_filter(filter, params)
        if isinstance(data, list | tuple) and not data:
            data = pa.schema([field for field in self.schema if field.name in names])
        source = rows(data, lambda: self.schema, lambda name: True)
        return Written(
            *self._writes().upsert(source, names, options, deletes, None if filter is None else (filter, values))
        )

    def _primary_key(self) -> list[str]:
        for constraint in self.constraints():
            if constraint.kind == "primary key":
                return constraint.columns
        raise InvalidInputError(f"keys must be given, since table '{self.name}' has no primary key")

    @statement
    def update(self, values: Mapping[str, object], filter: str | None = None, *, params: Params = None) -> int:
        """Sets columns in the rows that match `filter`, and returns the number of rows.

        In `values`, a str is a SQL expression, and anything else is a literal value. `params` serves the
        expressions and the filter, and each `?` takes the next value in that order.
        """
        each = _arguments.mapping("values", values).items()
        assignments = ", ".join(f"{identifier(name)} = ({self._expression(name, value)})" for name, value in each)
        if not assignments:
            raise InvalidInputError("values must name a column")
        return int(self._run("UPDATE", f"SET {assignments}{_sql.where(filter)}", params)[0]["count"])

    def _expression(self, name: str, value: object) -> str:
        if isinstance(value, str):
            return snippet(f"the expression for '{name}'", value)
        # Convert the value as `append` does, so that one which does not fit is refused. SQL would round it.
        target = _values.type_of(self.schema, name)
        array = _values.column(name, [value], target)
        return literal((array if target is None else _native.convert(array, pa.field(name, target)))[0].as_py())

    @statement
    def delete(self, filter: str, *, params: Params = None) -> int:
        """Deletes the rows that match `filter`, and returns their number."""
        return int(self._run("DELETE FROM", _sql.where(_arguments.text("filter", filter)), params)[0]["count"])

    def export(self, path: str | os.PathLike[str], **options: object) -> int:
        """Writes the rows to a file, whose extension picks the format. Returns their number. `options` are `COPY`'s."""
        pairs = ", ".join(
            f"{literal(name)} {literal(value)}" for name, value in _sql.options("options", options).items()
        )
        target = f"TO {literal(_arguments.path('path', path))}" + (f" OPTIONS ({pairs})" if options else "")
        return int(self._run("COPY", target)[0]["count"])

    # History

    def snapshot(self, at: int | str | datetime.datetime | None = None) -> Snapshot:
        """Returns the latest version, or the version with the number or tag `at`, or the latest version at that time.

        A datetime with no zone is in the machine's zone, as `datetime.now()` is.
        """
        if at is None:
            pinned = self._read()
        elif isinstance(at, datetime.datetime):
            pinned = self._connection.snapshot(self._name, None, None, _micros(at))
        elif isinstance(at, str):
            pinned = self._connection.snapshot(self._name, None, _arguments.text("at", at), None)
        elif hasattr(at, "__index__"):
            pinned = self._connection.snapshot(self._name, _arguments.whole("at", at), None, None)
        else:
            _arguments.refuse("at", "a version's number, a tag or a datetime", at)
        return Snapshot(pinned, self._location)

    def history(self) -> list[Row]:
        """Returns the commits, oldest first."""
        return self._session.sql(f"SELECT * FROM {identifier(self._name[0], self._name[1] + '$history')}").to_pylist()

    def changes(self, after: int, until: int | None = None) -> Result:
        """Returns the net change between two versions, as rows with a `_change_type` column."""
        first = _arguments.version("after", after)
        last = self.version if until is None else _arguments.version("until", until)
        table = literal(identifier(*self._name))
        return self._session.sql(f"SELECT * FROM table_changes({table}, {literal(first)}, {literal(last)})")

    @statement
    def create_tag(self, tag: str, version: int | None = None, *, replace: bool = False) -> None:
        """Names a version, which protects it from vacuum. With `replace`, an existing tag moves in one step."""
        at = "" if version is None else f" VERSION AS OF {literal(_arguments.version('version', version))}"
        self._alter(f"CREATE {'OR REPLACE ' * _arguments.flag('replace', replace)}TAG {identifier(tag)}{at}")

    @statement
    def drop_tag(self, tag: str) -> None:
        """Drops a tag."""
        self._alter(f"DROP TAG {identifier(tag)}")

    @statement
    def restore(self, version: int | str) -> None:
        """Commits a new version with the columns, rows and indexes of `version`, which is a number or a tag."""
        self._run("RESTORE TABLE", f"TO VERSION AS OF {literal(_arguments.version('version', version))}")

    # Maintenance

    def properties(self) -> dict[str, str]:
        """Returns the table's properties."""
        return {row["key"]: row["value"] for row in self._run("SHOW TBLPROPERTIES")}

    @statement
    def set_properties(self, properties: Mapping[str, object]) -> None:
        """Sets table properties."""
        self._alter(f"SET TBLPROPERTIES ({_sql.pairs(properties)})")

    def compact(self, **options: object) -> Row:
        """Merges small fragments, as `OPTIMIZE` does."""
        return self._run("OPTIMIZE TABLE", with_options(options))[0]

    def vacuum(self, **options: object) -> Row:
        """Removes old versions and their files. With `purge=True`, it erases deleted rows and old values too."""
        return self._run("VACUUM", with_options(options))[0]

    def maintain(self, *, dry_run: bool = False) -> list[MaintenanceJob]:
        """Runs the maintenance jobs that are due, and returns them. `dry_run` only lists them."""
        return [
            MaintenanceJob(*fields)
            for fields in self._connection.maintenance(self._name).maintain(_arguments.flag("dry_run", dry_run))
        ]

    def usage(self) -> list[Usage]:
        """Returns the table's disk usage, by purpose."""
        return [Usage(*fields) for fields in self._connection.maintenance(self._name).usage()]

    def verify(self) -> list[str]:
        """Reads every file, and returns a description of each problem that it finds."""
        return self._connection.maintenance(self._name).verify()


def _micros(at: datetime.datetime) -> int:
    """Returns the microseconds from 1970 to `at`."""
    try:
        # Rebuild a naive time as a plain datetime, since pandas' `astimezone` refuses a time with no zone.
        nanos = _times.nanos(at if at.tzinfo else datetime.datetime.combine(at.date(), at.time()).astimezone())
    except (OverflowError, ValueError):
        nanos = None
    return _arguments.refuse("at", "a time in the calendar", at) if nanos is None else nanos // 1000
