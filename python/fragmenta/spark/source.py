"""A table as a Spark data source."""

from pyspark.sql import SparkSession
from pyspark.sql.datasource import DataSource, DataSourceArrowWriter, DataSourceReader
from pyspark.sql.types import StructType

from ..errors import FragmentaError
from .reader import Reader
from .writer import Writer


def register(spark: SparkSession) -> None:
    """Registers `format("fragmenta")` with a session."""
    spark.dataSource.register(FragmentaDataSource)


class FragmentaDataSource(DataSource):
    """Reads one version of a table by fragment, and writes to a table in a single commit.

    The path is the database, and the option `table` the table. A read may have `version`, as a number or a tag,
    `filter`, in SQL, and the filter's `params`, in JSON. A write may have `rows_per_fragment`, `partition_by` with
    commas between its columns, and `partitionOverwriteMode`.
    """

    def __init__(self, options: dict[str, str]) -> None:
        # Spark makes one source for a DataFrame, and a copy of it for each query, so the version is chosen here.
        # Spark has not said yet whether it will read or write, so an error is kept, and raised only on a read.
        super().__init__(options)
        self._reader: Reader | FragmentaError
        try:
            self._reader = Reader.of(options)
        except FragmentaError as error:
            self._reader = error

    @classmethod
    def name(cls) -> str:
        """Returns the name to pass to `format`."""
        return "fragmenta"

    def schema(self) -> StructType:
        """Returns the table's schema."""
        return self._read().spark_schema()

    def reader(self, schema: StructType) -> DataSourceReader:
        """Returns a reader of these columns."""
        return self._read().select(schema)

    def writer(self, schema: StructType, overwrite: bool) -> DataSourceArrowWriter:
        """Returns a writer. A table that does not exist appears, with its rows, when the write succeeds."""
        return Writer.of(self.options, schema, overwrite)

    def _read(self) -> Reader:
        if isinstance(self._reader, FragmentaError):
            raise self._reader
        return self._reader
