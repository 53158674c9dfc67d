"""Lance, through `pylance`."""

import math
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import lance
import pyarrow as pa

from ..workload import VECTOR_METHODS, Case
from .side import BOX_DEGREES, TOP, Versioned

os.environ.setdefault("LANCE_LOG", "error")

# tantivy's `en_stem`.
ANALYZER = {"with_position": True, "stem": True, "remove_stop_words": False, "ascii_folding": False}
GEOARROW = {"ARROW:extension:name": "geoarrow.point", "ARROW:extension:metadata": "{}"}


@dataclass
class Lance(Versioned):
    """A handle stays at the version that it opened or wrote, so no query looks for a later one."""

    # The partitions of a vector index, unless it chooses them.
    lists: int | None = None

    @cached_property
    def dataset(self) -> Any:
        """The table, opened at first use."""
        return lance.dataset(self.folder)

    def write(self, rows: pa.Table, fragments: int) -> None:
        size = math.ceil(len(rows) / fragments)
        self.dataset = lance.write_dataset(self._fitted(rows), self.folder, max_rows_per_file=size)

    def _fitted(self, rows: pa.Table) -> pa.Table:
        """Lance indexes only a geometry column, so one replaces the point's x and y columns."""
        if not self.point:
            return rows
        fields = [pa.field(axis, pa.float64(), nullable=False) for axis in "xy"]
        points = pa.StructArray.from_arrays([rows[name].combine_chunks() for name in self.point], fields=fields)
        field = pa.field("point", points.type, metadata=GEOARROW)
        return rows.drop_columns(list(self.point)).append_column(field, points)

    def prepare(self, case: Case) -> None:
        self.dataset.describe_indices()

    def build(self, case: Case) -> None:
        column, name = case.columns[0], case.index
        match case.method:
            case "ivf_flat" | "ivf_sq":
                self.dataset.create_index(column, case.method.upper(), name, replace=True, num_partitions=self.lists)
            case "fts":
                self.dataset.create_scalar_index(column, "INVERTED", name, **ANALYZER)
            case method:
                self.dataset.create_scalar_index("point" if method == "rtree" else column, method.upper(), name)

    def index_bytes(self, case: Case) -> int:
        return int(next(own.total_size_bytes for own in self.dataset.describe_indices() if own.name == case.index))

    def query(self, case: Case, query: Any) -> Any:
        match case.method:
            case "fts":
                return self._ids(full_text_query=query, limit=TOP, disable_scoring_autoprojection=True)
            case "ivf_flat" | "ivf_sq":
                nearest = {"column": case.columns[0], "q": query, "k": TOP, **self.effort.get(case.method, {})}
                return self._ids(nearest=nearest, disable_scoring_autoprojection=True)
            case "rtree":
                (x, y), (right, top) = query, (side + BOX_DEGREES for side in query)
                box = f"POLYGON (({x} {y}, {right} {y}, {right} {top}, {x} {top}, {x} {y}))"
                query = f"st_intersects(point, st_geomfromtext('{box}'))"
        return self._ids(filter=query)

    def matches(self, case: Case, query: Any) -> Any:
        if case.method != "fts":
            return self.query(case, query)
        return self._ids(full_text_query=query, disable_scoring_autoprojection=True)

    def _ids(self, **wanted: object) -> Any:
        return self.dataset.scanner(columns=["id"], **wanted).to_table().column(0)

    def append(self, rows: pa.Table) -> None:
        self.dataset.insert(self._fitted(rows))

    def refresh(self, case: Case) -> None:
        self.dataset.optimize.optimize_indices(index_names=[case.index], num_indices_to_merge=0)

    def scan(self) -> pa.RecordBatchReader:
        return self.dataset.scanner().to_reader()

    def take(self, rows: list[int], columns: list[str]) -> pa.Table:
        return self.dataset.take(rows, columns)

    def delete(self, condition: str) -> int:
        self.dataset.delete(condition)
        return int(self.dataset.version)

    def restore(self, version: int) -> None:
        self.dataset.checkout_version(version).restore()
        del self.dataset

    def compact(self) -> int:
        return int(self.dataset.optimize.compact_files(defer_index_remap=True).fragments_removed)


class LanceWithLists(Lance):
    """Lance with a tuned number of vector partitions, which makes builds slower and searches faster."""

    @property
    def name(self) -> str:
        return f"Lance, {self.lists} partitions"

    def answers(self, case: Case) -> bool:
        return case.method in VECTOR_METHODS
