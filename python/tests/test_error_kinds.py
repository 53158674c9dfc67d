"""An error has the same class whatever operators and streams it passes through."""

import subprocess
import sys

import pyarrow as pa
import pytest

import fragmenta

QUERIES = [
    "SELECT g, sum(n) FROM t GROUP BY g",
    "SELECT count(DISTINCT g) FROM t",
    "SELECT * FROM t ORDER BY g, n",
    "SELECT * FROM t ORDER BY g LIMIT 3",
    "SELECT sum(n) OVER (PARTITION BY g ORDER BY n) FROM t",
    "SELECT * FROM t JOIN range(900000) ON g = value",
    "SELECT * FROM whole JOIN t ON g = k",
    "SELECT count(*) FROM whole FULL JOIN t ON g < k",
    "SELECT max(g + k) FROM t, range(900000) AS r(k)",
    "SELECT k, (SELECT max(g) FROM t) FROM whole",
    "SELECT k, (SELECT max(n) FROM t WHERE g = k) FROM whole",
    "SELECT * FROM whole WHERE k NOT IN (SELECT g FROM t)",
    "SELECT k FROM whole EXCEPT ALL SELECT g FROM t",
    "WITH once AS (SELECT g, random() FROM t) SELECT * FROM once UNION SELECT * FROM once",
    "WITH RECURSIVE r AS (SELECT 0 AS k UNION SELECT g FROM r JOIN t ON g = k + 1) SELECT * FROM r",
    "CREATE TABLE u AS SELECT g FROM t GROUP BY g",
    "INSERT INTO whole SELECT g FROM t GROUP BY g",
    "DELETE FROM whole WHERE k IN (SELECT g FROM t)",
    "MERGE INTO whole USING (SELECT DISTINCT g FROM t) AS s ON k = g WHEN MATCHED THEN DELETE",
    "CREATE MATERIALIZED VIEW other AS SELECT g, sum(n) AS n FROM t GROUP BY g",
    "REFRESH MATERIALIZED VIEW sums",
    "EXPLAIN ANALYZE SELECT g FROM t GROUP BY g",
]


def flip_a_bit(file):
    data = bytearray(file.read_bytes())
    data[60] ^= 4
    file.write_bytes(data)


def make_unreadable(file):
    file.unlink()
    file.symlink_to(file.name)


@pytest.mark.parametrize(
    ("harm", "kind"), [(flip_a_bit, fragmenta.CorruptError), (make_unreadable, fragmenta.StorageError)]
)
def test_a_failed_read_keeps_its_class(db, tmp_path, harm, kind):
    db.sql("CREATE TABLE whole AS SELECT value AS k FROM range(9); CREATE TABLE t (g BIGINT, n BIGINT)")
    db.sql("CREATE MATERIALIZED VIEW sums AS SELECT g, sum(n) AS n FROM t JOIN whole ON g = k GROUP BY g")
    before = set(tmp_path.rglob("*.parquet"))
    db.sql("INSERT INTO t SELECT value % 9, value FROM range(30000)")
    for file in set(tmp_path.rglob("*.parquet")) - before:
        harm(file)

    db = fragmenta.connect(tmp_path / "db")
    db.sql("SET datafusion.execution.target_partitions = 4")
    scan = db.table("t").scan()
    reads = {query: lambda query=query: db.sql(query) for query in QUERIES} | {
        "a reader": lambda: scan.to_reader().read_all(),
        "a frame": scan.to_pandas,
        "a write of a scan": lambda: db.create_table("copy", scan),
        "a write of a reader": lambda: db.create_table("copy", scan.to_reader()),
    }
    raised = {}
    for name, read in reads.items():
        with pytest.raises(fragmenta.FragmentaError) as error:
            read()
        raised[name] = error.type
    assert raised == dict.fromkeys(reads, kind)

    # Arrow's C stream carries only a message.
    with pytest.raises((OSError, pa.ArrowException), match=kind.__name__):
        pa.table(scan)


def test_a_write_runs_while_another_thread_imports_a_package(tmp_path):
    # An empty module is what other threads see while an import has only begun.
    program = """if True:
        import sys, types, fragmenta, pyarrow
        table = fragmenta.connect(sys.argv[1]).create_table("t", {"a": [[1]]})
        sys.modules.update({name: types.ModuleType(name) for name in ("pandas", "polars", "numpy")})
        table.append({"a": [[2]]})
        assert table.scan().to_pylist() == [{"a": [1]}, {"a": [2]}]
    """
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)


@pytest.mark.parametrize(
    ("raised", "kind"),
    [
        (fragmenta.CorruptError, fragmenta.CorruptError),
        (fragmenta.StorageError, fragmenta.StorageError),
        (KeyboardInterrupt, KeyboardInterrupt),
        (ZeroDivisionError, fragmenta.InvalidInputError),
    ],
)
def test_what_a_function_raises(db, raised, kind):
    def fail(rows):
        raise raised("from the function")

    table = db.create_table("t", {"a": [1]})
    table.add_computed_column("b", fragmenta.Function("fail", fail, pa.int64()), "a")
    with pytest.raises(kind, match="from the function"):
        table.refresh_column("b")
