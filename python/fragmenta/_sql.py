"""Spelling names and values in SQL."""

import datetime
import decimal
from collections.abc import Iterable, Mapping

from .errors import InvalidInputError

Name = tuple[str, str]


def split(name: str | Name) -> Name:
    """The namespace and the table in `table`, `namespace.table` or `catalog.namespace.table`."""
    if not isinstance(name, str):
        return name
    *_, namespace, table = ["db", *name.split(".")]
    return namespace, table


def identifier(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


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
            return f"{value:f}"
        case datetime.date() if not isinstance(value, datetime.datetime):
            return f"DATE '{value.isoformat()}'"
    raise InvalidInputError(f"{value!r} cannot be written in SQL")


def vector(numbers: Iterable[float]) -> str:
    return "[" + ", ".join(repr(float(number)) for number in numbers) + "]"


def pairs(options: Mapping[str, object]) -> str:
    return ", ".join(f"{literal(name)} = {literal(str(value))}" for name, value in options.items())


def with_options(options: Mapping[str, object]) -> str:
    return f" WITH ({pairs(options)})" if options else ""


def where(condition: str | None) -> str:
    return "" if condition is None else f" WHERE ({condition}\n)"


def listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
