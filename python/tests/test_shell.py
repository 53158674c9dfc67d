"""The shell, in scripts and on a real terminal."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import unicodedata

import pytest


def run(location, script):
    command = [os.environ["FRAGMENTA"], "sql", location]
    return subprocess.run(command, input=script, capture_output=True, text=True, cwd=location.parent)


@pytest.fixture
def terminal(tmp_path):
    """Yields a function that types a line into a shell of 60 columns, and returns the lines of its answer."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 24, 60, 0, 0))
    command, environment = [os.environ["FRAGMENTA"], "sql", tmp_path / "db"], {"HOME": tmp_path, "TERM": "xterm"}

    def answer():
        shown = b""
        while not re.search(rb"\n[^\n]*fragmenta> [^\n]*\Z", shown):
            assert select.select([ours], [], [], 60)[0], shown
            shown += os.read(ours, 65536)
        return re.sub(r"\x1b\[[\d?;]*\w|\r", "", shown.decode()).split("\n")[1:-1]

    def enter(line):
        os.write(ours, line.encode() + b"\r")
        return answer()

    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment) as shell:
        try:
            answer()
            yield enter
            os.write(ours, b".quit\r")
            assert shell.wait(60) == 0
        finally:
            shell.kill()
    os.close(ours)
    os.close(theirs)


def test_results_fit_the_terminal(terminal, db):
    wide = {f"column_{n}": [n] * 100 for n in range(9)}
    db.create_table("t", {"text": ["北京\n" * 99] * 100} | wide | {"v": [[0.5] * 384] * 100, "id": range(100)})
    *table, summary, time = terminal("FROM t;")
    widths = {sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) for line in table}
    assert len(widths) == 1 and widths.pop() <= 60
    assert [line.split()[-2] for line in table[3:-1]] == [*map(str, range(20)), "…", *map(str, range(80, 100))]
    assert summary.startswith("40 of 100 rows, 4 of 12 columns") and time.startswith("100 rows in")
    assert terminal(".timer off") == []
    assert terminal("SELECT v FROM t LIMIT 1;")[3:] == ["| [0.5, 0.5, … 384 items] |", "+-------------------------+"]
    assert terminal("SELECT id FROM t LIMIT 0;")[1] == "| id |"
    assert "no command '.nope'" in terminal(".nope")[0]
    terminal(".mode full")
    assert len(terminal("SELECT id FROM t;")) == 104


def test_commands_in_scripts(tmp_path):
    (tmp_path / "more.sql").write_text("CREATE VIEW other.v AS SELECT '\n.tables' AS s;\n.mode csv\n")
    (tmp_path / "loop.sql").write_text(".read loop.sql")
    script = (
        "CREATE TABLE t (n INT);\n.read more.sql\n.tables\n.schema t\n.timer on\nFROM other.v;\n.quit\nDROP TABLE t;"
    )
    done = run(tmp_path / "db", script)
    assert done.stdout == 't\nother.v\nCREATE TABLE "db"."t" ("n" INT);\ns\n"\n.tables"\n'
    assert re.fullmatch(r"1 row in \S+\n", done.stderr)
    assert run(tmp_path / "db", ".schema").stdout.count("CREATE") == 2
    assert all(
        f".{name}" in run(tmp_path / "db", ".help").stdout for name in ["tables", "schema", "mode", "timer", "read"]
    )
    for script, cause in [(".read loop.sql", "levels deep"), (".read none.sql", "none.sql"), (".mode xml", "csv")]:
        done = run(tmp_path / "db", script)
        assert done.returncode == 1 and cause in done.stderr


@pytest.mark.parametrize(
    ("statement", "word"),
    [
        ("SELECT 'é',\n\tn FROM t WHERE n = = 1", "= 1"),
        ("SELECT n, nope FROM t", "nope"),
        ("SELECT * FROM t JOIN missing ON true", "missing"),
        ("SELECT frob(n) FROM t", "frob"),
        (f"SELECT {'n, ' * 99} 1 1", "1;"),
    ],
)
def test_an_error_points_at_its_place(tmp_path, statement, word):
    *_, line, caret = run(tmp_path / "db", f"CREATE TABLE t (n INT);\n.mode csv\n{statement};").stderr.splitlines()
    assert line.startswith(f"LINE {3 + statement.count(chr(10))}: ") and len(line) < 120
    assert line[caret.index("^") :].startswith(word)


def test_an_error_does_not_echo_a_password(tmp_path):
    done = run(tmp_path / "db", "CREATE CONNECTION c TO POSTGRES (HOST HOST HOST, PASSWORD 'hunter2')")
    assert done.returncode == 1 and "hunter2" not in done.stderr
