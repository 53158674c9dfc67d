"""What a search box needs: typed queries, pages and highlights."""

import html
import json
import random
import re

import pytest

import fragmenta

TEXTS = ["red fox", "fox red den", "a <red> den", "北京 fox"]


@pytest.fixture
def table(db):
    return db.create_table("t", {"id": range(4), "body": TEXTS, "v": [[float(n), 0.0] for n in range(4)]})


def ids(result):
    return result.to_arrow()["id"].to_pylist()


def test_options_of_each_kind_of_search(table):
    for source in table, table.snapshot():
        assert ids(source.search_text("body", 'fox -"red fox"', syntax="web", offset=1)) == [3]
        assert ids(source.search_vector("v", [0, 0], 3, min_distance=1, max_distance=4, offset=1)) == [2]
        routes = {"v": [3, 0]}, {"body": "den -fox"}
        assert ids(source.search_hybrid(*routes, 2, syntax="web", candidates=1, offset=1)) == [3]
    with pytest.raises(fragmenta.InvalidInputError, match="syntax"):
        table.search_text("body", "fox", syntax="lucene")
    with pytest.raises(fragmenta.InvalidInputError, match="offset"):
        table.search_text("body", "fox", offset=-1)


def test_whatever_is_typed_finds_rows_that_show_a_match(db, table):
    parts = ["red", "fox", "de", "北", "京", " ", " ", " OR ", " AND ", " NOT ", *'"“+-*(){}:\\\0']
    generator = random.Random(1)
    hits = 0
    for _ in range(300):
        typed = "".join(generator.choices(parts, k=generator.randrange(9)))
        query = json.dumps({"query_string": {"query": typed}})
        found = ids(table.search_text("body", typed, syntax="web"))
        shown = db.sql("SELECT highlight(body, $1) AS h FROM t ORDER BY id", [query]).to_arrow()["h"].to_pylist()
        assert [html.unescape(re.sub("<[^>]*>", "", text)) for text in shown] == TEXTS
        assert all("<mark>" in shown[row] for row in found), typed
        hits += len(found)
    assert hits > 100
