"""A round: new databases, and a seeded run of statements on each."""

import datetime
import itertools
import math
import tempfile
from collections import Counter
from decimal import Decimal
from random import Random

import duckdb
import pyarrow as pa

import fragmenta

from . import changes, queries, tables
from .dialects import sql

ZONES = ["UTC", "UTC", "Europe/Oslo", "Asia/Tokyo", "America/St_Johns"]
OVERFLOW = "an error for a value out of range"


def plain(column):
    """A column's values, in forms that do not depend on an engine's choice of type."""
    if pa.types.is_timestamp(column.type):
        micros = column.cast(pa.timestamp("us", column.type.tz)).cast(pa.int64()).to_pylist()
        return [value and (bool(column.type.tz), value) for value in micros]
    return column.to_pylist()


def sort_key(value):
    if isinstance(value, bool | int | float | Decimal):
        return (2, 0, "") if value != value else (1, float(f"{value:.5e}") if isinstance(value, float) else value, "")
    return 0, 0, value.isoformat() if isinstance(value, datetime.date) else repr(value)


def rows_of(table):
    """Sorted by rounded values, so that the last digits of a sum decide only between rows that are otherwise equal."""

    def key(row):
        return [sort_key(value) for value in row], [
            value for value in row if isinstance(value, float) and value == value
        ]

    return sorted(zip(*map(plain, table.columns), strict=True), key=key)


def same_value(one, other):
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-12, abs_tol=1e-10) or (math.isnan(one) and math.isnan(other))
    return one == other


def same(one, other):
    if isinstance(one, str) or isinstance(other, str):
        return one == other == OVERFLOW
    cells = itertools.zip_longest(itertools.chain(*one), itertools.chain(*other), fillvalue=...)
    return len(one) == len(other) and all(itertools.starmap(same_value, cells))


class Round:
    """DuckDB, and two databases of ours: one without indexes, and one with an index on every column."""

    def __init__(self, seed, folder):
        self.random, self.counts, self.differences = Random(seed), Counter(), []
        self.duck = duckdb.connect(config={"threads": 1})
        self.ours = {name: fragmenta.connect(f"{folder}/{name}") for name in ("plain", "indexed")}
        self.seed, self.ids, self.views = seed, itertools.count(), {}
        self.set_zone("UTC")
        for table in tables.TABLES:
            self.ids = itertools.count()
            assert self.check(tables.create(table), is_query=False) and self.insert(table, 14), self.differences
            for index in tables.indexes(self.random, table):
                self.ours["indexed"].sql(index)
        self.ids = itertools.count(14)

    def on_duck(self, text, is_query):
        try:
            result = self.duck.sql(text).to_arrow_table() if is_query else self.duck.sql(text)
        except (duckdb.OutOfRangeException, duckdb.ConversionException):
            return OVERFLOW
        except duckdb.Error as error:
            return f"DuckDB failed: {error}"
        return rows_of(result) if is_query else []

    def on_ours(self, db, text, is_query):
        try:
            result = db.sql(text)
        except fragmenta.FragmentaError as error:
            return OVERFLOW if "overflow" in str(error).lower() else str(error)
        return rows_of(result.to_arrow()) if is_query else []

    def check(self, statement, is_query=True):
        """Whether the statement succeeded everywhere with the same rows."""
        expected = self.on_duck(statement.duck, is_query)
        self.counts.update(statements=1, overflows=expected == OVERFLOW, with_rows=expected not in (OVERFLOW, []))
        outcomes = {name: self.on_ours(db, statement.ours, is_query) for name, db in self.ours.items()}
        if is_query and statement.ours.startswith(("SELECT", "WITH")):
            # A query's second run comes from a plan that was made without its values.
            outcomes["kept"] = self.on_ours(self.ours["indexed"], statement.ours, is_query)
        wrong = [name for name, outcome in outcomes.items() if not same(outcome, expected)]
        if wrong:
            self.report(f"{' and '.join(wrong)}: {statement.ours}", outcomes[wrong[0]], expected)
        return not wrong

    def report(self, what, got, expected):
        if isinstance(got, list) and isinstance(expected, list):
            got, expected = Counter(map(repr, got)), Counter(map(repr, expected))
            got, expected = list(got - expected), list(expected - got)
        self.differences.append(f"seed {self.seed}, zone {self.zone}, {what}\n  ours:   {got}\n  DuckDB: {expected}")

    def set_zone(self, zone):
        self.zone = zone
        for db in [self.duck, *self.ours.values()]:
            db.sql(f"SET TIME ZONE '{zone}'")

    def insert(self, table, count):
        return self.change(table, tables.insert(self.random, table, itertools.islice(self.ids, count)))

    def change(self, table, statement):
        return self.check(statement, is_query=False) and self.check(sql("SELECT * FROM {}", table))

    def define_view(self):
        """A view without an index is plain, or else materialized. Beside the indexes, a plain view has one too."""
        name, is_materialized = f"v{len(self.views)}", self.random.random() < 0.6
        query, zone = queries.infallible(self.random), self.zone
        self.views[name] = is_materialized
        template = "CREATE MATERIALIZED VIEW {} AS {}" if is_materialized else "CREATE VIEW {} AS {}"
        self.set_zone("UTC")
        is_defined = self.check(sql(template, name, query, duck="CREATE VIEW {} AS {}"), is_query=False)
        if is_defined and not is_materialized and "array_agg" not in query.ours:
            first = self.ours["indexed"].sql(f"SELECT * FROM {name} LIMIT 0").to_arrow().schema[0]
            self.ours["indexed"].sql(f"CREATE INDEX ON {name} ({first.name})")
        self.set_zone(zone)
        return is_defined

    def read_view(self):
        name, zone = self.random.choice(list(self.views)), self.zone
        if self.views[name]:
            self.check(sql("REFRESH MATERIALIZED VIEW {}", name, duck="SELECT 1"), is_query=False)
            # A materialized view is computed in UTC, whatever the session's zone.
            self.set_zone("UTC")
        self.check(sql("SELECT * FROM {}", name))
        self.set_zone(zone)

    def step(self):
        """Whether the databases still hold the same rows and views."""
        draw = self.random.random()
        if draw < 0.04:
            return self.insert(self.random.choice("tu"), 3)
        if draw < 0.05:
            first_id, *_ = itertools.islice(self.ids, 3)
            return self.change(*changes.insert_query(self.random, first_id))
        if draw < 0.14:
            return self.change(*changes.change(self.random))
        if draw < 0.18 and len(self.views) < 8:
            return self.define_view()
        if draw < 0.28 and self.views:
            self.read_view()
        elif draw < 0.31:
            self.set_zone(self.random.choice(ZONES))
        elif draw < 0.32:
            self.ours["indexed"].table(self.random.choice("tu")).maintain()
        else:
            self.check(queries.fallible(self.random) if draw < 0.42 else queries.infallible(self.random))
        return True


def run(seed, statements):
    """Runs one round of about the given number of statements, and returns its counts and differences."""
    with tempfile.TemporaryDirectory() as folder:
        round = Round(seed, folder)
        while round.counts["statements"] < statements and round.step():
            pass
        return round.counts, round.differences
