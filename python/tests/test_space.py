"""Space comes back, and every byte is accounted for."""

import os
import re
import shutil
import subprocess
import time

import pyarrow as pa
import pytest
from waiting import wait_until

import fragmenta

COMMAND = os.environ["FRAGMENTA"]


def run(*arguments):
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True)


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def layers(folder):
    return sorted(folder.rglob("*.parquet"))


def age(folder, days):
    for path in folder.rglob("*"):
        os.utime(path, (time.time() - days * 86400,) * 2)


def started_writing(folder, statement):
    """Starts the command, and returns its process once it has begun a file for `statement`."""
    before = set(layers(folder))
    child = subprocess.Popen([COMMAND, "sql", folder, "-c", statement], stderr=subprocess.PIPE, text=True)
    wait_until(lambda: set(layers(folder)) - before or child.poll() is not None)
    assert set(layers(folder)) - before, child.stderr.read()
    return child


def kill_while_writing(folder, start):
    # A view computes all its rows before it writes the first.
    rows = 20_000_000 if "VIEW" in start else 1_000_000_000
    with started_writing(folder, f"{start} SELECT value AS n FROM range({rows})") as child:
        child.kill()


def usage(db):
    return {(own.table, own.purpose, own.name): own.bytes for own in db.usage() if own.bytes}


@pytest.mark.parametrize("start", ["INSERT INTO t", "CREATE TABLE u AS", "CREATE MATERIALIZED VIEW m AS"])
def test_the_files_of_a_killed_write_go_when_they_are_old_or_on_request(tmp_path, start):
    db = fragmenta.connect(tmp_path)
    table, kept = db.create_table("t", {"n": [1]}), layers(tmp_path)
    kill_while_writing(tmp_path, start)
    for log in [tmp_path / "catalog", kept[0].parent.parent]:
        (log / "log").mkdir(exist_ok=True)
        (log / "log" / ".draft-1-1").write_bytes(b"half an entry")
    left = set(tmp_path.rglob("*.*"))
    age(tmp_path, 6)
    assert db.maintain() == []
    assert table.vacuum()["bytes_removed"] == 0 and left <= set(tmp_path.rglob("*"))

    age(tmp_path, 8)
    assert db.maintain() != []
    assert layers(tmp_path) == kept and not list(tmp_path.rglob(".draft-*"))
    assert db.maintain() == []

    kill_while_writing(tmp_path, start)
    table.vacuum(delete_unverified=True)
    assert layers(tmp_path) == kept and len(os.listdir(tmp_path / "tables")) == 1
    assert table.count() == 1 and db.verify() == []


@pytest.mark.parametrize("start", ["INSERT INTO t", "CREATE TABLE u AS"])
def test_a_statement_that_fails_or_is_interrupted_leaves_no_file(tmp_path, start):
    fragmenta.connect(tmp_path).create_table("t", {"n": [1]})
    before = sorted(tmp_path.rglob("*"))
    failed = run("sql", tmp_path, "-c", f"{start} SELECT 1 % (value - 1100000) AS n FROM range(1100001)")
    assert failed.returncode == 1 and "zero" in failed.stderr
    with started_writing(tmp_path, f"{start} SELECT value AS n FROM range(1000000000)") as child:
        child.send_signal(2)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE t SET n = 1 % (n - 79999)",
        "MERGE INTO t USING t AS s ON t.n = s.n WHEN MATCHED THEN UPDATE SET n = 1 % (s.n - 79999)",
        "CREATE INDEX ON t USING zonemap ((1 % (n - 79999))) WITH (num_segments = 4)",
        "REFRESH MATERIALIZED VIEW m WITH (full = true)",
        "CREATE MATERIALIZED VIEW other AS SELECT n, 1 % (n - 79999) AS r FROM t",
        "CREATE OR REPLACE TABLE u AS SELECT 1 % (n - 79999) AS n FROM t",
    ],
)
def test_a_statement_that_fails_at_its_last_row_leaves_no_file(tmp_path, statement):
    db = fragmenta.connect(tmp_path)
    table = db.create_table("t", {"n": [0]})
    db.sql("CREATE TABLE u (n INT); CREATE MATERIALIZED VIEW m AS SELECT n, 1 % (n - 79999) AS r FROM t")
    table.append({"n": range(1, 80000)}, rows_per_fragment=10000)
    before = sorted(tmp_path.rglob("*.*"))
    with pytest.raises(fragmenta.InvalidInputError, match="zero"):
        db.sql(statement)
    assert sorted(tmp_path.rglob("*.*")) == before


