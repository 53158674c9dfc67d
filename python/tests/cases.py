"""The command's SQL cases, for the tests that run them through other clients."""

import re
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "cli/tests/cases"
CASES = sorted(str(path.relative_to(FOLDER)) for path in FOLDER.rglob("*.slt"))
RECORD = re.compile(r"^((?:statement|query)\b.*)\n((?:.+\n?)+)", re.MULTILINE)


def records(case):
    """Yields the SQL of each record, and whether it must fail."""
    for header, body in RECORD.findall((FOLDER / case).read_text()):
        yield body.partition("----\n")[0].strip(), header.startswith("statement error")
