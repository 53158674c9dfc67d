"""The JSON functions against DuckDB's, and indexes on paths."""

import json
import random

import duckdb
import pyarrow as pa
import pytest

import fragmenta

KEYS = ["a", "b", "b c", "é", ""]
SCALARS = [None, True, False, 0, -7, 2**63, 1.5, "", "x", 'q"\\ \n', "北京", "1"]


def value(rng, depth=3):
    kind = rng.randrange(4) if depth else 0
    if kind == 0:
        return rng.choice(SCALARS)
    if kind == 1:
        return [value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return {key: value(rng, depth - 1) for key in rng.sample(KEYS, rng.randrange(4))}


def test_random_documents_give_duckdbs_answers(db):
    rng = random.Random(27)
    documents = [json.dumps(value(rng), ensure_ascii=False, indent=rng.choice([None, 1])) for _ in range(400)] + [None]
    parts = [json.dumps(value(rng, 1)) for _ in documents]
    rows = pa.table(
        {"id": range(len(documents)), "j": documents, "part": parts, "k": rng.choices(KEYS[:4], k=len(parts))}
    )
    db.create_table("t", rows)
    paths = [
        "'a'",
        "'b c'",
        "'é'",
        "0",
        "2",
        "(-1)",
        "'$'",
        "'$.a.b'",
        "'$.a[1]'",
        """'$."b c"[#-1]'""",
        "'$[0][0]'",
        "'/a/0'",
        "'/1/b c'",
        "k",
        "NULL::TEXT",
    ]
    calls = ["j -> {}", "j ->> {}", "j -> 'a' ->> {}", "json_extract(j, {})", "json_extract_string(j, {})"]
    expressions = [call.format(path) for call in calls for path in paths]
    expressions += ["json_keys(j)", "json_keys(j, '$.a')", "json_array_length(j)", "json_array_length(j, '$.b')"]
    expressions += ["json_contains(j, part)", "json_valid(j)", "json_valid(left(j, 9))", "TRY_CAST(left(j, 9) AS JSON)"]
    for expression in expressions:
        query = f"SELECT ({expression}) AS v FROM {{}} ORDER BY id"
        ours = db.sql(query.format("t")).to_arrow()["v"].to_pylist()
        assert ours == [row for (row,) in duckdb.sql(query.format("rows")).fetchall()], expression


def test_numbers_keep_their_digits_and_arrows_bind_tightly(db):
    [row] = db.sql(
        """SELECT j ->> 'n' AS n, '<' || j ->> 'a' || j ->> '$ref' || '>' AS joined, json_contains(j, '[1.0]') AS has
        FROM (SELECT '{"n": 123456789012345678901234567890.10, "a": "\\u00e9", "$ref": "r", "l": [1]}'::JSON AS j)"""
    ).to_pylist()
    assert row == {"n": "123456789012345678901234567890.10", "joined": "<ér>", "has": True}


def test_an_index_on_a_path_serves_filters_and_views_follow(db):
    db.sql("CREATE TABLE t (id INT, meta JSON); CREATE INDEX by_lang ON t ((meta ->> 'lang'))")
    db.sql("CREATE MATERIALIZED VIEW v AS SELECT meta -> 'lang' AS lang, count(*) AS n FROM t GROUP BY 1")
    table = db.table("t")
    table.append([{"id": n, "meta": json.dumps({"lang": f"l{n % 100}"})} for n in range(2000)], refresh=True)
    db.sql("""UPDATE t SET meta = '{"lang": "l7"}' WHERE id = 0; REFRESH MATERIALIZED VIEW v""")
    scan = table.scan("id", "meta ->> 'lang' = ?", params=["l7"])
    assert ("by_lang" in scan.explain(), scan.count()) == (True, 21)
    assert "by_lang" in str(db.sql("EXPLAIN SELECT id FROM t WHERE meta ->> 'lang' = 'l7'").to_pylist())
    assert db.sql("""SELECT n FROM v WHERE lang = '"l7"'""").to_pylist() == [{"n": 21}]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("INSERT INTO t VALUES ('{a: 1}')", "column 'j' of type JSON cannot hold"),
        ("UPDATE t SET j = j || 'x'", "column 'j' of type JSON cannot hold"),
        ("INSERT INTO t VALUES (repeat('[', 100000))", "recursion limit"),
        ("SELECT CAST('NaN' AS JSON)", "'NaN' is not JSON"),
        ("""SELECT '{"a": 1, oops' ->> 'a'""", "is not JSON"),
        ("SELECT j -> '$.*' FROM t", "no wildcard"),
        ("SELECT j -> 1.5 FROM t", "json_extract takes"),
        ("SELECT json_keys(1)", "json_keys takes"),
    ],
)
def test_bad_json_and_bad_paths_are_refused(db, statement, cause):
    db.sql("CREATE TABLE t (j JSON); INSERT INTO t VALUES ('{}')")
    with pytest.raises(fragmenta.InvalidInputError, match=cause):
        db.sql(statement)
    assert db.table("t").scan().to_pylist() == [{"j": "{}"}]


def test_python_values_are_written_as_json(db):
    db.sql("CREATE TABLE t (id INT, j JSON)")
    values = [{"é": [1, None], "/a": 2}, [1.5], True, 7, '"text"', None]
    db.table("t").append([{"id": n, "j": value} for n, value in enumerate(values)])
    stored = db.table("t").scan("j", order_by="id").to_arrow()["j"].to_pylist()
    assert stored == ['{"é": [1, null], "/a": 2}', "[1.5]", "true", "7", '"text"', None]
    assert db.table("t").count("j ->> '/a' = '2'") == 1
    with pytest.raises(fragmenta.InvalidInputError, match="column 'j'"):
        db.table("t").append([{"j": {"n": float("nan")}}])
