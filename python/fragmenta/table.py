"""A handle to a table."""

import datetime
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from . import _native, _sql
from ._sources import WriteOptions, reader
from ._sql import identifier, literal, with_options
from .errors import InvalidInputError
from .function import Function
from .results import Chore, Result, Written
from .snapshot import Snapshot, TextQuery, query_text

if TYPE_CHECKING:
    from .database import Database

Row = dict[str, Any]

_EPOCH = datetime.datetime.fromtimestamp(0, datetime.timezone.utc)


class Table(Snapshot):
    """A table, by its name. Each call acts on its latest version, whichever process committed that.

    Where a call stands for a SQL statement, it takes that one's options and gives its output columns.
    """

    def __init__(self, database: "Database", name: _sql.Name) -> None:
        self._database, self._connection, self._name = database, database._connection, name

    def __repr__(self) -> str:
        return f"<fragmenta.Table {self.name}>"

    @property
    def name(self) -> str:
        """Its name, with its namespace unless that is the default."""
        return ".".join(self._name).removeprefix("db.")

    def _read(self) -> _native.Snapshot:
        return self._connection.snapshot(self._name, None, None, None)

    def _writes(self) -> _native.Writes:
        return self._connection.writes(self._name)

    def _run(self, before: str, after: str = "") -> list[Row]:
        return self._database.sql(f"{before} {identifier(*self._name)} {after}").to_pylist()

    def _alter(self, change: str) -> list[Row]:
        return self._run("ALTER TABLE", change)

    # Writes

    def append(self, data: Any, *, rows_per_fragment: int | None = None, refresh: bool = False) -> Written:
        """Adds rows from any Arrow source, by column name. With `refresh`, they are computed and indexed too."""
        return Written(*self._writes().append(reader(data), WriteOptions(rows_per_fragment, refresh)))

    def overwrite(self, data: Any, *, rows_per_fragment: int | None = None, refresh: bool = False) -> Written:
        """Replaces every row."""
        return Written(*self._writes().overwrite(reader(data), WriteOptions(rows_per_fragment, refresh)))

    def upsert(self, data: Any, keys: str | Iterable[str], *, refresh: bool = False) -> Written:
        """Updates the rows that have the `keys` of one of these, and appends the rest."""
        return Written(*self._writes().upsert(reader(data), _sql.listed(keys), WriteOptions(refresh=refresh)))

    def update(self, values: Mapping[str, str], filter: str | None = None) -> int:
        """Sets columns to SQL expressions in the rows that pass `filter`, and counts those."""
        assignments = ", ".join(f"{identifier(name)} = ({value}\n)" for name, value in values.items())
        return int(self._run("UPDATE", f"SET {assignments}{_sql.where(filter)}")[0]["count"])

    def delete(self, filter: str) -> int:
        """Deletes the rows that pass `filter`, and counts them."""
        return int(self._run("DELETE FROM", _sql.where(str(filter)))[0]["count"])

    # Columns

    def add_columns(self, types: Mapping[str, str]) -> None:
        """Adds columns of these SQL types, which are NULL in every row."""
        self._alter(f"ADD COLUMNS ({', '.join(f'{identifier(name)} {kind}' for name, kind in types.items())})")

    def drop_columns(self, names: str | Iterable[str]) -> None:
        """Drops columns that nothing needs."""
        self._alter(f"DROP COLUMNS ({', '.join(map(identifier, _sql.listed(names)))})")

    def rename_column(self, name: str, new_name: str) -> None:
        """Renames a column."""
        self._alter(f"RENAME COLUMN {identifier(name)} TO {identifier(new_name)}")

    def add_computed_column(self, name: str, by: str | Function, inputs: str | Iterable[str] = ()) -> None:
        """Adds a column that a SQL expression computes, or a function of the columns `inputs`. It starts stale."""
        self._compute(name, by, _sql.listed(inputs), is_new=True)

    def set_computation(self, name: str, by: str | Function, inputs: str | Iterable[str] = ()) -> None:
        """Gives a computed column another expression, function or version, which makes every row stale."""
        self._compute(name, by, _sql.listed(inputs), is_new=False)

    def _compute(self, name: str, by: str | Function, inputs: list[str], is_new: bool) -> None:
        if isinstance(by, Function):
            self._database.register_function(by)
            self._writes().compute(name, by, inputs, is_new)
        elif inputs:
            raise InvalidInputError("a SQL expression names its own inputs")
        else:
            change = "ADD COLUMN {} AS {}" if is_new else "ALTER COLUMN {} SET EXPRESSION {}"
            self._alter(change.format(identifier(name), by))

    def refresh_column(self, name: str, filter: str | None = None, **options: object) -> Row:
        """Computes the stale rows of a column, or all that pass `filter`."""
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
        spelled = ", ".join(identifier(key) if key in columns else key for key in _sql.listed(keys))
        definition = f"USING {identifier(method)} ({spelled}){with_options(options)}"
        if replace:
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
        """The indexes, and what each covers."""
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
        """The best `k` rows for a search of each of some columns, which `weights` go by."""

        def routes(fields: tuple[str, str], queries: Mapping[str, str]) -> str:
            each = (
                f"named_struct('{fields[0]}', {literal(column)}, '{fields[1]}', {query}, "
                f"'weight', {float((weights or {}).get(column, 1))})"
                for column, query in queries.items()
            )
            return f"[{', '.join(each)}]"

        by_vector = routes(("field", "query_vector"), {name: _sql.vector(own) for name, own in vectors.items()})
        by_text = routes(("column", "query"), {name: literal(query_text(own)) for name, own in texts.items()})
        arguments = [literal(identifier(*self._name)), by_vector, by_text, literal(k), literal(ranker)]
        wanted = "*" if columns is None else ", ".join(map(identifier, _sql.listed(columns)))
        return self._database.sql(
            f"SELECT {wanted} FROM hybrid_search({', '.join(arguments)}, filter => {literal(filter)})"
        )

    # History

    def snapshot(self, at: int | str | datetime.datetime | None = None) -> Snapshot:
        """The latest version, or the one with this number or tag, or the latest at this time."""
        version, tag = (at if isinstance(at, int) else None), (at if isinstance(at, str) else None)
        if version is not None and version < 0:
            raise InvalidInputError(f"{version} is no version")
        since = at.astimezone() - _EPOCH if isinstance(at, datetime.datetime) else None
        micros = None if since is None else since // datetime.timedelta(microseconds=1)
        return Snapshot(self._connection.snapshot(self._name, version, tag, micros))

    def history(self) -> list[Row]:
        """The commits, oldest first."""
        return self._database.sql(f"SELECT * FROM {identifier(self._name[0], self._name[1] + '$history')}").to_pylist()

    def changes(self, after: int, until: int | None = None) -> Result:
        """The net change between two versions, with `_change_type`."""
        table, last = literal(identifier(*self._name)), self.version if until is None else until
        return self._database.sql(f"SELECT * FROM table_changes({table}, {literal(after)}, {literal(last)})")

    def create_tag(self, tag: str, version: int | None = None) -> None:
        """Names a version, which keeps it from every vacuum."""
        self._alter(f"CREATE TAG {identifier(tag)}" + ("" if version is None else f" VERSION AS OF {literal(version)}"))

    def drop_tag(self, tag: str) -> None:
        """Drops a tag."""
        self._alter(f"DROP TAG {identifier(tag)}")

    def restore(self, version: int | str) -> None:
        """Makes a new version with the columns, rows and indexes of the one with this number or tag."""
        self._run("RESTORE TABLE", f"TO VERSION AS OF {literal(version)}")

    # Upkeep

    def properties(self) -> dict[str, str]:
        """The table's properties."""
        return {row["key"]: row["value"] for row in self._run("SHOW TBLPROPERTIES")}

    def set_properties(self, properties: Mapping[str, object]) -> None:
        """Sets table properties."""
        self._alter(f"SET TBLPROPERTIES ({_sql.pairs(properties)})")

    def compact(self, **options: object) -> Row:
        """Merges small fragments, as `OPTIMIZE` does."""
        return self._run("OPTIMIZE TABLE", with_options(options))[0]

    def vacuum(self, **options: object) -> Row:
        """Removes old versions and their files."""
        return self._run("VACUUM", with_options(options))[0]

    def maintain(self, *, dry_run: bool = False) -> list[Chore]:
        """Does the upkeep that is due, and says what that was."""
        return [Chore(*own) for own in self._connection.upkeep(self._name).maintain(dry_run)]

    def verify(self) -> list[str]:
        """Reads every file, and describes all the damage that it finds."""
        return self._connection.upkeep(self._name).verify()
