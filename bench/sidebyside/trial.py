"""What the parts of one run share."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from .report import Report, Samples
from .timing import Sample
from .workload import Case

# A side that has spent this many seconds on one measurement gets only three runs.
SLOW = 10


class Named(Protocol):
    """Anything that has a label in a report."""

    @property
    def name(self) -> str:
        """The label."""


N = TypeVar("N", bound=Named)


@dataclass(frozen=True)
class Trial:
    """A folder to work in, the user's choices, and where results go."""

    folder: Path
    rows: int
    repeats: int
    peers: list[str]
    methods: list[str] | None
    report: Report
    csv: Path | None = None

    def wanted(self, cases: Iterable[Case]) -> list[Case]:
        """Returns the cases that the user has not excluded."""
        return [case for case in cases if self.methods is None or case.method in self.methods]

    def in_turn(self, sides: Sequence[N], run: Callable[[N, int], Sample | list[Sample]]) -> Samples:
        """Calls `run` with each side and the run's number, so that a noisy machine slows all alike."""
        samples: Samples = {side.name: [] for side in sides}
        spent = dict.fromkeys(samples, 0.0)
        for number in range(self.repeats):
            for side in (side for side in sides if number < 3 or spent[side.name] < SLOW):
                # Flush what the previous side left unsynced, so that this side does not pay for it.
                os.sync()
                start, own = time.monotonic(), run(side, number)
                samples[side.name] += own if isinstance(own, list) else [own]
                spent[side.name] += time.monotonic() - start
        return samples


def require(holds: bool, complaint: str) -> None:
    """Ends the run, since its figures would compare different work."""
    if not holds:
        raise SystemExit(f"error: {complaint}")


def bytes_below(folder: Path, counts: Callable[[Path], bool] = lambda _: True) -> int:
    """The size of the files that `counts` picks."""
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file() and counts(path))
