"""Runs `fragmenta serve` on 127.0.0.1, and gives it and PostgreSQL one interface, so that a script can run on both."""

import contextlib
import difflib
import json
import os
import pprint
import re
import subprocess
from dataclasses import dataclass, replace

import postgres
import psycopg
import pytest
from components import free_ports
from waiting import wait_until

ROLES = ["reader", "writer", "admin"]
PASSWORD = "correct horse"


@dataclass(frozen=True)
class Address:
    port: int
    user: str
    password: str = PASSWORD

    def named(self, user):
        return replace(self, user=user)

    def connect(self, autocommit=True, **options):
        given = {"host": "127.0.0.1", "port": self.port, "user": self.user, "password": self.password}
        return psycopg.connect(**given | {"dbname": "postgres"} | options, autocommit=autocommit)

    @property
    def url(self):
        return f"postgresql+psycopg://{self.user}:{self.password}@127.0.0.1:{self.port}/postgres"

    @property
    def environment(self):
        ours = {"PGHOST": "127.0.0.1", "PGPORT": str(self.port), "PGUSER": self.user, "PGPASSWORD": self.password}
        others = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        return others | ours | {"PGDATABASE": "postgres", "PGTZ": "UTC", "LC_ALL": "C.UTF-8"}

    def run(self, program, *arguments, text=None, check=True):
        """Runs one of PostgreSQL's client programs."""
        command = [postgres.binaries() / program, *arguments]
        done = subprocess.run(command, env=self.environment, input=text, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0 or not check, done.stderr
        return done

    def psql(self, script, *arguments):
        return self.run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", *arguments, text=script).stdout


def command(*arguments, text=None):
    return subprocess.run([os.environ["FRAGMENTA"], *arguments], input=text, capture_output=True, text=True, timeout=60)


class Server:
    """A server on the database in `folder`. It has one user for each role, who is named after it."""

    def __init__(self, folder, *options, has_users=True):
        self.location, self.users, self.log = folder / "db", folder / "users", folder / "log"
        if has_users and not self.users.exists():
            for role in ROLES:
                assert command("user", self.users, "add", role, "--role", role, text=PASSWORD).returncode == 0
        arguments = ["serve", self.location, "--listen", "127.0.0.1:0", *options, *["--users", self.users] * has_users]
        with self.log.open("w") as log:
            self.process = subprocess.Popen([os.environ["FRAGMENTA"], *arguments], stderr=log)
        wait_until(lambda: self.process.poll() is not None or self.printed(r"listening on .*:(\d+)\n"))
        assert self.process.poll() is None, self.log.read_text()
        self.address = Address(int(self.printed(r"listening on .*:(\d+)\n")), "admin")

    def printed(self, pattern):
        return (found := re.search(pattern, self.log.read_text())) and found[1]

    def events(self):
        return [json.loads(line) for line in self.log.read_text().splitlines() if line.startswith("{")]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        assert "panicked" not in self.log.read_text(), self.log.read_text()


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path) as server:
        yield server


@pytest.fixture(scope="module")
def postgresql():
    [port] = free_ports(1)
    with postgres.running(port):
        yield Address(port, "tests")


@pytest.fixture
def both(server, postgresql):
    """Returns a function that runs `script(address)` on both servers, and fails unless it gives the same result."""
    with postgresql.connect() as connection:
        connection.execute("DROP SCHEMA IF EXISTS db CASCADE; CREATE SCHEMA db; ALTER ROLE tests SET search_path = db")
        connection.execute("ALTER ROLE tests SET timezone = 'UTC'")

    def compare(script):
        expected = script(postgresql)
        assert expected
        found = script(server.address)
        lines = [pprint.pformat(answer, width=200).splitlines() for answer in (expected, found)]
        assert found == expected, "\n".join(difflib.unified_diff(*lines, "PostgreSQL", "ours", lineterm="", n=1))
        return expected

    return compare


def outcome(connection, statement, parameters=None, **options):
    """Returns a statement's tag and rows, or else its SQLSTATE."""
    try:
        cursor = connection.execute(statement, parameters, **options)
    except psycopg.Error as error:
        return statement, error.sqlstate
    return statement, cursor.statusmessage, cursor.description and cursor.fetchall()


@contextlib.contextmanager
def refused(code):
    with pytest.raises(psycopg.Error) as raised:
        yield raised
    assert raised.value.sqlstate == code, raised.value
