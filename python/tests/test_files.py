"""Exchanges Parquet files between the command and pyarrow, DuckDB, pandas and Spark."""

import datetime as dt
import json
import os
import subprocess
import uuid
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

import fragmenta

UTC = dt.timezone.utc
WEB_MERCATOR = {"type": "ProjectedCRS", "name": "Pseudo-Mercator", "id": {"authority": "EPSG", "code": 3857}}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*words):
    return subprocess.run([os.environ["FRAGMENTA"], *words], capture_output=True, text=True)


def ok(*words):
    done = run(*words)
    assert done.returncode == 0, done.stderr


def refusal(*words):
    done = run(*words)
    assert done.returncode == 1, done.stderr
    return done.stderr


def imported(*paths, table="t"):
    ok("import", "db", table, *paths)
    return fragmenta.connect("db").table(table).scan().to_arrow()


def in_duckdb(path):
    """The type and the text of each value."""
    rows = duckdb.sql(f"SELECT typeof(COLUMNS(*)), COLUMNS(*)::VARCHAR FROM '{path}'")
    return rows.fetchall()


def write_with_keys(path, rows, keys, **options):
    with pq.ParquetWriter(path, rows.schema, store_schema=False, **options) as file:
        file.write_table(rows)
        file.add_key_value_metadata(keys)


ARROW_VALUES = [
    (pa.bool_(), True),
    (pa.int8(), -128),
    (pa.uint16(), 2**16 - 1),
    (pa.uint32(), 2**32 - 1),
    (pa.uint64(), 2**64 - 1),
    (pa.float16(), 1.5),
    (pa.float32(), float("-inf")),
    (pa.decimal32(9, 2), Decimal("-9999999.99")),
    (pa.decimal64(18, 0), Decimal(10**18 - 1)),
    (pa.decimal128(38, 10), Decimal("-1234567890123456789012345678.0123456789")),
    (pa.decimal256(50, 1), Decimal("-0.5")),
    (pa.date32(), dt.date(1, 1, 1)),
    (pa.date64(), dt.date(9999, 12, 31)),
    (pa.time32("s"), dt.time(23, 59, 59)),
    (pa.time32("ms"), dt.time(1, 2, 3, 4000)),
    (pa.time64("ns"), dt.time(1, 2, 3, 4)),
    (pa.timestamp("s"), dt.datetime(9999, 12, 31, 1, 2, 3)),
    (pa.timestamp("s", "Europe/Paris"), dt.datetime(2020, 6, 1, tzinfo=UTC)),
    (pa.timestamp("ns", "+05:30"), dt.datetime(1969, 6, 1, tzinfo=UTC)),
    (pa.duration("s"), dt.timedelta(days=-3)),
    (pa.large_string(), "é"),
    (pa.string_view(), "a text of more than twelve bytes"),
    (pa.binary(), b"\0\xff"),
    (pa.binary(3), b"abc"),
    (pa.dictionary(pa.int32(), pa.string()), "red"),
    (pa.uuid(), uuid.UUID(int=7).bytes),
    (pa.json_(), '{"a": 1}'),
    (pa.list_(pa.timestamp("s")), [dt.datetime(2020, 1, 2), None]),
    (pa.large_list(pa.date64()), [dt.date(2020, 1, 2)]),
    (pa.list_view(pa.int32()), [1, None]),
    (pa.list_(pa.float32(), 2), [1.5, 2.5]),
    (pa.struct([("at", pa.time32("s")), ("tags", pa.list_(pa.string()))]), {"at": dt.time(1), "tags": []}),
    (pa.map_(pa.date64(), pa.timestamp("s", "UTC")), [(dt.date(2020, 1, 2), dt.datetime(2020, 1, 2, tzinfo=UTC))]),
]


