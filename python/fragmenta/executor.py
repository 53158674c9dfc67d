"""Sending tasks to other processes."""

import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import cloudpickle

from . import _arguments, _native
from .errors import FragmentaError, InvalidInputError, TaskError
from .function import Function

# The full storage options of this process's connections, including credentials, for workers that share its memory.
# The key is the address and the non-secret options, since the same address may be used with several endpoints.
_known_options: dict[tuple[str, frozenset[tuple[str, str]]], dict[str, str]] = {}


class Executor(Protocol):
    """Anything that maps picklable tasks to results, such as a `concurrent.futures` pool.

    If it has an attribute `workers`, that is the number of tasks that it runs concurrently.
    """

    def map(self, run: Callable[[Any], bytes], tasks: Iterable[Any], /) -> Iterable[bytes]:
        """Calls `run` on each task, once or more, and returns the results in any order."""


@dataclass(frozen=True)
class Task:
    """Everything that a worker needs except credentials, which it takes from its own environment."""

    address: str
    storage_options: dict[str, str]
    memory_limit: int | None
    work: bytes
    function: bytes | None


def run(task: Task) -> bytes:
    """Runs one task in a worker. A task commits nothing, so it is safe to repeat."""
    options = _known_options.get((task.address, frozenset(task.storage_options.items())), task.storage_options)
    connection = _native.Connection(task.address, options, None, task.memory_limit)
    if task.function is not None:
        connection.add_function(pickle.loads(task.function))
    return connection.run_task(task.work)


def _is_secret(name: str, value: str) -> bool:
    """Whether an option is withheld from tasks. A proxy's URL without a login is sent, or tasks would bypass it."""
    return "@" in value if name.lower().endswith("proxy_url") else _native.is_secret(name)


def attach(
    connection: _native.Connection,
    executor: Executor,
    address: str,
    storage_options: dict[str, str],
    memory_limit: int | None,
    functions: Mapping[tuple[str, int], Function],
) -> None:
    """Makes `connection` send its tasks to `executor`."""
    if not callable(getattr(executor, "map", None)):
        raise InvalidInputError(f"executor must have a method map, and a {type(executor).__name__} has none")
    public = {name: value for name, value in storage_options.items() if not _is_secret(name, value)}
    _known_options[address, frozenset(public.items())] = storage_options

    def results(sent: list[tuple[bytes, tuple[str, int] | None]]) -> Iterator[bytes]:
        try:
            needed = {key for _, key in sent if key is not None and key in functions}
            pickled: dict[object, bytes] = {key: cloudpickle.dumps(functions[key]) for key in needed}
            tasks = [Task(address, public, memory_limit, work, pickled.get(key)) for work, key in sent]
            yield from executor.map(run, tasks)
        except FragmentaError:
            raise
        except Exception as error:
            raise TaskError(f"a task failed: {error}") from error

    workers = getattr(executor, "workers", None) or getattr(executor, "_max_workers", None) or os.cpu_count()
    connection.set_executor(results, _arguments.whole("the executor's workers", workers or 1, 1))
