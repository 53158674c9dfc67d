"""Maps between Arrow's types and Spark's."""

import contextlib

import pyarrow as pa
from pyspark.errors import PySparkTypeError
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_schema
from pyspark.sql.types import StructField, StructType

from .._native import portable
from ..errors import UnsupportedError


def spark_field(field: pa.Field) -> StructField:
    """Converts a table's column to a Spark field."""
    kind = portable(field.type)
    # PySpark would take a decimal of any width, and fail later without the column's name.
    if "decimal256(" not in str(kind):
        with contextlib.suppress(PySparkTypeError):
            return StructField(field.name, from_arrow_type(kind, prefer_timestamp_ntz=True))
    raise UnsupportedError(
        f"Spark has no type for column '{field.name}' of type {field.type}; give a schema without it"
    )


def arrow_field(field: StructField) -> pa.Field:
    """Converts a Spark field to a column of a new table."""
    try:
        return to_arrow_schema(StructType([field]), timezone="UTC").field(0)
    except PySparkTypeError:
        raise UnsupportedError(
            f"column '{field.name}': the type {field.dataType.simpleString()} is not supported"
        ) from None
