"""A PostgreSQL server of the tests' own, on 127.0.0.1."""

import contextlib
import glob
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg
from waiting import wait_until


def binaries():
    """Debian keeps the server's programs off the path."""
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    assert found, "PostgreSQL is not installed; python/test installs it"
    return Path(found).resolve().parent


@contextlib.contextmanager
def running(port):
    """Starts a server, and yields a function that connects to it."""

    def connect():
        return psycopg.connect(
            host="127.0.0.1", hostaddr="127.0.0.1", port=port, user="tests", dbname="postgres", autocommit=True
        )

    # Only root can enter root's pytest folders, and PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "log"), "w") as log:
        options = {"cwd": folder, "stdout": log, "stderr": log}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        initdb = [binaries() / "initdb", "--username=tests", "--auth=trust", "--no-locale", "--encoding=UTF8"]
        assert subprocess.run([*initdb, "--no-sync", "data"], **options).returncode == 0, Path(log.name).read_text()
        settings = ["--listen_addresses=127.0.0.1", f"--port={port}", "--unix_socket_directories=", "--fsync=off"]
        with subprocess.Popen([binaries() / "postgres", "-D", "data", *settings], **options) as server:

            def is_ready():
                assert server.poll() is None, Path(log.name).read_text()
                with contextlib.suppress(psycopg.OperationalError), connect():
                    return True

            try:
                wait_until(is_ready)
                yield connect
            finally:
                server.send_signal(signal.SIGQUIT)
