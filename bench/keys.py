"""What a primary key costs an upsert and a one-row insert, at two table sizes. It uses the installed `fragmenta`."""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Callable

import pyarrow as pa

import fragmenta

UPSERTED_ROWS = 1000
INSERTS_PER_RUN = 50


def rows_with(ids: list[int], label: str) -> pa.Table:
    """Returns a row for each id."""
    return pa.table({"id": ids, "name": [f"{label} {number}" for number in ids]})


def timed(write: Callable[[pa.Table], object], inputs: list[pa.Table]) -> str:
    """Describes the times of the writes. The first only warms the caches. The mean includes the key's upkeep."""
    times = []
    for rows in inputs:
        began = time.perf_counter()
        write(rows)
        times.append(1000 * (time.perf_counter() - began))
    return f"median {statistics.median(times[1:]):.2f} ms, mean {statistics.mean(times[1:]):.2f} ms"


def measure(size: int, runs: int, has_key: bool) -> None:
    """Prints the times for a table of `size` rows. Its ids are even, and the inserted ids are scattered odd ones."""
    chance, ids = random.Random(1), list(range(0, 2 * size, 2))
    upserts = [rows_with(chance.sample(ids, UPSERTED_ROWS), "changed") for _ in range(runs + 1)]
    inserts = [rows_with([number + 1], "new") for number in chance.sample(ids, INSERTS_PER_RUN * runs + 1)]
    title = f"{size:,} rows, {'a primary key' if has_key else 'a btree but no key'}"
    with tempfile.TemporaryDirectory() as folder:
        table = fragmenta.connect(folder).create_table(
            "t", rows_with(ids, "row"), primary_key="id" if has_key else None
        )
        if not has_key:
            table.create_index("by_id", "id")
        print(f"{title}, upsert of {UPSERTED_ROWS:,} rows: {timed(lambda rows: table.upsert(rows, 'id'), upserts)}")
        print(f"{title}, insert of 1 row: {timed(table.append, inserts)}")
        assert table.count() == size + len(inserts)


def main() -> None:
    """Measures with and without a key, at the given size and at 10 times that."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--runs", type=int, default=9)
    arguments = parser.parse_args()
    for size in arguments.rows, 10 * arguments.rows:
        for has_key in False, True:
            measure(size, arguments.runs, has_key)


if __name__ == "__main__":
    main()
