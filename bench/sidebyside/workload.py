"""A table and its queries, as every side is given them."""

import datetime
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

QUERIES = 240
VECTOR_METHODS = ("ivf_flat", "ivf_sq")


@dataclass(frozen=True)
class Case:
    """An index and its queries: SQL conditions, or a box's corner for rtree, words for fts, and vectors for ivf."""

    method: str
    columns: tuple[str, ...]
    queries: list[Any]

    @property
    def index(self) -> str:
        """The index's name. All vector indexes share one name, so that a search cannot choose between them."""
        return "vectors" if self.method in VECTOR_METHODS else self.method


@dataclass(frozen=True)
class Workload:
    """Arrow files with a column `id`: the table, and some that each hold 1% more."""

    rows: Path
    more: list[Path]
    cases: list[Case]


def save(path: Path, parts: Iterable[pa.Table]) -> Path:
    """Writes at least one table to an Arrow file."""
    parts = iter(parts)
    first = next(parts)
    with pa.ipc.new_file(path, first.schema) as out:
        out.write_table(first)
        for part in parts:
            out.write_table(part)
    return path


def load(path: Path) -> pa.Table:
    """The rows of an Arrow file, in memory."""
    return pa.ipc.open_file(pa.OSFile(str(path))).read_all()


def literal(value: object) -> str:
    """A value in SQL that every side reads."""
    match value:
        case str():
            return "'" + value.replace("'", "''") + "'"
        case datetime.datetime():
            return f"TIMESTAMP '{value}'"
        case datetime.date():
            return f"DATE '{value}'"
    return str(value)


def equal_to(method: str, column: str, values: Iterable[object]) -> Case:
    """Looks up each of some values."""
    return Case(method, (column,), [f"{column} = {literal(value)}" for value in values])


def between(column: str, ends: Iterable[tuple[object, object]]) -> Case:
    """Reads each of some ranges."""
    return Case("zonemap", (column,), [f"{column} BETWEEN {literal(low)} AND {literal(high)}" for low, high in ends])


def having_all(column: str, sets: Iterable[Iterable[object]]) -> Case:
    """Finds the lists that have all of each of some sets."""
    spelled = (", ".join(map(literal, labels)) for labels in sets)
    return Case("label_list", (column,), [f"array_has_all({column}, [{labels}])" for labels in spelled])


def containing(column: str, words: Iterable[str]) -> Case:
    """Finds the texts that contain each of some words."""
    return Case("ngram", (column,), [f"contains({column}, {literal(word)})" for word in words])
