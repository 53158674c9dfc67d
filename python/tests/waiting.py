"""Waits for a condition, so that no test depends on how long something takes."""

import time


def wait_until(condition, seconds=60):
    """Polls until `condition()` is true. Fails if it is still false after `seconds`."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition did not become true in time"
        time.sleep(0.002)