@pytest.mark.parametrize(
    "command", [("export", "db", "t", "ours.parquet"), ("sql", "db", "-c", "COPY t TO 'ours.parquet'")]
)
def test_pyarrow_and_duckdb_read_our_parquet_as_they_read_pyarrows(command):
    rows = pa.table({str(kind): pa.array([value, None], kind) for kind, value in ARROW_VALUES})
    fragmenta.connect("db").create_table("t", rows)
    ok(*command)
    pq.write_table(rows, "theirs.parquet")
    ours, theirs = pq.read_table("ours.parquet"), pq.read_table("theirs.parquet")
    assert ours.schema.types == theirs.schema.types
    assert ours.to_pylist() == theirs.to_pylist() == rows.to_pylist()
    assert in_duckdb("ours.parquet") == in_duckdb("theirs.parquet")
    for path in "ours", "theirs":
        back = imported(f"{path}.parquet", table=path)
        assert (back.schema.types, back.to_pylist()) == (rows.schema.types, rows.to_pylist())


def test_duckdb_reads_back_what_it_wrote_after_an_import_and_an_export():
    key = "'123e4567-e89b-12d3-a456-426614174000'::UUID"
    values = [
        key,
        f"[{{'id': {key}}}]",
        f"MAP {{{key}: INTERVAL 2 DAY}}",
        """'{"a": [1]}'::JSON""",
        "'b'::ENUM('a', 'b')",
        "INTERVAL 14 MONTH",
        "INTERVAL '3 days 04:05:06.007'",
        "TIME '01:02:03.000004'",
        "TIMETZ '01:02:03+00'",
        "TIMESTAMPTZ '9999-12-31 01:02:03+00'",
        "TIMESTAMP_NS '2020-01-02 03:04:05.123456789'",
        "'infinity'::DATE",
        "'-infinity'::TIMESTAMP",
        "18446744073709551615::UBIGINT",
        "-1.5::DECIMAL(4, 1)",
        "'POINT (3 4)'::GEOMETRY",
    ]
    columns = ", ".join(f"{value} AS c{number}" for number, value in enumerate(values))
    for table, options in ("v1", ""), ("v2", ", PARQUET_VERSION v2, GEOPARQUET_VERSION 'V2'"):
        duckdb.sql(
            f"COPY (SELECT {columns} UNION ALL BY NAME SELECT NULL AS c0) TO 'in.parquet' (FORMAT parquet{options})"
        )
        ok("import", "db", table, "in.parquet")
        ok("export", "db", table, "out.parquet")
        assert in_duckdb("out.parquet") == in_duckdb("in.parquet")


def test_an_interval_keeps_each_of_its_parts_or_is_refused():
    duckdb.sql("COPY (SELECT INTERVAL 1000 HOUR AS term) TO 'in.parquet'")
    ok("import", "db", "t", "in.parquet")
    ok("export", "db", "t", "out.parquet")
    assert duckdb.sql("FROM 'out.parquet'").fetchall() == [(dt.timedelta(hours=1000),)]

    ok("sql", "db", "-c", "COPY (SELECT INTERVAL '1 month 2 days' AS term) TO 'both.parquet'")
    assert in_duckdb("both.parquet") == [("INTERVAL", "1 month 2 days")]
    assert "column 'term'" in refusal("import", "db", "u", "both.parquet")
    assert "column 'term'" in refusal("import", "db", "t", "both.parquet")
    assert "column 'term'" in refusal("sql", "db", "-c", "COPY (SELECT INTERVAL '-1 hour' AS term) TO 'x.parquet'")


def test_a_variant_is_not_taken_for_bytes():
    duckdb.sql("COPY (SELECT 1::VARIANT AS v) TO 'in.parquet'")
    assert "column 'v' is a VARIANT" in refusal("import", "db", "t", "in.parquet")


def test_int96_takes_a_unit_that_holds_it():
    far, fine = (
        pa.array([dt.datetime(9999, 12, 31), None, dt.datetime(1, 1, 1)]),
        pa.array([1, None, -1], "timestamp[ns]"),
    )
    rows = pa.table({"far": far, "fine": fine, "nested": pa.ListArray.from_arrays([0, 0, 1, 3], far)})
    for table, options in ("plain", {"use_dictionary": False, "store_schema": False}), ("coded", {}):
        pq.write_table(rows, "in.parquet", use_deprecated_int96_timestamps=True, **options)
        assert imported("in.parquet", table=table).equals(rows)


