"""Passwords, TLS, limits, metrics and stopping."""

import contextlib
import random
import signal
import socket
import stat
import struct
import subprocess
import urllib.request
from pathlib import Path

import psycopg
import pytest
from serving import PASSWORD, Server, command, refused
from waiting import wait_until


def is_healthy(server):
    with server.address.connect() as connection:
        return connection.execute("SELECT 1").fetchall() == [(1,)]


def plain_socket(server):
    return socket.create_connection(("127.0.0.1", server.address.port), timeout=30)


def everything_from(client):
    """Reads until the server closes the connection."""
    received = b""
    with contextlib.suppress(ConnectionResetError):
        while data := client.recv(1 << 16):
            received += data
    return received


def message(kind, body):
    return kind + struct.pack("!i", len(body) + 4) + body


STARTUP = message(b"", b"\0\3\0\0user\0admin\0\0")


@contextlib.contextmanager
def logged_in(server):
    """Yields the socket of a connection that psycopg has logged in."""
    connection = server.address.connect()
    with (
        contextlib.closing(connection),
        socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as client,
    ):
        client.settimeout(30)
        yield client


def test_a_wrong_password_and_a_wrong_name_get_the_same_answer(server):
    for user, password in ("admin", "wrong"), ("nobody", PASSWORD):
        with pytest.raises(psycopg.OperationalError, match=f'password authentication failed for user "{user}"'):
            server.address.connect(user=user, password=password)
    with plain_socket(server) as client:
        client.sendall(STARTUP + message(b"Q", b"CREATE TABLE t (n INT)\0"))
        assert b"has not logged in" in everything_from(client)
    assert PASSWORD not in server.users.read_text() + server.log.read_text()
    assert stat.S_IMODE(server.users.stat().st_mode) == 0o600


def test_a_change_of_the_users_holds_from_the_next_login(server):
    assert command("user", server.users, "add", "zoë", "--role", "reader", text="pässwörd\u00a0¾\n").returncode == 0
    assert command("user", server.users, "remove", "writer").returncode == 0
    assert command("user", server.users, "add", "open", "--role", "reader", text="\n").returncode != 0
    assert command("user", server.users, "list").stdout == "admin admin\nreader reader\nzoë reader\n"
    server.address.connect(user="zoë", password="pässwörd\u00a0¾").close()
    with pytest.raises(psycopg.OperationalError, match="authentication failed"):
        server.address.named("writer").connect()


def test_without_users_there_is_one_admin_whose_password_is_in_a_private_file(tmp_path):
    with Server(tmp_path, has_users=False) as server:
        file = Path(server.printed("PGPASSFILE='(.*?)'"))
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert file.read_text().strip().split(":")[-1] not in server.log.read_text()
        server.address.connect(user="fragmenta", password=None, passfile=str(file)).close()
        with pytest.raises(psycopg.OperationalError, match="authentication failed"):
            server.address.connect(user="fragmenta")
        server.process.terminate()
        assert server.process.wait(30) == 0 and not file.exists()


@pytest.mark.parametrize("option", ["--listen", "--metrics"])
def test_a_public_address_is_refused_before_it_is_bound(tmp_path, option):
    done = command("serve", tmp_path, option, "192.0.2.1:6875")
    assert done.returncode != 0 and "loopback" in done.stderr


def test_a_client_verifies_the_certificate(tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    verified = {"sslmode": "verify-full", "sslrootcert": str(certificate)}
    with (
        Server(tmp_path, "--tls-cert", certificate, "--tls-key", key) as server,
        server.address.connect(**verified) as connection,
    ):
        row = connection.execute("SELECT length(%s), repeat('a', 500000)", ["b" * 300_000]).fetchone()
        assert connection.pgconn.ssl_in_use and row == (300_000, "a" * 500_000)
    done = command("serve", tmp_path / "db", "--tls-cert", key, "--tls-key", certificate)
    assert done.returncode != 0 and "not usable" in done.stderr


def test_a_client_past_the_limit_of_connections_is_refused(server):
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(server.address.connect()) for _ in range(400)]
        with pytest.raises(psycopg.OperationalError, match="too many clients: the limit is 400"):
            server.address.connect()
        assert clients[0].execute("SELECT 1").fetchall() == [(1,)]


