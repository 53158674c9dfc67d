"""Shows rows in a notebook. Every name and value is escaped."""

import html

import pyarrow as pa

ROWS = 20
_CHARACTERS = 200
_ITEMS = 8


def table(rows: pa.Table, total: int, limit: int = ROWS, title: str = "") -> str:
    """Returns the first `limit` of `rows`, which are the start of `total` rows."""
    head = "".join(f"<th>{_escaped(field.name)}<br><small>{_escaped(field.type)}</small></th>" for field in rows.schema)
    shown = rows.slice(0, limit)
    body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in zip(*shown.columns, strict=True))
    count = f"{len(shown)} of " * (len(shown) < total) + f"{total:,} row" + "s" * (total != 1)
    caption = f"<caption>{_escaped(title)}{count}</caption>"
    # The classes keep a notebook from reading `$` in a value as mathematics.
    start = '<table class="tex2jax_ignore mathjax_ignore">'
    return f"{start}{caption}<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _cell(value: pa.Scalar) -> str:
    if not value.is_valid:
        return "<td><i>NULL</i></td>"
    if isinstance(value, pa.ListScalar) and len(value) > _ITEMS:
        return f"<td>[{_escaped(', '.join(map(_text, value.values[:3])))}, … {len(value)} items]</td>"
    return f"<td>{_escaped(_text(value))}</td>"


def _text(value: pa.Scalar) -> str:
    # Arrow prints a float's own digits, and times that Python cannot hold.
    if (
        value.is_valid
        and (pa.types.is_floating(value.type) or pa.types.is_temporal(value.type))
        and not pa.types.is_interval(value.type)
    ):
        value = value.cast(pa.string())
    return str(value)


def _escaped(value: object) -> str:
    text = str(value)
    return html.escape(text if len(text) <= _CHARACTERS else text[:_CHARACTERS] + "…")
