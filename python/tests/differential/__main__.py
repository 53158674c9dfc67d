import argparse
import itertools
from collections import Counter

from .rounds import run

parser = argparse.ArgumentParser(description="Compares Fragmenta with DuckDB on random statements.")
parser.add_argument("--statements", type=int, default=10_000)
parser.add_argument("--first-seed", type=int, default=0)
arguments = parser.parse_args()

totals = Counter()
for seed in itertools.count(arguments.first_seed):
    counts, differences = run(seed, 200)
    totals += counts + Counter(differences=len(differences))
    for difference in differences:
        print(difference, flush=True)
    print(f"after seed {seed}: {dict(totals)}", flush=True)
    if totals["statements"] >= arguments.statements:
        break
raise SystemExit(totals["differences"] > 0)
