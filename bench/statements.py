"""Peak memory and time of each statement that streams or spills, at one size and at ten times that size.

    python bench/statements.py target/release/fragmenta [--rows N] [--limit MIB] [WORD ...]

Each statement runs in a process of its own, on a fresh copy of the database. Only those whose names contain every WORD
run. The peak is the process's resident memory, with the program and the cache. It needs Linux.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CACHE_MIB = 256

# The table `t`, and a source `s` of as many rows in another order, half of which have a key of `t`.
SETUP = """
CREATE TABLE t AS SELECT value AS id, value % 8 AS part, value * 2 AS n, {text} AS text FROM range({rows});
CREATE TABLE s AS SELECT value * 7919 % {rows} + {rows} / 2 AS id, value % 8 AS part, value AS n, {text} AS text
    FROM range({rows});
CREATE TABLE parts PARTITIONED BY (part) AS SELECT * FROM t;
CREATE TABLE changed AS SELECT * FROM t;
UPDATE changed SET n = n + 1;
CREATE MATERIALIZED VIEW totals AS SELECT text, sum(n) AS n FROM changed GROUP BY text;
UPDATE changed SET n = n + 1
"""

# SQL, or the arguments of `fragmenta import`.
STATEMENTS: dict[str, str | list[str]] = {
    "MERGE": "MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
    "UPDATE": "UPDATE t SET n = n + 1, text = upper(text)",
    "UPDATE FROM": "UPDATE t SET text = s.text FROM s WHERE t.id = s.id",
    "UPDATE of the partition": "UPDATE parts SET part = part + 1",
    "DELETE": "DELETE FROM t WHERE n % 3 = 0",
    "DELETE by a subquery": "DELETE FROM t WHERE text IN (SELECT text FROM s WHERE n % 3 = 0)",
    "UPDATE COLUMNS": "ALTER TABLE t UPDATE COLUMNS text FROM (SELECT _rowid, upper(text) AS text FROM t) AS u",
    "ADD COLUMNS": "ALTER TABLE t ADD COLUMNS loud FROM (SELECT _rowid, upper(text) AS loud FROM t) AS u",
    "import": ["new", "s.parquet"],
    "import --partition-by": ["new", "s.parquet", "--partition-by", "part"],
    "import --upsert": ["t", "s.parquet", "--upsert", "id"],
    "import --upsert, new table": ["new", "s.parquet", "--upsert", "id"],
    "table_changes": "SELECT count(*), max(text) FROM table_changes('changed', 1, 3)",
    "btree in ranges": "CREATE INDEX ON t USING btree (text) WITH (build_mode = 'range')",
    "btree in two ranges": "CREATE INDEX ON t USING btree (text) WITH ('sorted-index.records-per-range' = '{half}')",
    "ORDER BY": "CREATE TABLE new AS SELECT * FROM t ORDER BY text",
    "GROUP BY": "SELECT count(*), max(n) FROM (SELECT text, sum(n) AS n FROM t GROUP BY text)",
    "JOIN": "SELECT count(*), max(t.text), max(s.text) FROM t JOIN s ON t.id = s.id",
    "view refresh": "REFRESH MATERIALIZED VIEW totals",
}


def run(command: list[str], folder: Path) -> tuple[float, int]:
    """The seconds that a command takes, and its peak memory in MiB."""
    start = time.perf_counter()
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            sys.exit(f"{command} failed: {errors.read().decode()}")
    return time.perf_counter() - start, usage.ru_maxrss >> 10


def measure(program: list[str], rows: int, width: int, names: list[str]) -> list[tuple[float, int]]:
    """The seconds and the peak of each named statement, on tables of so many rows."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, results = Path(scratch), []
        text = f"repeat(md5(CAST(value AS VARCHAR)), {width // 32})"
        run([*program, "sql", "base", "-c", SETUP.format(rows=rows, text=text)], folder)
        run([*program, "export", "base", "s", "s.parquet"], folder)
        for name in names:
            # No file ever changes, so links serve as a copy.
            shutil.copytree(folder / "base", folder / "db", copy_function=os.link)
            os.sync()
            statement = STATEMENTS[name]
            if isinstance(statement, str):
                results.append(run([*program, "sql", "db", "-c", statement.format(half=rows // 2)], folder))
            else:
                results.append(run([*program, "import", "db", *statement], folder))
            print(f"{name}, {rows:,} rows: {results[-1][0]:.2f} s, {results[-1][1]} MiB", file=sys.stderr)
            shutil.rmtree(folder / "db")
        return results


def main() -> None:
    """Prints the table of results."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", type=Path, help="the fragmenta command")
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--rows", type=int, default=1_000_000, help="rows of each table at the smaller size")
    parser.add_argument("--width", type=int, default=96, help="bytes of text in a row, a multiple of 32")
    parser.add_argument("--limit", type=int, default=128, metavar="MIB", help="the memory limit")
    given = parser.parse_intermixed_args()
    program = [str(given.program.resolve()), "--memory-limit", f"{given.limit}MiB"]
    names = [name for name in STATEMENTS if all(word in name for word in given.words)]
    small, large = (measure(program, given.rows * scale, given.width, names) for scale in (1, 10))

    bound = given.limit * 5 // 4 + CACHE_MIB
    print(f"{given.rows:,} and {given.rows * 10:,} rows of {given.width + 24} bytes, under {given.limit} MiB.")
    print(f"The limit, a quarter more and the cache come to {bound} MiB.\n")
    print("| Statement | Peak at 1x | Peak at 10x | Time at 1x | Time at 10x | Growth |\n|---|--:|--:|--:|--:|--:|")
    for name, (time1, peak1), (time10, peak10) in zip(names, small, large, strict=True):
        print(f"| {name} | {peak1} MiB | {peak10} MiB | {time1:.2f} s | {time10:.2f} s | {time10 / time1:.1f}x |")
    if any(peak > bound for _, peak in small + large):
        sys.exit("a statement passed its bound")


if __name__ == "__main__":
    main()
