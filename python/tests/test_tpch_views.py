"""TPC-H's 22 queries as materialized views, against DuckDB, while each of the eight tables changes."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2] / "bench"))

from sidebyside.real.analytics import agree, ask
from sidebyside.real.data import TABLES, generate
from sidebyside.real.engines import DuckDB, Ours
from sidebyside.real.queries import queries

SCALE = 0.005

# For each table, a number that spreads its rows, and a change that the queries notice.
CHANGES = {
    "region": ("r_regionkey", "r_name = CASE WHEN r_name = 'ASIA' THEN 'EUROPE' ELSE 'ASIA' END"),
    "nation": ("n_nationkey", "n_regionkey = (n_regionkey + 1) % 5"),
    "supplier": ("s_suppkey", "s_nationkey = (s_nationkey + 3) % 25, s_comment = 'Customer Complaints'"),
    "customer": ("c_custkey", "c_nationkey = (c_nationkey + 1) % 25, c_acctbal = c_acctbal + 900"),
    "part": ("p_partkey", "p_size = 51 - p_size, p_brand = 'Brand#23', p_name = 'green forest'"),
    "partsupp": ("ps_partkey + ps_suppkey", "ps_supplycost = ps_supplycost + 40, ps_availqty = ps_availqty + 500"),
    "orders": ("o_orderkey", "o_custkey = o_custkey + 1, o_orderdate = o_orderdate + 45, o_orderstatus = 'F'"),
    "lineitem": ("l_orderkey + l_linenumber", "l_quantity = l_quantity + 9, l_shipdate = l_shipdate - 40"),
}


def refresh_in_a_new_process(folder, numbers):
    script = "; ".join(f"REFRESH MATERIALIZED VIEW q{number}" for number in numbers)
    command = [os.environ["FRAGMENTA"], "sql", folder, "--format", "jsonl", "-c", script]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [json.loads(line)["mode"] for line in printed.splitlines()]


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tpch")
    ours, theirs = Ours(folder / "ours"), DuckDB(folder / "duckdb")
    for table, path in zip(TABLES, generate(folder / "data", SCALE, TABLES), strict=True):
        ours.load(table, path)
        theirs.load(table, path)
    views = dict(enumerate(queries(0, SCALE), 1))
    # At this scale, no order is as large as the specification's threshold.
    views[18] = re.sub(r"> 31\d", "> 250", views[18])
    for number, text in views.items():
        ours.sql(f"CREATE MATERIALIZED VIEW q{number} AS {text}")
    return ours, theirs, views


@pytest.mark.parametrize("table", TABLES)
def test_the_views_stay_incremental_and_right(loaded, table):
    (ours, theirs, views), (spread, assignments) = loaded, CHANGES[table]
    numbers = [number for number, text in views.items() if re.search(rf"\b{table}\b", text)]
    share = 2 if table == "region" else 7
    changes = [
        f"CREATE TABLE gone_{table} AS SELECT * FROM {table} WHERE ({spread}) % {share} = 0;"
        f"DELETE FROM {table} WHERE ({spread}) % {share} = 0",
        f"UPDATE {table} SET {assignments} WHERE ({spread}) % {share} = 1",
        f"INSERT INTO {table} SELECT * FROM gone_{table}",
    ]
    changed_rows = 0
    for step, change in enumerate(changes):
        before = {number: ask(theirs, views[number])[1] for number in numbers}
        ours.sql(change)
        theirs.sql(change)
        if (step + TABLES.index(table)) % 2:
            modes = refresh_in_a_new_process(ours.folder, numbers)
        else:
            modes = [ask(ours, f"REFRESH MATERIALIZED VIEW q{number}")[1][0][0] for number in numbers]
        assert len(modes) == len(numbers) and set(modes) <= {"incremental", "no_op"}, (change, modes)
        for number in numbers:
            expected = ask(theirs, views[number])[1]
            assert agree(ask(ours, f"SELECT * FROM q{number}")[1], expected), (change, number)
            changed_rows += len(set(expected) ^ set(before[number]))
    assert changed_rows > 0
