"""Converts the dates and times of Python, pandas and NumPy to Arrow arrays, keeping nanoseconds and time zones."""

import datetime
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)
_SECOND = 10**9
_UNIT_NANOS = {
    "W": 604_800 * _SECOND,
    "D": 86_400 * _SECOND,
    "h": 3600 * _SECOND,
    "m": 60 * _SECOND,
    "s": _SECOND,
    "ms": 10**6,
    "us": 1000,
    "ns": 1,
}


def nanos(value: Any) -> int | None:
    """Returns the nanoseconds in a duration, or from 1970 to a date or a datetime. Returns None for NumPy's NaT."""
    # `asm8` is the NumPy value of a pandas Timestamp or Timedelta.
    value = getattr(value, "asm8", value)
    if isinstance(value, datetime.timedelta):
        return value // _MICROSECOND * 1000
    if isinstance(value, datetime.datetime):
        return nanos(value.replace(tzinfo=None) - _EPOCH - (value.utcoffset() or datetime.timedelta()))
    if isinstance(value, datetime.date):
        return nanos(value - _EPOCH.date())
    if value != value:
        return None
    import numpy

    unit, count = numpy.datetime_data(value.dtype)
    if unit in ("Y", "M") and value.dtype.kind == "M":
        return nanos(value.astype("datetime64[D]"))
    if unit not in _UNIT_NANOS:
        raise ValueError(f"{value!r} has a unit that Arrow lacks")
    return int(value.astype("int64")) * count * _UNIT_NANOS[unit]


def _counts(values: Sequence[Any]) -> tuple[list[int | None], str]:
    """Returns the values as integers, and their unit: microseconds, or nanoseconds if any value needs them."""
    counts = [None if value is None else nanos(value) for value in values]
    if any(count and count % 1000 for count in counts):
        return counts, "ns"
    return [count and count // 1000 for count in counts], "us"


def durations(values: Sequence[Any], target: pa.DataType | None) -> pa.Array:
    counts, unit = _counts(values)
    return pa.array(counts, pa.duration(unit))


def times(values: Sequence[Any], target: pa.DataType | None) -> pa.Array:
    if any(value is not None and value.tzinfo is not None for value in values):
        raise ValueError("a time of day cannot keep a time zone")
    return pa.array(values, pa.time64("us"))


def timestamps(values: Sequence[Any], target: pa.DataType | None) -> pa.Array:
    """Converts dates and datetimes. If the two are mixed, each date becomes a timestamp at midnight."""
    classes = set(map(type, values)) - {type(None)}
    if classes == {datetime.date}:
        return pa.array(values, pa.date32())
    if classes == {datetime.datetime} and not any(value and value.tzinfo for value in values):
        return pa.array(values, pa.timestamp("us"))
    counts, unit = _counts(values)
    known = [value for value, count in zip(values, counts, strict=True) if count is not None]
    return pa.array(counts, pa.timestamp(unit, _zone(known, target)))


def _zone(values: list[Any], target: pa.DataType | None) -> Any:
    """Returns the time zone for an array of `values`. That is UTC if they are in different zones."""
    aware = [value for value in values if getattr(value, "tzinfo", None) is not None]
    if not aware:
        return None
    if len(aware) < len(values):
        raise ValueError("they mix times that have a time zone with times that have none")
    if target is None:
        return aware[0].tzinfo if all(value.tzinfo == aware[0].tzinfo for value in aware) else "UTC"
    # The array's type cannot carry each value's offset to the engine, so this is checked here.
    is_naive = pa.types.is_temporal(target) and getattr(target, "tz", None) is None
    if is_naive and (shifted := next((value for value in aware if value.utcoffset()), None)) is not None:
        raise ValueError(f"it has no time zone, and {shifted} has one; convert it to UTC or remove its zone")
    return "UTC"
