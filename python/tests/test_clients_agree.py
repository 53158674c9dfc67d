"""Runs the command's SQL cases through Python and through the server. A statement must mean the same through each."""

import contextlib
import json
import re

import psycopg
import pytest
from cases import CASES, records
from serving import Server

import fragmenta

STATEMENT = re.compile(r"""(?:'[^']*'|"[^"]*"|`[^`]*`|--.*|[^;])+""")
QUERY = re.compile(r"(SELECT|WITH|FROM|VALUES|EXECUTE|INSERT|UPDATE|DELETE|MERGE|\()")

# The server maintains its database meanwhile, so its versions, files and stale rows are not those of the cases.
DEPENDS_ON_MAINTENANCE = re.compile(
    r"AS OF|\$history|\$table_indexes|\$file_key|table_changes|RESTORE|_rowaddr|_fragid|'fast'|visibility-callback"
)


def records_to_serve(case):
    """Yields the records up to the first change that depends on maintenance."""
    for sql, must_fail in records(case):
        if not DEPENDS_ON_MAINTENANCE.search(sql):
            yield sql, must_fail
        elif not sql.startswith("SELECT") and not must_fail:
            return


def comparable(value):
    """Removes what only the client's types decide: a float's width, a tuple for a list, and whether JSON is parsed."""
    if isinstance(value, str) and value[:1] in ("{", "[", '"'):
        with contextlib.suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, list | tuple):
        return [comparable(item) for item in value]
    return f"{value:.6g}" if isinstance(value, float) else value


def through_python(location, statements):
    """Returns the rows of each query, and the message of the first error."""
    db, results = fragmenta.connect(location), []
    try:
        for statement in ["SET view_freshness = 'current'", *statements]:
            result = db.sql(statement)
            if QUERY.match(statement):
                results.append(list(zip(*(column.to_pylist() for column in result.to_arrow().columns), strict=True)))
    except fragmenta.FragmentaError as error:
        return comparable(results), str(error)
    return comparable(results), None


def through_server(address, statements):
    """The same. Each statement is a message of its own, since one message is one transaction."""
    results = []
    with contextlib.closing(address.connect()) as connection:
        try:
            for statement in statements:
                cursor = connection.execute(statement)
                if QUERY.match(statement):
                    results.append(cursor.fetchall() if cursor.description else [[cursor.rowcount]])
        except psycopg.Error as error:
            return comparable(results), error.diag.message_primary
    return comparable(results), None


@pytest.mark.filterwarnings("ignore::fragmenta.FragmentaWarning")
@pytest.mark.parametrize("case", CASES)
def test_a_case_gives_the_same_rows_and_errors(case, tmp_path):
    differences = []
    with Server(tmp_path) as server:
        for sql, must_fail in records_to_serve(case):
            statements = [statement.strip() for statement in STATEMENT.findall(sql)]
            embedded = through_python(tmp_path / "embedded", statements)
            served = through_server(server.address, statements)
            if served != embedded or must_fail != bool(embedded[1]):
                differences.append(f"{sql}\n  Python: {embedded}\n  server: {served}")
    assert not differences, "\n".join(differences)
