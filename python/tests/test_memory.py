"""Statements that outgrow the minimum memory limit, judged by DuckDB and by the memory of their process."""

import contextlib
import multiprocessing
import os
import re
import resource
import signal
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from waiting import wait_until

import fragmenta

LIMIT = 64 << 20
ROWS = 24_000


def table(seed):
    """About 6 MB. The key `k` has repeats and NULLs, and `hot` has one value in most rows."""
    random = np.random.default_rng(seed)
    ids = random.permutation(ROWS) + seed * ROWS // 2
    return pa.table(
        {
            "id": ids,
            "k": pa.array(random.integers(0, ROWS, ROWS), mask=random.random(ROWS) < 0.1),
            "hot": np.where(random.random(ROWS) < 0.9, 7, ids),
            "text": [f"{id * 7919 % 100_003:08}" * 30 for id in ids],
        }
    )


@pytest.fixture(scope="module")
def tables():
    return {"a": table(0), "b": table(1)}


@pytest.fixture
def both(tmp_path, tables):
    """Our database and DuckDB's. An arrangement holds half of our memory, so that a few megabytes spill."""
    ours, theirs = fragmenta.connect(tmp_path / "db", memory_limit=LIMIT), duckdb.connect()
    for name, rows in tables.items():
        ours.create_table(name, rows)
        theirs.register("given", rows)
        theirs.sql(f"CREATE TABLE {name} AS SELECT * FROM given")
    ours.sql("CREATE VIEW ballast AS SELECT value AS n, repeat('x', 1 << 20) AS text FROM range(33)")
    ours.sql("CREATE INDEX ON ballast (n); SELECT count(*) FROM ballast")
    return ours, theirs


def agree(both, query):
    ours, theirs = both
    rows = [tuple(row.values()) for row in ours.sql(query).to_arrow().to_pylist()]
    assert rows == theirs.sql(query).fetchall(), query


def test_joins_spill(both):
    pairs = "count(*) n, sum(a.id) x, sum(b.id) y, count(CASE WHEN a.text < b.text THEN 1 END) z"
    for join in [
        "JOIN b ON a.k = b.k",
        "LEFT JOIN b ON a.k = b.k AND a.text > b.text",
        "RIGHT JOIN b ON a.k = b.k AND a.id % 2 = b.id % 2",
        "FULL JOIN b ON a.k = b.k",
        "FULL JOIN b ON a.hot = b.id - 12000",
        "FULL JOIN b ON a.id = b.hot",
        "JOIN b ON a.k IS NOT DISTINCT FROM nullif(b.id, 20000)",
    ]:
        agree(both, f"SELECT {pairs} FROM a {join}")
    for test in [
        "text IN (SELECT text FROM b)",
        "NOT EXISTS (SELECT 1 FROM b WHERE b.text = a.text)",
        "id < 9 OR EXISTS (SELECT 1 FROM b WHERE b.text = a.text)",
        "nullif(text, repeat('0', 240)) NOT IN (SELECT CASE WHEN id > 0 THEN text END FROM b)",
        "text NOT IN (SELECT CASE WHEN id <> 30000 THEN text END FROM b)",
    ]:
        agree(both, f"SELECT count(*) n, sum(id) x, max(text) t FROM a WHERE {test}")


def test_sorts_and_aggregates_spill(both):
    agree(both, "SELECT id, repeat(text, 4) AS long FROM a ORDER BY long DESC, id")
    groups = "SELECT repeat(text, 3) AS text, count(*) n FROM (FROM a UNION ALL FROM b) GROUP BY 1"
    agree(both, f"SELECT n, count(*) m, min(text) t FROM ({groups}) GROUP BY n ORDER BY n")


