"""TPC-H's tables, from `tpchgen`."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..trial import Trial

TABLES = ["region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem"]

# `--rows` at which TPC-H has scale 1. Every other size follows it too.
STANDARD_ROWS = 2_000_000
ORDERS_AT_SCALE_1 = 1_500_000


def scale_of(trial: Trial) -> float:
    """Returns the run's scale of TPC-H."""
    return trial.rows / STANDARD_ROWS


def generate(folder: Path, scale: float, tables: list[str], kind: str = "parquet") -> list[Path]:
    """Writes a file for each table, and returns their paths."""
    command = [str(Path(sys.executable).with_name("tpchgen-cli")), kind, f"--scale-factor={scale}"]
    subprocess.run(
        [*command, f"--tables={','.join(tables)}", f"--output-dir={folder}"], check=True, capture_output=True
    )
    return [folder / f"{table}.{kind}" for table in tables]


def read(path: Path) -> pa.Table:
    """Returns the rows of a Parquet file, with Arrow's plain string type, which every side takes."""
    rows = pq.read_table(path)
    plain = [field.with_type(pa.string()) if pa.types.is_string_view(field.type) else field for field in rows.schema]
    return rows.cast(pa.schema(plain))


def rows_of(table: pa.Table) -> list[tuple[Any, ...]]:
    """Returns the rows as tuples."""
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def shuffled_orders(trial: Trial, count: int) -> pa.Table:
    """Returns about `count` orders in a random order, so that no side can find a key by its position."""
    [path] = generate(trial.folder / f"orders-{count}", count / ORDERS_AT_SCALE_1, ["orders"])
    rows = read(path)
    return rows.take(np.random.default_rng(1).permutation(len(rows)))
