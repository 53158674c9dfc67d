"""A handle to a table."""

import datetime
import threading
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from . import _arguments, _native, _sql, _times, _values
from ._retry import with_retries
from ._sources import Rows, WriteOptions, rows
from ._sql import identifier, literal, snippet, with_options
from .errors import InvalidInputError
from .function import Function
from .results import MaintenanceJob, Result, Usage, Written
from .snapshot import Snapshot, TextQuery, query_text

if TYPE_CHECKING:
    from .database import Database

Row = dict[str, Any]


class Table(Snapshot):
    """A table, by its name. Each call acts on its latest version, whichever process committed that.

    A method that corresponds to a SQL statement takes the statement's options, and returns its output columns.
    """

    def __init__(self, database: "Database", name: _sql.Name) -> None:
        self._database = database
        self._connection = database._connection
        self._name = name

    def __repr__(self) -> str:
        return f"<fragmenta.Table {self.name}>"

    @property
    def name(self) -> str:
        """The table's name, with its namespace unless that is the default."""
        return ".".join(self._name).removeprefix("db.")

    def _read(self) -> _native.Snapshot:
        return self._connection.snapshot(self._name, None, None, None)

    def _writes(self) -> _native.Writes:
        return self._connection.writes(self._name)

    def _rows(self, data: Any, keeps_omissions: bool = False) -> Rows:
        return rows(data, lambda: self.schema, keeps_omissions=keeps_omissions)

    def _run(self, before: str, after: str = "") -> list[Row]:
        return self._database.sql(f"{before} {identifier(*self._name)} {after}").to_pylist()

    def _alter(self, change: str) -> list[Row]:
        return self._run("ALTER TABLE", change)

    # Writes

    def append(self, data: Any, *, rows_per_fragment: int | None = None, refresh: bool = False) -> Written:
        """Adds rows from any Arrow source, by column name. `refresh` also updates computed columns and indexes."""
        options = WriteOptions.of(rows_per_fragment, refresh)

        def write() -> Written:
            read = self._read()
            source = _native.plain_rows(data) or rows(data, read.schema)
            first = data[0] if isinstance(data, list) else data
            if isinstance(source, Rows) and not isinstance(first, Mapping | pa.RecordBatch | pa.Table):
                return Written(*self._writes().append(read, source, options))
            # Python delivers signals only to the main thread.
            receives_signals = threading.current_thread() is threading.main_thread()
            return Written(*self._writes().append_in_memory(read, source, options, receives_signals))

        return with_retries(data, write)

    def overwrite(self, data: Any, *, rows_per_fragment: int | None = None, refresh: bool = False) -> Written:
        """Replaces every row or, under the property `dynamic-partition-overwrite`, the partitions that `data` is in."""
        options = WriteOptions.of(rows_per_fragment, refresh)
        return Written(*with_retries(data, lambda: self._writes().overwrite(self._rows(data), options)))

    def upsert(self, data: Any, keys: str | Iterable[str], *, refresh: bool = False) -> Written:
        """Updates the rows that match a row of `data` on `keys`, and appends the other rows of `data`.

        An update changes only the columns that the new row has.
        """
        names = _arguments.names("keys", keys)
        options = WriteOptions.of(None, refresh)
        return Written(*self._writes().upsert(self._rows(data, keeps_omissions=True), names, options))

    def update(self, values: Mapping[str, object], filter: str | None = None) -> int:
        """Sets columns in the rows that match `filter`, and returns the number of rows.

        In `values`, a str is a SQL expression, and anything else is a literal value.
        """
        each = _arguments.mapping("values", values).items()
        assignments = ", ".join(f"{identifier(name)} = ({self._expression(name, value)})" for name, value in each)
        if not assignments:
            raise InvalidInputError("values must name a column")
        return int(self._run("UPDATE", f"SET {assignments}{_sql.where(filter)}")[0]["count"])

    def _expression(self, name: str, value: object) -> str:
        if isinstance(value, str):
            return snippet(f"the expression for '{name}'", value)
        # Convert the value as `append` does, so that one which does not fit is refused. SQL would round it.
        target = _values.type_of(self.schema, name)
        array = _values.column(name, [value], target)
        return literal((array if target is None else _native.convert(array, pa.field(name, target)))[0].as_py())

    def delete(self, filter: str) -> int:
        """Deletes the rows that match `filter`, and returns their number."""
        return int(self._run("DELETE FROM", _sql.where(_arguments.text("filter", filter)))[0]["count"])

    # Columns

    def add_columns(self, types: Mapping[str, str]) -> None:
        """Adds columns of these SQL types, which are NULL in every row."""
        each = _arguments.mapping("types", types).items()
        columns = (f"{identifier(name)} {snippet(f'the type of {name!r}', kind)}" for name, kind in each)
        self._alter(f"ADD COLUMNS ({', '.join(columns)})")

    def drop_columns(self, names: str | Iterable[str]) -> None:
        """Drops columns. Fails if something else depends on one of them."""
        self._alter(f"DROP COLUMNS ({', '.join(map(identifier, _arguments.names('names', names)))})")

    def rename_column(self, name: str, new_name: str) -> None:
        """Renames a column."""
        self._alter(f"RENAME COLUMN {identifier(name)} TO {identifier(new_name)}")

    def add_computed_column(self, name: str, by: str | Function, inputs: str | Iterable[str] = ()) -> None:
        """Adds a column computed by a SQL expression, or by a function of the columns `inputs`. It starts stale."""
        self._compute(name, by, inputs, is_new=True)

    def set_computation(self, name: str, by: str | Function, inputs: str | Iterable[str] = ()) -> None:
        """Gives a computed column another expression, function or version, which makes every row stale."""
        self._compute(name, by, inputs, is_new=False)

    def _compute(self, name: str, by: str | Function, inputs: str | Iterable[str], is_new: bool) -> None:
        name = _arguments.text("name", name)
        inputs = _arguments.names("inputs", inputs)
        if isinstance(by, Function):
            self._database.register_function(by)
            self._writes().compute(name, by, inputs, is_new)
        elif not isinstance(by, str):
            _arguments.refuse("by", "a SQL expression or a fragmenta.Function", by)
        elif inputs:
            raise InvalidInputError("a SQL expression names its own inputs")
        else:
            change = "ADD COLUMN {} AS {}" if is_new else "ALTER COLUMN {} SET EXPRESSION {}"
            self._alter(change.format(identifier(name), snippet("by", by)))

    def refresh_column(self, name: str, filter: str | None = None, **options: object) -> Row:
        """Computes the stale rows of a column, or else all rows that match `filter`."""
        return self._alter(f"REFRESH COLUMN {identifier(name)}{_sql.where(filter)}{with_options(options)}")[0]

    # Indexes

    def create_index(
        self,
        name: str,
        keys: str | Iterable[str],
        method: str = "btree",
        *,
        replace: bool = False,
        **options: object,
    ) -> Row:
        """Builds an index. A key is a column's name, or else a SQL expression."""
        columns = self.schema.names
        keys = _arguments.names("keys", keys)
        spelled = ", ".join(identifier(key) if key in columns else snippet("a key", key) for key in keys)
        definition = f"USING {identifier(method)} ({spelled}){with_options(options)}"
        if _arguments.flag("replace", replace):
            return self._alter(f"CREATE INDEX {identifier(name)} {definition}")[0]
        return self._run(f"CREATE INDEX {identifier(name)} ON", definition)[0]

    def refresh_index(self, name: str, **options: object) -> Row:
        """Indexes the rows that an index does not cover."""
        return self._alter(f"REFRESH INDEX {identifier(name)}{with_options(options)}")[0]

    def optimize_index(self, name: str, **options: object) -> Row:
        """Refreshes an index, and merges its segments."""
        return self._alter(f"OPTIMIZE INDEX {identifier(name)}{with_options(options)}")[0]

    def drop_index(self, name: str) -> None:
        """Drops an index."""
        self._alter(f"DROP INDEX {identifier(name)}")

    def indexes(self) -> list[Row]:
        """Lists the indexes, and how many rows each covers."""
        return self._run("SHOW INDEXES FROM")

    # Search

    def search_hybrid(
        self,
        vectors: Mapping[str, Iterable[float]],
        texts: Mapping[str, TextQuery],
        k: int = 10,
        *,
        ranker: str = "rrf",
        weights: Mapping[str, float] | None = None,
        columns: str | Iterable[str] | None = None,
        filter: str | None = None,
    ) -> Result:
        """Combines vector and text searches, and returns the best `k` rows. The dicts are keyed by column name."""
        vectors, texts = _arguments.mapping("vectors", vectors), _arguments.mapping("texts", texts)
        by_column = _arguments.mapping("weights", {} if weights is None else weights)
        if unused := [name for name in by_column if name not in vectors and name not in texts]:
            raise InvalidInputError(f"weights names '{unused[0]}', which is in neither vectors nor texts")

        def routes(fields: tuple[str, str], queries: Mapping[str, str]) -> str:
            each = (
                f"named_struct('{fields[0]}', {literal(column)}, '{fields[1]}', {query}, "
                f"'weight', {_arguments.finite('a weight', by_column.get(column, 1))})"
                for column, query in queries.items()
            )
            return f"[{', '.join(each)}]"

        arrays = {name: repr(_arguments.vector("a vector", vector)) for name, vector in vectors.items()}
        arguments = [
            literal(identifier(*self._name)),
            routes(("field", "query_vector"), arrays),
            routes(("column", "query"), {name: literal(query_text(query)) for name, query in texts.items()}),
            literal(_arguments.whole("k", k)),
            literal(_arguments.text("ranker", ranker)),
            f"filter => {literal(_arguments.optional_text('filter', filter))}",
        ]
        wanted = "*" if columns is None else ", ".join(map(identifier, _arguments.names("columns", columns)))
        return self._database.sql(f"SELECT {wanted} FROM hybrid_search({', '.join(arguments)})")

    # History

    def snapshot(self, at: int | str | datetime.datetime | None = None) -> Snapshot:
        """Returns the latest version, or the version with the number or tag `at`, or the latest version at that time.

        A datetime with no zone is in the machine's zone, as `datetime.now()` is.
        """
        if at is None:
            return Snapshot(self._read())
        if isinstance(at, datetime.datetime):
            return Snapshot(self._connection.snapshot(self._name, None, None, _micros(at)))
        if isinstance(at, str):
            return Snapshot(self._connection.snapshot(self._name, None, _arguments.text("at", at), None))
        if not hasattr(at, "__index__"):
            _arguments.refuse("at", "a version's number, a tag or a datetime", at)
        return Snapshot(self._connection.snapshot(self._name, _arguments.whole("at", at), None, None))

    def history(self) -> list[Row]:
        """Returns the commits, oldest first."""
        return self._database.sql(f"SELECT * FROM {identifier(self._name[0], self._name[1] + '$history')}").to_pylist()

    def changes(self, after: int, until: int | None = None) -> Result:
        """Returns the net change between two versions, as rows with a `_change_type` column."""
        first = _arguments.version("after", after)
        last = self.version if until is None else _arguments.version("until", until)
        table = literal(identifier(*self._name))
        return self._database.sql(f"SELECT * FROM table_changes({table}, {literal(first)}, {literal(last)})")

    def create_tag(self, tag: str, version: int | None = None) -> None:
        """Names a version, which protects it from vacuum."""
        at = "" if version is None else f" VERSION AS OF {literal(_arguments.version('version', version))}"
        self._alter(f"CREATE TAG {identifier(tag)}{at}")

    def drop_tag(self, tag: str) -> None:
        """Drops a tag."""
        self._alter(f"DROP TAG {identifier(tag)}")

    def restore(self, version: int | str) -> None:
        """Commits a new version with the columns, rows and indexes of `version`, which is a number or a tag."""
        self._run("RESTORE TABLE", f"TO VERSION AS OF {literal(_arguments.version('version', version))}")

    # Maintenance

    def properties(self) -> dict[str, str]:
        """Returns the table's properties."""
        return {row["key"]: row["value"] for row in self._run("SHOW TBLPROPERTIES")}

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
