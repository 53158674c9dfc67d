"""Converts the values of a statement's or a filter's parameters to Arrow."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from . import _arguments, _frames, _native, _values
from ._sources import validate
from .errors import InvalidInputError

Params = Sequence[Any] | Mapping[str, Any] | None


def convert(params: object) -> _native.Parameters | None:
    """Accepts a list or a tuple for `$1` and `?`, or a dict for `$name`."""
    if params is None:
        return None
    if isinstance(params, Mapping):
        named = _arguments.mapping("params", params).items()
        return _native.Parameters([(name, _array(name, value)) for name, value in named])
    if not isinstance(params, list | tuple):
        raise InvalidInputError(f"params must be a list, a tuple or a dict, not a {type(params).__name__}")
    return _native.Parameters([_array(str(number), value) for number, value in enumerate(params, 1)])


def of_filter(filter: object, params: object) -> _native.Parameters | None:
    """Like `convert`, for a call whose only SQL is an optional filter."""
    converted = convert(params)
    if filter is None and params:
        raise InvalidInputError("params has values, but there is no filter to use them")
    return converted


def _array(name: str, value: Any) -> pa.Array:
    """Returns an array whose only item is `value`."""
    if isinstance(value, pa.Scalar):
        array = pa.array([value], value.type) if value.is_valid else pa.nulls(1, value.type)
    elif isinstance(value, pa.Array | pa.ChunkedArray):
        items = value.combine_chunks() if isinstance(value, pa.ChunkedArray) else value
        array = pa.ListArray.from_arrays([0, len(items)], items)
    else:
        is_boxed = _frames.is_a(value, "numpy", "ndarray") and value.ndim == 0
        array = _values.parameter(name, value[()] if is_boxed else value)
    validate(f"${name}", array)
    # An aware datetime is an instant. The session's time zone decides its date and its text.
    if pa.types.is_timestamp(array.type) and array.type.tz is not None:
        return array.cast(pa.timestamp(array.type.unit, "UTC"))
    return array
