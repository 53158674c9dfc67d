"""DuckDB recomputing the view of `benches/views.rs`, from tables of its own in a file."""

import statistics
import tempfile
import time

import duckdb

QUERY = """
    CREATE OR REPLACE TABLE totals AS SELECT region, count(*) AS n, sum(cents) AS total, avg(quantity) AS mean
    FROM orders JOIN customers ON customer = customers.id GROUP BY region
"""

with tempfile.TemporaryDirectory() as folder, duckdb.connect(f"{folder}/peer.duckdb") as db:
    db.sql("""
        CREATE TABLE orders AS SELECT range AS id, range * 2654435761 % 4294967291 % 100000 AS customer,
            range % 7 + 1 AS quantity, range * 40503 % 99991 AS cents FROM range(2000000);
        CREATE TABLE customers AS SELECT range AS id, 'region ' || (range % 100) AS region FROM range(100000)
    """)
    times: list[float] = []
    for _ in range(15):
        start = time.perf_counter()
        db.sql(QUERY)
        times.append(time.perf_counter() - start)
    print(f"DuckDB {duckdb.__version__}: {statistics.median(times) * 1000:.1f} ms")
