"""Fragmenta, through its Python package."""

import math
from functools import cached_property
from typing import Any

import pyarrow as pa

import fragmenta

from ..report import OURS
from ..workload import Case
from .side import BOX_DEGREES, TOP, Versioned

# tantivy's `en_stem`.
ANALYZER = {"remove_stop_words": False, "ascii_folding": False}


class Ours(Versioned):
    """Fragmenta with its default settings."""

    @property
    def name(self) -> str:
        return OURS

    @cached_property
    def table(self) -> fragmenta.Table:
        """The table, opened at first use."""
        return fragmenta.connect(self.folder).table("t")

    def write(self, rows: pa.Table, fragments: int) -> None:
        fragmenta.connect(self.folder).create_table("t", rows, rows_per_fragment=math.ceil(len(rows) / fragments))

    def prepare(self, case: Case) -> None:
        self.table.indexes()

    def build(self, case: Case) -> None:
        key = f"st_point({', '.join(case.columns)})" if case.method == "rtree" else case.columns[0]
        options = ANALYZER if case.method == "fts" else {}
        self.table.create_index(case.index, key, case.method, replace=True, **options)

    def index_bytes(self, case: Case) -> int:
        return int(next(own["size_bytes"] for own in self.table.indexes() if own["name"] == case.index))

    def query(self, case: Case, query: Any) -> Any:
        match case.method:
            case "fts":
                return self.table.search_text(case.columns[0], query, TOP, columns="id").to_arrow().column(0)
            case "ivf_flat" | "ivf_sq":
                effort: dict[str, Any] = self.effort.get(case.method, {})
                found = self.table.search_vector(case.columns[0], query, TOP, columns="id", **effort)
                return found.to_arrow().column(0)
            case "rtree":
                box = f"st_makeenvelope({query[0]}, {query[1]}, {query[0] + BOX_DEGREES}, {query[1] + BOX_DEGREES})"
                query = f"st_intersects(st_point({case.columns[0]}, {case.columns[1]}), {box})"
        return self.table.scan("id", query).to_arrow().column(0)

    def matches(self, case: Case, query: Any) -> Any:
        if case.method != "fts":
            return self.query(case, query)
        return self.table.scan("id", f"lance_match({case.columns[0]}, '{query}')").to_arrow().column(0)

    def append(self, rows: pa.Table) -> None:
        self.table.append(rows)

    def refresh(self, case: Case) -> None:
        self.table.refresh_index(case.index)

    def scan(self) -> pa.RecordBatchReader:
        return self.table.scan().to_reader()

    def take(self, rows: list[int], columns: list[str]) -> pa.Table:
        return self.table.take(rows, columns).to_arrow()

    def delete(self, condition: str) -> int:
        self.table.delete(condition)
        return self.table.version

    def restore(self, version: int) -> None:
        self.table.restore(version)

    def compact(self) -> int:
        return int(self.table.compact()["fragments_removed"])
