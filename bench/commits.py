"""Durable one-row inserts beside SQLite, and what an idle watch costs. It uses the installed `fragmenta` package.

To compare with another release, run it again with that release's package and command.
"""

import argparse
import multiprocessing
import sqlite3
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa

import fragmenta

SCHEMA = pa.schema({"id": pa.int64(), "name": pa.string()})
Insert = Callable[[int], object]


def key_options(has_key: bool) -> dict[str, Any]:
    """Returns the options of `create_table`. Without a key there are none, so that an older release can run this."""
    return {"primary_key": "id"} if has_key else {}


def ours(folder: Path, has_key: bool) -> Callable[[], Insert]:
    """Gives each thread an insert into a new table. The threads share one connection."""
    table = fragmenta.connect(folder).create_table("t", SCHEMA, **key_options(has_key))
    return lambda: lambda number: table.append({"id": [number], "name": [f"row {number}"]})


def sqlite(folder: Path, has_key: bool) -> Callable[[], Insert]:
    """Gives each thread an insert into a new SQLite table, in WAL mode with full syncs, on its own connection."""

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(folder / "sqlite.db", timeout=600, isolation_level=None)
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        return connection

    def inserter() -> Insert:
        connection = connect()
        return lambda number: connection.execute("INSERT INTO t VALUES (?, ?)", (number, f"row {number}"))

    connect().execute(f"CREATE TABLE t (id INTEGER{' PRIMARY KEY' * has_key}, name TEXT)")
    return inserter


def from_threads(inserter: Callable[[], Insert], threads: int, rows: int) -> float:
    """Returns the number of inserts per second."""
    start = threading.Barrier(threads + 1)

    def work(first: int) -> None:
        insert = inserter()
        start.wait()
        for number in range(first, rows, threads):
            insert(number)

    with ThreadPoolExecutor(threads) as pool:
        jobs = [pool.submit(work, first) for first in range(threads)]
        start.wait()
        began = time.perf_counter()
        for job in jobs:
            job.result()
        return rows / (time.perf_counter() - began)


def insert_from_process(folder: Path, name: str, ids: range, start: threading.Barrier) -> tuple[float, float]:
    """Inserts one row at a time, and returns the start and end times."""
    table = fragmenta.connect(folder).table(name)
    table.append({"id": [-1 - ids.start], "name": ["warm"]})
    start.wait()
    began = time.time()
    for number in ids:
        table.append({"id": [number], "name": [f"row {number}"]})
    return began, time.time()


def from_processes(folder: Path, tables: int, rows: int, has_key: bool, processes: int = 8) -> float:
    """Returns the number of inserts per second."""
    db, context = fragmenta.connect(folder), multiprocessing.get_context("spawn")
    for number in range(tables):
        db.create_table(f"t{number}", SCHEMA, **key_options(has_key))
    with context.Manager() as manager, ProcessPoolExecutor(processes, context) as pool:
        start, each = manager.Barrier(processes), rows // processes
        jobs = [
            pool.submit(insert_from_process, folder, f"t{at % tables}", range(at, each * processes, processes), start)
            for at in range(processes)
        ]
        began, ended = zip(*(job.result() for job in jobs), strict=True)
    assert sum(db.table(name).count() for name in db.table_names()) == (each + 1) * processes
    seconds: float = max(ended) - min(began)
    return each * processes / seconds


def idle_watch(folder: Path, command: Path) -> str:
    """What a watch over 1,000 tables and 200 views costs, and how soon it refreshes a view. It needs Linux."""
    db = fragmenta.connect(folder)
    for number in range(1000):
        db.create_table(f"t{number}", {"n": [1]})
    for number in range(200):
        db.sql(f"CREATE MATERIALIZED VIEW v{number} AS SELECT sum(n) AS s FROM t{number}")
    with subprocess.Popen([command, "maintain", folder, "--watch"], stdout=subprocess.PIPE) as watch:
        assert watch.stdout is not None

        def busy_seconds() -> float:
            return (
                sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{watch.pid}").glob("task/*/schedstat"))
                / 1e9
            )

        time.sleep(10)
        before = busy_seconds()
        time.sleep(10)
        share, delays = (busy_seconds() - before) / 10, []
        for number in range(20):
            time.sleep(0.3 + number / 97)
            db.table(f"t{number}").append({"n": [1]})
            began = time.perf_counter()
            watch.stdout.readline()
            delays.append(time.perf_counter() - began)
        watch.terminate()
    median, longest = statistics.median(delays), max(delays)
    return f"{share:.2%} of a core; a view is refreshed {median:.3f} s after a commit, and at most {longest:.3f} s"


def main() -> None:
    """Prints the median of several runs of each comparison."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3200)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--key", action="store_true", help="give each table a primary key")
    parser.add_argument("--watch", type=Path, metavar="COMMAND", help="also measure an idle watch of this command")
    arguments = parser.parse_args()
    rows: int = arguments.rows
    has_key: bool = arguments.key
    races: dict[str, Callable[[Path], float]] = {
        "1 thread": lambda folder: from_threads(ours(folder, has_key), 1, rows // 4),
        "1 thread, SQLite": lambda folder: from_threads(sqlite(folder, has_key), 1, rows // 4),
        "16 threads": lambda folder: from_threads(ours(folder, has_key), 16, rows),
        "16 threads, SQLite": lambda folder: from_threads(sqlite(folder, has_key), 16, rows),
        "8 processes, one table": lambda folder: from_processes(folder, 1, rows // 2, has_key),
        "8 processes, a table each": lambda folder: from_processes(folder, 8, rows // 2, has_key),
    }
    with tempfile.TemporaryDirectory() as scratch:
        for name, race in races.items():
            rates = [race(Path(tempfile.mkdtemp(dir=scratch))) for _ in range(arguments.runs)]
            print(f"{name}: {statistics.median(rates):.0f} inserts a second ({min(rates):.0f} to {max(rates):.0f})")
        if arguments.watch:
            print("idle watch:", idle_watch(Path(scratch, "watched"), arguments.watch))


if __name__ == "__main__":
    main()
