"""Measuring work, in processes of each side's own."""

import functools
import multiprocessing
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")


@dataclass(frozen=True)
class Sample:
    """Seconds, bytes or a count, and how far the work raised its process's resident memory."""

    value: float
    peak_bytes: int | None = None


def timed(work: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> Sample:
    """The time of a call, without that of freeing its result."""
    return timed_result(work, *args, **kwargs)[0]


def timed_result(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> tuple[Sample, T]:
    """The time of a call, and its result."""
    start = time.perf_counter()
    result = work(*args, **kwargs)
    return Sample(time.perf_counter() - start), result


def watched(work: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> Sample:
    """The time of a call and, on Linux, its peak of memory."""
    if not Path("/proc/self/clear_refs").exists():
        return timed(work, *args, **kwargs)
    Path("/proc/self/clear_refs").write_text("5")
    before, seconds = _resident("VmRSS"), timed(work, *args, **kwargs).value
    return Sample(seconds, max(_resident("VmHWM") - before, 0))


def _resident(line: str) -> int:
    return int(re.findall(rf"{line}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) << 10


class Process(Generic[S]):
    """A new process that holds one side."""

    def __init__(self, side: S) -> None:
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _adopt, (side,))

    def __enter__(self) -> "Process[S]":
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def run(self, work: Callable[Concatenate[S, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Calls `work` there, with the side and these arguments."""
        return self._pool.submit(functools.partial(_serve, work, *args, **kwargs)).result()


def afresh(side: S, work: Callable[Concatenate[S, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Calls `work` in a process that ends with it."""
    with Process(side) as process:
        return process.run(work, *args, **kwargs)


_side: Any = None


def _adopt(side: object) -> None:
    global _side
    _side = side


def _serve(work: Callable[..., T], *args: object, **kwargs: object) -> T:
    return work(_side, *args, **kwargs)
