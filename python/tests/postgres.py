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


class Cluster:
    """A server that can be stopped and started again. Its superuser `tests` needs no password, and other users do."""

    def __init__(self, folder, port, settings):
        self.port, self.data, self.log = port, Path(folder, "data"), Path(folder, "log")
        self.settings = ["--listen_addresses=127.0.0.1", f"--port={port}", "--unix_socket_directories=", "--fsync=off"]
        self.settings += settings
        self.options = {"cwd": folder}
        # Only root can enter root's pytest folders, and PostgreSQL refuses to run as root.
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            self.options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        initdb = [binaries() / "initdb", "--username=tests", "--no-locale", "--encoding=UTF8", "--no-sync", "data"]
        done = subprocess.run(initdb, capture_output=True, **self.options)
        assert done.returncode == 0, done.stderr
        methods = {"tests": "trust", "plain": "password", "all": "md5"}
        rules = [f"host all {user} 127.0.0.1/32 {method}\n" for user, method in methods.items()]
        (self.data / "pg_hba.conf").write_text("".join(rules))

    def connect(self, dbname="postgres"):
        address = {"host": "127.0.0.1", "hostaddr": "127.0.0.1", "port": self.port}
        return psycopg.connect(**address, user="tests", dbname=dbname, autocommit=True)

    def start(self):
        with self.log.open("a") as log:
            command = [binaries() / "postgres", "-D", "data", *self.settings]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **self.options)

        def is_ready():
            assert self.process.poll() is None, self.log.read_text()
            with contextlib.suppress(psycopg.OperationalError), self.connect():
                return True

        wait_until(is_ready)

    def stop(self, how=signal.SIGQUIT):
        """SIGQUIT is a crash, and SIGINT a clean stop."""
        self.process.send_signal(how)
        self.process.wait(60)


@contextlib.contextmanager
def cluster(port, *settings):
    with tempfile.TemporaryDirectory() as folder:
        server = Cluster(folder, port, settings)
        try:
            server.start()
            yield server
        finally:
            server.stop()


@contextlib.contextmanager
def running(port):
    """Starts a server, and yields a function that connects to it."""
    with cluster(port) as server:
        yield server.connect
