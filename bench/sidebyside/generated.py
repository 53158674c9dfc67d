"""The generated tables, which are the same on every run."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .trial import Trial
from .workload import QUERIES, VECTOR_METHODS, Case, Workload, between, containing, equal_to, having_all, save

COLUMNS = ("id", "ts", "user_id", "token", "category", "tags", "x", "y", "title", "body")
BATCH_ROWS = 50_000
USERS = 1_000_000
DIMENSION, CLUSTERS = 384, 1000
# The cluster centres differ in few directions, as in real embeddings, so that neighbouring clusters overlap.
DIRECTIONS = 16


@functools.cache
def words() -> pa.Array:
    """100,000 words of 3 to 10 letters, commonest first."""
    random = np.random.default_rng(1)
    letters = random.integers(ord("a"), ord("z") + 1, (100_000, 10), np.uint8)
    lengths = random.integers(3, 11, len(letters))
    return pa.array([bytes(word[:length]).decode() for word, length in zip(letters, lengths, strict=True)])


@functools.cache
def zipf_ranks(size: int) -> Any:
    """Ranks to draw from, among which the n-th comes 1/n times as often as the first."""
    weights = 1 / np.arange(1, size + 1)
    return np.repeat(np.arange(size, dtype=np.int32), np.rint(weights / weights.sum() * (1 << 23)).astype(int))


def zipf(strings: pa.Array, count: int, random: np.random.Generator) -> pa.Array:
    """Draws strings by Zipf's law."""
    return strings.take(random.choice(zipf_ranks(len(strings)), count))


def numbered(noun: str, count: int) -> pa.Array:
    """`noun-0`, `noun-1` and so on."""
    return pa.array([f"{noun}-{rank}" for rank in range(count)])


def scrambled(ids: Any) -> Any:
    """A random number for each id, which is always the same."""
    numbers = (np.asarray(ids, np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    numbers = (numbers ^ numbers >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
    return numbers ^ numbers >> np.uint64(29)


def column(name: str, ids: Any) -> pa.Array:
    """One column of the rows with these ids."""
    count, random = len(ids), np.random.default_rng([int(ids[0]), *name.encode()])

    def lists(strings: pa.Array, least: int, most: int) -> pa.Array:
        offsets = np.concatenate([[0], random.integers(least, most + 1, count).cumsum()]).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, zipf(strings, offsets[-1], random))

    match name:
        case "id":
            return pa.array(ids)
        case "ts":
            # About a second apart, unevenly, so that the column is no easier to store than a real one.
            jitter = (scrambled(ids) >> np.uint64(45)).astype(np.int64)
            return pa.array(1_700_000_000_000_000 + ids * 1_000_000 + jitter, pa.timestamp("us"))
        case "user_id":
            return pa.array(random.integers(0, USERS, count))
        case "token":
            digits = pa.py_buffer(scrambled(ids).tobytes().hex().encode())
            return pa.Array.from_buffers(pa.binary(16), count, [None, digits]).cast(pa.binary()).cast(pa.string())
        case "category":
            return zipf(numbered("category", 100), count, random)
        case "tags":
            return lists(numbered("tag", 1000), 0, 5)
        case "x" | "y":
            return pa.array(random.uniform(-90, 90, count) * (2 if name == "x" else 1))
        case "title":
            return pc.binary_join(lists(words(), 3, 8), " ")
        case "body":
            return pc.binary_join(lists(words(), 10, 50), " ")
    shape = np.random.default_rng(1).standard_normal((CLUSTERS + DIMENSION, DIRECTIONS), np.float32)
    places = random.choice(shape[:CLUSTERS], count) + 0.6 * random.standard_normal((count, DIRECTIONS), np.float32)
    numbers = places @ shape[CLUSTERS:].T + 0.5 * random.standard_normal((count, DIMENSION), np.float32)
    return pa.FixedSizeListArray.from_arrays(numbers.ravel(), DIMENSION)


def rows(columns: Sequence[str], first: int, count: int) -> Iterator[pa.Table]:
    """Generates some columns of a range of rows, a batch at a time."""
    for start in range(first, first + count, BATCH_ROWS):
        ids = np.arange(start, min(start + BATCH_ROWS, first + count))
        yield pa.table({name: column(name, ids) for name in columns})


def cases(count: int) -> list[Case]:
    """Returns a case for each index method except the vector methods."""
    random, vocabulary = np.random.default_rng(7), words().to_pylist()

    def some(low: int, high: int) -> Any:
        return random.integers(low, high, QUERIES)

    starts = some(0, count - 1000)
    times = zip(column("ts", starts).to_pylist(), column("ts", starts + 999).to_pylist(), strict=True)
    ranks = zip(some(0, 10), some(1000, 1100), some(50_000, 100_000), strict=True)
    return [
        equal_to("btree", "user_id", some(0, USERS)),
        equal_to("bitmap", "category", (f"category-{rank}" for rank in some(90, 100))),
        between("ts", times),
        equal_to("bloomfilter", "token", column("token", some(0, count)).to_pylist()),
        having_all("tags", ([f"tag-{a}", f"tag-{b}"] for a, b in zip(some(10, 20), some(20, 30), strict=True))),
        containing("title", random.choice([word for word in vocabulary if len(word) >= 7], QUERIES).tolist()),
        Case("rtree", ("x", "y"), random.uniform((-180, -90), (178, 88), (QUERIES, 2)).round(3).tolist()),
        Case("fts", ("body",), [" ".join(vocabulary[rank] for rank in three) for three in ranks]),
    ]


def vector_cases() -> list[Case]:
    """Returns a case for each vector method. No query is a row of the table."""
    queries = column("vector", np.arange(1 << 40, (1 << 40) + QUERIES)).to_pylist()
    return [Case(method, ("vector",), queries) for method in VECTOR_METHODS]


def workload(trial: Trial, columns: Sequence[str], count: int, all_cases: list[Case]) -> Workload:
    """Writes the files of a table with the given number of rows."""
    step = count // 100
    more = (rows(columns, count + run * step, step) for run in range(trial.repeats))
    return Workload(
        save(trial.folder / "rows.arrow", rows(columns, 0, count)),
        [save(trial.folder / f"more-{run}.arrow", parts) for run, parts in enumerate(more)],
        trial.wanted(all_cases),
    )


def table(trial: Trial) -> Workload:
    """The main table."""
    return workload(trial, COLUMNS, trial.rows, cases(trial.rows))


def vectors(trial: Trial) -> Workload:
    """Clustered vectors, a tenth as many as the main table has rows."""
    return workload(trial, ("id", "vector"), trial.rows // 10, vector_cases())
