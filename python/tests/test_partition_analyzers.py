"""A column whose partitions have different analyzers, against a table for each partition."""

import pyarrow as pa
import pytest

import fragmenta

TEXTS = ["running dogs", "die Häuser", "ein Haus", "北京大学的狗", "a dog runs", "南京", None, "Dogs in 北京"]
OPTIONS = {"de": "language=German", "zh": "base_tokenizer=jieba,stem=false", "en": "", None: ""}
QUERIES = ["dog", "dogs", "Haus", "die", "北京", "京", "run Häuser 大学"]
INDEX = "table => 't', index_column => 'body', index_type => 'full-text'"


def rows_in(language, first):
    ids = range(first, first + len(TEXTS))
    return pa.table({"id": ids, "lang": pa.array([language] * len(TEXTS), pa.string()), "body": TEXTS})


def rows(db, query):
    return sorted(zip(*db.sql(query).to_arrow().to_pydict().values(), strict=True), key=lambda row: row[0])


@pytest.fixture
def split(db):
    """Fills `t`, and returns the names of the tables that hold one analyzer's rows each."""
    db.sql("CREATE TABLE t (id BIGINT, lang STRING, body STRING) PARTITIONED BY (lang)")
    for number, language in enumerate(OPTIONS):
        db.table("t").append(rows_in(language, 100 * number))
    db.sql(f"CALL sys.create_global_index({INDEX})")
    for language in "de", "zh":
        db.sql(f"CALL sys.drop_global_index({INDEX}, partitions => 'lang={language}')")
        db.sql(
            f"CALL sys.create_global_index({INDEX}, partitions => 'lang={language}', options => '{OPTIONS[language]}')"
        )
    db.table("t").append(rows_in("de", 1000))
    db.sql("DELETE FROM t WHERE id % 100 = 4 AND lang = 'zh'")
    for name, where in [("de", "lang = 'de'"), ("zh", "lang = 'zh'"), ("en", "coalesce(lang, 'en') = 'en'")]:
        db.sql(f"CREATE TABLE {name} AS SELECT * FROM t WHERE {where}")
        db.sql(f"CALL sys.create_global_index('{name}', 'body', 'full-text', options => '{OPTIONS[name]}')")
    return ["de", "zh", "en"]


def check(db, split):
    for words in QUERIES:
        for query in [
            "SELECT id, _score FROM full_text_search('{}', 'body', '{}', 99)",
            "SELECT id, _score FROM full_text_search('{}', 'body', '{}', 99, filter => 'id % 2 = 1')",
            "SELECT id FROM {} WHERE lance_match(body, '{}')",
            "SELECT id FROM {} WHERE NOT lance_match_phrase(body, '{}')",
            "SELECT id FROM {} WHERE lance_match(body, '{}') OR id * id = 4",
            "SELECT id, lance_match(body, '{1}'), highlight(body, '{1}') FROM {0}",
            "SELECT id, highlight(body, '{1}') FROM full_text_search('{0}', 'body', '{1}', 99)",
        ]:
            apart = sorted(row for name in split for row in rows(db, query.format(name, words)))
            assert rows(db, query.format("t", words)) == apart, query.format("t", words)


def test_each_partition_answers_as_a_table_of_its_own_would(db, split):
    check(db, split)
    assert rows(db, "SELECT id FROM t WHERE lance_match(body, 'Haus') AND id % 100 = 1") == [(1,), (1001,)]
    db.sql(f"CALL sys.create_global_index({INDEX})")
    plan = db.sql("EXPLAIN SELECT id FROM full_text_search('t', 'body', 'dog', 9)").to_arrow()["plan"][-1].as_py()
    assert "body_fts_2" in plan and "body_fts_3" in plan and "rows_left_to_scan=0" in plan
    db.sql("OPTIMIZE t")
    check(db, split)


def test_a_view_follows_a_change_of_one_partition(db, split):
    db.sql("CREATE MATERIALIZED VIEW houses AS SELECT id FROM t WHERE lance_match(body, 'Haus') AND id % 100 = 1")
    db.table("t").append(rows_in("de", 2000))
    db.sql("REFRESH MATERIALIZED VIEW houses")
    assert rows(db, "SELECT id FROM houses") == [(1,), (1001,), (2001,)]
    db.sql(f"CALL sys.drop_global_index({INDEX}, partitions => 'lang=de')")
    db.sql("REFRESH MATERIALIZED VIEW houses")
    assert rows(db, "SELECT id FROM houses") == []


def test_a_partition_keeps_its_analyzer_until_its_index_is_dropped(db, split):
    before = db.table("t").version
    with pytest.raises(fragmenta.InvalidInputError, match="'language' is 'German'"):
        db.sql(f"CALL sys.create_global_index({INDEX}, options => 'language=English')")
    assert db.table("t").version == before

    db.sql(f"CALL sys.drop_global_index({INDEX}, partitions => 'lang=de')")
    db.sql(f"CALL sys.create_global_index({INDEX}, partitions => 'lang=de', options => 'base_tokenizer=icu')")
    assert sorted(index["name"] for index in db.table("t").indexes()) == ["body_fts", "body_fts_2", "body_fts_3"]
    assert rows(db, "SELECT id FROM t WHERE lance_match(body, 'dog') AND id < 100") == [(0,), (4,), (7,)]

    db.sql(f"CALL sys.drop_global_index({INDEX})")
    assert db.table("t").indexes() == []
    assert rows(db, "SELECT count(*) FROM t WHERE lance_match(body, 'run') AND lang = 'zh'") == [(1,)]


def test_a_match_that_cannot_see_the_partition_is_refused(db, split):
    with pytest.raises(fragmenta.InvalidInputError, match="needs the column 'lang'"):
        db.sql("SELECT lance_match(body, 'dog') FROM (SELECT body FROM t LIMIT 5)").to_arrow()
