"""The benchmark still runs, on tiny tables and with the one other engine that these tests already install."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def measured(folder, *options):
    command = [sys.executable, "-m", "sidebyside", "--peers", "duckdb", "--repeats", "1", "--out", folder, *options]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2] / "bench")}, check=True)
    assert (folder / "results.svg").read_text().count("best peer") > 0
    return {row["name"]: row for row in json.loads((folder / "results.json").read_text())["rows"]}


def test_on_generated_rows(tmp_path):
    rows = measured(tmp_path, "--rows", "2000", "indexes", "appends", "views", "--methods", "rtree")
    assert rows["rtree: query"]["baseline"] == rows["view, appended: refresh"]["baseline"] == "DuckDB"


def test_on_tpch_whose_answers_are_those_of_duckdb(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(os.environ['FRAGMENTA']).parent}:{os.environ['PATH']}")
    rows = measured(tmp_path, "tpch", "tpch-views", "lookups", "random-rows", "import", "upsert", "--rows", "20000")
    assert rows["TPC-H 22"]["baseline"] == rows["lookup by SQL text"]["baseline"] == "DuckDB"


def test_the_benchmarks_of_commits_and_keys():
    for script, *options in ("commits.py", "--key", "--rows", "16"), ("keys.py", "--rows", "1000"):
        command = [sys.executable, Path(__file__).parents[2] / "bench" / script, "--runs", "1", *options]
        assert "insert" in subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_on_a_file(tmp_path):
    pq.write_table(pa.table({"Order No": range(500), "id": ["it's"] * 500}), tmp_path / "own.parquet")
    rows = measured(tmp_path, "--parquet", tmp_path / "own.parquet", "--methods", "bitmap")
    assert {"take one row of 3 columns", "bitmap: refresh of 1%"} < set(rows)
