"""Sending tasks to other processes."""

import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import cloudpickle

from . import _arguments, _native
from ._location import Location
from .errors import FragmentaError, InvalidInputError, TaskError
from .function import Function


class Executor(Protocol):
    """Anything that maps picklable tasks to results, such as a `concurrent.futures` pool.

    If it has an attribute `workers`, that is the number of tasks that it runs concurrently.
    """

    def map(self, run: Callable[[Any], bytes], tasks: Iterable[Any], /) -> Iterable[bytes]:
        """Calls `run` on each task, once or more, and returns the results in any order."""


@dataclass(frozen=True)
class Task:
    """Everything that a worker needs except credentials, which it takes from its own environment."""

    location: Location
    work: bytes
    function: bytes | None


def run(task: Task) -> bytes:
    """Runs one task in a worker. A task commits nothing, so it is safe to repeat."""
    connection = task.location.connect()
    if task.function is not None:
        connection.add_function(pickle.loads(task.function))
    return connection.run_task(task.work)


def attach(
    connection: _native.Connection,
    executor: Executor,
    location: Location,
    functions: Mapping[tuple[str, int], Function],
) -> None:
    """Makes `connection` send its tasks to `executor`."""
    if not callable(getattr(executor, "map", None)):
        raise InvalidInputError(f"executor must have a method map, and a {type(executor).__name__} has none")

    def results(sent: list[tuple[bytes, tuple[str, int] | None]]) -> Iterator[bytes]:
        try:
            needed = {key for _, key in sent if key is not None and key in functions}
            pickled: dict[object, bytes] = {key: cloudpickle.dumps(functions[key]) for key in needed}
            tasks = [Task(location, work, pickled.get(key)) for work, key in sent]
            yield from executor.map(run, tasks)
        except FragmentaError:
            raise
        except Exception as error:
            raise TaskError(f"a task failed: {error}") from error

    workers = getattr(executor, "workers", None) or getattr(executor, "_max_workers", None) or os.cpu_count()
    connection.set_executor(results, _arguments.whole("the executor's workers", workers or 1, 1))