def test_a_pandas_index_is_a_column_unless_it_only_numbers_the_rows():
    frame = pd.DataFrame({"a": [1, 2, 4]})
    days = pd.date_range("2024-01-01", periods=3)
    for table, index, added in [
        ("numbers", pd.Index([0, 1, 3]), {}),
        ("named", pd.RangeIndex(10, 4, -2, name="id"), {"id": [10, 8, 6]}),
        ("dates", days, {"index": list(days)}),
    ]:
        frame.set_axis(index).to_parquet("in.parquet")
        assert imported("in.parquet", table=table).to_pydict() == {"a": [1, 2, 4], **added}


@pytest.mark.parametrize("writer", ["pyarrow", "duckdb"])
def test_partitioned_folders_have_the_rows_that_their_writer_reads_back(writer):
    rows = pa.table(
        {"id": [1, 2, 3], "place": ["a/b =%é", None, "NULL"], "day": [dt.date(2024, 1, 2)] * 3, "n": [-1, 2, None]}
    )
    if writer == "pyarrow":
        pq.write_to_dataset(rows, "in", partition_cols=["place", "day", "n"])
    else:
        duckdb.from_arrow(rows).write_parquet("in", partition_by=["place", "day", "n"])
    assert imported("in").sort_by("id").equals(rows)
    ok("sql", "db", "-c", "COPY t TO 'out' STORED AS PARQUET PARTITIONED BY (place, day, n)")
    found = duckdb.sql("SELECT id, place, day, n FROM 'out/**/*.parquet' ORDER BY id").fetchall()
    assert found == [tuple(row.values()) for row in rows.to_pylist()]


def geoparquet(path, shapes, **column):
    geo = {"version": "1.1.0", "primary_column": "shape", "columns": {"shape": {"geometry_types": [], **column}}}
    write_with_keys(path, pa.table({"shape": shapes}), {"geo": json.dumps(geo)})


RING = [{"x": x, "y": y} for x, y in [(0.0, 0.0), (6.0, 0.0), (6.0, 6.0), (0.0, 0.0)]]


@pytest.mark.parametrize(
    ("encoding", "shape", "text"),
    [
        ("WKB", shapely.Point(3, 4).wkb, "POINT (3 4)"),
        ("point", RING[1], "POINT (6 0)"),
        ("linestring", RING[:2], "LINESTRING (0 0, 6 0)"),
        ("multipoint", RING[:2], "MULTIPOINT (0 0, 6 0)"),
        ("polygon", [RING], "POLYGON ((0 0, 6 0, 6 6, 0 0))"),
        ("multilinestring", [RING], "MULTILINESTRING ((0 0, 6 0, 6 6, 0 0))"),
        ("multipolygon", [[RING]], "MULTIPOLYGON (((0 0, 6 0, 6 6, 0 0)))"),
    ],
)
def test_geoparquet_keeps_its_kind_and_its_coordinate_system(db, encoding, shape, text):
    geoparquet("in.parquet", [shape], encoding=encoding, crs=WEB_MERCATOR)
    ok("import", "db", "t", "in.parquet")
    [found] = db.sql("SELECT st_astext(shape) AS text FROM t").to_arrow()["text"].to_pylist()
    assert shapely.from_wkt(found).equals(shapely.from_wkt(text))
    ok("export", "db", "t", "out.parquet")
    column = json.loads(pq.read_metadata("out.parquet").metadata[b"geo"])["columns"]["shape"]
    assert (column["encoding"], column["crs"]) == (encoding, WEB_MERCATOR)
    assert pq.read_table("out.parquet")["shape"].to_pylist() == [shape]
    assert in_duckdb("out.parquet") == in_duckdb("in.parquet")

    geoparquet("degrees.parquet", [shape], encoding=encoding)
    assert "has the coordinate system EPSG:3857, not OGC:CRS84" in refusal("import", "db", "t", "degrees.parquet")


