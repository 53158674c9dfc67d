"""Backups with concurrent writers, and repair after damage to each kind of file."""

import os
import re
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from mock_s3 import LOCATION, failure
from waiting import wait_until

import fragmenta

QUERIES = [
    "SELECT id, g, word, twice FROM t ORDER BY id",
    "SELECT id FROM t WHERE word = 'w7' ORDER BY id",
    "SELECT id FROM t WHERE twice = 14",
    "SELECT * FROM sums ORDER BY g",
    "SELECT * FROM top",
    "SELECT count(*) AS n FROM t VERSION AS OF 'first'",
    "SELECT count(*) AS n FROM parts",
]
VIEWS = {
    "SELECT * FROM sums ORDER BY g": "SELECT g, sum(id) AS s FROM t GROUP BY g ORDER BY g",
    "SELECT * FROM top": "SELECT max(s) AS s FROM sums",
}


def command(*arguments):
    return subprocess.run([os.environ["FRAGMENTA"], *map(str, arguments)], capture_output=True, text=True)


def answers(location, queries=QUERIES):
    db = fragmenta.connect(location)
    return [db.sql(query).to_pylist() for query in queries]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A database with every kind of file, and with edits in both logs."""
    folder = tmp_path_factory.mktemp("whole") / "db"
    db = fragmenta.connect(folder)
    db.sql("""
        CREATE TABLE t AS SELECT value AS id, value % 3 AS g, 'w' || value AS word FROM range(30);
        ALTER TABLE t CREATE TAG first;
        ALTER TABLE t ADD COLUMN twice AS id * 2; REFRESH COLUMN twice ON t;
        CREATE INDEX by_word ON t (word); CREATE INDEX by_twice ON t (twice);
        CREATE MATERIALIZED VIEW sums AS SELECT g, sum(id) AS s FROM t GROUP BY g;
        CREATE MATERIALIZED VIEW top AS SELECT max(s) AS s FROM sums;
        CREATE TABLE parts (k BIGINT) PARTITIONED BY (k)""")
    for turn in range(3):
        db.sql(f"UPDATE t SET g = g + 1 WHERE id = {turn}")
        db.sql("REFRESH MATERIALIZED VIEW sums; REFRESH MATERIALIZED VIEW top")
        db.sql("ALTER TABLE parts SET TBLPROPERTIES ('note' = 'x');" * (60 if turn < 2 else 0))
    db.sql("INSERT INTO parts SELECT value FROM range(150); OPTIMIZE parts")
    return folder


def victims(folder):
    """The oldest and the newest file of each kind, in the database's log and in each table."""
    kinds = {}
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not (path.parent.name == "data" and len(list(path.parent.iterdir())) > 100):
            kinds.setdefault((path.parent, re.sub("-.*", "", path.suffix)), []).append(path.relative_to(folder))
    return sorted({path for alike in kinds.values() for path in (alike[0], alike[-1])})


def remove(path):
    path.unlink()


def flip(path):
    data = bytearray(path.read_bytes() or b"\0")
    data[len(data) // 3] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("harm", [remove, flip])
def test_repair_restores_the_answers_or_lists_the_loss(whole, tmp_path, harm):
    expected, lossy = answers(whole), set()
    kinds = {re.sub("-.*", "", path.suffix) for path in victims(whole)}
    assert kinds >= {".edit", ".receipt", ".table", ".root", ".marker", ".edits", ".chunk", ".parquet", ".segment"}
    for victim in victims(whole):
        folder = shutil.copytree(whole, tmp_path / "db")
        harm(folder / victim)
        db = fragmenta.connect(folder)
        try:
            assert answers(folder) == expected, victim
        except fragmenta.CorruptError:
            assert db.verify(), victim
        findings = db.repair(accept_loss=True)
        assert all(finding.is_mended for finding in findings) and db.verify() == [], (victim, findings)
        if lost := {finding.table for finding in findings if finding.losses}:
            lossy.add((*lost, re.sub("-.*", "", victim.suffix)))
            assert answers(folder, VIEWS) == answers(folder, VIEWS.values()), victim
        else:
            assert answers(folder) == expected, (victim, findings)
        shutil.rmtree(folder)
    # Every other file is derived, or has a copy.
    assert lossy <= {("t", ".parquet"), ("t", ".edits"), ("parts", ".edits"), ("parts", ".table")}


def test_verify_names_the_repair_and_only_accept_loss_goes_on(tmp_path):
    db = tmp_path / "db"
    command("sql", db, "-c", "CREATE TABLE t AS SELECT 1 AS n; INSERT INTO t VALUES (2), (3)")
    next(db.glob("tables/*/data/1-*")).unlink()
    checked = command("verify", db)
    assert checked.returncode == 1 and checked.stderr.endswith(f"run: fragmenta repair {db}\n")
    for arguments, code in [["--dry-run", "--accept-loss"], 0], [["t"], 1], [["--accept-loss"], 0]:
        assert command("verify", db).returncode == 1
        done = command("repair", db, *arguments)
        assert done.returncode == code and "lost: 2 rows, whose _rowid is 1 to 2" in done.stdout
    assert (command("verify", db).returncode, command("repair", db).stdout) == (0, "No damage was found.\n")
    assert answers(db, ["SELECT n FROM t"]) == [[{"n": 1}]]
    assert "no Fragmenta database" in command("verify", tmp_path).stderr


@pytest.mark.parametrize("history", [False, True])
@pytest.mark.parametrize("place", ["folder", "s3"])
def test_backups_beside_a_writer_and_maintenance_hold_every_acknowledged_write(request, tmp_path, place, history):
    source = tmp_path / "db"
    target = request.getfixturevalue("s3") if place == "s3" else tmp_path / "backup"
    db = fragmenta.connect(source)
    table = db.create_table("t", {"n": [0]}, properties={"history.retention": "1 s"})
    db.sql(
        "CREATE INDEX i ON t (n); CREATE MATERIALIZED VIEW m AS SELECT n % 2 AS odd, count(*) AS c FROM t GROUP BY 1"
    )
    acknowledged, stop = [0], threading.Event()

    def write():
        while not stop.wait(0.01):
            table.append({"n": [len(acknowledged)]})
            acknowledged.append(len(acknowledged))

    def maintain():
        while not stop.wait(0.05):
            done = command("maintain", source)
            assert done.returncode == 0, done.stderr

    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(write), pool.submit(maintain)]
        try:
            for _ in range(5):
                goal = len(acknowledged) + 20
                wait_until(lambda goal=goal: len(acknowledged) >= goal or jobs[0].done())
                before = len(acknowledged)
                done = command("backup", source, target, *["--history"] * history)
                assert done.returncode == 0, done.stderr
                backup = fragmenta.connect(target)
                rows = sorted(backup.table("t").scan(filter="n >= 0").to_arrow()["n"].to_pylist())
                assert len(rows) >= before and rows == list(range(len(rows))) and backup.verify() == []
        finally:
            stop.set()
        [job.result() for job in jobs]

    restored = tmp_path / "restored"
    backup.backup(restored)
    fragmenta.connect(restored).maintain()
    assert answers(restored, ["SELECT sum(c) AS n FROM m"]) == [[{"n": len(rows)}]]
    with pytest.raises(fragmenta.InvalidInputError, match="backup of another database"):
        fragmenta.connect(restored).backup(target)


