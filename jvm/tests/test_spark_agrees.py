"""Runs the command's SQL cases through Python and through Spark. A statement must mean the same through each."""

import re

import fragmenta
import pytest
from cases import CASES, records
from py4j.protocol import Py4JJavaError

# These show times and random ids. And a refresh that fails on an executor keeps whole batches of tasks, not each task.
DIFFERS_BY_RUN = re.compile(r"SHOW DROPPED|EXPLAIN .*now\(\)|REFRESH COLUMN z ON t$")


def through_python(location, script):
    """Returns the rows of the last statement, or the error's message. As in Spark, each script has a new session."""
    db = fragmenta.connect(location)
    try:
        rows = db.sql(script).to_arrow()
    except fragmenta.FragmentaError as error:
        return str(error)
    return "its BEGIN has no COMMIT" if db.in_transaction else rows


def through_spark(spark, script):
    """The same."""
    try:
        rows = spark.sql("CALL sys.run_sql(:script)", {"script": script})
        return rows.toDF(*(f"c{at}" for at in range(len(rows.columns)))).toArrow() if rows.columns else None
    except Py4JJavaError as error:
        return error.java_exception.getMessage()


def agree(ours, sparks):
    if isinstance(ours, str) or isinstance(sparks, str):
        return isinstance(ours, str) and ours in str(sparks)
    if sparks is None:
        return not ours.num_columns
    # Spark has fewer types. The text of the values makes NaN equal itself.
    return repr(ours.rename_columns(sparks.column_names).cast(sparks.schema).to_pylist()) == repr(sparks.to_pylist())


@pytest.mark.filterwarnings("ignore::fragmenta.FragmentaWarning")
@pytest.mark.parametrize("case", CASES)
def test_a_case_gives_the_same_rows_and_errors(case, spark, tmp_path):
    differences = []
    for script, _ in records(case):
        ours, sparks = through_python(tmp_path / "embedded", script), through_spark(spark, script)
        if not DIFFERS_BY_RUN.match(script) and not agree(ours, sparks):
            differences.append(f"{script}\n  Python: {ours}\n  Spark: {sparks}")
    assert not differences, "\n".join(differences)
