"""Converts NumPy, pandas and Polars columns to Arrow arrays, and Arrow tables to pandas frames."""

import itertools
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pyarrow as pa

from . import _values
from .errors import InvalidInputError

# Returns the schema of the table being written, or None for a new table. It is lazy because it may cost a request.
Target = Callable[[], pa.Schema | None]


def is_a(value: object, package: str, *classes: str) -> bool:
    """Whether `value` is an instance of one of the named classes of `package`, without importing the package.

    A class may be missing while another thread imports the package. Then `value` cannot be an instance of it.
    """
    module = sys.modules.get(package)
    return module is not None and isinstance(value, tuple(getattr(module, name, ()) for name in classes))


def column(name: str, values: Any, target: Target) -> pa.Array | pa.ChunkedArray:
    """Converts an array, a series, or an iterable of Python values to one Arrow column."""
    try:
        typed = _typed(values)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InvalidInputError(f"column '{name}' cannot take these values: {error}") from error
    if typed is not None:
        return typed
    if is_a(values, "pandas", "Series", "Index"):
        values = _values.without_nan(values.tolist())
    elif isinstance(values, str | bytes | Mapping | set | frozenset) or not isinstance(values, Iterable):
        raise InvalidInputError(f"column '{name}' needs a list of values, not a {type(values).__name__}")
    return _values.column(name, list(values), _values.type_of(target(), name))


def _typed(values: Any) -> pa.Array | pa.ChunkedArray | None:
    """Converts values that carry their own data type to Arrow. Returns None for a collection of Python objects."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if is_a(values, "pandas", "Series", "Index", "Categorical"):
        return None if values.dtype == object else pa.array(values, from_pandas=True)
    if is_a(values, "numpy", "ndarray"):
        # pyarrow truncates NumPy strings at their first NUL, and supports only some units of time.
        has_arrow_type = values.dtype.kind in "biuf" or values.dtype.str.endswith(("[s]", "[ms]", "[us]", "[ns]"))
        return pa.array(values) if values.ndim == 1 and (has_arrow_type or values.dtype == "M8[D]") else None
    if is_a(values, "polars", "Series") and values.dtype == sys.modules["polars"].Object:
        # Polars would export the objects' addresses.
        return None
    if hasattr(values, "__arrow_c_array__") or hasattr(values, "__arrow_array__"):
        return pa.array(values)
    return pa.chunked_array(values) if hasattr(values, "__arrow_c_stream__") else None


def table(columns: Iterable[tuple[Any, Any]], target: Target) -> pa.Table:
    """Builds a table from named columns, which must be equally long."""
    names: list[str] = []
    arrays: list[pa.Array | pa.ChunkedArray] = []
    for name, values in columns:
        if not isinstance(name, str):
            raise InvalidInputError(f"a column's name must be a str, not {name!r}")
        names.append(name)
        arrays.append(column(name, values, target))
        if len(arrays[-1]) != len(arrays[0]):
            raise InvalidInputError(
                f"column '{name}' has {len(arrays[-1])} values, and column '{names[0]}' has {len(arrays[0])}"
            )
    return pa.Table.from_arrays(arrays, names)


def from_pandas(frame: Any, target: Target) -> pa.Table:
    """Converts a frame's columns and its index. An unnamed integer index is only row numbers, and is dropped."""
    columns = [(str(name), values) for name, values in frame.items()]
    levels = [frame.index.get_level_values(position) for position in range(frame.index.nlevels)]
    if all(level.name is None and level.inferred_type in ("integer", "empty") for level in levels):
        levels = []
    for position, level in enumerate(levels):
        name = (
            str(level.name)
            if level.name is not None
            else "index"
            if len(levels) == 1
            else f"__index_level_{position}__"
        )
        if level.name is None and target() is not None and _values.type_of(target(), name) is None:
            raise InvalidInputError(
                f"the frame's index holds {level.inferred_type} values, and the table has no column '{name}'; "
                "give the index a column's name, or drop it with reset_index(drop=True)"
            )
        # `set_index(drop=False)` leaves the same values in a column.
        if not any(level.equals(sys.modules["pandas"].Index(values)) for other, values in columns if name == other):
            columns.append((name, level))
    return table(columns, target)


def to_pandas(rows: pa.Table) -> Any:
    """Converts `rows` as pyarrow does, except where that would change values. The column names must be distinct."""
    import pandas

    exact = {}
    for position, (field, values) in enumerate(zip(rows.schema, rows.columns, strict=True)):
        if pa.types.is_integer(field.type) and values.null_count:
            # pyarrow would round these to floats.
            dtype = pandas.api.types.pandas_dtype(str(field.type).replace("uint", "UInt").replace("int", "Int"))
            exact[field.name] = dtype.__from_arrow__(values)
        elif field.type.num_fields and not all(map(_is_plain, _leaves(field.type))):
            exact[field.name] = pandas.Series(values.to_pylist(), dtype=object).array
            rows = rows.set_column(position, field.name, pa.nulls(len(rows)))
    frame = rows.to_pandas(integer_object_nulls=True)
    for name in exact.keys() & set(frame.columns):
        frame[name] = exact[name]
    return frame


def _leaves(kind: pa.DataType) -> list[pa.DataType]:
    return [leaf for position in range(kind.num_fields) for leaf in _leaves(kind.field(position).type)] or [kind]


def _is_plain(leaf: pa.DataType) -> bool:
    """Whether pyarrow converts this type exactly when it is nested. There it drops zones and rejects many types."""
    is_text = leaf in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    return bool(is_text or pa.types.is_integer(leaf) or pa.types.is_floating(leaf) or pa.types.is_boolean(leaf))


def with_distinct_names(rows: pa.Table) -> pa.Table:
    """Renames repeated columns: a second column called `k` becomes `k:1`, and a third `k:2`."""
    given, names = set(rows.column_names), dict[str, None]()
    for name in rows.column_names:
        numbered = (f"{name}:{number}" for number in itertools.count(1))
        names[next(new for new in numbered if new not in given and new not in names) if name in names else name] = None
    return rows if len(given) == len(names) else rows.rename_columns(list(names))
