"""Reading a table into Spark."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import pyarrow as pa
from pyspark.sql.datasource import DataSourceReader, InputPartition
from pyspark.sql.types import StructType

from .. import _native
from .._parameters import Params
from ..errors import InvalidInputError, NotFoundError
from ..scan import Scan
from ..snapshot import Snapshot
from .location import TableLocation
from .types import spark_field


@dataclass(frozen=True)
class Reader(DataSourceReader):
    """A read of one version, with a partition for each fragment.

    Filters are not pushed down, because Spark would keep them with the DataFrame and apply them to later queries too.
    """

    location: TableLocation
    table_id: int
    version: int
    filter: str | None
    params: Params
    columns: list[str] | None = None

    @classmethod
    def of(cls, options: Mapping[str, str]) -> "Reader":
        """Creates a reader of the version that `options` name, or else of the latest version."""
        location = TableLocation.of(options, "version", "filter", "params")
        at = options.get("version")
        snapshot = location.table().snapshot(int(at) if at and at.isdecimal() else at)
        try:
            params = json.loads(options.get("params", "null"))
        except ValueError as error:
            raise InvalidInputError(f"params must be a JSON array or object: {error}") from None
        return cls(location, snapshot._read().table_id(), snapshot.version, options.get("filter"), params)

    def spark_schema(self) -> StructType:
        """Returns the schema, in Spark's types."""
        return StructType([spark_field(field) for field in self._scan().schema])

    def select(self, schema: StructType) -> "Reader":
        """Returns a reader of the columns in `schema`. A user may have written it, so its types are checked."""
        selected = replace(self, columns=schema.fieldNames())
        for given, found in zip(schema, selected.spark_schema(), strict=True):
            if (wanted := given.dataType.simpleString()) != (actual := found.dataType.simpleString()):
                raise InvalidInputError(
                    f"column '{found.name}' has the type {actual}, not {wanted}; cast it after the read"
                )
        return selected

    def partitions(self) -> list[InputPartition]:
        """Returns one partition for each fragment, or a single partition for an empty table."""
        return [InputPartition(fragment.id) for fragment in self._snapshot().fragments()] or [InputPartition(None)]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        """Yields the fragment's rows. A value that Spark's type cannot hold fails the read."""
        for batch in replace(self._scan(), fragment=partition.value).to_reader():
            fields = [pa.field(field.name, _native.portable(field.type)) for field in batch.schema]
            try:
                columns = list(map(_native.convert, batch.columns, fields))
            except InvalidInputError as error:
                raise InvalidInputError(f"in Spark, {error}") from None
            yield pa.RecordBatch.from_arrays(columns, self.columns)

    def _scan(self) -> Scan:
        return self._snapshot().scan(self.columns, self.filter, params=self.params)

    def _snapshot(self) -> Snapshot:
        table = self.location.table()
        if table._read().table_id() != self.table_id:
            raise NotFoundError(f"table '{table.name}' was replaced after the DataFrame was made; load it again")
        return table.snapshot(self.version)
