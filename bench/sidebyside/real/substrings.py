"""The rows that contain a string, against Lance's FM index."""

import random
from typing import Any

import pyarrow as pa

from ..trial import Trial, require
from .corpora import paragraphs
from .searchers import LanceSearcher, OurSearcher, Searcher, build_all, chosen, found_by, started, time_queries

QUERIES_PER_RUN = 10
NEEDLE_LENGTHS = [6, 16]


def _filter(needle: str) -> str:
    quoted = needle.replace("'", "''")
    return f"contains(value, '{quoted}')"


class Ours(OurSearcher):
    """An `fm` index."""

    def build(self) -> None:
        self.table.create_index("i", "value", "fm", replace=True)

    def search(self, query: str) -> Any:
        return self.table.scan("id", _filter(query)).to_arrow().column(0)


class Lance(LanceSearcher):
    """Lance's FM index."""

    def build(self) -> None:
        self.dataset.create_scalar_index("value", "FM", "i", replace=True)

    def search(self, query: str) -> Any:
        return self.dataset.scanner(columns=["id"], filter=_filter(query)).to_table().column(0)


def compare(trial: Trial) -> None:
    """Races the build, the size, and needles that are cut from random places in the text."""
    texts = paragraphs(trial)
    sides: list[Searcher] = chosen(trial, Ours, lance=Lance)
    times, sizes = build_all(trial, sides, pa.array(texts), min(trial.repeats, 3))
    trial.report.race("fm: build", times, 2)
    trial.report.race("fm: size", sizes, 1, "B")
    draw = random.Random(1)
    with started(sides) as running:
        for length in NEEDLE_LENGTHS:
            long = draw.choices(
                [text for text in texts if len(text) >= length], k=QUERIES_PER_RUN * (trial.repeats + 1)
            )
            needles = list(dict.fromkeys(text[draw.randint(0, len(text) - length) :][:length] for text in long))
            warm, timed = needles[:QUERIES_PER_RUN], needles[QUERIES_PER_RUN:]
            right = [{row for row, text in enumerate(texts) if needle in text} for needle in warm]
            for name, process in running.items():
                require(process.run(found_by, warm) == right, f"{name} finds the wrong rows")
            trial.report.race(f"fm: a needle of {length} characters", time_queries(trial, sides, running, timed), 2)
