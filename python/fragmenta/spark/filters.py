"""From Spark's filters to SQL that means the same."""

import datetime
import decimal

from pyspark.sql import datasource as spark

from .._sql import identifier, literal

_OPERATORS = {
    spark.EqualTo: "=",
    spark.EqualNullSafe: "IS NOT DISTINCT FROM",
    spark.GreaterThan: ">",
    spark.GreaterThanOrEqual: ">=",
    spark.LessThan: "<",
    spark.LessThanOrEqual: "<=",
}
_FUNCTIONS = {
    spark.StringStartsWith: "starts_with",
    spark.StringEndsWith: "ends_with",
    spark.StringContains: "contains",
}


def translate(filter: spark.Filter, columns: set[str]) -> str | None:
    """The SQL for a filter on one of `columns`, or None if it is left to Spark."""
    if isinstance(filter, spark.Not):
        inner = translate(filter.child, columns)
        return inner and f"NOT ({inner})"
    path: tuple[str, ...] = getattr(filter, "attribute", ())
    if len(path) != 1 or path[0] not in columns:
        return None
    column, value = identifier(path[0]), getattr(filter, "value", None)
    if isinstance(filter, spark.IsNull | spark.IsNotNull):
        return f"{column} IS {'NOT ' * isinstance(filter, spark.IsNotNull)}NULL"
    values = filter.value if isinstance(filter, spark.In) else (value,)
    if not values or not all(map(_is_plain, values)):
        return None
    if isinstance(filter, spark.In):
        return f"{column} IN ({', '.join(map(literal, values))})"
    if type(filter) in _FUNCTIONS:
        return f"{_FUNCTIONS[type(filter)]}({column}, {literal(value)})"
    return f"{column} {_OPERATORS[type(filter)]} {literal(value)}" if type(filter) in _OPERATORS else None


def _is_plain(value: object) -> bool:
    """A time is not, since the zone that it comes in is the worker's."""
    return isinstance(value, int | float | str | decimal.Decimal | datetime.date) and not isinstance(
        value, datetime.datetime
    )
