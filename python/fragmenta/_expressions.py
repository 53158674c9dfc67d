"""Translates a pyarrow filter to SQL that the indexes can serve.

The SQL may keep rows that the filter would not, but never drops one that it would keep. So whatever has no safe
translation is left out, and the caller applies the filter to the rows that it has read.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import pyarrow as pa

from . import _native
from ._sql import Predicate, column_test, identifier, join

_OPERATORS = {"equal": "=", "not_equal": "<>", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}


@dataclass(frozen=True)
class Column:
    """A column, or with more `parts` a field of it."""

    parts: list[str]


@dataclass(frozen=True)
class Call:
    """A call of one of Arrow's functions."""

    function: str
    arguments: list["Node"]
    options: pa.StructScalar | None


Node: TypeAlias = Column | Call | pa.Scalar


def parse(expression: Any) -> Node | None:
    """Returns the tree of a `pyarrow.compute.Expression`, or None if pyarrow cannot serialise it.

    Only a pickle exposes the tree. It is an IPC file, whose metadata has the nodes and whose columns have the literals.
    """
    try:
        _, (file,) = expression.__reduce__()
    except pa.ArrowException:
        return None
    literals = pa.ipc.open_file(file).get_batch(0)
    entries: Iterator[tuple[str, str]] = iter(_native.ipc_metadata(file.to_pybytes()) or [])

    def node(kind: str, value: str) -> Node:
        if kind == "literal":
            return literals.column(int(value))[0]
        if kind == "field_ref":
            return Column([value])
        if kind == "nested_field_ref":
            return Column([next(entries)[1] for _ in range(int(value))])
        arguments, options = [], None
        while (entry := next(entries))[0] != "end":
            if entry[0] == "options":
                options = literals.column(int(entry[1]))[0]
            else:
                arguments.append(node(*entry))
        return Call(value, arguments, options)

    return node(*next(entries))


def columns_in(node: Node) -> set[str]:
    """Returns the names of the columns that `node` reads."""
    if isinstance(node, Call):
        return set().union(*map(columns_in, node.arguments))
    return {node.parts[0]} if isinstance(node, Column) else set()


def condition(node: Node, schema: pa.Schema) -> Predicate | None:
    """Returns a condition that holds wherever `node` is true, or None if there is no useful one."""
    match node:
        case Call("and" | "and_kleene" | "or" | "or_kleene" as function, arguments):
            word = function.removesuffix("_kleene")
            known = [part for argument in arguments if (part := condition(argument, schema))]
            if word == "and" or len(known) == len(arguments):
                return join(known, word)
        # DuckDB writes an IN list like this.
        case Call("if_else", [_, then, pa.Scalar() as otherwise]) if not otherwise.is_valid:
            return condition(then, schema)
        case Column([name]) if schema.field(name).type == pa.bool_():
            return Predicate(identifier(name), [])
        case Call("is_valid", [Column([name])]) | Call("invert", [Call("is_null", [Column([name])])]):
            return column_test(name, "IS NOT NULL")
        case Call("is_null", [Column([name])], options) if options is None or not options["nan_is_null"].as_py():
            return column_test(name, "IS NULL")
        case Call("is_in", [Column([name])], options) if options is not None:
            values = _as_column_type(options["value_set"].values, schema.field(name))
            if values is not None and len(values) > 0:
                return column_test(name, "= ANY(?)", values)
        case Call(function, [Column([name]), pa.Scalar() as value]) if function in _OPERATORS:
            if (values := _as_column_type(pa.repeat(value, 1), schema.field(name))) is not None:
                return column_test(name, f"{_OPERATORS[function]} ?", values[0])
        case Call(function, [pa.Scalar() as value, Column([name])]) if function in _OPERATORS:
            if (values := _as_column_type(pa.repeat(value, 1), schema.field(name))) is not None:
                return Predicate(f"? {_OPERATORS[function]} {identifier(name)}", [values[0]])
    return None


def _as_column_type(values: pa.Array, field: pa.Field) -> pa.Array | None:
    """Casts `values` to the column's type, unless one is NULL or NaN, or would change."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if values.null_count or pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        return None
    # Arrow compares an integer with a float as floats, which may round the integer.
    if pa.types.is_floating(values.type) and not pa.types.is_floating(kind):
        return None
    try:
        cast = values.cast(kind)
        return cast if cast.cast(values.type).equals(values) else None
    except pa.ArrowException:
        return None
