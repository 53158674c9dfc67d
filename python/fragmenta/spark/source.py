"""A table as a Spark data source."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql.datasource import (
    DataSource,
    DataSourceArrowWriter,
    DataSourceReader,
    Filter,
    InputPartition,
    WriterCommitMessage,
)
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import StructType

from .._sources import WriteOptions, reader
from ..database import connect
from ..errors import AlreadyExistsError, InvalidInputError
from ..snapshot import Snapshot
from ..table import Table
from .filters import translate
from .types import for_spark


def register(spark: SparkSession) -> None:
    """Makes `format("fragmenta")` known to a session, and lets it push filters down."""
    spark.conf.set("spark.sql.python.filterPushdown.enabled", "true")
    spark.dataSource.register(FragmentaDataSource)


class FragmentaDataSource(DataSource):
    """Reads a table by fragment, and writes to one in a single commit.

    The path is the database, and the option `table` the table. A read may have `version`, as a number or a tag,
    `filter`, in SQL, and `pushdown`, which is safe only for a DataFrame that one query reads once.
    A write may have `rows_per_fragment`, and `partition_by` with commas between its columns.
    """

    @classmethod
    def name(cls) -> str:
        """The name to give to `format`."""
        return "fragmenta"

    def schema(self) -> StructType:
        """The table's columns."""
        return from_arrow_schema(_spark_schema(self._snapshot()), prefer_timestamp_ntz=True)

    def reader(self, schema: StructType) -> DataSourceReader:
        """A read of the version that is the latest when the query is planned."""
        snapshot = self._snapshot()
        fragments = [fragment.id for fragment in snapshot.fragments()]
        # Spark sees some columns under other types, in which a comparison may come out otherwise.
        alike = {own.name for own in snapshot.schema if not pa.types.is_temporal(own.type) or own.type == pa.date32()}
        # Spark keeps the reader of a DataFrame's last filtered query, and uses it for other queries too.
        pushdown = self.options.get("pushdown", "false").lower()
        if pushdown not in ("true", "false"):
            raise InvalidInputError(f"the option 'pushdown' must be true or false, not '{pushdown}'")
        comparable = alike if pushdown == "true" else set()
        conditions = [f"({self.options['filter']})"] if "filter" in self.options else []
        return _Reader(self._place(), snapshot.version, fragments, schema.fieldNames(), comparable, conditions)

    def writer(self, schema: StructType, overwrite: bool) -> DataSourceArrowWriter:
        """A write. If the table does not exist, it is first created empty."""
        place = self._place("rows_per_fragment", "partition_by")
        rows, columns = self.options.get("rows_per_fragment"), self.options.get("partition_by")
        options = WriteOptions(
            int(rows) if rows else None,
            partition_by=[name.strip() for name in columns.split(",")] if columns else None,
        )
        fields = [own.with_nullable(True) for own in to_arrow_schema(schema, timezone="UTC")]
        with contextlib.suppress(AlreadyExistsError):
            connect(place.address).create_table(place.table, pa.schema(fields), partition_by=options.partition_by)
        return _Writer(place, options, overwrite)

    def _place(self, *others: str) -> "_Place":
        return _Place.of(self.options, others or ("version", "filter", "pushdown"))

    def _snapshot(self) -> Snapshot:
        version = self.options.get("version")
        return self._place().open().snapshot(int(version) if version and version.isdigit() else version)


@dataclass(frozen=True)
class _Place:
    address: str
    table: str

    @classmethod
    def of(cls, options: Mapping[str, str], others: tuple[str, ...]) -> "_Place":
        known = ("path", "table", *others)
        if unknown := [name for name in options if name.lower() not in known]:
            raise InvalidInputError(f"there is no option '{unknown[0]}' here; there are {', '.join(known)}")
        if "path" not in options or "table" not in options:
            raise InvalidInputError("give the database as the path, and the table as the option 'table'")
        address = options["path"]
        return cls(address if "://" in address else os.path.abspath(address), options["table"])

    def open(self) -> Table:
        return connect(self.address).table(self.table)


def _spark_schema(snapshot: Snapshot) -> pa.Schema:
    return pa.schema([(own.name, for_spark(own.type)) for own in snapshot.schema])


@dataclass
class _Reader(DataSourceReader):
    place: _Place
    version: int
    fragments: list[int]
    columns: list[str]
    comparable: set[str]
    conditions: list[str] = field(default_factory=list)

    def pushFilters(self, filters: list[Filter]) -> Iterable[Filter]:
        translated = [(own, translate(own, self.comparable)) for own in filters]
        self.conditions += [f"({sql})" for _, sql in translated if sql is not None]
        return [own for own, sql in translated if sql is None]

    def partitions(self) -> list[InputPartition]:
        return [InputPartition(fragment) for fragment in self.fragments] or [InputPartition(None)]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        snapshot = self.place.open().snapshot(self.version)
        scan = replace(snapshot.scan(self.columns, " AND ".join(self.conditions) or None), fragment=partition.value)
        schema = pa.schema([(own.name, for_spark(own.type)) for own in scan.schema])
        for batch in scan.to_reader():
            yield batch.cast(schema, safe=False)


@dataclass
class _Staged(WriterCommitMessage):
    rows: bytes | None


@dataclass
class _Writer(DataSourceArrowWriter):
    """The files of a task that fails, or whose job does, are never committed, and a vacuum removes them."""

    place: _Place
    options: WriteOptions
    overwrites: bool

    def write(self, iterator: Iterator[pa.RecordBatch]) -> _Staged:
        first = next(iterator, None)
        if first is None:
            return _Staged(None)
        return _Staged(self.place.open()._writes().stage(reader(itertools.chain([first], iterator)), self.options))

    def commit(self, messages: list[WriterCommitMessage | None]) -> None:
        staged = [own.rows for own in messages if isinstance(own, _Staged) and own.rows is not None]
        self.place.open()._writes().commit_staged(staged, self.overwrites)
