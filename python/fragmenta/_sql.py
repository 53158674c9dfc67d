"""Formats names and values as SQL."""

import datetime
import decimal
import numbers
import os
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from . import _arguments, _native
from .errors import InvalidInputError

Name = tuple[str, str]


@dataclass(frozen=True)
class Predicate:
    """A SQL condition, and a value for each of its `?`."""

    text: str
    values: list[Any]


def join(predicates: Iterable[Predicate], operator: str) -> Predicate | None:
    """Joins `predicates` with AND or OR. Returns None if there are none."""
    parts = list(predicates)
    text = f" {operator} ".join(f"({part.text})" for part in parts)
    return Predicate(text, [value for part in parts for value in part.values]) if parts else None


def column_test(column: str, test: str, *values: object) -> Predicate:
    """Returns a predicate such as `column = ?`, where `test` is the SQL after the column."""
    return Predicate(f"{identifier(column)} {test}", list(values))


def split(name: object) -> Name:
    """Returns (namespace, table) from a pair, or from `table`, `namespace.table` or `catalog.namespace.table`."""
    if isinstance(name, tuple) and len(name) == 2:
        return _arguments.text("a namespace", name[0]), _arguments.text("a table's name", name[1])
    return _native.split_name(_arguments.text("a table's name", name))


def identifier(*parts: object) -> str:
    return ".".join('"' + _arguments.text("a name", part).replace('"', '""') + '"' for part in parts)


def snippet(name: str, text: object) -> str:
    """Checks that a user's SQL snippet, such as a filter, cannot break out of its place in a statement."""
    checked = _arguments.text(name, text)
    _native.check_snippet(name, checked)
    # The line break ends any trailing `--` comment.
    return checked + "\n"


def literal(value: object) -> str:
    match value:
        case None:
            return "NULL"
        case bool() | int():
            return str(value)
        case str():
            return "'" + value.replace("'", "''") + "'"
        case float():
            return f"CAST('{float(value)}' AS DOUBLE)"
        case decimal.Decimal() if value.is_finite():
            whole, _, fraction = f"{value:f}".lstrip("-").partition(".")
            digits = max(1, len(whole.lstrip("0") + fraction))
            return f"CAST('{value:f}' AS DECIMAL({digits}, {len(fraction)}))"
        case bytes():
            return f"X'{value.hex()}'"
        case uuid.UUID():
            return f"'{value}'"
        case datetime.datetime() if value.tzinfo is None:
            return f"TIMESTAMP '{value.isoformat()}'"
        case datetime.datetime():
            return f"TIMESTAMPTZ '{value.astimezone(datetime.timezone.utc).isoformat()}'"
        case datetime.date():
            return f"DATE '{value.isoformat()}'"
        case list():
            return f"[{', '.join(map(literal, value))}]"
    raise InvalidInputError(f"{value!r} has no SQL literal; give a SQL expression as a str")


def options(name: str, given: object) -> dict[str, str]:
    """Checks a dict of options or properties, and converts each value to text."""
    return {key: _option(key, value) for key, value in _arguments.mapping(name, given).items()}


def repeated_options(given: Mapping[str, object]) -> list[tuple[str, str]]:
    """Converts options to text. A list repeats its option for each item, and a dict for each `key=value`."""
    pairs = []
    for name, value in given.items():
        if isinstance(value, Mapping):
            value = [f"{key}={item}" for key, item in options(name, value).items()]
        pairs += [(name, _option(name, item)) for item in (value if isinstance(value, list | tuple) else [value])]
    return pairs


def _option(name: str, value: object) -> str:
    if isinstance(value, str | os.PathLike):
        return _arguments.text(f"'{name}'", os.fspath(value))
    if _arguments.is_bool(value) or isinstance(value, numbers.Number | datetime.date | uuid.UUID):
        return str(value)
    raise InvalidInputError(f"'{name}' must be a str, a number or a bool, not a {type(value).__name__}")


def pairs(given: Mapping[str, object]) -> str:
    return ", ".join(f"{literal(name)} = {literal(value)}" for name, value in options("properties", given).items())


def with_options(given: Mapping[str, object]) -> str:
    return f" WITH ({pairs(given)})" if given else ""


def where(condition: str | None) -> str:
    return "" if condition is None else f" WHERE ({snippet('filter', condition)})"
