"""Imports, durable inserts and upserts."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import commits
import numpy as np
import pyarrow as pa

from ..report import OURS
from ..timing import Sample, afresh, timed
from ..trial import Trial, require
from .data import generate, scale_of, shuffled_orders
from .engines import DuckDB, Engine, Ours, engines

# At this scale, `lineitem` is 93 MB of CSV.
CSV_SCALE = 0.124
THREADS = 16
PROCESSES = 8
UPSERTED_ROWS = 1000


def import_csv(trial: Trial) -> None:
    """Makes a durable table from a CSV file whose types are not given. Our time includes starting the command."""
    path = trial.csv or generate(trial.folder, CSV_SCALE * scale_of(trial), ["lineitem"], "csv")[0]
    every = engines(trial, DuckDB)
    times = trial.in_turn(every, lambda engine, _: afresh(engine, _import, path))
    counts = {afresh(engine, type(engine).sql, "SELECT count(*) FROM t")[0][0].as_py() for engine in every}
    require(len(counts) == 1, "the imports have different numbers of rows")
    trial.report.race(f"import of {path.stat().st_size / 1e6:.0f} MB of CSV", times, 1)


def inserts(trial: Trial) -> None:
    """Inserts one row at a time from threads and from processes. A figure is the whole time, divided by the rows."""
    rows = max(THREADS, round(3200 * scale_of(trial)))
    for has_key in False, True:
        key = ", with a primary key" * has_key
        times: dict[str, list[Sample]] = {OURS: [], "SQLite": []}
        for _ in range(trial.repeats):
            for name, side in zip(times, [commits.ours, commits.sqlite], strict=True):
                inserter = side(Path(tempfile.mkdtemp(dir=trial.folder)), has_key)
                times[name].append(Sample(1 / commits.from_threads(inserter, THREADS, rows)))
        trial.report.race(f"one-row inserts from {THREADS} threads{key}", times, 1.5)
        for tables, label in (1, "one table"), (PROCESSES, "a table each"):
            folders = (Path(tempfile.mkdtemp(dir=trial.folder)) for _ in range(trial.repeats))
            rates = (commits.from_processes(folder, tables, rows // 2, has_key, PROCESSES) for folder in folders)
            name = f"one-row inserts from {PROCESSES} processes into {label}{key}"
            trial.report.race(name, {OURS: [Sample(1 / rate) for rate in rates]}, None)


def upsert(trial: Trial) -> None:
    """Changes scattered rows by their key. Our table has a primary key, and Lance's has a btree."""
    import fragmenta

    rows, random = shuffled_orders(trial, trial.rows // 4), np.random.default_rng(5)
    changed = rows.set_column(1, rows.field(1), rows["o_orderkey"])
    count = min(UPSERTED_ROWS, len(rows))
    changes = [changed.take(random.choice(len(rows), count, replace=False)) for _ in range(trial.repeats + 1)]
    table = fragmenta.connect(trial.folder / "ours").create_table("t", rows, primary_key="o_orderkey")
    times = {OURS: [timed(table.upsert, change, "o_orderkey") for change in changes][1:]}
    expected = len({key for change in changes for key in change["o_orderkey"].to_pylist()})
    require(table.count() == len(rows) and table.count("o_custkey = o_orderkey") >= expected, "an upsert was lost")
    if "lance" in trial.peers:
        import lance

        dataset = lance.write_dataset(rows, trial.folder / "lance")
        dataset.create_scalar_index("o_orderkey", "BTREE")

        def merge(change: pa.Table) -> object:
            return (
                dataset.merge_insert("o_orderkey")
                .when_matched_update_all()
                .when_not_matched_insert_all()
                .execute(change)
            )

        times["Lance"] = [timed(merge, change) for change in changes][1:]
    trial.report.race(f"upsert of {count:,} scattered rows, with a primary key", times, 10.5)


def _import(engine: Engine, path: Path) -> Sample:
    shutil.rmtree(engine.folder, ignore_errors=True)
    if isinstance(engine, Ours):
        command = shutil.which("fragmenta", path=Path(sys.executable).parent) or "fragmenta"
        arguments = [command, "import", str(engine.folder), "t", str(path)]
        return timed(lambda: subprocess.run(arguments, check=True, capture_output=True))
    engine.sql("SELECT 1")
    return timed(lambda: [engine.sql("CREATE TABLE t AS FROM read_csv(?)", [str(path)]), engine.sql("CHECKPOINT")])
