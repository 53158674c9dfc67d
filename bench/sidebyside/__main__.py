"""The command line."""

import argparse
import tempfile
from pathlib import Path

from . import generated, given, growth, indexes, real, tables, views
from .report import Report
from .sides import PEERS
from .trial import Trial

PARTS_FOR_A_FILE = ["tables", "indexes", "vectors"]
PARTS = [*real.PARTS, *PARTS_FOR_A_FILE, "appends", "views", "growth"]


def arguments() -> argparse.Namespace:
    """What the user asked for."""
    parser = argparse.ArgumentParser("bench/run", description="Times Fragmenta and its peers side by side.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of {', '.join(PARTS)}; by default all")
    parser.add_argument("--rows", type=int, default=2_000_000, help="the table's rows; all other sizes follow")
    parser.add_argument("--parquet", type=Path, help="a file of your own, in the place of the generated table")
    parser.add_argument("--csv", type=Path, help="a file of your own to import")
    parser.add_argument("--methods", nargs="+", metavar="METHOD", help="only these index methods")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--repeats", type=int, default=5, help="the runs of each measurement; slow ones get 3 at most")
    parser.add_argument("--out", type=Path, default=Path("results"), help="the folder for the JSON, table and chart")
    chosen = parser.parse_args()
    if chosen.rows < 2000 or chosen.repeats < 1:
        parser.error("--rows must be at least 2000, and --repeats at least 1")
    if unknown := set(chosen.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}; choose from {', '.join(PARTS)}")
    for path in filter(None, [chosen.parquet, chosen.csv]):
        if not path.is_file():
            parser.error(f"{path} is no file")
    chosen.parts = chosen.parts or (PARTS_FOR_A_FILE if chosen.parquet else PARTS)
    return chosen


def main() -> None:
    """Runs each part in a temporary folder of its own."""
    chosen = arguments()
    report = Report(chosen.out, chosen.parquet.name if chosen.parquet else f"--rows {chosen.rows:,}")
    for part in filter(chosen.parts.__contains__, PARTS):
        with tempfile.TemporaryDirectory() as folder:
            trial = Trial(Path(folder), chosen.rows, chosen.repeats, chosen.peers, chosen.methods, report, chosen.csv)
            match part:
                case "tables":
                    tables.compare(trial, given.table(trial, chosen.parquet) or generated.table(trial))
                case "indexes":
                    indexes.compare(trial, given.table(trial, chosen.parquet) or generated.table(trial))
                case "vectors":
                    indexes.compare(trial, given.vectors(trial, chosen.parquet) or generated.vectors(trial))
                case "appends":
                    tables.compare_appends(trial)
                case "views":
                    views.compare(trial)
                case "growth":
                    growth.measure(trial)
                case _:
                    real.PARTS[part](trial)
        report.save()


main()
