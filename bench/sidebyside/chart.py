"""The ratios against the peers, as bars."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .report import Row


def draw(rows: list[Row], title: str, path: Path) -> None:
    """A bar for each row that has a ratio, and a mark at its target."""
    bars = [(row, row.ratio) for row in rows if row.ratio is not None]
    figure = Figure(figsize=(8, 1.2 + 0.19 * len(bars)), layout="constrained")
    axes = figure.subplots()
    for place, (row, ratio) in enumerate(bars):
        axes.barh(place, ratio - 1, left=1, color="#d55e00" if (row.margin or 1) < 1 else "#0072b2")
        axes.annotate(f" {ratio:.3g}", (max(ratio, row.target or 1, 1), place), va="center", fontsize=7)
        if row.target is not None:
            axes.plot(row.target, place, "k|")
    axes.set_yticks(range(len(bars)), [row.name for row, _ in bars], fontsize=8)
    axes.set(title=title, xscale="log", ylim=(len(bars), -1))
    axes.set_xlabel("the best peer's time or size ÷ ours (marks are targets; orange misses its target)")
    axes.xaxis.set_major_formatter("{x:g}")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": title}):
        figure.savefig(path, metadata={"Date": None})
