"""Results, as JSON, as a table and as a chart."""

import json
import math
import os
import platform
import statistics
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import Literal

from .timing import Sample

OURS = "Fragmenta"

Samples = dict[str, list[Sample]]
Unit = Literal["s", "B"]


@dataclass(frozen=True)
class Figure:
    """The median of some runs, their quartiles, and their highest peak of memory."""

    median: float
    low: float
    high: float
    runs: int
    peak_bytes: int | None

    @staticmethod
    def of(samples: list[Sample]) -> "Figure":
        """Sums up at least one sample."""
        values = [sample.value for sample in samples]
        low, median, high = statistics.quantiles(values * 2 if len(values) == 1 else values, method="inclusive")
        peaks = [sample.peak_bytes for sample in samples if sample.peak_bytes is not None]
        return Figure(median, low, high, len(values), max(peaks, default=None))

    def spelled(self, unit: Unit) -> str:
        """Formats the median, with half the interquartile range as a percentage."""
        spread = f" ±{(self.high - self.low) / 2 / self.median:.0%}" if self.runs > 1 else ""
        return amount(self.median, unit) + spread


@dataclass(frozen=True)
class Row:
    """One measurement. Its `ratio` is to be at least `target`, or with `is_limit` at most that."""

    name: str
    unit: Unit
    figures: dict[str, Figure]
    subject: str
    baseline: str | None
    ratio: float | None
    target: float | None
    is_limit: bool
    note: str

    @property
    def margin(self) -> float | None:
        """The factor by which the measurement beats its target."""
        if self.ratio is None or self.target is None:
            return None
        return self.target / max(self.ratio, 1e-9) if self.is_limit else self.ratio / self.target

    def line(self) -> str:
        """The measurement's line in the table."""
        own, other = self.figures[self.subject], self.figures.get(self.baseline or "")
        peaks = (amount(figure.peak_bytes, "B") for figure in (own, other) if figure and figure.peak_bytes)
        cells = [
            self.name + (f" ({self.note})" if self.note else ""),
            own.spelled(self.unit),
            f"{self.baseline}: {other.spelled(self.unit)}" if other else "",
            "" if self.ratio is None else f"{self.ratio:.3g}",
            "" if self.target is None else f"{'≤' if self.is_limit else '≥'} {self.target:g}",
            "" if self.margin is None else "met" if self.margin >= 1 else "**missed**",
            " / ".join(peaks),
        ]
        return f"| {' | '.join(cells)} |"


def amount(value: float, unit: Unit) -> str:
    """Three digits, and a unit with its prefix."""
    power = max(-2 if unit == "s" else 0, min(math.floor(math.log(value or 1, 1000)), 0 if unit == "s" else 3))
    return f"{float(f'{value / 1000**power:.3g}'):g} {['µ', 'm', '', 'k', 'M', 'G'][power + 2]}{unit}"


class Report:
    """Prints each row as it comes, and keeps all for the files."""

    HEAD = "| | Fragmenta | Against | Ratio | Target | | Peak memory |\n|---|--:|--:|--:|--:|---|--:|"

    def __init__(self, folder: Path, workload: str) -> None:
        self.folder, self.workload = folder, workload
        self.rows: list[Row] = []
        print(self.HEAD, flush=True)

    def race(self, name: str, samples: Samples, target: float | None, unit: Unit = "s", note: str = "") -> Row:
        """Adds a comparison whose goal is that the best peer takes at least `target` times as long as Fragmenta."""
        figures = {side: Figure.of(own) for side, own in samples.items()}
        best = min(figures.keys() - {OURS}, key=lambda side: figures[side].median, default=None)
        ratio = None if best is None else figures[best].median / figures[OURS].median
        return self._add(Row(name, unit, figures, OURS, best, ratio, target, False, note))

    def limit(self, name: str, samples: Samples, most: float, unit: Unit = "s") -> Row:
        """Adds a comparison of two measurements, with an upper limit on the ratio of the second to the first."""
        figures = {label: Figure.of(own) for label, own in samples.items()}
        baseline, subject = figures
        ratio = figures[subject].median / figures[baseline].median
        return self._add(Row(name, unit, figures, subject, baseline, ratio, most, True, ""))

    def mean(self, name: str, rows: list[Row], target: float) -> None:
        """Adds the geometric mean of several comparisons, each against its best peer."""
        pairs = [(row.figures[OURS].median, row.figures[row.baseline].median) for row in rows if row.baseline]
        if pairs:
            ours, theirs = (statistics.geometric_mean(side) for side in zip(*pairs, strict=True))
            self.race(name, {OURS: [Sample(ours)], "the best peers": [Sample(theirs)]}, target)

    def _add(self, row: Row) -> Row:
        self.rows.append(row)
        print(row.line(), flush=True)
        return row

    def save(self) -> None:
        """Writes `results.json`, `results.md` and `results.svg`."""
        from .chart import draw

        self.folder.mkdir(parents=True, exist_ok=True)
        installed = {package.name.lower(): package.version for package in metadata.distributions()}
        whole = {
            "workload": self.workload,
            "machine": {"system": f"{platform.system()} {platform.machine()}", "cores": os.cpu_count()},
            "versions": {
                name: installed.get(name)
                for name in ("fragmenta", "pylance", "tantivy", "faiss-cpu", "duckdb", "datafusion")
            },
            "rows": [asdict(row) for row in self.rows],
        }
        (self.folder / "results.json").write_text(json.dumps(whole, indent=1) + "\n")
        (self.folder / "results.md").write_text("\n".join([self.HEAD, *(row.line() for row in self.rows), ""]))
        draw([row for row in self.rows if not row.is_limit], self.workload, self.folder / "results.svg")
