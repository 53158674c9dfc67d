"""SQL in both dialects at once. Wherever the two texts differ, docs/sql.md states the choice."""

from typing import NamedTuple


class Sql(NamedTuple):
    ours: str
    duck: str


def sql(template, *parts, duck=None):
    """Fills each `{}` with a part, which is `Sql` or else the same in both dialects."""
    parts = [part if isinstance(part, Sql) else Sql(str(part), str(part)) for part in parts]
    return Sql(
        template.format(*(part.ours for part in parts)),
        (duck or template).format(*(part.duck for part in parts)),
    )


def join(parts, separator=", "):
    parts = list(parts)
    return sql(separator.join(["{}"] * len(parts)), *parts)
