"""An index changes no answer: at the edges of floats, and on tables of the first release."""

import math
import shutil
from pathlib import Path

import pyarrow as pa
import pytest

import fragmenta

NAN = math.nan
FLOATS = [0.0, -NAN, -0.0, 1.0, NAN, None, -math.inf, math.inf, -0.0, 0.0, -NAN, -1.0]


def rank(number):
    return (2, 0) if number is None else (1, 0) if math.isnan(number) else (0, number)


def ids(table, filter):
    return table.scan("id", filter).to_arrow()["id"].to_pylist()


@pytest.mark.parametrize("key", ["f", "(-f)"])
@pytest.mark.parametrize("method", [None, "btree", "bitmap", "zonemap", "bloomfilter"])
def test_zeros_are_equal_and_nan_is_one_value_above_all_numbers(db, method, key):
    table = db.create_table("t", pa.table({"id": range(len(FLOATS)), "f": FLOATS}))
    if method:
        sizes = {"zonemap": {"rows_per_zone": 1}, "bloomfilter": {"number_of_items": 1}}.get(method, {})
        table.create_index("i", key, method, **sizes)
    ranks = [rank(f if key == "f" or f is None else -f) for f in FLOATS]
    for text, value in [("-0.0", 0.0), ("0.0", 0.0), ("'NaN'::DOUBLE", NAN), ("-('NaN'::DOUBLE)", NAN)]:
        for sign, order in [("=", 0), ("<", -1), (">", 1)]:
            compared = {at: (own > rank(value)) - (own < rank(value)) for at, own in enumerate(ranks) if own[0] < 2}
            assert ids(table, f"{key} {sign} {text}") == [at for at in compared if compared[at] == order]
    ascending = sorted(range(len(FLOATS)), key=ranks.__getitem__)
    for limit in 3, 5, 10:
        assert [row["id"] for row in db.sql(f"FROM t ORDER BY {key}, id LIMIT {limit}").to_pylist()] == ascending[
            :limit
        ]
        if key == "f":
            assert table.scan("id", order_by="f", limit=limit).to_arrow()["id"].to_pylist() == ascending[:limit]


@pytest.mark.parametrize("indexed", [False, True])
def test_a_list_has_either_zero_and_any_nan(db, indexed):
    table = db.create_table("t", pa.table({"id": range(4), "l": [[0.0], [-0.0], [NAN], [-NAN]]}))
    if indexed:
        table.create_index("i", "l", "label_list")
    for needle, having in [("0.0", [0, 1]), ("-0.0", [0, 1]), ("'NaN'", [2, 3]), ("-('NaN'::DOUBLE)", [2, 3])]:
        value = f"CAST({needle} AS DOUBLE)"
        for test in f"array_has(l, {value})", f"array_has_any(l, [{value}])", f"array_has_all(l, [{value}])":
            assert ids(table, test) == having, test


def test_an_old_text_index_keeps_its_options_and_a_new_one_has_the_defaults(tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "testkit/fixtures/format-1", tmp_path / "db")
    db = fragmenta.connect(tmp_path / "db")
    db.sql("INSERT INTO items (id, body) VALUES (100, 'not guilty'), (101, 'found guilty')")
    items, phrase = db.table("items"), "lance_match_phrase(body, 'not guilty')"
    assert ids(items, phrase) == [100, 101]
    items.refresh_index("by_words")
    assert ids(items, phrase) == [100, 101]
    items.create_index("by_words", "body", "fts", replace=True)
    assert ids(items, phrase) == [100]


def test_a_search_computes_an_expression_and_warns_of_a_stale_function(db):
    table = db.create_table("t", {"id": [1, 2], "body": ["fox", "hen"]})
    table.add_computed_column("more", "body || ' den'")
    table.add_computed_column("same", fragmenta.Function("same", lambda rows: rows["body"], pa.string()), "body")
    table.create_index("words", "more", "fts")
    db.sql("REFRESH COLUMN more ON t; REFRESH COLUMN same ON t; ALTER TABLE t REFRESH INDEX words")
    db.sql("UPDATE t SET body = 'owl' WHERE id = 2")
    assert table.search_text("more", "owl", columns=["id", "more"]).to_pylist() == [{"id": 2, "more": "owl den"}]
    with pytest.warns(match="stale"):
        table.search_text("same", "hen", columns="id")