def test_an_unknown_coordinate_system_stays_unknown():
    geoparquet("in.parquet", [shapely.Point(3, 4).wkb], encoding="WKB", crs=None)
    ok("import", "db", "t", "in.parquet")
    ok("export", "db", "t", "out.parquet")
    assert json.loads(pq.read_metadata("out.parquet").metadata[b"geo"])["columns"]["shape"]["crs"] is None
    assert pl.read_parquet("out.parquet").height == 1
    assert in_duckdb("out.parquet") == in_duckdb("in.parquet")


def test_a_nested_geometry_keeps_the_name_of_its_coordinate_system():
    keys = {"ARROW:extension:name": "geoarrow.wkb", "ARROW:extension:metadata": '{"crs": "EPSG:3857"}'}
    shape, point = pa.field("shape", pa.binary(), metadata=keys), shapely.Point(3, 4).wkb
    rows = pa.table([[point], [[point]]], schema=pa.schema([shape, ("shapes", pa.list_(shape))]))
    fragmenta.connect("db").create_table("t", rows)
    ok("export", "db", "t", "out.parquet")
    assert [str(column.logical_type) for column in pq.ParquetFile("out.parquet").schema] == [
        "Geometry(crs=EPSG:3857)"
    ] * 2
    assert in_duckdb("out.parquet")[0][2:] == ("POINT (3 4)", "['POINT (3 4)']")


def test_an_old_time_in_sparks_legacy_calendar_is_refused_outside_utc():
    keys = {"org.apache.spark.version": "3.5.1", "org.apache.spark.legacyDateTime": ""}
    for year in 1900, 1899:
        rows = pa.table({"since": [dt.datetime(year, 6, 1, tzinfo=UTC)]})
        write_with_keys(f"{year}.parquet", rows, {**keys, "org.apache.spark.timeZone": "Asia/Tokyo"})
    assert imported("1900.parquet")["since"].to_pylist() == [dt.datetime(1900, 6, 1, tzinfo=UTC)]
    assert "column 'since': Spark wrote a time before 1900" in refusal("import", "db", "t", "1899.parquet")


def test_sparks_folders_have_the_values_that_spark_reads_back(spark, tmp_path):
    days = ["0001-01-01", "1000-02-28", "1500-03-01", "1582-10-04", "1582-10-15", "9999-12-31"]
    frame = spark.sql(
        f"""SELECT id, day::DATE AS day, (day || ' 01:02:03.000004')::TIMESTAMP AS instant,
            array(day::TIMESTAMP_NTZ) AS clock, INTERVAL '1 02' DAY TO HOUR AS span, 1.5::DECIMAL(20, 2) AS price,
            map('a', named_struct('b', day::DATE)) AS nested, if(id = 0, NULL, 'a:/ b') AS place
        FROM (SELECT posexplode(array{tuple(days)}) AS (id, day))"""
    )
    expected = frame.toArrow().to_pylist()
    for table, mode, physical in (
        ("a", "CORRECTED", "INT96"),
        ("b", "LEGACY", "INT96"),
        ("c", "LEGACY", "TIMESTAMP_MICROS"),
    ):
        settings = {"datetimeRebaseModeInWrite": mode, "int96RebaseModeInWrite": mode, "outputTimestampType": physical}
        for key, value in settings.items():
            spark.conf.set(f"spark.sql.parquet.{key}", value)
        frame.write.partitionBy("place").parquet(str(tmp_path / table))
        for key in settings:
            spark.conf.unset(f"spark.sql.parquet.{key}")
        assert imported(table, table=table).sort_by("id").to_pylist() == expected

    # Parquet has no type for a duration, so Spark reads ours as a number.
    ok("sql", "db", "-c", "COPY (SELECT * EXCEPT (span) FROM a ORDER BY id) TO 'out.parquet'")
    back = spark.read.parquet(str(tmp_path / "out.parquet"))
    assert back.dtypes == frame.drop("span").dtypes
    assert back.toArrow().to_pylist() == frame.drop("span").toArrow().to_pylist()

    texts = spark.sql(r"""SELECT * FROM VALUES (1, 'say "hi", \\ or "'), (2, ''), (3, NULL) AS t(id, note)""")
    texts.write.csv(str(tmp_path / "csv"), header=True)
    assert imported("csv").sort_by("id").to_pylist() == [row.asDict() for row in texts.collect()]