@pytest.mark.parametrize("start", ["INSERT INTO t", "INSERT OVERWRITE t", "CREATE TABLE u AS"])
def test_a_statement_starts_over_when_a_vacuum_takes_its_files(tmp_path, start):
    db = fragmenta.connect(tmp_path)
    table = db.create_table("t", pa.schema([("n", pa.int64())]))
    with started_writing(tmp_path, f"{start} SELECT value AS n FROM range(3000000)") as child:
        child.send_signal(19)
        try:
            table.vacuum(delete_unverified=True)
            assert layers(tmp_path) == []
        finally:
            child.send_signal(18)
        assert child.communicate()[1] == "" and child.returncode == 0
    assert db.table("u" if "CREATE" in start else "t").count() == 3000000 and db.verify() == []


def test_rows_in_memory_are_written_again_and_a_stream_is_told_why_not(mock):
    table, vacuums = mock.connect().create_table("t", {"n": [1]}), []

    def vacuum_before_the_commit(request):
        if request.headers["If-None-Match"] and not vacuums:
            vacuums.append(request)
            mock.connect().table("t").vacuum(delete_unverified=True)

    mock.hook = vacuum_before_the_commit
    table.append({"n": [2]})
    vacuums.pop()
    with pytest.raises(fragmenta.ConflictError, match="deleted the new files.*Nothing was committed"):
        table.append(pa.table({"n": [3]}).to_reader())
    assert pa.table(table)["n"].to_pylist() == [1, 2] and table.verify() == []


def test_a_vacuum_deletes_in_batches_and_asks_for_no_size(mock):
    table = mock.connect().create_table("t", {"n": list(range(120))}, rows_per_fragment=1)
    table.overwrite({"n": [1]})
    stored = sum(len(data) for key, data in mock.objects.items() if "/data/" in key)
    mock.take_counts()
    removed = table.vacuum(before_version=2)["bytes_removed"]
    assert sum(mock.take_counts().values()) < 40
    assert [stored - removed] == [len(data) for key, data in mock.objects.items() if "/data/" in key]


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", tmp_path], capture_output=True).returncode:
        pytest.skip("mounting a small file system takes root")
    yield tmp_path
    subprocess.run(["umount", tmp_path], check=True)


@pytest.mark.parametrize(
    "remedy",
    [
        "DELETE FROM t; VACUUM t WITH (before_version = 99)",
        "DELETE FROM t; VACUUM t WITH (purge = true)",
        "DROP TABLE t PURGE",
        "DROP TABLE t; DROP TABLE t PURGE",
        "ALTER TABLE t SET TBLPROPERTIES ('history.retention' = '0 s'); DELETE FROM t; VACUUM t",
    ],
)
def test_a_full_disk_can_be_freed(small_disk, remedy):
    db = fragmenta.connect(small_disk / "db")
    db.sql("CREATE TABLE keep AS SELECT 1 AS n; CREATE TABLE t AS SELECT random() AS r FROM range(200000)")
    free = shutil.disk_usage(small_disk).free
    with pytest.raises(fragmenta.FragmentaError, match="No space"):
        db.sql("INSERT INTO t SELECT random() FROM range(1000000)")
    assert shutil.disk_usage(small_disk).free == free

    (small_disk / "another program's").write_bytes(bytes(free))
    for _ in range(3):
        with pytest.raises(fragmenta.FragmentaError, match="No space"):
            db.sql("INSERT INTO keep VALUES (2)")
    db.sql(remedy)
    assert shutil.disk_usage(small_disk).free > 1e6
    db.sql("INSERT INTO keep VALUES (2)")
    assert db.verify() == []


def test_a_vacuum_covers_a_views_state_and_keeps_what_a_view_needs(tmp_path):
    db = fragmenta.connect(tmp_path)
    table = db.create_table("t", {"g": [1]}, properties={"history.retention": "0 s"})
    db.sql("CREATE MATERIALIZED VIEW m AS SELECT g, count(*) AS n FROM t GROUP BY g")
    db.sql("REFRESH MATERIALIZED VIEW m WITH (full = true)")
    for _ in range(5):
        table.update({"g": "g + 1"})
        table.update({"g": "g + 1"})
        table.vacuum()
        assert db.sql("REFRESH MATERIALIZED VIEW m").to_pylist()[0]["mode"] == "incremental"
    assert table.vacuum()["old_versions"] > 0
    db.sql("OPTIMIZE t; VACUUM t WITH (before_version = 99); VACUUM m WITH (before_version = 99)")
    assert len(layers(tmp_path)) == 2 and len(list(tmp_path.rglob("*.runs"))) == 1


