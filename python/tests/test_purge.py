"""A purge leaves no trace of deleted rows, old values and dropped columns."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fragmenta

SECRET = "zzqx-confidential"


@pytest.fixture(params=["folder", "object store"])
def place(request, tmp_path):
    """A database, and a function that returns the contents of all files by their paths."""

    def on_disk():
        return {str(path): path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    if request.param == "folder":
        return fragmenta.connect(tmp_path / "db"), on_disk
    mock = request.getfixturevalue("mock")
    return mock.connect(), lambda: {**mock.objects, **on_disk()}


def holding(files, text=SECRET):
    """The files that hold `text` in their bytes or, if they are Parquet, in a value."""

    def holds(path, data):
        values = repr(pq.read_table(io.BytesIO(data)).to_pydict()) if path.endswith(".parquet") else ""
        return text.encode() in data or text in values

    return sorted(path for path, data in files().items() if holds(path, data))


def ending(files, extension):
    return {path: data for path, data in files().items() if path.endswith(extension)}


def people(count=6):
    return {"id": list(range(count)), "name": [SECRET if n == 3 else f"name {n}" for n in range(count)]}


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM t WHERE id = 3",
        "UPDATE t SET name = 'other' WHERE id = 3",
        "UPDATE t SET name = NULL",
        "DROP INDEX i ON t; ALTER TABLE t DROP COLUMN name",
        "INSERT OVERWRITE t VALUES (1, 'a')",
        "CREATE OR REPLACE TABLE t AS SELECT 1 AS id",
        "DELETE FROM t WHERE id = 3; OPTIMIZE t; ALTER TABLE t REFRESH INDEX i",
    ],
)
def test_what_a_change_removed_is_in_no_file(place, tmp_path, change):
    db, files = place
    table = db.create_table("t", people(), rows_per_fragment=2)
    table.create_index("i", "name")
    table.set_properties({"global-index.external-path": str(tmp_path / "outside")})
    table.create_index("i", "name", replace=True)
    # Make enough commits that the logs have checkpoints.
    for n in range(140 if change.startswith("DELETE") and ";" not in change else 1):
        table.set_properties({"note": n})
    db.sql(change)
    rows = pa.table(table)
    assert any(not path.endswith((".parquet", ".segment")) for path in holding(files))

    before = files()
    assert table.vacuum(purge=True, dry_run=True)["bytes_removed"] > 0
    assert files() == before
    table.vacuum(purge=True)
    assert holding(files) == []
    assert pa.table(table) == rows and db.verify() == []


def keys(numbers):
    words = [SECRET if n == 3 else f"word{n}" for n in numbers]
    return pa.table({
        "id": numbers,
        "word": words,
        "labels": [[word] for word in words],
        "x": [n * 1.5 for n in numbers],
        "vector": pa.array([[n, -n, 1.0] for n in numbers], pa.list_(pa.float32(), 3)),
    })  # fmt: skip


@pytest.mark.parametrize(
    "index",
    [
        *(f"{method} (word)" for method in ["btree", "bitmap", "zonemap", "bloomfilter", "ngram", "fm", "fts"]),
        "btree (word) WITH (build_mode = 'range', rows_per_range = 4)",
        "zonemap (word) WITH (addressing = 'address')",
        "btree (upper(word))",
        "label_list (labels)",
        "rtree (st_point(x, x))",
        "ivf_flat (vector)",
        "ivf_sq (vector)",
    ],
)
def test_an_index_is_left_as_if_the_row_had_never_been(tmp_path, index):
    def segments(name):
        return sorted(path.read_bytes() for path in (tmp_path / name).rglob("*.segment"))

    for name, numbers in [("db", range(9)), ("never", [n for n in range(9) if n != 3])]:
        db = fragmenta.connect(tmp_path / name)
        db.create_table("t", keys(list(numbers)))
        db.sql(f"CREATE INDEX i ON t USING {index}")
    assert segments("db") != segments("never")
    table = fragmenta.connect(tmp_path / "db").table("t")
    table.delete("id = 3")
    table.vacuum(purge=True)
    assert segments("db") == segments("never")
    assert table.indexes()[0]["num_unindexed_rows"] == 0 and table.verify() == []


def test_only_the_files_that_hold_dead_data_are_rewritten(place):
    db, files = place
    table = db.create_table("t", people(2))
    table.create_index("i", "name")
    table.append({"id": [2, 3], "name": ["kept", SECRET]}, refresh=True)
    table.append({"id": [4], "name": ["last"]}, refresh=True)
    table.delete("id = 3")
    written = lambda: ending(files, (".parquet", ".segment")).keys()  # noqa: E731
    before = written()
    table.vacuum(purge=True)
    after = written()
    assert (len(before & after), len(after)) == (4, 6)
    table.vacuum(purge=True)
    assert written() == after


@pytest.mark.parametrize("scope", ["listed", "all but"])
def test_the_value_of_an_emptied_partition_goes(place, scope):
    db, files = place
    table = db.create_table("t", people(), partition_by="name")
    if scope == "listed":
        db.sql(f"CALL sys.create_global_index('t', 'id', 'btree', 'name={SECRET};name=name 1')")
    else:
        db.sql("CALL sys.create_global_index('t', 'id', 'btree')")
        db.sql(f"CALL sys.drop_global_index('t', 'id', 'btree', 'name={SECRET}')")
    table.delete("id = 3")
    table.vacuum(purge=True)
    assert holding(files) == []
    assert table.indexes()[0]["num_indexed_rows"] == (1 if scope == "listed" else 5)


def test_views_over_the_table_and_their_state_are_purged_too(place):
    db, files = place
    table = db.create_table("t", people())
    db.sql("""CREATE VIEW plain AS SELECT * FROM t;
        CREATE MATERIALIZED VIEW counts AS SELECT name, count(*) AS n FROM plain GROUP BY name;
        CREATE INDEX ON counts (name);
        CREATE MATERIALIZED VIEW top AS SELECT n, max(name) AS last FROM counts GROUP BY n;
        CREATE MATERIALIZED VIEW gone AS SELECT last FROM top;
        DROP MATERIALIZED VIEW gone;
        REFRESH MATERIALIZED VIEW counts WITH (full = true);
        DELETE FROM t WHERE id = 3""")
    table.vacuum(purge=True)
    assert holding(files) == []
    assert db.sql("SELECT * FROM top").to_pylist() == [{"n": 1, "last": "name 5"}]
    db.sql("INSERT INTO t VALUES (9, 'new')")
    for view in ["counts", "top"]:
        assert db.sql(f"REFRESH MATERIALIZED VIEW {view}").to_pylist()[0]["mode"] == "incremental"
    assert db.verify() == []


def test_a_view_that_once_read_the_table_is_purged(place):
    db, files = place
    db.create_table("t", people())
    db.sql("""CREATE TABLE u AS SELECT 'other' AS name; CREATE VIEW plain AS SELECT name FROM t;
        CREATE MATERIALIZED VIEW m AS SELECT name FROM plain; CREATE OR REPLACE VIEW plain AS SELECT name FROM u;
        REFRESH MATERIALIZED VIEW m; CREATE MATERIALIZED VIEW unrelated AS SELECT name FROM u;
        INSERT INTO u VALUES ('more'); REFRESH MATERIALIZED VIEW unrelated;
        DELETE FROM t WHERE id = 3; VACUUM t WITH (purge = true)""")
    assert holding(files) == []
    assert db.table("unrelated").snapshot(1).count() == 1


@pytest.mark.parametrize("source", ["t VERSION AS OF 1", "t TIMESTAMP AS OF '2999-01-01'", "table_changes('t', 0, 1)"])
def test_a_view_that_holds_an_earlier_version_refuses_the_purge(db, source):
    table = db.create_table("t", people())
    db.sql(f"CREATE VIEW plain AS SELECT name FROM {source}; CREATE MATERIALIZED VIEW m AS SELECT * FROM plain")
    table.delete("id = 3")
    with pytest.raises(fragmenta.InvalidInputError, match="view 'm' holds rows of an earlier version of 't'"):
        table.vacuum(purge=True)
    db.sql("DROP MATERIALIZED VIEW m")
    assert table.vacuum(purge=True)["old_versions"] > 0


def test_values_that_were_computed_from_old_ones_go(place):
    db, files = place
    table = db.create_table("t", people())
    table.add_computed_column("greeting", "'Dear ' || name")
    table.refresh_column("greeting")
    table.update({"name": "'other'"}, "id = 3")
    table.vacuum(purge=True)
    assert holding(files) == []


def test_a_column_that_cannot_be_computed_anew_refuses_the_purge(tmp_path):
    echo = fragmenta.Function("echo", lambda rows: rows["name"], pa.string())
    table = fragmenta.connect(tmp_path).create_table("t", people())
    table.add_computed_column("copy", echo, "name")
    table.refresh_column("copy")
    table.update({"name": "'other'"}, "id = 3")
    with pytest.raises(fragmenta.InvalidInputError, match="column 'copy' of 't'"):
        fragmenta.connect(tmp_path).table("t").vacuum(purge=True)
    table.vacuum(purge=True)
    assert pa.table(table)["copy"][3].as_py() == "other"


def test_only_the_tags_that_hold_dead_data_refuse_it(place):
    db, files = place
    table = db.create_table("t", people(2))
    table.create_tag("early")
    table.append({"id": [3], "name": [SECRET]})
    table.create_tag("monday")
    table.compact()
    table.create_tag("tuesday")
    db.sql("CREATE MATERIALIZED VIEW m AS SELECT name FROM t; ALTER TABLE m CREATE TAG report")
    table.delete("id = 3")
    before = files()
    with pytest.raises(fragmenta.InvalidInputError, match="tags 'monday', 'tuesday' of 't' hold"):
        table.vacuum(purge=True)
    assert files() == before

    table.drop_tag("monday")
    table.drop_tag("tuesday")
    with pytest.raises(fragmenta.InvalidInputError, match="tag 'report' of 'm' holds"):
        table.vacuum(purge=True)
    assert table.snapshot(3).count() == 3
    db.sql("ALTER TABLE m DROP TAG report")
    table.vacuum(purge=True)
    assert holding(files) == []
    table.vacuum(purge=True)
    assert table.snapshot("early").count() == 2
    table.update({"name": "'changed'"}, "id = 1")
    with pytest.raises(fragmenta.InvalidInputError, match="tag 'early' of 't' holds"):
        table.vacuum(purge=True)
    with pytest.raises(fragmenta.InvalidInputError, match="every old version"):
        table.vacuum(purge=True, before_version=1)
