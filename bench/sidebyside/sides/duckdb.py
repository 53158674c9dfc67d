"""DuckDB, on a table in a file of its own."""

from functools import cached_property
from typing import Any

import duckdb
import pyarrow as pa

from ..workload import VECTOR_METHODS, Case
from .side import BOX_DEGREES, Side

# An ART index serves these lookups. For the others, its scan is faster.
INDEXED = ("btree", "bloomfilter")


class DuckDB(Side):
    """DuckDB, which is compared only on scalar queries."""

    @cached_property
    def connection(self) -> Any:
        """The database, opened at first use."""
        self.folder.mkdir(exist_ok=True)
        return duckdb.connect(self.folder / "peer.duckdb", config={"autoinstall_known_extensions": False}).execute(
            "SET enable_progress_bar = false"
        )

    def answers(self, case: Case) -> bool:
        return case.method not in ("fts", *VECTOR_METHODS)

    def write(self, rows: pa.Table, fragments: int) -> None:
        self.connection.from_arrow(rows).create("t")
        self.connection.execute("CHECKPOINT")

    def build(self, case: Case) -> None:
        if case.method in INDEXED:
            self.connection.execute(f"CREATE INDEX {case.index} ON t ({case.columns[0]}); CHECKPOINT")

    def query(self, case: Case, query: Any) -> Any:
        if case.method == "rtree":
            sides = zip(case.columns, query, strict=True)
            query = " AND ".join(f"{name} BETWEEN {low}::DOUBLE AND {low + BOX_DEGREES}::DOUBLE" for name, low in sides)
        return self.connection.execute(f"SELECT id FROM t WHERE {query}").fetchnumpy()["id"]
