"""Spark and Flink with our jars, and nothing else of ours, on their class paths. All is on 127.0.0.1."""

import os

import pytest
from components import bucket, db, mock, s3, spark_cluster  # noqa: F401
from programs import JARS, Flink
from pyspark.sql import SparkSession


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    settings = {
        "spark.jars": str(JARS / "fragmenta-spark.jar"),
        "spark.sql.extensions": "org.fragmenta.spark.FragmentaExtensions",
        "spark.sql.shuffle.partitions": "2",
        "spark.ui.showConsoleProgress": "false",
    }
    with spark_cluster(tmp_path_factory.mktemp("spark"), settings) as session:
        yield session


def without_extensions(cluster):
    """Returns a new session on the same cluster. A session reads `spark.sql.extensions` only when it is created."""
    context, setting = cluster.sparkContext, "spark.sql.extensions"
    settings = context._jsc.sc().conf()
    extensions = settings.get(setting)
    settings.remove(setting)
    try:
        return SparkSession(context, cluster._jvm.org.apache.spark.sql.classic.SparkSession(context._jsc.sc()))
    finally:
        settings.set(setting, extensions)


@pytest.fixture
def open_spark(cluster):
    """Returns a new session whose current catalog, `name`, is the database at `address`."""

    def open_session(address, name="lake", has_extensions=True, **options):
        session = cluster.newSession() if has_extensions else without_extensions(cluster)
        session.conf.set(f"spark.sql.catalog.{name}", "org.fragmenta.spark.FragmentaCatalog")
        for option, value in ({"path": os.fspath(address)} | options).items():
            session.conf.set(f"spark.sql.catalog.{name}.{option}", value)
        session.sql(f"USE {name}")
        return session

    return open_session


@pytest.fixture
def spark(open_spark, tmp_path):
    """A session on the database of the fixture `db`."""
    return open_spark(tmp_path / "db")


@pytest.fixture(scope="session")
def flink_process(tmp_path_factory):
    with Flink(tmp_path_factory.mktemp("flink")) as process:
        yield process


@pytest.fixture
def flink(flink_process, tmp_path):
    """A batch session on the database of the fixture `db`."""
    return flink_process.open(tmp_path / "db")
