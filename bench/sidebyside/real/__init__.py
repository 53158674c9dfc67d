"""The races on TPC-H's data and on real text, in which no query is asked twice. `PARTS` has each by its name."""

from collections.abc import Callable
from functools import partial

from ..trial import Trial
from . import analytics, embeddings, lookups, spark, substrings, text, views, writes

PARTS: dict[str, Callable[[Trial], None]] = {
    "lookups": lookups.by_key,
    "random-rows": lookups.random_rows,
    "small-joins": lookups.small_joins,
    "tpch": analytics.compare,
    "tpch-views": partial(views.compare, is_scattered=False),
    "tpch-views-scattered": partial(views.compare, is_scattered=True),
    "tpch-views-growth": partial(views.compare_scales, is_scattered=False),
    "tpch-views-growth-scattered": partial(views.compare_scales, is_scattered=True),
    "tpch-views-half": views.compare_with_rebuild,
    "import": writes.import_csv,
    "inserts": writes.inserts,
    "upsert": writes.upsert,
    "text": text.compare,
    "embeddings": embeddings.compare,
    "substrings": substrings.compare,
    "spark": spark.compare,
}
