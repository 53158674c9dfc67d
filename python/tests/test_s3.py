import os
import pickle
import subprocess

import numpy as np
import pyarrow as pa
import pytest
from components import KEY, SECRET
from proxy import proxy

import fragmenta


def test_a_table_lives_its_whole_life_on_s3(s3):
    db = fragmenta.connect(s3)
    table = db.create_table("t", {"id": range(1000), "day": ["a/b", "ü"] * 500}, partition_by="day")
    table.set_properties({"global-index.external-path": f"{s3}-indexes"})
    table.create_index("i", "id")
    db.sql("CREATE MATERIALIZED VIEW v AS SELECT day, count(*) AS n FROM t GROUP BY day")
    for row in range(70):
        table.append({"id": [1000 + row], "day": ["c"]})
    table.delete("id < 500")
    db.maintain()
    assert table.vacuum(before_version=999, delete_unverified=True)["bytes_removed"] > 0

    other = fragmenta.connect(s3)
    assert other.sql("SELECT n FROM v ORDER BY day").to_arrow()["n"].to_pylist() == [250, 70, 250]
    assert (other.table("t").count("id = 1050"), other.verify()) == (1, [])
    with pytest.raises(fragmenta.StorageError, match="(?i)bucket"):
        fragmenta.connect("s3://no-such-bucket/db").table_names()


def test_no_write_of_many_processes_is_lost_or_doubled(s3):
    """Runs the command's multi-process test against S3."""
    command = [os.environ["CLI_TESTS"], "no_acknowledged_write_is_lost"]
    output = subprocess.run(command, env={**os.environ, "SHARED_DATABASE": s3}, capture_output=True, text=True)
    assert "1 passed" in output.stdout, output.stdout + output.stderr
    assert fragmenta.connect(s3).table("t").count("writer = -2") == 8


def test_a_large_file_goes_up_in_parts(s3):
    noise = pa.array(np.random.default_rng(1).integers(1 << 62, size=2_500_000))
    with proxy() as (options, requests):
        fragmenta.connect(s3, storage_options=options).create_table("t", {"n": noise}, rows_per_fragment=len(noise))
    assert sum("partNumber" in request for request in requests) == 3
    assert fragmenta.connect(s3).table("t").scan().to_arrow()["n"].combine_chunks() == noise


@pytest.mark.parametrize("lost", [None, (500, {}, b"")])
def test_a_commit_whose_reply_is_lost_happens_once(s3, lost):
    fragmenta.connect(s3).create_table("t", {"n": [1]})
    victims = ["0002.edit"]

    def reply(request, forward):
        answer = forward()
        if request.command == "PUT" and victims and request.path.endswith(victims[0]):
            victims.clear()
            return lost
        return answer

    with proxy(reply) as (options, _):
        table = fragmenta.connect(s3, storage_options=options).table("t")
        assert table.append({"n": [2]}).version == 2
        assert (victims, table.version, table.count()) == ([], 2, 2)


def test_a_store_that_ignores_put_if_absent_is_read_and_not_written(s3):
    fragmenta.connect(s3).create_table("t", {"n": [1]})

    def reply(request, forward):
        return (200, {"ETag": '"0"'}, b"") if request.command == "PUT" else forward()

    with proxy(reply) as (options, requests):
        table = fragmenta.connect(s3, storage_options=options).table("t")
        for write in lambda: table.append({"n": [2]}), lambda: table.create_tag("x"):
            with pytest.raises(fragmenta.StorageError, match="ignores put-if-absent"):
                write()
        assert table.count() == 1
    assert all(request.endswith("put-if-absent") for request in requests if request.startswith("PUT"))


def test_credentials_are_in_no_error_and_no_task(s3):
    secrets = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET}
    echo = f"<Error><Code>SignatureDoesNotMatch</Code><AWSAccessKeyId>{KEY}</AWSAccessKeyId></Error>".encode()
    with (
        proxy(lambda request, forward: (403, {}, echo)) as (options, _),
        pytest.raises(fragmenta.StorageError) as denied,
    ):
        fragmenta.connect(s3, storage_options=options | secrets).table_names()
    with pytest.raises(fragmenta.StorageError, match="no credentials") as refused:
        fragmenta.connect("s3://someone:hunter2@tests/db")
    assert "SignatureDoesNotMatch" in str(denied.value) and KEY not in str(denied.value)
    assert "hunter2" not in str(refused.value)

    sent = []

    class Recording:
        def map(self, run, tasks):
            sent.append(pickle.dumps(tasks))
            return map(run, tasks)

    fragmenta.connect(s3, Recording(), storage_options=secrets).create_table("t", {"n": [1]}).create_index("i", "n")
    assert len(sent) == 1 and KEY.encode() not in sent[0] and SECRET.encode() not in sent[0]
