"""A workload from a user's Parquet file. Each method gets the column that suits it best, and queries drawn from it."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .trial import Trial
from .workload import QUERIES, VECTOR_METHODS, Case, Workload, between, containing, equal_to, having_all, save

FEW_VALUES = 1000


def table(trial: Trial, file: Path | None) -> Workload | None:
    """The file's rows with its scalar and full-text cases, if there is a file."""
    return None if file is None else workload(trial, file, scalar_cases)


def vectors(trial: Trial, file: Path | None) -> Workload | None:
    """The file's rows with its vector cases, if there is a file."""
    return None if file is None else workload(trial, file, vector_cases)


def workload(trial: Trial, file: Path, cases: Callable[[pa.Table], Iterator[Case]]) -> Workload:
    """Keeps the last rows back, to be appended. The columns get names that no system needs to quote."""
    try:
        rows = pq.read_table(file).replace_schema_metadata()
    except pa.ArrowException as error:
        raise SystemExit(f"{file} cannot be read as Parquet: {error}") from error
    names = [f"c{at}_{re.sub('[^a-z0-9]', '_', name.lower())}" for at, name in enumerate(rows.column_names)]
    rows = rows.rename_columns(names).add_column(0, "id", pa.array(np.arange(len(rows))))
    step = len(rows) // (100 + trial.repeats)
    if step == 0:
        raise SystemExit(f"{file} has {len(rows)} rows, and at least {100 + trial.repeats} are needed")
    first = rows.slice(0, 100 * step)
    more = (rows.slice((100 + run) * step, step) for run in range(trial.repeats))
    return Workload(
        save(trial.folder / "rows.arrow", [first]),
        [save(trial.folder / f"more-{run}.arrow", [part]) for run, part in enumerate(more)],
        trial.wanted(cases(first.drop_columns("id"))),
    )


def sample(values: pa.ChunkedArray) -> list[Any]:
    """Some of the values that are not NULL."""
    values = values.drop_null()
    return list(values.take(np.random.default_rng(7).integers(0, len(values), QUERIES)).to_pylist())


def named(rows: pa.Table, fits: Callable[[pa.DataType], bool]) -> list[str]:
    """The columns whose types fit, and that have a value."""
    return [field.name for field in rows.schema if fits(field.type) and rows[field.name].null_count < len(rows)]


def is_text(kind: pa.DataType) -> bool:
    """Whether a type is one of plain strings."""
    return kind in (pa.string(), pa.large_string())


def scalar_cases(rows: pa.Table) -> Iterator[Case]:
    """A case for each method that has a column to suit it."""
    integers, texts = named(rows, pa.types.is_integer), named(rows, is_text)
    distinct = {name: pc.count_distinct(rows[name]).as_py() for name in integers + texts}
    few = [name for name in texts if distinct[name] <= FEW_VALUES]
    for method, names in [("btree", integers), ("bitmap", few), ("bloomfilter", texts)]:
        if names:
            name = max(names, key=distinct.__getitem__)
            yield equal_to(method, name, sample(pa.chunked_array([rows[name].unique()])))
    times = named(rows, lambda kind: pa.types.is_date(kind) or pa.types.is_timestamp(kind) and kind.tz is None)
    if times + integers:
        name = max(times + integers, key=lambda name: orderliness(rows[name]))
        ordered, reach = rows[name].drop_null().sort(), min(999, len(rows) // 100)
        starts = np.random.default_rng(7).integers(0, max(len(ordered) - reach, 1), QUERIES)
        ends = (ordered.slice(start, reach + 1).to_pylist() for start in starts)
        yield between(name, ((values[0], values[-1]) for values in ends))
    for name in named(rows, lambda kind: pa.types.is_list(kind) and is_text(kind.value_type))[:1]:
        if sets := [labels[:2] for labels in sample(rows[name]) if labels and None not in labels]:
            yield having_all(name, sets)
    floats = named(rows, pa.types.is_float64)
    xs, ys = ([name for name in floats if re.search(f"_({ends})$", name)] for ends in ("x|lon\\w*|lng", "y|lat\\w*"))
    if xs and ys:
        yield Case("rtree", (xs[0], ys[0]), list(zip(sample(rows[xs[0]]), sample(rows[ys[0]]), strict=True)))
    if texts:
        name = max(texts, key=lambda name: pc.mean(pc.binary_length(rows[name])).as_py())
        if phrases := [words for text in sample(rows[name]) if (words := re.findall(r"\b[A-Za-z]{4,}\b", text))]:
            yield containing(name, (max(words, key=len) for words in phrases))
            yield Case("fts", (name,), [" ".join(words[:3]).lower() for words in phrases])


def orderliness(values: pa.ChunkedArray) -> float:
    """How clustered a column is: how little neighbouring values differ, relative to their spread."""
    ranks = pc.rank(values.drop_null(), tiebreaker="min").to_numpy().astype(float)
    return float(ranks.std() / (1 + np.abs(np.diff(ranks)).sum()))


def vector_cases(rows: pa.Table) -> Iterator[Case]:
    """The cases of the first column of vectors, if there is one."""
    for name in named(rows, lambda kind: pa.types.is_fixed_size_list(kind) and kind.value_type == pa.float32())[:1]:
        yield from (Case(method, (name,), sample(rows[name])) for method in VECTOR_METHODS)
