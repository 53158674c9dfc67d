"""The statements that the users of Lance and Paimon type into Spark SQL."""

import re
import threading
import time
from pathlib import Path

import fragmenta
import pytest
from answers import only, operations, our_values, plan, values
from pyspark.errors import ParseException


def test_lances_index_statements(open_spark, s3):
    spark = open_spark(s3, "lance")
    spark.sql("USE spark_catalog")
    spark.sql("CREATE TABLE lance.db.users (id INT, name STRING) USING lance")
    spark.sql("INSERT INTO lance.db.users SELECT id, 'row' FROM range(0, 100, 1, 8)")
    alter = "ALTER TABLE lance.db.users"
    created = only(spark, f"{alter} CREATE INDEX user_id_idx USING btree (id)")
    assert created == {"fragments_indexed": 8, "index_name": "user_id_idx"}
    spark.sql(f"{alter} CREATE INDEX zone_idx USING zonemap (id) WITH (rows_per_zone = 2048);")

    spark.sql("INSERT INTO lance.db.users VALUES (100, 'new row');")
    assert spark.sql("SHOW INDEXES FROM lance.db.users;").first()["num_unindexed_fragments"] == 1
    refreshed = only(spark, f"{alter} REFRESH INDEX user_id_idx;")
    assert refreshed == {"fragments_indexed": 1, "segments_added": 1, "index_name": "user_id_idx"}
    assert values(spark, f"{alter} REFRESH INDEX user_id_idx WITH (NUM_SEGMENTS = 8)") == [(0, 0, "user_id_idx")]

    spark.sql(f"{alter} CREATE INDEX idx_id USING zonemap (id) WITH (train = false);")
    assert only(spark, f"{alter} REFRESH INDEX idx_id WITH (num_segments = 8);")["segments_added"] == 8
    assert only(spark, f"{alter} OPTIMIZE INDEX user_id_idx")["segments_after"] == 1
    assert only(spark, "OPTIMIZE lance.db.users;")["fragments_added"] == 1
    assert only(spark, f"{alter} REFRESH INDEX zone_idx WITH (rowsPerZone = 2048);")["fragments_indexed"] == 1
    assert "user_id_idx" in plan(spark, "SELECT name FROM lance.db.users WHERE id = 100")
    assert values(spark, "SELECT name FROM lance.db.users WHERE id = 100") == [("new row",)]
    assert only(spark, f"{alter} DROP INDEX idx_id")["index_name"] == "idx_id"
    assert only(spark, "VACUUM lance.db.users WITH (before_version = 5)")["old_versions"] > 0
    assert fragmenta.connect(s3).table("users").verify() == []


def test_paimons_statements(spark, db):
    spark.sql(
        """CREATE TABLE my_table (id INT, name STRING, content STRING, dt STRING) USING paimon PARTITIONED BY (dt)
           TBLPROPERTIES ('bucket' = '-1', 'row-tracking.enabled' = 'true')"""
    )
    days = "(1, 'a', 'paimon', '2026-06-18'), (2, 'b', 'on paimon now', '2026-06-19'), (3, 'c', 'no', '2026-06-20')"
    spark.sql(f"INSERT INTO my_table VALUES {days}")
    index = "table => 'db.my_table', index_column => 'name', index_type => 'btree'"
    some = f"CALL sys.create_global_index({index}, partitions => 'dt=2026-06-18;dt=2026-06-19');"
    assert only(spark, some) == {"result": True}
    assert db.table("my_table").indexes()[0]["num_indexed_rows"] == 2
    spark.sql(f"CALL sys.create_global_index({index});")

    columns = "index_type, index_field_name, row_range_start, row_range_end"
    segments = values(spark, f"SELECT {columns} FROM `my_table$table_indexes` WHERE index_field_name IS NOT NULL;")
    assert segments == our_values(db, f'SELECT {columns} FROM "my_table$table_indexes"')
    assert {row[:2] for row in segments} == {("btree", "name")}
    files = values(spark, "SELECT file_path, first_row_id, record_count FROM `my_table$file_key_ranges`;")
    assert sorted(row[1:] for row in files) == [(0, 1), (1, 1), (2, 1)]

    found = spark.sql(
        """SELECT id, content, __paimon_search_score
           FROM full_text_search('my_table', 'content', '{"match":{"query":"paimon"}}', 10)
           ORDER BY __paimon_search_score DESC, id;"""
    )
    ours = db.sql("SELECT id, content, _score FROM full_text_search('my_table', 'content', 'paimon', 10)").to_pylist()
    assert list(map(tuple, found.collect())) == [tuple(row.values()) for row in ours] and len(ours) == 2

    lookup = "SELECT id FROM my_table WHERE name = 'b'"
    spark.sql("ALTER TABLE my_table SET TBLPROPERTIES ('vector-index.search-mode' = 'full');")
    assert "name_btree" in plan(spark, lookup)
    spark.sql("ALTER TABLE my_table SET TBLPROPERTIES ('global-index.enabled' = 'false');")
    assert "name_btree" not in plan(spark, lookup) and values(spark, lookup) == [(2,)]
    assert only(spark, f"CALL sys.drop_global_index({index}, dry_run => true)")["dropped_file_count"] == len(segments)
    assert only(spark, f"CALL sys.drop_global_index({index});")["result"] and db.table("my_table").indexes() == []


