"""Runs Fragmenta's tasks as a Spark job."""

from collections.abc import Callable, Iterable
from typing import Any

from pyspark.sql import SparkSession


class SparkExecutor:
    """Runs each task as a Spark task: `fragmenta.connect(address, SparkExecutor(spark))`.

    Every worker needs the `fragmenta` package, and the store's credentials in its environment.
    """

    def __init__(self, spark: SparkSession) -> None:
        self._context = spark.sparkContext

    @property
    def workers(self) -> int:
        """How many tasks the cluster runs at a time."""
        return self._context.defaultParallelism

    def map(self, run: Callable[[Any], bytes], tasks: Iterable[Any]) -> list[bytes]:
        """Runs one job. Spark retries a failed task, and returns one result for each task."""
        tasks = list(tasks)
        return self._context.parallelize(tasks, max(1, len(tasks))).map(run).collect()
