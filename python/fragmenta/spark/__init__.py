"""Fragmenta on Spark: an executor for its tasks, and a data source for its tables. It needs PySpark 4.1 or later."""

from .executor import SparkExecutor
from .source import FragmentaDataSource, register

__all__ = ["FragmentaDataSource", "SparkExecutor", "register"]
