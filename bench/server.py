"""Measures `fragmenta serve`: lookups and a source against PostgreSQL, a subscription, and memory under load.

It needs psycopg, and `fragmenta` and PostgreSQL's programs on the path. Run it as any user but root, whom PostgreSQL
refuses, or name such a user with `--postgres-user`.
"""

import argparse
import contextlib
import os
import re
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psycopg

USER = PASSWORD = "bench"


@contextlib.contextmanager
def serving(command: list[str], port: int, user: str | None = None) -> Iterator[int]:
    """Runs a server until the block ends, and yields its process id."""
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, user=user, cwd="/") as server:
        try:
            while subprocess.run(["pg_isready", "--quiet", "--port", str(port)]).returncode and server.poll() is None:
                time.sleep(0.1)
            yield server.pid
        finally:
            server.terminate()


def ours(folder: Path, port: int) -> contextlib.AbstractContextManager[int]:
    """Serves a new database."""
    users = str(folder / "users")
    subprocess.run(["fragmenta", "user", users, "add", USER, "--role", "admin"], input=PASSWORD, text=True, check=True)
    return serving(
        ["fragmenta", "serve", str(folder / "ours"), "--users", users, "--listen", f"127.0.0.1:{port}"], port
    )


def postgresql(folder: Path, port: int, user: str | None, *more: str) -> contextlib.AbstractContextManager[int]:
    """Starts PostgreSQL on a new cluster, whose buffers hold all the rows."""
    data = folder / f"postgresql-{port}"
    data.mkdir()
    if user:
        folder.chmod(0o755)
        shutil.chown(data, user)
    initdb = ["initdb", f"--username={USER}", "--auth=trust", "--no-locale", "--encoding=UTF8", str(data)]
    subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, user=user, cwd="/")
    settings = ["--listen_addresses=127.0.0.1", f"--port={port}", "--unix_socket_directories=", "--shared_buffers=1GB"]
    return serving(["postgres", "-D", str(data), *settings, *more], port, user)


def pgbench(port: int, *options: str) -> float:
    """Returns the transactions per second, if there were any."""
    done = subprocess.run(["pgbench", f"--port={port}", *options], check=True, capture_output=True, text=True)
    return sum(map(float, re.findall(r"tps = ([\d.]+)", done.stdout)))


def lookups(ports: dict[str, int], seconds: int) -> None:
    """Races 8 clients that fetch rows by their key."""
    options = ["--select-only", "--protocol=prepared", "--client=8", "--no-vacuum", f"--time={seconds}"]
    # The sides take turns, and the first round only warms them up.
    rounds = [{name: pgbench(port, *options) for name, port in ports.items()} for _ in range(4)][1:]
    for name in ports:
        print(f"lookups per second, {name}: {statistics.median(rates[name] for rates in rounds):,.0f}")


def subscription(port: int, commits: int) -> None:
    """Times one-row commits alone, and then the wait from each acknowledgement to its rows in a subscription."""
    query = "SELECT bid, bbalance, sum(abalance) FROM pgbench_accounts JOIN pgbench_branches USING (bid) GROUP BY 1, 2"
    with psycopg.connect(port=port, autocommit=True) as writer, psycopg.connect(port=port) as reader:

        def commit(number: int) -> float:
            start = time.perf_counter()
            writer.execute("UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = %s", [number * 97 + 1])
            return time.perf_counter() - start

        alone, delays = statistics.median(map(commit, range(commits))), []
        reader.execute(f"DECLARE c CURSOR FOR SUBSCRIBE ({query}) WITH (SNAPSHOT = false)")
        for number in range(commits):
            commit(number)
            start = time.perf_counter()
            reader.execute("FETCH 2 c").fetchall()
            delays.append(time.perf_counter() - start)
        print(f"one commit: {alone * 1e3:.2f} ms; from a commit to its row: {statistics.median(delays) * 1e3:.2f} ms")


def memory(port: int, process: int, seconds: int) -> None:
    """199 clients read while one writes."""
    loads = [["--select-only", "--client=199", "--rate=1000"], ["--client=1", "--rate=10"]]
    command = ["pgbench", f"--port={port}", "--protocol=prepared", "--no-vacuum", f"--time={seconds}"]
    running = [subprocess.Popen([*command, *load], stdout=subprocess.DEVNULL) for load in loads]
    for tenth in range(1, 11):
        time.sleep(seconds / 10)
        kilobytes = int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process)]))
        print(f"resident after {seconds * tenth // 10} s: {kilobytes // 1024} MB", flush=True)
    if any(load.wait() for load in running):
        raise SystemExit("pgbench has failed")


