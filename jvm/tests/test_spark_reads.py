"""Scans through Spark. The judge is Spark itself, on the same rows in Parquet."""

import datetime
import decimal
import random

import pyarrow as pa
import pytest
from answers import plan, values

# Each column's type, and the literals that its values and the filters are drawn from.
COLUMNS = {
    "b": ("BOOLEAN", ["true", "false"]),
    "y": ("TINYINT", ["-128", "0", "127"]),
    "n": ("BIGINT", ["-9223372036854775808", "-1", "0", "2", "9007199254740993", "9223372036854775807"]),
    "f": ("FLOAT", ["float('nan')", "float('-inf')", "-0.0f", "0.0f", "0.1f", "72.3", "16777217"]),
    "x": ("DOUBLE", ["double('nan')", "double('inf')", "-0.0d", "0.0d", "0.1d", "0.1f", "-1e300"]),
    "m": ("DECIMAL(9, 2)", ["-9999999.99", "-0.01", "0", "0.10", "0.105", "12"]),
    "w": ("DECIMAL(38, 18)", ["-0.000000000000000001", "0", "1", "99999999999999999999.999999999999999999"]),
    "s": ("STRING", ["''", "'a'", "'A'", "'a%'", "'a_\\\\'", "'a\\'b'", "'ab '", "'é'", "'\uffff'", "'😀'"]),
    "z": ("BINARY", ["X''", "X'00'", "X'7f'", "X'80ff'"]),
    "d": ("DATE", ["DATE '0001-01-01'", "DATE '1582-10-10'", "DATE '2026-03-29'", "DATE '9999-12-31'"]),
    "i": (
        "TIMESTAMP",
        [
            "TIMESTAMP '1500-01-01'",
            "TIMESTAMP '1969-12-31 23:59:59.999999Z'",
            "DATE '2026-03-29'",
            "TIMESTAMP '2026-10-25 02:30:00'",
            "TIMESTAMP '2026-10-25 02:30:00+01:00'",
        ],
    ),
    "t": ("TIMESTAMP_NTZ", ["TIMESTAMP_NTZ '2026-03-29 02:30:00'", "TIMESTAMP_NTZ '9999-12-31 23:59:59.999999'"]),
}


def condition(source, depth):
    if depth > 0 and source.random() < 0.7:
        left, right = condition(source, depth - 1), condition(source, depth - 1)
        return source.choice([f"({left} AND {right})", f"({left} OR {right})", f"NOT ({left})"])
    name = source.choice(list(COLUMNS))
    column, literals = source.choice([name, name, f"r.{name}"]), COLUMNS[name][1]
    one, other = source.choice(literals), source.choice([*literals, "NULL"])
    tests = [
        f"{column} {source.choice(['=', '<>', '<', '<=', '>', '>=', '<=>'])} {one}",
        f"{one} {source.choice(['<', '>=', '<=>'])} {column}",
        f"{column} {source.choice(['IN', 'NOT IN'])} ({one}, {other})",
        f"{column} BETWEEN {one} AND {other}",
        f"{column} IS {source.choice(['', 'NOT'])} NULL",
    ]
    if name == "s":
        tests += [f"{function}({column}, {one})" for function in ("startswith", "endswith", "contains")]
    return source.choice(tests + [column] * (name == "b"))


