"""tantivy, through its Python package."""

import shutil
from functools import cached_property
from typing import Any

import pyarrow as pa
import tantivy

from ..trial import bytes_below
from ..workload import Case, load, save
from .side import TOP, Indexer

HEAP_BYTES = 1 << 30


class Tantivy(Indexer):
    """tantivy has no table, so the rows stay in an Arrow file and become Python objects before a build starts."""

    name = "tantivy"

    @cached_property
    def _opened(self) -> tuple[Any, Any]:
        index = tantivy.Index.open(str(self.folder / "index"))
        return index, index.searcher()

    def answers(self, case: Case) -> bool:
        return case.method == "fts"

    def write(self, rows: pa.Table, fragments: int) -> None:
        self.folder.mkdir()
        save(self.folder / "rows.arrow", [rows])

    def prepare(self, case: Case) -> None:
        self._texts = load(self.folder / "rows.arrow")[case.columns[0]].fill_null("").to_pylist()
        shutil.rmtree(self.folder / "index", ignore_errors=True)
        (self.folder / "index").mkdir()

    def build(self, case: Case) -> None:
        schema = tantivy.SchemaBuilder()
        schema.add_integer_field("id", fast=True)
        schema.add_text_field("text", tokenizer_name="en_stem")
        writer = tantivy.Index(schema.build(), str(self.folder / "index")).writer(HEAP_BYTES)
        for row, text in enumerate(self._texts):
            document = tantivy.Document()
            document.add_integer("id", row)
            document.add_text("text", text)
            writer.add_document(document)
        writer.commit()
        writer.wait_merging_threads()

    def index_bytes(self, case: Case) -> int:
        return bytes_below(self.folder / "index")

    def query(self, case: Case, query: Any) -> Any:
        return self._best(query, TOP)

    def matches(self, case: Case, query: Any) -> Any:
        return self._best(query, self._opened[1].num_docs)

    def _best(self, words: str, count: int) -> Any:
        index, searcher = self._opened
        hits = searcher.search(index.parse_query(words, ["text"]), count, count=False).hits
        return searcher.fast_field_values("id", [address for _, address in hits])
