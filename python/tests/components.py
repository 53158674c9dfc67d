"""The real components: SeaweedFS as S3, and a Spark cluster of two executor processes. All is on 127.0.0.1."""

import contextlib
import os
import socket
import subprocess
import sys
import time
import uuid

import pytest
from mock_s3 import MockS3
from pyarrow import fs

import fragmenta

KEY, SECRET = "fragmenta-test-key", "fragmenta-test-secret"


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [own.getsockname()[1] for own in sockets]
    for own in sockets:
        own.close()
    return ports


PORT, *OTHER_PORTS = free_ports(8)

# Set before any client exists, so that none ever falls back to the default credential chain.
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID=KEY,
    AWS_SECRET_ACCESS_KEY=SECRET,
    AWS_ENDPOINT_URL=f"http://127.0.0.1:{PORT}",
    AWS_ALLOW_HTTP="true",
    AWS_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    NO_PROXY="127.0.0.1",
    no_proxy="127.0.0.1",
)


@pytest.fixture
def db(tmp_path):
    return fragmenta.connect(tmp_path / "db")


@pytest.fixture(scope="session")
def bucket(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weed")
    others = [
        "s3.port.grpc",
        "master.port",
        "master.port.grpc",
        "volume.port",
        "volume.port.grpc",
        "filer.port",
        "filer.port.grpc",
    ]
    command = [
        "weed",
        "server",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        f"-dir={folder}",
        "-s3",
        f"-s3.port={PORT}",
    ]
    command += [
        "-s3.port.iceberg=0",
        "-volume.max=0",
        "-master.volumeSizeLimitMB=256",
        "-master.telemetry=false",
    ]
    command += [f"-{name}={port}" for name, port in zip(others, OTHER_PORTS, strict=True)]
    with (
        open(folder / "log", "w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, cwd=folder) as server,
    ):
        try:
            make_bucket(server, folder / "log")
            yield "s3://tests"
        finally:
            server.kill()


def make_bucket(server, log):
    client = fs.S3FileSystem(
        access_key=KEY,
        secret_key=SECRET,
        region="us-east-1",
        scheme="http",
        endpoint_override=f"127.0.0.1:{PORT}",
        allow_bucket_creation=True,
    )
    deadline = time.monotonic() + 120
    while True:
        try:
            client.create_dir("tests")
            with client.open_output_stream("tests/ready") as file:
                file.write(b"x" * 4096)
            return
        except OSError:
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.5)


@pytest.fixture
def s3(bucket):
    return f"{bucket}/{uuid.uuid4().hex}"


@pytest.fixture
def mock():
    with MockS3().running() as server:
        yield server


@pytest.fixture
def other_mock():
    with MockS3().running() as server:
        yield server


@contextlib.contextmanager
def spark_cluster(folder, more_settings):
    import pyspark
    from pyspark.sql import SparkSession

    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1",
        PYSPARK_PYTHON=sys.executable,
        SPARK_HOME=os.path.dirname(pyspark.__file__),
    )
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.warehouse.dir": str(folder),
        "spark.sql.session.timeZone": "UTC",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "120s",
    }
    session = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings | more_settings).getOrCreate()
    yield session
    session.stop()
