"""Compiles and runs the Java programs of the tests."""

import json
import os
import subprocess
from pathlib import Path

JARS = Path(os.environ["JARS"])
SOURCES = Path(__file__).parent / "java"
JAVA = ["java", "-ea", "-Xmx1g", "-XX:TieredStopAtLevel=1", "--add-opens=java.base/java.nio=ALL-UNNAMED"]


def compiled(folder, class_path, *sources):
    """Compiles `sources`, and returns the class path that runs them."""
    lints = ["-Xlint:all,-path,-classfile", "-Werror", "-proc:none", "-encoding", "UTF-8"]
    subprocess.run(["javac", *lints, "-cp", class_path, "-d", folder, *sources], check=True)
    return f"{folder}:{class_path}"


class FlinkError(Exception):
    pass


class Flink:
    """A process that runs Flink SQL on a mini cluster."""

    def __init__(self, folder):
        jars = f"{JARS / 'fragmenta-flink.jar'}:{os.environ['FLINK_JARS']}/*"
        command = [*JAVA, f"-Djava.io.tmpdir={folder}", "-cp", compiled(folder, jars, SOURCES / "FlinkSql.java")]
        self._process = subprocess.Popen([*command, "FlinkSql"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._process:
            self._process.kill()

    def _ask(self, **request):
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        self._process.stdin.flush()
        reply = json.loads(self._process.stdout.readline())
        if "error" in reply:
            raise FlinkError(reply["error"])
        return reply

    def open(self, address, settings=None, options=None):
        """Starts a new session, whose current catalog is the database at `address`."""
        self._ask(settings={"execution.runtime-mode": "batch"} | (settings or {}))
        given = {"type": "fragmenta", "warehouse": address} | (options or {})
        self.sql(f"CREATE CATALOG c WITH ({', '.join(f'{name!r} = {str(value)!r}' for name, value in given.items())})")
        self.sql("USE CATALOG c")
        return self

    def sql(self, statement):
        """Runs a statement to its end. Returns its rows as dicts, with text for what JSON has no type for."""
        return self._ask(sql=statement)["rows"]

    def values(self, statement):
        return sorted((tuple(row.values()) for row in self.sql(statement)), key=repr)