def test_random_filters_pass_the_rows_that_they_pass_in_parquet(spark, db, tmp_path):
    source = random.Random(23)
    spark.conf.set("spark.sql.session.timeZone", "Europe/Oslo")
    # Parquet's own filters and statistics are wrong about NaN, so Spark alone evaluates the filters there.
    spark.conf.set("spark.sql.parquet.filterPushdown", "false")
    for kind in "datetime", "int96":
        spark.conf.set(f"spark.sql.parquet.{kind}RebaseModeInWrite", "CORRECTED")

    def cell(name):
        kind, literals = COLUMNS[name]
        options = ", ".join(f"CAST({literal} AS {kind})" for literal in [*literals, "NULL"])
        return f"array({options})[pmod(hash(id, {source.randrange(1000)}), {len(literals) + 1})]"

    nested = ", ".join(f"'{name}', {cell(name)}" for name in COLUMNS)
    columns = [f"{cell(name)} AS {name}" for name in COLUMNS] + [f"IF(id % 9 = 0, NULL, named_struct({nested})) AS r"]
    spark.range(300).selectExpr("id", *columns).write.parquet(str(tmp_path / "rows"))
    spark.read.parquet(str(tmp_path / "rows")).createTempView("plain")
    spark.sql("CREATE TABLE t AS SELECT * FROM plain WHERE id < 200")
    db.sql(";".join(f"CREATE INDEX ON t ({name})" for name in COLUMNS))
    spark.sql("INSERT INTO t SELECT * FROM plain WHERE id >= 200")
    as_text = "SELECT id, to_json(struct(*)) FROM {}"
    assert values(spark, as_text.format("t")) == values(spark, as_text.format("plain"))

    pushed = 0
    for _ in range(6):
        filters = [condition(source, 2) for _ in range(25)]
        query = " UNION ALL ".join(f"SELECT {n}, id FROM t WHERE {filter}" for n, filter in enumerate(filters))
        pushed += plan(spark, query).count("filter=")
        flags = values(spark, f"SELECT id, array({', '.join(filters)}) FROM plain")
        found = values(spark, query)
        for n, filter in enumerate(filters):
            assert {id for m, id in found if m == n} == {id for id, passes in flags if passes[n]}, filter
    assert pushed > 100


def test_columns_filters_limits_and_counts_are_pushed_down(spark, db):
    table = db.create_table("t", {"id": range(400_000), "s": ["x"] * 400_000}, rows_per_fragment=100_000)
    table.create_index("by_id", "id")
    table.delete("id < 10")
    lookup = "SELECT s, _rowid, _rowaddr, _fragid FROM t WHERE id IN (5, 100007)"
    assert "by_id" in plan(spark, lookup) and "Filter" not in plan(spark, lookup).replace("RuntimeFilters", "")
    ours = db.sql(lookup).to_pylist()
    assert [row.asDict() for row in spark.sql(lookup).collect()] == ours and len(ours) == 1
    assert [spark.sql(query).rdd.getNumPartitions() for query in (lookup, "SELECT id FROM t")] == [1, 2]
    assert "ColumnarToRow" in plan(spark, "SELECT id + 1 FROM t") and "columns=[id]" in plan(spark, "SELECT id FROM t")
    assert "limit=3" in plan(spark, "SELECT * FROM t LIMIT 3") and len(values(spark, "SELECT * FROM t LIMIT 3")) == 3
    for filter, count in ("true", 399_990), ("id >= 399000", 1000), ("id = -1", 0), ("id % 2 = 0", 199_995):
        query = f"SELECT count(*) FROM t WHERE {filter}"
        assert values(spark, query) == [(count,)] and ("FragmentaCount" in plan(spark, query)) == ("%" not in filter)
    assert values(spark, "SELECT count(*) FROM (SELECT * FROM t LIMIT 7)") == [(7,)]


def test_very_large_filters(spark, db):
    db.create_table("t", {"id": range(100_000)}).create_index("by_id", "id")
    chain = " OR ".join(f"id = {n}" for n in range(300))
    assert "by_id" in plan(spark, f"SELECT id FROM t WHERE {chain}")
    nested = "id = 0"
    for n in range(1, 40):
        nested = f"(id = {n} OR (id >= 0 AND {nested}))"
    for filter, count in (chain, 300), (nested, 40), (f"id IN ({', '.join(map(str, range(0, 60_000, 3)))})", 20_000):
        assert values(spark, f"SELECT count(*) FROM t WHERE {filter}") == [(count,)]


