"""Argument checks. Each returns a plain Python value, or raises an `InvalidInputError` that names the argument."""

import decimal
import math
import numbers
import operator
import os
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

from .errors import InvalidInputError

_FLOAT32_MAX = 3.4028235e38


def refuse(name: str, wanted: str, value: object) -> NoReturn:
    raise InvalidInputError(f"{name} must be {wanted}, not {reprlib.repr(value)}")


def is_bool(value: object) -> bool:
    """Whether `value` is Python's bool or NumPy's."""
    return isinstance(value, bool) or (getattr(value, "shape", None) == () and getattr(value, "dtype", None) == "bool")


def flag(name: str, value: object) -> bool:
    return bool(value) if is_bool(value) else refuse(name, "True or False", value)


def whole(name: str, value: Any, least: int = 0, most: int = 2**63 - 1) -> int:
    try:
        number = None if is_bool(value) else operator.index(value)
    except TypeError:
        number = None
    if number is None or not least <= number <= most:
        limit = f" to {most}" if number is not None and number > most else ""
        refuse(name, f"a whole number from {least}{limit}", value)
    return number


def optional_whole(name: str, value: object, least: int = 0, most: int = 2**63 - 1) -> int | None:
    return None if value is None else whole(name, value, least, most)


def finite(name: str, value: Any) -> float:
    is_number = isinstance(value, numbers.Real | decimal.Decimal) and not is_bool(value)
    if not is_number or value != value or abs(value) > _FLOAT32_MAX:
        refuse(name, "a finite number", value)
    return float(value)


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        refuse(name, "a str", value)
    try:
        # For a member of a str enum, this returns its value, whereas `str()` would return its name.
        return value.encode().decode()
    except UnicodeEncodeError:
        refuse(name, "valid Unicode", value)


def path(name: str, value: object) -> str:
    """Accepts a str or a path, and expands `~`."""
    return os.path.expanduser(text(name, os.fspath(value) if isinstance(value, os.PathLike) else value))


def optional_text(name: str, value: object) -> str | None:
    return None if value is None else text(name, value)


def is_list(value: object) -> bool:
    """Returns whether `value` is a list, an array or another iterable of items."""
    is_single = isinstance(value, str | bytes | bytearray | Mapping) or getattr(value, "ndim", 1) == 0
    return isinstance(value, Iterable) and not is_single


def items(name: str, values: Any) -> list[Any]:
    """Returns the items of a list, an array or another iterable, as plain Python values."""
    for method in ("tolist", "to_pylist", "as_py"):
        if hasattr(values, method):
            values = getattr(values, method)()
            break
    if not is_list(values):
        refuse(name, "a list", values)
    return list(values)


def names(name: str, values: object) -> list[str]:
    """Accepts one name or several, and returns a list."""
    return [text(f"each of {name}", value) for value in ([values] if isinstance(values, str) else items(name, values))]


def optional_names(name: str, values: object) -> list[str] | None:
    return None if values is None else names(name, values)


def key(name: str, values: Any) -> list[str]:
    """Accepts the columns of a key, whose order matters."""
    columns = [] if isinstance(values, set | frozenset) else names(name, values)
    return columns or refuse(name, "a column's name or a list of names", values)


def mapping(name: str, value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        # Only the type is shown, since storage options hold credentials.
        raise InvalidInputError(f"{name} must be a dict, not a {type(value).__name__}")
    return {text(f"each key of {name}", key): item for key, item in value.items()}


def vector(name: str, values: object) -> list[float]:
    """Accepts numbers within the range of a 32-bit float."""
    given = items(name, values)
    # Fast path: checking the numbers one by one would cost as much as the search.
    if set(map(type, given)) <= {float} and math.hypot(*given) <= _FLOAT32_MAX:
        return given
    return [finite(f"each item of {name}", value) for value in given]


def version(name: str, value: object) -> int | str:
    """Accepts a version number or a tag."""
    return text(name, value) if isinstance(value, str) else whole(name, value)
