"""Ctrl-C while an object store does not answer."""

import os
import signal
import threading

import pytest
from mock_s3 import LOCATION, failure, noise

# Far above the time that a cancellation takes, and below the timeout of a request.
PATIENCE = 15


REQUESTS = {
    "listing": lambda request: request.action == "list",
    "log": lambda request: request.action == "get" and "/log/" in request.key,
    "rows": lambda request: request.action == "get" and "/data/" in request.key,
    "index": lambda request: request.action == "get" and "/indexes/" in request.key,
    "probe": lambda request: request.key.endswith("put-if-absent"),
    "upload": lambda request: request.action == "put" and not request.is_conditional,
    "deletion": lambda request: request.action == "delete_batch",
    "commit": lambda request: request.is_commit,
}


@pytest.fixture
def filled(mock):
    table = mock.connect().create_table("t", {"n": [0], "s": ["old"]})
    table.overwrite({"n": range(6), "s": ["word"] * 6}, rows_per_fragment=2)
    table.create_index("i", "n")
    return mock


def fall_silent(mock, at, then):
    """Makes the store stop answering, from the first request that `at` selects. That request calls `then`."""
    is_silent = threading.Lock()

    def hook(request):
        if at(request) and is_silent.acquire(blocking=False):
            then()
        return mock.stay_silent() if is_silent.locked() else None

    mock.hook = hook


@pytest.mark.parametrize(
    ("kind", "command"),
    [
        ("listing", ["status"]),
        ("log", ["log", "t"]),
        ("listing", ["sql", "-c", "SELECT * FROM t"]),
        ("index", ["verify"]),
        ("listing", ["maintain"]),
        ("rows", ["sql", "-c", "CREATE INDEX ON t (s)"]),
        ("rows", ["sql", "-c", "UPDATE t SET n = n + 1"]),
        ("index", ["sql", "-c", "DELETE FROM t WHERE n = 1"]),
        ("probe", ["sql", "-c", "CREATE TABLE u (n INT)"]),
        ("upload", ["sql", "-c", "OPTIMIZE t"]),
        ("deletion", ["sql", "-c", "VACUUM t WITH (before_version = 3)"]),
        ("commit", ["sql", "-c", "INSERT INTO t VALUES (9, 'x')"]),
    ],
)
def test_the_command_ends(filled, kind, command):
    is_waiting = threading.Event()
    fall_silent(filled, REQUESTS[kind], is_waiting.set)
    with filled.start(command[0], LOCATION, *command[1:]) as process:
        try:
            assert is_waiting.wait(PATIENCE)
            process.send_signal(signal.SIGINT)
            _, message = process.communicate(timeout=PATIENCE)
        finally:
            process.kill()
    assert process.returncode == 1 and "cancelled" in message and "damage" not in message
    assert ("unknown" in message) == (kind == "commit")


@pytest.fixture
def interrupt(mock):
    """A function that presses Ctrl-C. The test fails if it has not finished within `PATIENCE`."""
    previous, timer = (
        signal.signal(signal.SIGINT, signal.default_int_handler),
        threading.Timer(PATIENCE, mock.stopped.set),
    )
    timer.start()
    yield lambda: os.kill(os.getpid(), signal.SIGINT)
    timer.cancel()
    signal.signal(signal.SIGINT, previous)
    assert not mock.stopped.is_set()


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        ("listing", lambda table: table.count()),
        ("rows", lambda table: table.scan().to_arrow()),
        ("rows", lambda table: table.take([2])),
        ("rows", lambda table: table.search_text("s", "word")),
        ("index", lambda table: table.upsert({"n": [1], "s": ["x"]}, "n")),
        ("upload", lambda table: table.append({"n": [9]})),
        ("commit", lambda table: table.append({"n": [9]})),
    ],
)
def test_a_call_from_python_ends(filled, interrupt, kind, call):
    table = filled.connect().table("t")
    fall_silent(filled, REQUESTS[kind], interrupt)
    with pytest.raises(KeyboardInterrupt):
        call(table)
    filled.hook = lambda request: None
    assert table.scan().to_arrow().num_rows == 6


def test_a_cancelled_upload_is_aborted_before_the_call_returns(mock, interrupt):
    db = mock.connect()
    db.create_table("source", noise(9))
    steps = iter([lambda: interrupt() or mock.stay_silent()])
    refusals = iter([failure(503, "SlowDown")])

    def hook(request):
        if request.action == "put_part":
            return next(steps, mock.stay_silent)()
        return next(refusals, None) if request.action == "abort_upload" else None

    mock.hook = hook
    with pytest.raises(KeyboardInterrupt):
        db.sql("CREATE TABLE copy AS SELECT * FROM source")
    assert mock.take_counts()["abort_upload"] == 2 and not mock.uploads
