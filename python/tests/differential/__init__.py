"""Runs random statements on Fragmenta and on DuckDB, and compares the outcomes.

`python -m differential --statements 100000`, from the folder above this one, runs more than the test does.
"""
