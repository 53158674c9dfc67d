"""Shows the progress of long work, such as a write, an index build or a refresh."""

import sys
from collections.abc import Callable

from . import _arguments

Handler = Callable[[str, int, int | None], object]

_WIDTH = 70
_handler: Handler | bool | None = None


def show_progress(handler: Handler | bool | None) -> None:
    """Sets how work that takes over half a second reports its progress, in the whole process.

    `True` draws a line on standard error, and `False` shows nothing. `None`, the default, draws it in a terminal or a
    notebook. A function gets the activity, the rows done, and their total if that is known.
    """
    global _handler
    _handler = handler if handler is None or callable(handler) else _arguments.flag("handler", handler)


def _draws() -> bool:
    if _handler is None:
        return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return _handler is True


def _show(activity: str, rows: int, total: int | None) -> None:
    if callable(_handler):
        _handler(activity, rows, total)
    elif _draws():
        done = f"[{'#' * (20 * rows // total):<20}] {rows:,} of {total:,}" if total else f"{rows:,}"
        print(f"\r{f'{activity} {done} rows':<{_WIDTH}}", end="", file=sys.stderr, flush=True)


def _erase() -> None:
    if _draws():
        print(f"\r{' ' * _WIDTH}\r", end="", file=sys.stderr, flush=True)
