"""Seeded random columns of every type that a table holds."""

import decimal
import math
import struct

import pyarrow as pa

UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
INTEGERS = [pa.type_for_alias(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
LEAVES = [
    *INTEGERS,
    *map(pa.type_for_alias, ["bool", "float16", "float32", "float64", "date32", "date64"]),
    *map(pa.type_for_alias, ["time32[s]", "time32[ms]", "time64[us]", "time64[ns]"]),
    *(pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int32(), pa.string())),
    *(pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(3), pa.uuid()),
    *(pa.decimal32(9, 2), pa.decimal64(18, 0), pa.decimal128(38, 18), pa.decimal256(76, 40)),
    *(pa.timestamp(unit, zone) for unit in UNITS for zone in (None, "UTC", "Europe/Oslo")),
    *map(pa.duration, UNITS),
]


def data_type(random, leaves=LEAVES, depth=2):
    if depth == 0 or random.random() < 0.5:
        return random.choice(leaves)
    item = data_type(random, leaves, depth - 1)
    other = data_type(random, leaves, depth - 1)
    key = random.choice([pa.string(), pa.int32()])
    lists = [pa.list_(item), pa.large_list(item), pa.list_(item, 2)]
    return random.choice([*lists, pa.map_(key, item), pa.struct({"a": item, "b": other})])


def array(random, kind, count):
    """Values of `kind`, among them its extremes and NULLs. A NULL struct or list hides other values."""
    nulls = [random.random() < 0.2 for _ in range(count)]
    mask = pa.array(nulls, pa.bool_())
    if pa.types.is_struct(kind):
        children = [array(random, field.type, count) for field in kind]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=mask)
    if pa.types.is_fixed_size_list(kind):
        return pa.FixedSizeListArray.from_arrays(array(random, kind.value_type, count * 2), type=kind, mask=mask)
    if pa.types.is_nested(kind):
        offsets = [0]
        for _ in range(count):
            offsets.append(offsets[-1] + random.randrange(3))
        if pa.types.is_map(kind):
            keys = pa.array(range(offsets[-1]), pa.int32()).cast(kind.key_type)
            return pa.MapArray.from_arrays(offsets, keys, array(random, kind.item_type, offsets[-1]), mask=mask)
        build = pa.LargeListArray if pa.types.is_large_list(kind) else pa.ListArray
        return build.from_arrays(offsets, array(random, kind.value_type, offsets[-1]), mask=mask)
    if kind == pa.uuid():
        return pa.ExtensionArray.from_storage(kind, array(random, pa.binary(16), count))
    return pa.array([None if is_null else value(random, kind) for is_null in nulls], kind)


def value(random, kind):
    def between(least, most):
        return random.choice([least, most, random.randint(least, most), random.randint(max(least, -9), 9)])

    types = pa.types
    if types.is_boolean(kind):
        return random.random() < 0.5
    if types.is_integer(kind):
        least = 0 if types.is_unsigned_integer(kind) else -(2 ** (kind.bit_width - 1))
        return between(least, least + 2**kind.bit_width - 1)
    if types.is_floating(kind):
        (anything,) = struct.unpack({16: "e", 32: "f", 64: "d"}[kind.bit_width], random.randbytes(kind.byte_width))
        return random.choice([anything, anything, -0.0, math.inf, math.nan, 1.0])
    if types.is_decimal(kind):
        return decimal.Decimal(f"{between(1 - 10**kind.precision, 10**kind.precision - 1)}E-{kind.scale}")
    if types.is_date(kind):
        return between(-719_162, 2_932_896) * (86_400_000 if types.is_date64(kind) else 1)
    if types.is_time(kind):
        # Python's times end at microseconds.
        return between(0, 86_400 * min(UNITS[kind.unit], 10**6) - 1) * (1000 if kind.unit == "ns" else 1)
    if types.is_timestamp(kind) or types.is_duration(kind):
        # From 1906 to 2033 in nanoseconds, and else to the year 9892.
        return between(-2 * 10**9 * UNITS[kind.unit], (2 if kind.unit == "ns" else 250) * 10**9 * UNITS[kind.unit] - 1)
    if types.is_fixed_size_binary(kind):
        return random.randbytes(kind.byte_width)
    text = random.choice(["", "a\0", "it's", "北京", "NaN", "=1+1", "longer than twelve bytes"])
    return text.encode() + b"\xff" if "binary" in str(kind) else text


def table(random, kinds, count=12):
    """The column `id` and one of each kind, as slices of longer arrays."""
    columns = {f"c{at}": array(random, kind, count + 2).slice(1, count) for at, kind in enumerate(kinds)}
    return pa.table({"id": range(count), **columns})
