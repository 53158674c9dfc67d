"""The races on TPC-H's data, in which no query is asked twice. `PARTS` has each by its name."""

from collections.abc import Callable

from ..trial import Trial
from . import analytics, lookups, writes

PARTS: dict[str, Callable[[Trial], None]] = {
    "lookups": lookups.by_key,
    "random-rows": lookups.random_rows,
    "small-joins": lookups.small_joins,
    "tpch": analytics.compare,
    "import": writes.import_csv,
    "inserts": writes.inserts,
    "upsert": writes.upsert,
}
