"""Each isolation scenario ends as it does in a real PostgreSQL at the same level."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import postgres
import psycopg
import pytest
from anomalies import EVERYTHING, SCENARIOS, SETUP
from components import free_ports
from waiting import wait_until

import fragmenta


@pytest.fixture(scope="module")
def connect_to_postgres():
    with postgres.running(*free_ports(1)) as connect:
        yield connect


class Session:
    """Records what one transaction reads, and how it ends. After a conflict it skips its remaining steps."""

    def __init__(self, execute, conflict, level):
        self.execute, self.conflict = execute, conflict
        self.begin = f"BEGIN ISOLATION LEVEL {level}"
        self.reads, self.ending = [], None

    def run(self, statement):
        if self.ending:
            return
        if self.begin:
            self.execute(self.begin)
            self.begin = None
        try:
            rows = self.execute(statement)
        except self.conflict:
            self.ending = "conflict"
            if statement != "COMMIT":
                self.execute("ROLLBACK")
            return
        if statement.startswith("SELECT"):
            self.reads.append(rows)
        elif statement in ("COMMIT", "ROLLBACK"):
            self.ending = statement


def in_postgres(connect, steps, level):
    """Each session has a thread, so that the others can go on while it waits for a lock."""

    def executor_of(connection):
        def execute(statement):
            cursor = connection.execute(statement)
            return cursor.description and cursor.fetchall()

        return execute

    with contextlib.ExitStack() as stack:
        observe = executor_of(stack.enter_context(connect()))
        observe(f"DROP TABLE IF EXISTS stock; {SETUP}")
        sessions, threads, pids, jobs = {}, {}, {}, []
        for name in dict(steps):
            threads[name] = stack.enter_context(ThreadPoolExecutor(1))
            connection = stack.enter_context(connect())
            sessions[name] = Session(executor_of(connection), psycopg.errors.SerializationFailure, level)
            pids[name] = connection.info.backend_pid

        def is_blocked(name):
            return observe(f"SELECT pg_blocking_pids({pids[name]})") != [([],)]

        for name, statement in steps:
            jobs.append((name, threads[name].submit(sessions[name].run, statement)))
            wait_until(lambda: all(job.done() or is_blocked(owner) for owner, job in jobs))
        for _, job in jobs:
            job.result(timeout=60)
        return sessions, observe(EVERYTHING)


def in_fragmenta(folder, steps, level):
    def connect():
        db = fragmenta.connect(folder)
        return lambda statement: [tuple(row.values()) for row in db.sql(statement).to_pylist()]

    connect()(SETUP)
    sessions = {name: Session(connect(), fragmenta.ConflictError, level) for name in dict(steps)}
    for name, statement in steps:
        sessions[name].run(statement)
    return sessions, connect()(EVERYTHING)


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
@pytest.mark.parametrize("name", SCENARIOS)
def test_a_scenario_ends_as_in_postgresql(name, level, connect_to_postgres, tmp_path):
    scenario = SCENARIOS[name]
    theirs, their_rows = in_postgres(connect_to_postgres, scenario.steps, level)
    aborted = scenario.aborted + scenario.aborted_if_serializable * (level == "SERIALIZABLE")
    assert {letter for letter, session in theirs.items() if session.ending == "conflict"} == set(aborted)

    ours, our_rows = in_fragmenta(tmp_path, scenario.steps, level)
    for letter, expected in theirs.items():
        assert ours[letter].ending == expected.ending, letter
        # Fragmenta finds a conflict only at the commit, so a session that PostgreSQL aborted may have read more.
        compared = len(expected.reads) if expected.ending == "conflict" else None
        assert ours[letter].reads[:compared] == expected.reads, letter
    assert our_rows == their_rows