def test_an_overwrite_from_the_tables_own_rows_never_loses_a_later_write(db):
    table = db.create_table("t", {"n": [1, -1]})
    sources = [table.scan(filter="n > 0"), table.snapshot(), db.sql("SELECT n FROM t"), [table.scan()]]
    stream = table.scan().to_reader()
    table.append({"n": [2]})
    with pytest.raises(fragmenta.ConflictError):
        table.overwrite(stream)
    for source in sources:
        with pytest.raises(fragmenta.ConflictError):
            table.overwrite(source)
        with pytest.raises(fragmenta.ConflictError):
            db.create_table("t", source, replace=True)
    table.overwrite(table.scan(filter="n > 0"))
    assert table.scan().to_arrow()["n"].to_pylist() == [1, 2]
    table.overwrite(sources[0].to_arrow())
    assert table.count() == 1


def test_create_or_replace_from_the_table_itself_keeps_the_inserts_made_meanwhile(mock):
    db, other, inserted = mock.connect(), mock.connect(), []
    db.sql("CREATE TABLE t AS SELECT 1 AS n")

    def insert(request):
        if request.is_commit and len(inserted) < 2:
            mock.hook = lambda request: None
            inserted.append(other.table("t").append({"n": [5]}))
            mock.hook = insert

    mock.hook = insert
    db.sql("CREATE OR REPLACE TABLE t AS SELECT n * 10 AS n FROM t")
    assert db.sql("SELECT sum(n) AS s FROM t").to_pylist() == [{"s": 110}]


def test_a_connection_follows_a_folder_that_was_put_back(db, tmp_path):
    table = db.create_table("t", {"n": [0]})
    shutil.copytree(tmp_path / "db", tmp_path / "copy")
    [table.append({"n": [n]}) for n in (1, 2, 3)]
    shutil.rmtree(tmp_path / "db")
    shutil.copytree(tmp_path / "copy", tmp_path / "db")
    table.append({"n": [9]})
    assert answers(tmp_path / "db", ["SELECT n FROM t"]) == [[{"n": 0}, {"n": 9}]]


def test_undrop_and_purge(db, tmp_path):
    db.create_table("t", {"n": [1, 2]})
    db.drop_table("t")
    assert db.sql("SHOW DROPPED TABLES").to_arrow().select(["table_name", "rows"]).to_pylist() == [
        {"table_name": "t", "rows": 2}
    ]
    assert db.undrop_table("t", "u").count() == 2
    db.drop_table("u", purge=True)
    assert list(tmp_path.glob("db/tables/*")) == [] and len(db.sql("SHOW DROPPED TABLES")) == 0


def test_a_warm_insert_makes_five_requests(mock):
    db = mock.connect()
    table = db.create_table("t", pa.schema({"n": pa.int64()}))
    for insert in lambda: db.sql("INSERT INTO t VALUES (1)"), lambda: table.append({"n": [1]}):
        insert()
        mock.take_counts()
        insert()
        assert sum(mock.take_counts().values()) == 5


def test_verify_does_not_call_a_refusal_damage(mock):
    mock.connect().create_table("t", {"n": [1]})
    mock.hook = lambda request: failure(403, "ExpiredToken") if "/data/" in request.key else None
    said = "".join(mock.start("verify", LOCATION).communicate())
    assert "ExpiredToken" in said and "damage" not in said
