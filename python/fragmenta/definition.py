"""Changing a table's columns, constraints and indexes."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from . import _arguments, _native, _sql
from ._parameters import Params
from ._sql import identifier, snippet, with_options
from ._statements import statement
from .errors import InvalidInputError
from .function import Function
from .snapshot import Snapshot

if TYPE_CHECKING:
    from .session import Session

Row = dict[str, Any]


class TableDefinition(Snapshot):
    """The part of `Table` that finds the table by its name, and changes its definition."""

    def __init__(self, session: "Session", name: _sql.Name) -> None:
        self._session = session
        self._connection = session._connection
        self._location = session._location
        self._name = name

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._session, self._name)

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

    def _run(self, before: str, after: str = "", params: Params = None) -> list[Row]:
        return self._session.sql(f"{before} {identifier(*self._name)} {after}", params).to_pylist()

    def _alter(self, change: str, params: Params = None) -> list[Row]:
        return self._run("ALTER TABLE", change, params)

    # Columns

    @statement
    def add_columns(self, types: Mapping[str, str]) -> None:
        """Adds columns of these SQL types, which are NULL in every row."""
        each = _arguments.mapping("types", types).items()
        columns = (f"{identifier(name)} {snippet(f'the type of {name!r}', kind)}" for name, kind in each)
        self._alter(f"ADD COLUMNS ({', '.join(columns)})")

    @statement
    def drop_columns(self, names: str | Iterable[str]) -> None:
        """Drops columns. Fails if something else depends on one of them."""
        self._alter(f"DROP COLUMNS ({', '.join(map(identifier, _arguments.names('names', names)))})")

    @statement
    def rename_column(self, name: str, new_name: str) -> None:
        """Renames a column."""
        self._alter(f"RENAME COLUMN {identifier(name)} TO {identifier(new_name)}")

    @statement
    def set_column_type(self, name: str, type: str, using: str | None = None) -> None:
        """Changes a column to a SQL type. The new values are the old ones, cast, or those of the expression `using`."""
        values = "" if using is None else f" USING ({snippet('using', using)})"
        self._alter(f"ALTER COLUMN {identifier(name)} TYPE {snippet('type', type)}{values}")

    @statement
    def set_default(self, name: str, default: str | None) -> None:
        """Sets the SQL expression that fills a column when a new row omits it. `None` removes the default."""
        change = "DROP DEFAULT" if default is None else f"SET DEFAULT ({snippet('default', default)})"
        self._alter(f"ALTER COLUMN {identifier(name)} {change}")

    @statement
    def set_nullable(self, name: str, nullable: bool) -> None:
        """Sets whether a column can be NULL. Fails if a row breaks the new rule."""
        change = "DROP" if _arguments.flag("nullable", nullable) else "SET"
        self._alter(f"ALTER COLUMN {identifier(name)} {change} NOT NULL")

    @statement
    def add_computed_column(
        self, name: str, by: str | Function, inputs: str | Iterable[str] = (), *, adopt: bool = False
    ) -> None:
        """Adds a column computed by a SQL expression, or by a function of the columns `inputs`. It starts stale.

        With `adopt`, the column must exist. Its values count as current, and only its NULLs are stale.
        """
        self._compute(name, by, inputs, "adopt" if _arguments.flag("adopt", adopt) else "add")

    @statement
    def set_computation(self, name: str, by: str | Function, inputs: str | Iterable[str] = ()) -> None:
        """Gives a computed column another expression, function or version, which makes every row stale."""
        self._compute(name, by, inputs, "set")

    def _compute(self, name: str, by: str | Function, inputs: str | Iterable[str], change: str) -> None:
        name = _arguments.text("name", name)
        inputs = _arguments.names("inputs", inputs)
        if isinstance(by, Function):
            self._session.register_function(by)
            self._writes().compute(name, by, inputs, change)
        elif not isinstance(by, str):
            _arguments.refuse("by", "a SQL expression or a fragmenta.Function", by)
        elif inputs:
            raise InvalidInputError("a SQL expression names its own inputs")
        else:
            clause = "ADD COLUMN {} AS {}" if change == "add" else f"ALTER COLUMN {{}} {change} EXPRESSION {{}}"
            self._alter(clause.format(identifier(name), snippet("by", by)))

    @statement
    def refresh_column(self, name: str, filter: str | None = None, *, params: Params = None, **options: object) -> Row:
        """Computes the stale rows of a column, or else all rows that match `filter`."""
        return self._alter(f"REFRESH COLUMN {identifier(name)}{_sql.where(filter)}{with_options(options)}", params)[0]

    # Constraints

    @statement
    def add_primary_key(self, columns: str | Iterable[str], *, name: str | None = None) -> None:
        """Requires that no two rows are equal in `columns`, and that those are never NULL."""
        self._add_constraint(name, "PRIMARY KEY", ", ".join(map(identifier, _arguments.key("columns", columns))))

    @statement
    def add_unique_key(self, columns: str | Iterable[str], *, name: str | None = None) -> None:
        """Requires that no two rows are equal in `columns`. A NULL equals nothing."""
        self._add_constraint(name, "UNIQUE", ", ".join(map(identifier, _arguments.key("columns", columns))))

    @statement
    def add_check(self, condition: str, name: str | None = None) -> None:
        """Requires that a SQL condition is true or NULL in every row."""
        self._add_constraint(name, "CHECK", snippet("condition", condition))

    def _add_constraint(self, name: str | None, kind: str, body: str) -> None:
        named = "" if name is None else f"CONSTRAINT {identifier(name)} "
        self._alter(f"ADD {named}{kind} ({body})")

    @statement
    def drop_constraint(self, name: str) -> None:
        """Drops a key or a check. `constraints` lists their names."""
        self._alter(f"DROP CONSTRAINT {identifier(name)}")

    # Indexes

    @statement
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

    @statement
    def refresh_index(self, name: str, **options: object) -> Row:
        """Indexes the rows that an index does not cover."""
        return self._alter(f"REFRESH INDEX {identifier(name)}{with_options(options)}")[0]

    @statement
    def optimize_index(self, name: str, **options: object) -> Row:
        """Refreshes an index, and merges its segments."""
        return self._alter(f"OPTIMIZE INDEX {identifier(name)}{with_options(options)}")[0]

    @statement
    def drop_index(self, name: str) -> None:
        """Drops an index."""
        self._alter(f"DROP INDEX {identifier(name)}")

    def indexes(self) -> list[Row]:
        """Lists the indexes, and how many rows each covers."""
        return self._run("SHOW INDEXES FROM")
