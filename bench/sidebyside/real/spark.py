"""Spark on our table, against Spark on Parquet files that it wrote itself."""

import os
import random
from pathlib import Path

from ..report import OURS, Samples
from ..timing import timed, timed_result
from ..trial import Trial, require
from .data import generate, scale_of

PEER = "Spark on Parquet"
TABLES = {OURS: "lake.db.lineitem", PEER: "plain"}
PARTS_AT_SCALE_1 = 200_000
LOOKUPS = 8


def compare(trial: Trial) -> None:
    """Finds the lines of one part, which lie all over TPC-H's `lineitem`, and then reads every cell of that table."""
    from pyspark.sql import SparkSession

    jars = Path(os.environ.get("JARS", Path(__file__).parents[3] / "jvm" / "target"))
    require((jars / "fragmenta-spark.jar").is_file(), "run jvm/build first")
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.warehouse.dir": str(trial.folder),
        "spark.jars": str(jars / "fragmenta-spark.jar"),
        "spark.sql.extensions": "org.fragmenta.spark.FragmentaExtensions",
        "spark.sql.catalog.lake": "org.fragmenta.spark.FragmentaCatalog",
        "spark.sql.catalog.lake.path": str(trial.folder / "ours"),
    }
    with SparkSession.builder.master("local[*]").config(map={**settings}).getOrCreate() as spark:
        [source] = generate(trial.folder, scale_of(trial), ["lineitem"])
        spark.read.parquet(str(source)).write.parquet(str(trial.folder / "plain"))
        spark.read.parquet(str(trial.folder / "plain")).createTempView(TABLES[PEER])
        spark.sql(f"CREATE TABLE {TABLES[OURS]} AS SELECT * FROM {TABLES[PEER]}")
        spark.sql(f"ALTER TABLE {TABLES[OURS]} CREATE INDEX by_part USING btree (l_partkey)")
        sums = {spark.sql(f"SELECT count(*), bit_xor(xxhash64(*)) FROM {table}").first() for table in TABLES.values()}
        require(len(sums) == 1, "the tables have different rows")

        lookups: Samples = {name: [] for name in TABLES}
        scans: Samples = {name: [] for name in TABLES}
        parts = range(1, max(round(PARTS_AT_SCALE_1 * scale_of(trial)), LOOKUPS * (trial.repeats + 1) + 1))
        keys = iter(random.Random(1).sample(parts, LOOKUPS * (trial.repeats + 1)))

        def look_up(table: str, key: int) -> list[object]:
            query = f"SELECT l_orderkey, l_quantity, l_shipdate FROM {table} WHERE l_partkey = {key}"
            return list(spark.sql(query).collect())

        # The first run only warms the JVM up.
        for run in range(trial.repeats + 1):
            for key in [next(keys) for _ in range(LOOKUPS)]:
                found = {name: timed_result(look_up, table, key) for name, table in TABLES.items()}
                require(len({frozenset(rows) for _, rows in found.values()}) == 1, f"the lines of part {key} differ")
                for name, (sample, _) in found.items():
                    lookups[name] += [sample] * (run > 0)
            for name, table in TABLES.items():
                scans[name] += [timed(spark.table(table).write.format("noop").mode("append").save)] * (run > 0)
    trial.report.race("Spark: a filtered scan that an index serves", lookups, 5)
    trial.report.race("Spark: a full scan", scans, 0.8)
