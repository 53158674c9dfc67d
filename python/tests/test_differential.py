import pytest
from differential.rounds import run


@pytest.mark.parametrize("seed", range(5))
def test_random_statements_mean_what_they_do_in_duckdb(seed):
    counts, differences = run(seed, 200)
    assert not differences, "\n".join(differences)
    assert counts["with_rows"] > 100 and counts["overflows"] > 0