def test_a_write_waits_until_its_rows_are_indexed(spark, db):
    db.sql("CREATE TABLE t AS SELECT 1 AS id; CREATE INDEX i ON t (id)")
    spark.sql(
        """ALTER TABLE t SET TBLPROPERTIES (
           'visibility-callback.enabled' = 'true', 'visibility-callback.timeout' = '30 min')"""
    )
    writer = threading.Thread(target=spark.sql, args=["INSERT INTO t VALUES (2)"])
    writer.start()
    while db.table("t").count() < 2 and writer.is_alive():
        time.sleep(0.05)
    writer.join(0.5)
    assert writer.is_alive()
    db.table("t").refresh_index("i")
    writer.join()


def test_searches(spark, db):
    db.sql(
        """CREATE TABLE shop.docs (id INT, body STRING, v FLOAT[2]);
           INSERT INTO shop.docs VALUES (1, 'it''s red', [1, 0]), (2, 'blue', [0, 1]), (3, 'red red', [1, 1])"""
    )
    near = "vector_search('lake.shop.docs', 'v', array(0.0f, 1.0f), 2, map('metric', 'l2'), filter => 'id > 1')"
    assert values(spark, f"SELECT id, v, _distance, _rowid FROM {near}") == [(2, [0, 1], 0, 1), (3, [1, 1], 1, 2)]
    spark.sql("USE shop")
    assert values(spark, "SELECT count(*) FROM full_text_search('docs', 'body', :q, 5)", args={"q": "it's red"}) == [
        (2,)
    ]
    assert values(spark, "SELECT id FROM full_text_search('docs', 'body', 'red', 5, 'body LIKE \\'it%\\'')") == [(1,)]
    routes = """array(named_struct('field', 'v', 'query_vector', array(0.1, 0.9))),
                array(named_struct('column', 'body', 'query', 'red', 'weight', 2))"""
    query = f"SELECT id, _score FROM hybrid_search('docs', {routes}, 3, 'rrf')"
    assert values(spark, query) == our_values(db, f"USE shop; {query}")