def test_changes_spill(both):
    ours, theirs = both
    for change in [
        """MERGE INTO a USING b ON a.id = b.id
            WHEN MATCHED AND b.k IS NULL THEN DELETE
            WHEN MATCHED THEN UPDATE SET k = b.k, text = greatest(a.text, b.text || 'm')
            WHEN NOT MATCHED THEN INSERT VALUES (b.id, b.k, b.hot, b.text)
            WHEN NOT MATCHED BY SOURCE AND a.id % 2 = 0 THEN UPDATE SET text = a.text || 's'""",
        "UPDATE a SET text = a.text || right(b.text, 3) FROM b WHERE a.id = b.id + 5",
        "DELETE FROM a WHERE text IN (SELECT text || 'm' FROM b)",
    ]:
        ours.sql(change)
        theirs.sql(change)
        agree(both, "SELECT id, k, hot, text FROM a ORDER BY id")


def test_a_view_too_large_to_patch_is_rebuilt(both):
    ours, theirs = both
    query = "SELECT a.text, count(*) n, max(b.text) other FROM a JOIN b ON a.id = b.id - 12000 GROUP BY a.text"
    ours.sql(f"CREATE MATERIALIZED VIEW v AS {query}")
    theirs.sql(f"CREATE VIEW v AS {query}")
    for side in both:
        side.sql("UPDATE b SET text = text || 'x' WHERE id % 3 > 0")
    assert ours.sql("REFRESH MATERIALIZED VIEW v").to_arrow()["mode"].to_pylist() == ["rebuild"]
    agree(both, "SELECT * FROM v ORDER BY text")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT array_agg(repeat(text, 5)) FROM a",
        "SELECT max(long) OVER () FROM (SELECT repeat(text, 5) AS long FROM a)",
    ],
)
def test_what_cannot_spill_names_the_limit(both, query):
    with pytest.raises(fragmenta.MemoryLimitError) as caught:
        both[0].sql(query)
    assert isinstance(caught.value, fragmenta.InvalidInputError)
    advice = "needs more memory than the memory_limit of 64 MiB allows; raise the limit, as with SET memory_limit"
    assert re.fullmatch(rf"[a-z ]+ {advice} = '128 MiB'", str(caught.value))


SPILLERS = [
    "SELECT * FROM wide ORDER BY text",
    "SELECT * FROM wide a JOIN wide b ON a.text = b.text",
    "UPDATE t SET text = repeat(text, 2000)",
    "CREATE TABLE parts PARTITIONED BY (p) AS SELECT id % 2 AS p, text FROM wide",
]


@pytest.fixture
def spiller(db, tmp_path):
    """The arguments that run a statement on a table of 5,000 rows, and on a view of 50 MB."""
    db.create_table("t", pa.table({"id": range(5000), "text": [f"{id:05}" for id in range(5000)]}))
    db.sql(
        "CREATE VIEW wide AS SELECT value AS id, repeat(CAST(value + 10000 AS VARCHAR), 2000) AS text FROM range(5000)"
    )
    yield lambda statement: command(
        "sql", tmp_path / "db", "-c", f"SET datafusion.execution.batch_size = 64; {statement}"
    )
    assert db.table_names() == ["t"] and db.sql("SELECT max(text) AS t FROM t").to_arrow()["t"].to_pylist() == ["04999"]


def command(*arguments):
    return [os.environ["FRAGMENTA"], "--memory-limit", "64MB", *map(str, arguments)]


@pytest.mark.parametrize("statement", SPILLERS)
def test_a_spill_that_finds_no_room_is_a_clear_error(spiller, statement):
    def small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    failed = subprocess.run(spiller(statement), preexec_fn=small_files, capture_output=True, text=True)
    assert failed.returncode == 1
    assert re.search("cannot spill to the temporary folder .* set TMPDIR to a folder with room", failed.stderr)


