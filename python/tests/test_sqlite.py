import pytest
from sqlite_queries import STYLES, compare


@pytest.mark.parametrize("style", STYLES)
def test_random_scripts_give_the_answers_of_sqlite(style):
    counts, reports = compare(style, seed=0, count=150)
    assert not reports, "\n".join(reports)
    assert counts["passed"] > 80
