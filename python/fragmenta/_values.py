"""Converts Python values to an Arrow array that holds exactly those values.

pyarrow infers a type from the first value, and truncates later values to fit. This module chooses the type from all
the values. The engine then converts the array to the column's type, or refuses it. The column's type is used here only
to resolve ambiguities, such as whether a dict is a struct or a map.
"""

import datetime
import decimal
import itertools
import json
import math
import numbers
import reprlib
import sys
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa
from pyarrow import types

from . import _times
from .errors import InvalidInputError

Values = Sequence[Any]

_REFUSALS = (pa.ArrowException, ArithmeticError, RecursionError, TypeError, ValueError)


def column(name: str, values: Values, target: pa.DataType | None) -> pa.Array:
    """Converts `values` for the column `name`. `target` is the column's type, or None if the column is new."""
    try:
        return _array(values, target)
    except _REFUSALS as error:
        raise InvalidInputError(f"column '{name}' cannot take these values: {error}") from error


def parameter(name: str, value: object) -> pa.Array:
    """Converts the value of the parameter `name` to an array of one item."""
    try:
        return _array([value], None)
    except _REFUSALS as error:
        raise InvalidInputError(f"the parameter ${name} cannot take this value: {error}") from error


def type_of(fields: pa.Schema | pa.StructType | None, name: str) -> pa.DataType | None:
    """Returns the type of the field that the engine will match to `name`."""
    alike = [field for field in (() if fields is None else fields) if field.name.lower() == name.lower()]
    return next((field.type for field in alike if field.name == name or len(alike) == 1), None)


def _ndarray() -> Any:
    """Returns `numpy.ndarray`, or None if NumPy is not imported, or another thread is still importing it."""
    return getattr(sys.modules.get("numpy"), "ndarray", None)


def _kind(cls: type) -> str:
    """Returns the kind of value that `cls` is, such as "number". NumPy and pandas are recognised without an import."""
    if cls.__module__.partition(".")[0] in ("numpy", "pandas", "pyarrow") and cls.__name__ in _KINDS_BY_NAME:
        return _KINDS_BY_NAME[cls.__name__]
    if issubclass(cls, _ndarray() or ()):
        return "list"
    return next((kind for classes, kind in _KINDS if issubclass(cls, classes)), cls.__name__)


_KINDS_BY_NAME = {
    "NAType": "missing",
    "NaTType": "missing",
    "MaskedConstant": "missing",
    "bool": "bool",
    "bool_": "bool",
    "datetime64": "date or datetime",
    "timedelta64": "timedelta",
    "MonthDayNano": "interval",
    "Series": "list",
}
_KINDS: list[tuple[Any, str]] = [
    (type(None), "missing"),
    (bool, "bool"),
    (numbers.Real | decimal.Decimal, "number"),
    (str, "str"),
    (bytes | bytearray | memoryview, "bytes"),
    (datetime.date, "date or datetime"),
    (datetime.time, "time"),
    (datetime.timedelta, "timedelta"),
    (uuid.UUID, "UUID"),
    (Mapping, "dict"),
    (list | tuple | range | set | frozenset | pa.Array, "list"),
    (pa.Scalar, "scalar"),
]


def _array(values: Values, target: pa.DataType | None) -> pa.Array:
    if getattr(target, "extension_name", None) == "arrow.json":
        values = [
            json.dumps(value, ensure_ascii=False, allow_nan=False)
            if isinstance(value, dict | list | int | float)
            else value
            for value in without_nan(values)
        ]
    while isinstance(target, pa.DictionaryType | pa.BaseExtensionType):
        target = target.value_type if types.is_dictionary(target) else target.storage_type
    classes = set(map(type, values)) - {type(None)}
    kinds = set(map(_kind, classes))
    if "scalar" in kinds:
        return _array([value.as_py() if isinstance(value, pa.Scalar) else value for value in values], target)
    if "missing" in kinds:
        missing = {cls for cls in classes if _kind(cls) == "missing"}
        return _array([None if type(value) in missing else value for value in values], target)
    # pandas marks a missing value of any type with NaN, which can mean nothing else outside a column of numbers.
    if "number" in kinds and (len(kinds) > 1 or not _takes_numbers(target)) and any(map(_is_nan, values)):
        return _array(without_nan(values), target)
    if kinds == {"UUID", "str"} and target == pa.binary(16):
        return pa.array([None if value is None else str(value) for value in values])
    if isinstance(target, pa.MapType) and kinds and kinds <= {"dict", "list"}:
        return _lists([None if value is None else _entries(value) for value in values], _entry_list(target))
    if len(kinds) > 1:
        raise TypeError(f"they mix {' and '.join(sorted(kinds))}")
    if not kinds:
        return pa.nulls(len(values))
    if (kind := kinds.pop()) not in _BUILDERS:
        raise TypeError(f"a {kind} has no Arrow type")
    return _BUILDERS[kind](values, target)


def _takes_numbers(target: pa.DataType | None) -> bool:
    return target is None or types.is_floating(target) or types.is_integer(target) or types.is_decimal(target)


def _is_nan(value: object) -> bool:
    return isinstance(value, numbers.Real | decimal.Decimal) and value != value


