"""Maps between Arrow's types and Spark's."""

import pyarrow as pa
from pyarrow import types
from pyspark.errors import PySparkTypeError
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_schema
from pyspark.sql.types import StructField, StructType

from ..errors import UnsupportedError

_WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
}


def spark_field(field: pa.Field) -> StructField:
    """Converts a table's column to a Spark field."""
    try:
        return StructField(field.name, from_arrow_type(for_spark(field.type), prefer_timestamp_ntz=True))
    except (PySparkTypeError, ValueError):
        raise UnsupportedError(
            f"Spark has no type for column '{field.name}' of type {field.type}; give a schema without it"
        ) from None


def arrow_field(field: StructField) -> pa.Field:
    """Converts a Spark field to a column of a new table."""
    try:
        return to_arrow_schema(StructType([field]), timezone="UTC").field(0)
    except PySparkTypeError:
        raise UnsupportedError(
            f"column '{field.name}': the type {field.dataType.simpleString()} is not supported"
        ) from None


def for_spark(given: pa.DataType) -> pa.DataType:
    """Returns the Arrow type nearest to `given` that Spark supports. Timestamps and durations are in microseconds."""
    if isinstance(given, pa.BaseExtensionType):
        return for_spark(given.storage_type)
    if types.is_decimal(given):
        return pa.decimal128(given.precision, given.scale)
    if types.is_time(given):
        return pa.time64("ns")
    if types.is_dictionary(given):
        return for_spark(given.value_type)
    if types.is_timestamp(given):
        return pa.timestamp("us", given.tz and "UTC")
    if types.is_duration(given):
        return pa.duration("us")
    if types.is_fixed_size_binary(given):
        return pa.binary()
    if types.is_map(given):
        return pa.map_(for_spark(given.key_type), for_spark(given.item_type))
    if types.is_struct(given):
        return pa.struct([(field.name, for_spark(field.type)) for field in given])
    if hasattr(given, "value_type"):
        return pa.list_(for_spark(given.value_type))
    return _WIDER.get(given, given)
