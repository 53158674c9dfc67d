"""Every example in the docs runs. Rust examples run as doctests. Commands that install or test are not run here."""

import concurrent.futures
import gzip
import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fragmenta

ROOT = Path(__file__).parents[2]
# The tests in `jvm/tests` run the examples of these.
JVM_PAGES = {"java.md", "spark.md", "flink.md"}
PAGES = [ROOT / "README.md", *sorted(page for page in ROOT.glob("docs/*.md") if page.name not in JVM_PAGES)]
FLIGHTS = "tailnum,origin,distance,air_time\nN14228,EWR,1400,227\nN24211,JFK,1416,NA\n"

TABLES = """
    CREATE TABLE users AS SELECT 1 AS id, 'Ada' AS name, {city: 'Oslo'} AS address, 10.7 AS longitude, 59.9 AS latitude;
    CREATE TABLE docs (id INT, title STRING, body STRING, year INT, embedding FLOAT[3], lang STRING)
        PARTITIONED BY (lang);
    INSERT INTO docs VALUES (1, 'Foxes', 'a quick red fox', 2021, [0.1, 0.7, 0.3], 'de');
    CREATE TABLE questions AS SELECT 1 AS id, [0.1, 0.7, 0.2] AS embedding;
    CREATE TABLE flights AS SELECT 'N14228' AS tailnum, 'JFK' AS origin, 1400 AS distance, 227 AS air_time;
    CREATE TABLE orders AS SELECT 1 AS item, 2 AS quantity;
    CREATE TABLE items AS SELECT 1 AS item, 'tea' AS kind;
    CREATE TABLE events AS SELECT now() AS seen;
    CREATE TABLE documents AS SELECT 1 AS id, 'one' || chr(10) || 'two' AS body;
    CREATE TABLE t PARTITIONED BY (dt) AS SELECT '2026-06-18' AS dt, 'Ada' AS name
"""


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def pages_with(language):
    pages = [page for page in PAGES if examples(page, language) and page.name != "sources.md"]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def test_no_example_is_in_a_language_that_nothing_runs():
    fences = {name for page in PAGES for name in re.findall(r"^```(.+)", page.read_text(), re.MULTILINE)}
    assert fences == {"sql", "json", "sh", "python", "rust", "proto", "console", "postgresql"}
    doctests = (ROOT / "engine" / "src" / "lib.rs").read_text()
    assert all(page.name in doctests for page in PAGES if examples(page, "rust"))


@pages_with("sql")
def test_sql(page, db):
    db.register_function(
        fragmenta.Function("embed", lambda rows: [[0.5]] * len(rows), pa.list_(pa.float32(), 1), version=1)
    )
    db.sql(TABLES)
    for example in examples(page, "sql"):
        rows = db.sql(example)
        assert len(rows) > 0, example


@pages_with("json")
def test_queries(page, db):
    db.sql(TABLES)
    for example in examples(page, "json"):
        assert len(db.table("docs").search_text("body", json.loads(example))) == 1


def test_sources(db, cluster, monkeypatch):
    page = ROOT / "docs" / "sources.md"
    monkeypatch.setenv("FRAGMENTA_SECRET_SHOP", "a long password")
    with cluster.connect() as connection:
        connection.execute(*examples(page, "postgresql"))
    [example] = examples(page, "sql")
    assert db.sql(example.replace("5432", str(cluster.port))).to_pylist() == [{"item": "tea", "cents": 750}]


def test_commands(tmp_path, s3):
    (tmp_path / "flights.csv.gz").write_bytes(gzip.compress(FLIGHTS.encode()))
    (tmp_path / "more.csv").write_text(FLIGHTS)
    lines = [line for page in PAGES for example in examples(page, "sh") for line in example.splitlines()]
    commands = [shlex.split(line.replace("s3://bucket/db", s3), comments=True) for line in lines]
    for _, *words in (words for words in commands if words[0] == "fragmenta"):
        if "--watch" not in words:
            subprocess.run([os.environ["FRAGMENTA"], *words], cwd=tmp_path, check=True)
            continue
        fragmenta.connect(tmp_path / "db").sql("INSERT INTO flights (tailnum) VALUES ('N1')")
        with subprocess.Popen([os.environ["FRAGMENTA"], *words], cwd=tmp_path, stdout=subprocess.PIPE) as watch:
            assert b"flights" in watch.stdout.readline()
            watch.send_signal(signal.SIGTERM)
        assert watch.returncode == 0
    assert [fragmenta.connect(db).table("flights").count() for db in (tmp_path / "db", s3)] == [5, 2]


def test_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(examples(ROOT / "docs" / "python.md", "python")), names)
    assert names["users"].schema.names == ["id", "name", "letters"]


@pytest.mark.filterwarnings("error::fragmenta.FragmentaWarning")
@pytest.mark.parametrize("name", ["retrieval.md", "features.md", "paimon.md"])
def test_guides(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples(ROOT / "docs" / name, "python")), {})
    if name == "features.md":
        files = [path for path in (tmp_path / "features").rglob("*") if path.is_file()]
        stored = [pq.read_table(path).to_pylist() if path.suffix == ".parquet" else path.read_bytes() for path in files]
        assert "bo@example.com" in str(stored) and "ada@" not in str(stored)


def test_transactions_in_python(db):
    page = ROOT / "docs" / "transactions.md"
    db.sql(f"{TABLES}; {examples(page, 'sql')[0]}")
    exec("\n".join(examples(page, "python")), {"db": db})
    assert db.table("savings").count() == 2


def test_storage_options(s3):
    (example,), names = examples(ROOT / "docs" / "object-stores.md", "python"), {"fragmenta": fragmenta}
    exec(example.replace("s3://bucket/db", s3), names)
    assert names["db"].table_names() == []


def run_distributed_example(number, s3, **names):
    """The Spark example runs with the Spark tests, since forking a pool would break a Spark session's connection."""
    db = fragmenta.connect(s3)
    db.create_table("flights", pa.table({"tailnum": ["N1", "N2"], "origin": ["JFK", "EWR"]}))
    db.table("flights").create_index("by_tail", "tailnum", train=False)
    examples_here = examples(ROOT / "docs" / "distributed.md", "python")
    assert len(examples_here) == 2
    exec(examples_here[number].replace("s3://bucket/db", s3), {"fragmenta": fragmenta, **names})
    return db


def test_executors(s3):
    db = run_distributed_example(0, s3, concurrent=concurrent)
    assert [own["num_indexed_rows"] for own in db.table("flights").indexes()] == [2]