def test_a_frame_sees_later_commits_and_a_read_can_set_its_mode(spark, db):
    db.sql("CREATE TABLE t AS SELECT 1 AS id; CREATE INDEX ON t (id)")
    frame = spark.table("t")
    db.sql("INSERT INTO t VALUES (2)")
    assert frame.where("id > 0").count() == 2
    assert spark.read.option("scalar-index.search-mode", "fast").table("t").where("id > 0").count() == 1
    db.sql("ALTER TABLE t SET ('scalar-index.search-mode' = 'fast')")
    spark.sql("UPDATE t SET id = id + 10 WHERE id > 0")
    assert db.sql("SELECT sum(id) AS n FROM t").to_pylist() == [{"n": 23}]


def test_types_that_spark_lacks_are_converted_both_ways(spark, db):
    when = datetime.datetime(2026, 6, 18, 1, 2, 3)
    columns = {
        "u8": (pa.uint8(), 255, "255"),
        "u64": (pa.uint64(), 2**64 - 1, str(2**64 - 1)),
        "half": (pa.float16(), 1.5, "1.5"),
        "vector": (pa.list_(pa.float32(), 2), [1, 2], "[1.0, 2.0]"),
        "large": (pa.large_list(pa.large_string()), ["a", None], "[a, null]"),
        "coded": (pa.dictionary(pa.int8(), pa.string()), "a", "a"),
        "fixed": (pa.binary(2), b"ab", "ab"),
        "day": (pa.date64(), when.date(), "2026-06-18"),
        "ms": (pa.timestamp("ms", "Europe/Oslo"), when.replace(tzinfo=datetime.UTC), "2026-06-18 01:02:03"),
        "ns": (pa.timestamp("ns"), when, "2026-06-18 01:02:03"),
        "small": (pa.decimal32(5, 2), decimal.Decimal("1.25"), "1.25"),
        "wait": (pa.duration("s"), datetime.timedelta(seconds=5), "INTERVAL '0 00:00:05' DAY TO SECOND"),
        "nested": (pa.map_(pa.string(), pa.struct({"a": pa.uint16()})), [("k", {"a": 7})], "{k -> {7}}"),
    }
    table = db.create_table(
        "t", pa.table({name: pa.array([one, None], kind) for name, (kind, one, _) in columns.items()})
    )
    texts = values(spark, f"SELECT {', '.join(f'string({name})' for name in columns)} FROM t")
    assert set(texts) == {tuple(text for _, _, text in columns.values()), (None,) * len(columns)}
    filters = "u8 = 255 AND u64 > 1 AND half = 1.5 AND coded = 'a' AND day = DATE '2026-06-18' AND ns > '1500-01-01'"
    assert values(spark, f"SELECT count(*) FROM t WHERE {filters} AND ms = '2026-06-18 01:02:03' AND small > 1") == [
        (1,)
    ]
    before = table.scan().to_pylist()
    spark.sql("INSERT INTO t SELECT * FROM t")
    assert table.scan().to_pylist() == before * 2


def test_what_spark_cannot_hold_is_refused_by_name(spark, db):
    wide = pa.array([decimal.Decimal(1)], pa.decimal256(60, 0))
    db.create_table(
        "t",
        pa.table({"id": [1], "wide": wide, "ns": pa.array([1], pa.timestamp("ns")), "u": pa.array([1], pa.uint8())}),
    )
    assert values(spark, "SELECT id FROM t") == [(1,)]
    for statement, cause in [
        ("SELECT wide FROM t", "no type for column 'wide'"),
        ("SELECT id FROM t WHERE wide IS NULL", "no type for column 'wide'"),
        ("SELECT ns FROM t", "column 'ns'"),
        ("INSERT INTO t (u) VALUES (256)", "column 'u'"),
    ]:
        with pytest.raises(Exception, match=cause):
            spark.sql(statement).collect()
