"""Finding tables, and changing their options."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from .. import _arguments, _sql
from ..database import Database, connect, resolve
from ..errors import InvalidInputError, NotFoundError
from .table import Table


@dataclass(frozen=True)
class SchemaChange:
    """A change to one option of a table. A `value` of None removes it."""

    key: str
    value: str | None

    @classmethod
    def set_option(cls, key: str, value: str) -> "SchemaChange":
        """Sets a table property."""
        return cls(key, _sql.options("options", {key: value})[key])

    @classmethod
    def remove_option(cls, key: str) -> "SchemaChange":
        """Removes a table property."""
        return cls(key, None)


class Catalog:
    """The tables of one database. Paimon's databases are its namespaces."""

    def __init__(self, warehouse: str, storage_options: Mapping[str, object]) -> None:
        self._warehouse, self._storage_options = warehouse, storage_options
        self._database = self._connect()

    def _connect(self) -> Database:
        return connect(self._warehouse, storage_options=self._storage_options)

    def get_table(self, identifier: str) -> Table:
        """Opens a table, or a system table such as `db.t$table_indexes`."""
        return Table(self._connect, self._database, _sql.split(identifier), {})

    def list_tables(self, database_name: str) -> list[str]:
        """Returns the names of the tables in a namespace."""
        return [table for namespace, table in self._database._connection.table_names() if namespace == database_name]

    def alter_table(self, identifier: str, changes: Iterable[SchemaChange], ignore_if_not_exists: bool = False) -> None:
        """Makes all the changes, or none."""
        try:
            self._database.table(identifier)
        except NotFoundError:
            if ignore_if_not_exists:
                return
            raise
        with self._database.transaction() as transaction:
            for change in _arguments.items("changes", changes):
                if not isinstance(change, SchemaChange):
                    _arguments.refuse("each of changes", "a SchemaChange", change)
                table = transaction.table(identifier)
                if change.value is None:
                    table._alter(f"UNSET TBLPROPERTIES ({_sql.literal(change.key)})")
                else:
                    table.set_properties({change.key: change.value})


class CatalogFactory:
    """Opens catalogs."""

    @staticmethod
    def create(catalog_options: Mapping[str, Any]) -> Catalog:
        """Opens the database at the option `warehouse`. The other options are its storage options."""
        options = _arguments.mapping("catalog_options", catalog_options)
        if "warehouse" not in options:
            raise InvalidInputError("catalog_options must have 'warehouse', which is the database's location")
        if options.pop("metastore", "filesystem") != "filesystem":
            raise InvalidInputError("the only metastore is 'filesystem'")
        return Catalog(resolve(options.pop("warehouse")), options)
