"""The Arrow types that Spark has."""

import pyarrow as pa
from pyarrow import types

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


def for_spark(given: pa.DataType) -> pa.DataType:
    """The nearest to `given`. Times keep microseconds."""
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