@pytest.mark.parametrize("vacuumed, other", [("db", "copy"), ("copy", "db")])
def test_upkeep_of_a_copy_or_of_its_original_never_harms_the_other(tmp_path, vacuumed, other):
    outside = {"global-index.external-path": str(tmp_path / "outside")}
    fragmenta.connect(tmp_path / "db").create_table("t", {"n": range(100)}, properties=outside).create_index("i", "n")
    shutil.copytree(tmp_path / "db", tmp_path / "copy")
    tables = {name: fragmenta.connect(tmp_path / name).table("t") for name in ["db", "copy"]}
    assert [table.indexes()[0]["num_unindexed_rows"] for table in tables.values()] == [0, 100]

    def is_whole(name):
        table = fragmenta.connect(tmp_path / name).table("t")
        return table.count("n = 7") == 1 and table.verify() == []

    tables[vacuumed].create_index("i", "n", replace=True)
    tables[vacuumed].vacuum(purge=True)
    assert is_whole(other)
    tables[other].maintain()
    assert tables[other].maintain() == []
    fragmenta.connect(tmp_path / vacuumed).sql("DROP TABLE t PURGE")
    assert is_whole(other) and tables[other].indexes()[0]["num_unindexed_rows"] == 0
    assert len(list((tmp_path / "outside").rglob("*.segment"))) == 1


def test_a_moved_database_keeps_its_external_segments_and_a_restored_one_does_without(tmp_path):
    outside = {"global-index.external-path": str(tmp_path / "outside")}
    fragmenta.connect(tmp_path / "a").create_table("t", {"n": range(100)}, properties=outside).create_index("i", "n")
    (tmp_path / "a").rename(tmp_path / "db")
    (tmp_path / "link").symlink_to(tmp_path / "db")
    shutil.copytree(tmp_path / "db", tmp_path / "saved")
    table = fragmenta.connect(tmp_path / "link").table("t")
    assert table.indexes()[0]["num_unindexed_rows"] == 0
    table.drop_index("i")
    table.vacuum(before_version=9)
    assert size(tmp_path / "outside") == 0

    shutil.rmtree(tmp_path / "db")
    shutil.copytree(tmp_path / "saved", tmp_path / "db")
    table = fragmenta.connect(tmp_path / "db").table("t")
    assert table.count("n = 7") == 1 and table.verify() == []


def test_status_accounts_for_every_byte_and_its_statements_free_them(tmp_path):
    db = fragmenta.connect(tmp_path)
    db.sql("""CREATE TABLE t AS SELECT 1 AS n; ALTER TABLE t CREATE TAG first;
        INSERT OVERWRITE t VALUES (2); INSERT OVERWRITE t VALUES (3); CREATE INDEX i ON t (n);
        CREATE TABLE s AS SELECT 1 AS n; CREATE MATERIALIZED VIEW m AS SELECT n, count(*) AS c FROM s GROUP BY n;
        REFRESH MATERIALIZED VIEW m WITH (full = true);
        CREATE TABLE old AS SELECT 1 AS n; DROP TABLE old""")
    kill_while_writing(tmp_path, "INSERT INTO t")
    kill_while_writing(tmp_path, "CREATE TABLE u AS")
    for path in layers(tmp_path):
        if not path.stat().st_size:
            path.write_bytes(b"PAR1")
    (tmp_path / "notes.txt").write_text("mine")

    def status():
        done = run("status", tmp_path)
        lines = re.findall(r"^ +(\d+)  (.+?)(?: +free: (.+))?$", done.stdout.split("\nbytes:\n")[1], re.MULTILINE)
        *parts, total = (int(number) for number, _, _ in lines)
        assert sum(parts) == total == size(tmp_path) == sum(usage(db).values())
        return {label: statement for _, label, statement in lines}

    assert {"log", "files of other programs", "m: view state"} < status().keys()
    for label in [
        "leftovers",
        "t: old versions",
        "t: tag first",
        "t: index i",
        "dropped table old",
        "m: old versions",
        "t: live data",
    ]:
        db.sql(status()[label])
        assert label not in status()
    assert not any("leftovers" in label for label in status())


def test_a_view_over_a_stale_view_is_stale_and_no_database_fails_the_check(tmp_path):
    assert "no Fragmenta database" in run("status", tmp_path, "--check").stderr
    db = fragmenta.connect(tmp_path)
    db.sql("""CREATE TABLE t AS SELECT 1 AS n; CREATE MATERIALIZED VIEW a AS SELECT n FROM t;
        CREATE VIEW plain AS SELECT n FROM a; CREATE MATERIALIZED VIEW b AS SELECT n FROM plain;
        CREATE MATERIALIZED VIEW c AS SELECT n FROM b; INSERT INTO t VALUES (2)""")
    stale = run("status", tmp_path, "c", "--check")
    assert stale.returncode == 1 and db.table("c").status()[0].stale_rows is None
    db.sql(re.search("next: (.*)", stale.stdout)[1])
    assert run("status", tmp_path, "c", "--check").returncode == 0 and db.table("c").count() == 2