def test_definitions(spark, db):
    spark.sql("CREATE NAMESPACE shop")
    spark.sql("CREATE TABLE shop.t (userId INT NOT NULL COMMENT 'who', code VARCHAR(2), s STRUCT<a: INT>) COMMENT 'x'")
    spark.sql("INSERT INTO shop.t VALUES (1, 'ab', named_struct('a', 2))")
    for change in [
        "ADD COLUMNS (n INT, m MAP<STRING, INT>, s.b STRING)",
        "RENAME COLUMN code TO label",
        "ALTER COLUMN userId TYPE BIGINT",
        "ALTER COLUMN userId DROP NOT NULL",
        "DROP COLUMN n",
        "ADD COLUMN twice AS `userId` * 2",
        "CREATE INDEX by_user USING btree (userId)",
        "RENAME TO u",
    ]:
        spark.sql(f"ALTER TABLE shop.t {change}")
    assert db.sql("FROM shop.u").to_pylist() == [
        {"userId": 1, "label": "ab", "s": {"a": 2, "b": None}, "m": None, "twice": 2}
    ]
    assert values(spark, "DESCRIBE shop.u")[0] == ("label", "varchar(2)", None)
    assert ("userId", "bigint", "who") in values(spark, "DESCRIBE shop.u")
    with pytest.raises(fragmenta.InvalidInputError):
        db.sql("INSERT INTO shop.u (label) VALUES ('abc')")
    spark.sql("CREATE INDEX by_label ON shop.u USING bitmap (label)")
    spark.sql("DROP INDEX by_user ON shop.u")
    assert [row["name"] for row in spark.sql("SHOW INDEXES FROM lake.shop.u").collect()] == ["by_label"]
    assert values(spark, "SHOW NAMESPACES") == [("db",), ("shop",)]
    assert values(spark, "SHOW TABLES IN shop") == [("shop", "u", False)]
    with pytest.raises(Exception, match="SCHEMA_NOT_EMPTY"):
        spark.sql("DROP NAMESPACE shop")
    spark.sql("DROP NAMESPACE shop CASCADE")
    assert db.table_names() == []


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("CREATE TABLE u (a INT) USING csv", "USING csv"),
        ("CREATE TABLE u (a INT) LOCATION '/elsewhere'", "location"),
        ("CREATE TABLE u (a INT) PARTITIONED BY (bucket(4, a))", "bucket"),
        ("CREATE TABLE u (a INT) TBLPROPERTIES ('primary-key' = 'a')", "primary-key"),
        ("CREATE TABLE u (a VARIANT)", "'a': the type VARIANT"),
        ("CREATE TABLE u (a CHAR(2))", "'a': the type CHAR"),
        ("CREATE TABLE u (a STRING COLLATE UTF8_LCASE)", "UTF8_LCASE"),
        ("CREATE TABLE u (a INT DEFAULT 1)", "default value"),
        ("CREATE TABLE t (a INT)", "ALREADY_EXISTS"),
        ("ALTER TABLE t ADD COLUMN a INT FIRST", "FIRST"),
        ("ALTER TABLE t ADD COLUMNS (a INT, b INT NOT NULL)", "NULL"),
        ("ALTER TABLE t REFRESH INDEX nope", "'nope' does not exist"),
        ("ALTER TABLE t REFRESH INDEX", "syntax error"),
        ("SELECT * FROM t VERSION AS OF 9", "version"),
        ("SELECT * FROM `t$nope`", "TABLE_OR_VIEW_NOT_FOUND"),
        ("SELECT * FROM t WITH ('colour' = 'red')", "colour"),
        ("INSERT INTO t WITH ('colour' = 'red') VALUES (2)", "colour"),
        ("CALL sys.compact('t')", "compact"),
    ],
)
def test_what_would_not_be_obeyed_is_refused(spark, db, statement, cause):
    db.sql("CREATE TABLE t AS SELECT 1 AS id")
    with pytest.raises(Exception, match=cause):
        spark.sql(statement).collect()
    assert db.table_names() == ["t"] and db.table("t").version == 1


def test_sparks_own_errors_stay(spark):
    for statement in "SELEC 1", "ALTER TABLE spark_catalog.default.t REFRESH INDEX i":
        with pytest.raises(ParseException):
            spark.sql(statement)


def test_history_views_and_any_statement(spark, db):
    db.sql("CREATE TABLE t AS SELECT 1 AS id; INSERT INTO t VALUES (2); CREATE VIEW v AS SELECT id * 10 AS n FROM t")
    spark.sql("ALTER TABLE t CREATE TAG first VERSION AS OF 1")
    then = db.sql('SELECT CAST(timestamp AS STRING) AS at FROM "t$history" WHERE version = 1').to_pylist()[0]["at"]
    for past in "VERSION AS OF 1", "VERSION AS OF 'first'", f"TIMESTAMP AS OF '{then}'":
        assert values(spark, f"SELECT * FROM t {past}") == [(1,)]
    assert spark.read.option("versionAsOf", 1).table("t").count() == 1
    spark.sql("CALL sys.run_sql('CREATE MATERIALIZED VIEW m AS SELECT sum(n) AS total FROM v')")
    spark.sql("RESTORE TABLE t TO VERSION AS OF 1")
    assert (values(spark, "SELECT * FROM v"), values(spark, "SELECT * FROM m")) == ([(10,)], [(30,)])
    spark.sql("REFRESH MATERIALIZED VIEW m")
    assert values(spark, "SELECT * FROM m") == [(10,)]
    with pytest.raises(Exception, match="view"):
        spark.sql("INSERT INTO m VALUES (1)")


def test_columns_are_filled_from_a_view_of_sparks(spark, db):
    db.create_table("t", {"id": range(4)}, rows_per_fragment=2)
    spark.sql("CREATE TEMPORARY VIEW more AS SELECT _rowaddr, _fragid, id * 10 AS tens FROM t WHERE id > 0")
    spark.sql("ALTER TABLE t ADD COLUMNS tens FROM more")
    spark.sql("ALTER TABLE t UPDATE COLUMNS tens FROM (SELECT 3 AS _rowid, -id AS tens FROM range(0, 2, 1, 2));")
    assert db.table("t").scan().to_arrow()["tens"].to_pylist() == [None, 10, 20, -1]
    assert operations(db)[1:] == ["add_columns", "update_columns"]


def test_the_examples_in_the_docs(spark):
    page = (Path(__file__).parents[2] / "docs" / "spark.md").read_text()
    examples = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
    results = [[spark.sql(text).collect() for text in example.split(";\n") if text.strip()] for example in examples]
    assert len(results) > 1 and all(statements[-1] for statements in results)