def source(folder: Path, ports: list[int], scale: int) -> None:
    """Races `fragmenta maintain` and a subscriber of PostgreSQL's, as each catches up on 100,000 transactions."""
    theirs = f"host=127.0.0.1 port={ports[0]} user={USER} dbname=postgres"
    with psycopg.connect(theirs, autocommit=True) as upstream, psycopg.connect(port=ports[1], autocommit=True) as peer:

        def sql(text: str) -> str:
            command = ["fragmenta", "sql", str(folder / "ours"), "--format", "csv", "-c", text]
            return subprocess.check_output(command, text=True).strip()

        def wait(connection: psycopg.Connection, condition: str) -> None:
            while connection.execute(f"SELECT {condition}").fetchone() != (True,):
                time.sleep(0.01)

        pgbench(ports[0], "--initialize", f"--scale={scale}")
        pgbench(ports[1], "--initialize", "--init-steps=dtp")
        upstream.execute("ALTER TABLE pgbench_history REPLICA IDENTITY FULL; CREATE PUBLICATION p FOR ALL TABLES")
        peer.execute(f"CREATE SUBSCRIPTION s CONNECTION '{theirs}' PUBLICATION p")
        wait(peer, "bool_and(srsubstate = 'r') FROM pg_subscription_rel")
        peer.execute("ALTER SUBSCRIPTION s DISABLE")
        sql(f"CREATE CONNECTION pg TO POSTGRES (HOST '127.0.0.1', PORT {ports[0]}, USER '{USER}', DATABASE 'postgres')")
        sql("CREATE SOURCE s FROM POSTGRES CONNECTION pg (PUBLICATION 'p') FOR ALL TABLES")
        for lap in range(1, 4):
            pgbench(ports[0], "--no-vacuum", "--client=2", "--transactions=50000", "--protocol=prepared")
            upstream.execute(f"UPDATE pgbench_branches SET filler = '{lap}' WHERE bid = 1")
            start = time.perf_counter()
            subprocess.run(["fragmenta", "maintain", str(folder / "ours")], check=True, stdout=subprocess.DEVNULL)
            seconds = time.perf_counter() - start
            peer.execute("ALTER SUBSCRIPTION s ENABLE")
            # The time that PostgreSQL's launcher takes to start the worker does not count.
            wait(peer, "pid IS NOT NULL FROM pg_stat_subscription")
            start = time.perf_counter()
            wait(peer, f"filler = '{lap}' FROM pgbench_branches WHERE bid = 1")
            print(f"catching up: Fragmenta {seconds:.2f} s, PostgreSQL {time.perf_counter() - start:.2f} s", flush=True)
            peer.execute("ALTER SUBSCRIPTION s DISABLE")
            total = "SELECT sum(abalance * (aid % 7)) + (SELECT count(*) FROM pgbench_history) FROM pgbench_accounts"
            if peer.execute(total).fetchone() != (int(sql(total).split()[-1]),):
                raise SystemExit("the two sides have other rows")


def free_port() -> int:
    """Returns a port of 127.0.0.1 that nothing listens on."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def main() -> None:
    """Runs one part."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["lookups", "subscription", "memory", "source"])
    parser.add_argument("--scale", type=int, default=10, help="pgbench's scale: 100,000 accounts for each")
    parser.add_argument("--seconds", type=int, default=5, help="the length of one run of pgbench")
    parser.add_argument("--postgres-user")
    given = parser.parse_args()
    os.environ.update(PGHOST="127.0.0.1", PGUSER=USER, PGPASSWORD=PASSWORD, PGDATABASE="postgres")
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as servers:
        if given.part == "source":
            pair = [free_port(), free_port()]
            # The upstream server skips its syncs only to produce the transactions sooner.
            for port, more in zip(pair, [["--wal_level=logical", "--fsync=off"], []], strict=True):
                servers.enter_context(postgresql(Path(folder), port, given.postgres_user, *more))
            source(Path(folder), pair, given.scale)
            return
        ports = {"Fragmenta": free_port()}
        process = servers.enter_context(ours(Path(folder), ports["Fragmenta"]))
        if given.part == "lookups":
            ports["PostgreSQL"] = free_port()
            servers.enter_context(postgresql(Path(folder), ports["PostgreSQL"], given.postgres_user))
        for port in ports.values():
            pgbench(port, "--initialize", f"--scale={given.scale}")
        if given.part == "lookups":
            lookups(ports, given.seconds)
        elif given.part == "subscription":
            subscription(ports["Fragmenta"], 200)
        else:
            memory(ports["Fragmenta"], process, given.seconds)


if __name__ == "__main__":
    main()