def without_nan(values: Values) -> list[Any]:
    """Replaces each NaN with None."""
    return [None if _is_nan(value) else value for value in values]


def _inferred(values: Values, target: pa.DataType | None) -> pa.Array:
    """Uses pyarrow's own inference, for the kinds of value that it never truncates."""
    array = pa.array(values)
    if isinstance(array, pa.ChunkedArray):
        return pa.array(values, pa.large_string() if types.is_string(array.type) else pa.large_binary())
    return array


def _numbers(values: Values, target: pa.DataType | None) -> pa.Array:
    classes = set(map(type, values)) - {type(None)}
    if len(classes) == 1 and classes != {decimal.Decimal}:
        try:
            return pa.array(values)
        except (OverflowError, pa.ArrowException):
            pass
    if all(issubclass(cls, numbers.Integral) for cls in classes):
        values = [None if value is None else int(value) for value in values]
        known = [value for value in values if value is not None]
        for kind, least, end in (pa.int64(), -(2**63), 2**63), (pa.uint64(), 0, 2**64):
            if least <= min(known) and max(known) < end:
                return pa.array(values, kind)
    if target is None:
        as_floats = decimal.Decimal not in classes and not all(issubclass(cls, numbers.Integral) for cls in classes)
    else:
        as_floats = types.is_floating(target)
    convert = _float if as_floats else _decimal
    return pa.array([None if value is None else convert(value) for value in values])


def _float(value: Any) -> float:
    if isinstance(value, float):
        return value
    near = float(value)
    if isinstance(value, numbers.Integral):
        value = int(value)
    if math.isnan(near) or near == value or (math.isfinite(near) and _decimal(near) == value):
        return near
    raise ValueError(f"a float cannot hold {value}")


def _decimal(value: Any) -> decimal.Decimal:
    """Converts a number to a decimal. A float becomes the digits that it prints as, which matches the engine."""
    if isinstance(value, numbers.Integral):
        return decimal.Decimal(int(value))
    if not isinstance(value, decimal.Decimal):
        value = _float(value)
        value = decimal.Decimal(value if value.is_integer() else repr(float(value)))
    if not value.is_finite():
        raise ValueError(f"a decimal or an integer cannot hold {value}")
    return decimal.Decimal(value)


def _uuids(values: Values, target: pa.DataType | None) -> pa.Array:
    array = pa.array([None if value is None else value.bytes for value in values], pa.binary(16))
    return pa.ExtensionArray.from_storage(pa.uuid(), array) if hasattr(pa, "uuid") else array


def _mask(values: Values) -> pa.Array:
    return pa.array([value is None for value in values], pa.bool_())


def _lists(values: Values, target: pa.DataType | None) -> pa.Array:
    known = [value for value in values if value is not None]
    ndarray = _ndarray()
    is_numeric = (type(value) is ndarray and value.ndim == 1 and value.dtype.kind in "fiu" for value in known)
    if all(is_numeric) and len({value.dtype for value in known}) == 1:
        items = pa.array(sys.modules["numpy"].concatenate(known))
    else:
        items = _array(list(itertools.chain.from_iterable(known)), getattr(target, "value_type", None))
    offsets = itertools.accumulate((0 if value is None else len(value) for value in values), initial=0)
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), items, mask=_mask(values))


def _entries(value: Any) -> list[Any]:
    """Returns the entries of a map that is given as a dict, as pairs, or as dicts of `key` and `value`."""
    entries = []
    for entry in value.items() if isinstance(value, Mapping) else value:
        if isinstance(entry, tuple | list) and len(entry) == 2:
            entries.append({"key": entry[0], "value": entry[1]})
        elif isinstance(entry, Mapping) and entry.keys() == {"key", "value"}:
            entries.append({"key": entry["key"], "value": entry["value"]})
        else:
            raise TypeError(f"{reprlib.repr(entry)} is not a pair of a key and a value")
    return entries


def _entry_list(target: pa.MapType) -> pa.DataType:
    return pa.list_(pa.struct({"key": target.key_type, "value": target.item_type}))


def _structs(values: Values, target: pa.DataType | None) -> pa.Array:
    names = list(dict.fromkeys(itertools.chain.from_iterable(value for value in values if value is not None)))
    if not names:
        return pa.array([None if value is None else {} for value in values], pa.struct([]))
    if not all(isinstance(name, str) for name in names):
        raise TypeError("a dict whose keys are not all str fits only a MAP column")
    fields = target if isinstance(target, pa.StructType) else None
    children = [
        _array([None if value is None else value.get(name) for value in values], type_of(fields, name))
        for name in names
    ]
    return pa.StructArray.from_arrays(children, names, mask=_mask(values))


_BUILDERS: dict[str, Callable[[Values, pa.DataType | None], pa.Array]] = {
    "bool": _inferred,
    "str": _inferred,
    "bytes": _inferred,
    "interval": _inferred,
    "number": _numbers,
    "date or datetime": _times.timestamps,
    "time": _times.times,
    "timedelta": _times.durations,
    "UUID": _uuids,
    "list": _lists,
    "dict": _structs,
}
