import pytest
from components import bucket, db, mock, other_mock, s3, spark_cluster  # noqa: F401
from serving import both, postgresql, server  # noqa: F401
from upstream import cluster, upstream  # noqa: F401


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    import fragmenta.spark

    with spark_cluster(tmp_path_factory.mktemp("spark"), {}) as session:
        fragmenta.spark.register(session)
        yield session
