"""The top 10 of real paragraphs, against tantivy. Both sides get the same typed query."""

import random
import re
import shutil
from collections.abc import Callable
from functools import cached_property
from typing import Any

import pyarrow as pa

from ..trial import Trial, bytes_below, require
from .corpora import paragraphs
from .searchers import TOP, OurSearcher, Searcher, build_all, chosen, found_by, started, time_queries

QUERIES_PER_RUN = 200
COMPARED_QUERIES = 10

# tantivy's `en_stem`.
ANALYZER = {"base_tokenizer": "simple", "max_token_length": 40, "remove_stop_words": False, "ascii_folding": False}

# Each kind's target, and how a query is made from some neighbouring words of a paragraph.
KINDS: dict[str, tuple[float, Callable[[list[str]], str]]] = {
    "one word": (0.7, lambda words: words[0]),
    "any of 3 words": (1.5, lambda words: " ".join(words[:3])),
    "any of 12 words": (1.5, lambda words: " ".join(words[:12])),
    "all of 2 words": (1.2, lambda words: f"+{words[0]} +{words[5]}"),
    "a phrase": (1.2, lambda words: f'"{words[0]} {words[1]}"'),
    "must, should and must not": (1.2, lambda words: f"+{words[0]} {words[3]} {words[6]} -{words[9]}"),
}


class Ours(OurSearcher):
    """An `fts` index."""

    def build(self) -> None:
        self.table.create_index("i", "value", "fts", replace=True, **ANALYZER)

    def search(self, query: tuple[str, int]) -> Any:
        return self.table.search_text("value", *query, syntax="web", columns="id").to_arrow().column(0)


class Tantivy(Searcher):
    """tantivy, which does not count the matches."""

    @property
    def name(self) -> str:
        return "tantivy"

    @cached_property
    def _opened(self) -> tuple[Any, Any]:
        import tantivy

        index = tantivy.Index.open(str(self.folder))
        return index, index.searcher()

    def write(self, rows: pa.Table) -> None:
        self._texts = rows["value"].to_pylist()
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()

    def build(self) -> None:
        import tantivy

        schema = tantivy.SchemaBuilder()
        schema.add_integer_field("id", fast=True)
        schema.add_text_field("value", tokenizer_name="en_stem")
        # One thread gives one segment, which is the quickest to search.
        writer = tantivy.Index(schema.build(), str(self.folder)).writer(1 << 30, 1)
        for row, text in enumerate(self._texts):
            document = tantivy.Document()
            document.add_integer("id", row)
            document.add_text("value", text)
            writer.add_document(document)
        writer.commit()
        writer.wait_merging_threads()

    def index_bytes(self) -> int:
        return bytes_below(self.folder)

    def search(self, query: tuple[str, int]) -> Any:
        index, searcher = self._opened
        hits = searcher.search(index.parse_query(query[0], ["value"]), query[1], count=False).hits
        return searcher.fast_field_values("id", [address for _, address in hits])


def compare(trial: Trial) -> None:
    """Races each kind of query, after a warm-up on other queries of that kind."""
    texts = paragraphs(trial)
    sides: list[Searcher] = chosen(trial, Ours, tantivy=Tantivy)
    _, sizes = build_all(trial, sides, pa.array(texts), 1)
    trial.report.race("text: size", sizes, None, "B")
    with started(sides) as running:
        for seed, (kind, (target, typed)) in enumerate(KINDS.items()):
            queries = _queries(texts, typed, QUERIES_PER_RUN * (trial.repeats + 1), random.Random(seed))
            warm, timed = (
                queries[:: trial.repeats + 1],
                [text for at, text in enumerate(queries) if at % (trial.repeats + 1)],
            )
            unlimited = [(text, len(texts)) for text in warm[:COMPARED_QUERIES]]
            ours, *others = (process.run(found_by, unlimited) for process in running.values())
            # The sides have different versions of the stemmer, which disagree on a few words such as "offing".
            differences = sum(len(one ^ two) for other in others for one, two in zip(ours, other, strict=True))
            require(differences <= sum(map(len, ours)) / 1000, f"the sides find other rows for {kind}")
            for process in running.values():
                process.run(found_by, [(text, TOP) for text in warm])
            times = time_queries(trial, sides, running, [(text, TOP) for text in timed])
            trial.report.race(f"text: {kind}", times, target)


def _queries(texts: list[str], typed: Callable[[list[str]], str], count: int, draw: random.Random) -> list[str]:
    """Returns up to `count` distinct queries in random order. Common words are as common in them as in the text."""
    queries: dict[str, None] = {}
    for text in draw.choices(texts, k=count * 20):
        words = re.findall("[a-z]{2,}", text.lower())
        if len(words) >= 12 and len(queries) < count:
            queries[typed(words[draw.randint(0, len(words) - 12) :])] = None
    return draw.sample(list(queries), len(queries))
