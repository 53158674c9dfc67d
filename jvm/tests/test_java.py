"""Runs the tests in `java/`, with only fragmenta.jar on their class path."""

import re
import subprocess
from pathlib import Path

import pytest
from components import KEY
from mock_s3 import LOCATION
from programs import JARS, JAVA, SOURCES, compiled

SUITES = ["Fragments", "Sessions", "BadInput"]
JAR = str(JARS / "fragmenta.jar")


@pytest.fixture(scope="module")
def class_path(tmp_path_factory):
    return compiled(
        tmp_path_factory.mktemp("java"), JAR, *(SOURCES / f"{name}.java" for name in ["Suite", "Credentials", *SUITES])
    )


@pytest.mark.parametrize("suite", SUITES)
def test_on_a_folder(class_path, suite, tmp_path):
    subprocess.run([*JAVA, "-Xcheck:jni", "-cp", class_path, "Suite", suite, tmp_path], check=True)


def test_on_s3(class_path, s3):
    subprocess.run([*JAVA, "-cp", class_path, "Suite", "Fragments", s3], check=True)


def test_credentials_stay_in_the_process_that_was_given_them(class_path, mock, tmp_path):
    def run(key, *arguments):
        mock.take_counts()
        printed = subprocess.check_output([*JAVA, "-cp", class_path, "Credentials", tmp_path / "sent", *arguments])
        assert mock.requests and all(f"={key}/" in request.headers["Authorization"] for request in mock.requests)
        return printed

    mock.connect().create_table("t", {"id": [1, 2]})
    assert b"given-" not in run("given-key", LOCATION, mock.endpoint) + (tmp_path / "sent").read_bytes()
    assert run(KEY) == b"2\n"


def test_the_example_in_the_docs(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "java.md").read_text()
    (source,), (expected,) = (re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL) for kind in ("java", "console"))
    (tmp_path / "Example.java").write_text(source)
    printed = subprocess.check_output([*JAVA, "-cp", JAR, "Example.java"], cwd=tmp_path, text=True)
    assert printed.splitlines() == [line for line in expected.splitlines() if not line.startswith("$")]