def test_silent_clients_keep_nobody_out_and_are_closed(server):
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(plain_socket(server)) for _ in range(300)]
        assert is_healthy(server)
        assert b"a login must take under 10 seconds" in everything_from(silent[-1])


def test_a_message_past_the_limit_is_refused_before_it_is_read(server):
    with plain_socket(server) as stranger, logged_in(server) as client:
        stranger.sendall(struct.pack("!i", 10_005))
        client.sendall(b"Q" + struct.pack("!i", 2**31 - 1))
        assert b"limit" in everything_from(stranger) and b"limit" in everything_from(client)
    assert is_healthy(server)


def test_a_client_that_reads_nothing_holds_up_nobody(server):
    with logged_in(server) as client:
        client.sendall(message(b"Q", b"SELECT repeat('a', 1000) FROM generate_series(1, 1000000)\0"))
        assert client.recv(1) and is_healthy(server)
        server.process.terminate()
        assert server.process.wait(30) == 0


def test_damaged_messages_never_harm_the_server(server):
    with server.address.connect() as connection:
        connection.execute("CREATE TABLE t (n INT, s TEXT)")
    parts = [
        (b"P", b"s\0SELECT $1, $2\0" + struct.pack("!hii", 2, 1700, 1007)),
        (b"B", b"\0s\0" + struct.pack("!hhhhi5hi", 2, 1, 0, 2, 10, 1, 0, 0, 2, 7, 5) + b"{1,2}" + struct.pack("!h", 0)),
        (b"D", b"P\0"),
        (b"E", b"\0\0\0\0\1"),
        (b"C", b"Ss\0"),
        (b"S", b""),
        (b"Q", b"COPY t FROM STDIN (FORMAT csv)\0"),
        (b"d", b'1,"a""b"\n'),
        (b"c", b""),
    ]
    chance, answers = random.Random(25), []
    for round in range(150):
        data = bytearray(b"".join(message(*part) for part in parts))
        for _ in range(min(round, chance.randint(1, 3))):
            data[chance.randrange(len(data))] = chance.choice([0, 1, 0x7F, 0x80, 0xFF, chance.randrange(256)])
        with logged_in(server) as client:
            client.sendall(data)
            client.shutdown(socket.SHUT_WR)
            answers.append(everything_from(client))
    assert b"7.00" in answers[0] and b"COPY 1" in answers[0]
    assert not any(b"XX000" in answer for answer in answers) and is_healthy(server)


def test_sigterm_rolls_back_and_tells_the_clients(tmp_path):
    with Server(tmp_path) as server, server.address.connect() as connection, logged_in(server) as subscriber:
        connection.execute("CREATE TABLE t AS SELECT 1 AS n")
        connection.execute("BEGIN; INSERT INTO t VALUES (2)")
        subscriber.sendall(message(b"Q", b"SUBSCRIBE t\0"))
        assert subscriber.recv(1)
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(30) == 0 and b"57P01" in everything_from(subscriber)
        with refused("57P01"):
            connection.execute("COMMIT")
    with Server(tmp_path) as server, server.address.connect() as connection:
        assert connection.execute("SELECT * FROM t").fetchall() == [(1,)]


def test_metrics_and_the_log_count_what_happened_and_quote_no_data(tmp_path):
    with Server(tmp_path, "--metrics", "127.0.0.1:0") as server, server.address.connect() as connection:
        connection.execute("VALUES (1), (2), (3)")
        with refused("22P02"):
            connection.execute("SELECT CAST('private' AS INT)")
        with pytest.raises(psycopg.OperationalError):
            server.address.connect(password="wrong")

        def metrics():
            with urllib.request.urlopen(server.printed("metrics on (.*)")) as page:
                return dict(line.split(" ") for line in page.read().decode().splitlines() if not line.startswith("#"))

        wait_until(lambda: metrics()["fragmenta_connections"] == "1")
        counts = [metrics()[f"fragmenta_{name}_total"] for name in ("logins", "failed_logins", "errors", "rows_sent")]
        assert counts == ["1", "1", "1", "3"]
        events = [(event["message"], event.get("code")) for event in server.events()]
        assert events == [("logged in", None), ("error", "22P02"), ("closed", "28P01")]
        assert "private" not in server.log.read_text()
