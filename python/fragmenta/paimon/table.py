"""A table's global indexes, and the builders of its reads and searches."""

from collections.abc import Callable, Iterable, Mapping

from .. import _arguments, _sql
from ..database import Database
from ..search import options_text
from .read import ReadBuilder
from .search import FullTextSearchBuilder, HybridSearchBuilder, VectorSearchBuilder

Partitions = Mapping[str, object] | Iterable[Mapping[str, object]] | None


class Table:
    """A table, as `Catalog.get_table` returns it."""

    def __init__(
        self, connect: Callable[[], Database], database: Database, name: _sql.Name, overrides: dict[str, str]
    ) -> None:
        self._connect, self._database, self._name, self._overrides = connect, database, name, overrides
        database.sql(f"FROM {_sql.identifier(*name)} LIMIT 0")

    def copy(self, options: Mapping[str, object]) -> "Table":
        """Returns a handle that reads with these options, such as a search mode. The table does not change."""
        database, overrides = self._connect(), self._overrides | _sql.options("options", options)
        for key, value in overrides.items():
            database.sql(f"SET {_sql.identifier(key)} = {_sql.literal(value)}")
        return Table(self._connect, database, self._name, overrides)

    def create_global_index(
        self,
        index_column: str,
        index_type: str = "btree",
        *,
        partitions: Partitions = None,
        options: Mapping[str, object] | None = None,
    ) -> int:
        """Creates an index, or extends it to the rows that it does not cover. Returns the number of new index files."""
        before = self._index_files(index_column)
        self._call("create_global_index", index_column, index_type, partitions, options_text(options or {}))
        return len(self._index_files(index_column) - before)

    def drop_global_index(
        self, index_column: str, index_type: str = "btree", *, partitions: Partitions = None, dry_run: bool = False
    ) -> int:
        """Drops an index, or its part in `partitions`. Returns the number of its files there. `dry_run` only counts."""
        dry_run = _arguments.flag("dry_run", dry_run)
        return int(self._call("drop_global_index", index_column, index_type, partitions, dry_run)["dropped_file_count"])

    def _call(self, procedure: str, column: str, method: str, partitions: Partitions, last: object) -> dict[str, int]:
        names = [_arguments.text("index_column", column), _arguments.text("index_type", method)]
        arguments = [_sql.identifier(*self._name), *names, _partition_list(partitions), last]
        return self._database.sql(f"CALL sys.{procedure}({', '.join(map(_sql.literal, arguments))})").to_pylist()[0]

    def _index_files(self, column: str) -> set[str]:
        indexes = _sql.identifier(self._name[0], self._name[1] + "$table_indexes")
        rows = self._database.sql(f"SELECT file_name FROM {indexes} WHERE lower(index_field_name) = lower(?)", [column])
        return {row["file_name"] for row in rows.to_pylist()}

    def new_read_builder(self) -> ReadBuilder:
        """Starts a read."""
        return ReadBuilder(self._database, self._name)

    def new_vector_search_builder(self) -> VectorSearchBuilder:
        """Starts a vector search."""
        return VectorSearchBuilder(self._database.table(self._name))

    def new_full_text_search_builder(self) -> FullTextSearchBuilder:
        """Starts a full-text search."""
        return FullTextSearchBuilder(self._database.table(self._name))

    def new_hybrid_search_builder(self) -> HybridSearchBuilder:
        """Starts a hybrid search."""
        return HybridSearchBuilder(self._database.table(self._name))


def _partition_list(partitions: Partitions) -> str | None:
    """Formats partitions as `a='1',b='2';a='3',b='4'`."""
    if partitions is None:
        return None
    listed = [partitions] if isinstance(partitions, Mapping) else _arguments.items("partitions", partitions)
    specs = [_arguments.mapping("each of partitions", spec).items() for spec in listed]
    return ";".join(
        ",".join(f"{_sql.literal(key)}={_sql.literal(None if value is None else str(value))}" for key, value in spec)
        for spec in specs
    )