@pytest.mark.skipif(sys.platform != "linux", reason="it looks into /proc")
@pytest.mark.parametrize("statement", SPILLERS)
def test_a_spill_has_no_name_and_a_kill_leaves_nothing(spiller, tmp_path, statement):
    folder = tmp_path / "spill"
    folder.mkdir()
    arguments = spiller(statement)
    process = subprocess.Popen(arguments, env=os.environ | {"TMPDIR": str(folder)}, stdout=subprocess.DEVNULL)

    def is_spilling():
        assert process.poll() is None, "the statement ended without spilling"
        with contextlib.suppress(FileNotFoundError):
            return any(os.readlink(entry).startswith(str(folder)) for entry in os.scandir(f"/proc/{process.pid}/fd"))

    try:
        wait_until(is_spilling)
    finally:
        process.kill()
        process.wait()
    assert not os.listdir(folder)


def peak(*arguments):
    """Returns a command's peak memory. A new interpreter starts it, since a child inherits its parent's peak."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10)"
    )
    return int(subprocess.check_output([sys.executable, "-c", script, *map(str, arguments)]))


def resident(line):
    return int(re.search(rf"{line}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


def growth_of_changes(folder):
    """How far each change of a table of 96 MB raises this process's memory."""
    db = fragmenta.connect(folder, memory_limit=LIMIT, cache_bytes=1 << 20)

    def rows(count, letter):
        for start in range(0, count, 100):
            yield pa.record_batch(
                {"id": range(start, start + 100), "text": [f"{start + row}{letter * 8000}" for row in range(100)]}
            )

    def growth(work, *arguments):
        Path("/proc/self/clear_refs").write_text("5")
        before = resident("VmRSS")
        work(*arguments)
        return resident("VmHWM") - before

    # The first round loads the program's code.
    for name, count in [("small", 100), ("large", 12_000)]:
        merge = f"MERGE INTO {name} t USING {name} s ON t.id = s.id + 1 WHEN MATCHED THEN UPDATE SET text = s.text"
        grown = {
            "upsert": growth(db.create_table(name, rows(count, "a")).upsert, rows(count, "b"), "id"),
            "table_changes": growth(db.sql, f"SELECT max(text) FROM table_changes('{name}', 1, 2)"),
            "MERGE": growth(db.sql, f"{merge} || CASE WHEN t.text = '' THEN 'c' ELSE '' END"),
        }
    return grown


@pytest.mark.skipif(sys.platform != "linux", reason="it looks into /proc")
def test_changes_larger_than_the_limit_stay_within_it(tmp_path, monkeypatch):
    # This measures what the engine holds. By default, glibc keeps a varying amount of the freed buffers too.
    monkeypatch.setenv("MALLOC_MMAP_THRESHOLD_", str(128 << 10))
    with multiprocessing.get_context("spawn").Pool(1) as process:
        growth = process.apply(growth_of_changes, [tmp_path])
    assert max(growth.values()) < LIMIT, growth


@pytest.mark.skipif(sys.platform != "linux", reason="other systems count resident memory in other units")
def test_an_upsert_that_fits_takes_a_few_times_its_rows(tmp_path):
    rows = pa.table({"id": np.arange(1_000_000), "n": np.arange(1_000_000)})
    fragmenta.connect(tmp_path / "db").create_table("t", rows)
    peaks = []
    for count in (1, len(rows)):
        pq.write_table(rows.slice(0, count), tmp_path / "rows.parquet")
        upsert = ["import", tmp_path / "db", "t", tmp_path / "rows.parquet", "--upsert", "id"]
        peaks.append(peak(os.environ["FRAGMENTA"], *upsert))
    assert peaks[1] - peaks[0] < 7 * rows.nbytes


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce this resource limit")
def test_the_default_is_half_of_what_the_process_may_use(tmp_path):
    def two_gibibytes():
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))

    script = "SET memory_limit = '64MB'; RESET memory_limit; SHOW memory_limit"
    arguments = [os.environ["FRAGMENTA"], "sql", tmp_path, "-c", script]
    assert "1 GiB" in subprocess.check_output(arguments, preexec_fn=two_gibibytes, text=True)
