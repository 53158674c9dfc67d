"""Spark and Flink with our jars, and nothing else of ours, on their class paths. All is on 127.0.0.1."""

import os

import pytest
from components import bucket, db, mock, s3, spark_cluster  # noqa: F401
from programs import JARS, Flink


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


@pytest.fixture
def open_spark(cluster):
    """Returns a new session whose current catalog, `name`, is the database at `address`."""

    def open_session(address, name="lake", **options):
        session = cluster.newSession()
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
