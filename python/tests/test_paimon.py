"""PyPaimon's calls."""

import pyarrow as pa
import pytest

import fragmenta
from fragmenta.paimon import CatalogFactory, SchemaChange

DAYS = [{"dt": "2026-06-18"}, {"dt": "it's; a=b,c"}]


@pytest.fixture
def catalog(db, tmp_path):
    rows = {
        "id": range(6),
        "name": ["red fox", "fox fox", "whale"] * 2,
        "dt": [DAYS[0]["dt"], DAYS[1]["dt"], "later"] * 2,
    }
    db.create_table(
        "t", rows | {"v": pa.array([[n, 0] for n in range(6)], pa.list_(pa.float32(), 2))}, partition_by="dt"
    )
    return CatalogFactory.create({"warehouse": tmp_path / "db"})


def read(builder, result=None):
    scan = builder.new_scan() if result is None else builder.new_scan().with_global_index_result(result)
    return builder.new_read().to_arrow(scan.plan().splits()).to_pylist()


def test_indexes_are_built_inspected_and_dropped(catalog):
    table, indexes = catalog.get_table("db.t"), catalog.get_table("db.t$table_indexes")
    assert (
        table.create_global_index("name", "btree", partitions=DAYS, options={"sorted-index.records-per-range": "100"})
        == 1
    )
    assert [table.create_global_index("name") for _ in range(2)] == [1, 0]
    listed = read(indexes.new_read_builder().with_projection(["index_type", "row_count"]))
    assert listed == [{"index_type": "btree", "row_count": rows} for rows in [4, 2]]
    files = catalog.get_table("db.t$file_key_ranges").new_read_builder().with_projection(["record_count"])
    assert read(files.with_filter(files.new_predicate_builder().greater_than("first_row_id", 0)).with_limit(1)) == [
        {"record_count": 2}
    ]
    assert table.drop_global_index("name", partitions=DAYS, dry_run=True) == 1
    assert table.drop_global_index("name", index_type="btree") == 2
    assert (read(indexes.new_read_builder()), catalog.list_tables("db")) == ([], ["t"])
    with pytest.raises(fragmenta.NotFoundError):
        catalog.get_table("db.missing")


@pytest.mark.filterwarnings("ignore:search mode 'fast'")
def test_options_change_the_table_or_only_a_copy(catalog, db):
    def nearest(table):
        return (
            table.new_vector_search_builder()
            .with_vector_column("v")
            .with_query_vector([9, 0])
            .with_limit(1)
            .execute_local()
            .results()
        )

    table = catalog.get_table("db.t")
    table.create_global_index("v", "ivf-flat")
    before = nearest(table)
    db.table("t").append([{"dt": "later", "v": [9, 0]}])
    catalog.alter_table("db.t", [SchemaChange.set_option("vector-index.search-mode", "fast")])
    assert (nearest(table.copy({"vector-index.search-mode": "full"})), nearest(table)) == ([6], before)
    with pytest.raises(fragmenta.InvalidInputError):
        catalog.alter_table(
            "db.t",
            [
                SchemaChange.remove_option("vector-index.search-mode"),
                SchemaChange.set_option("global-index.enabled", "maybe"),
            ],
        )
    assert db.table("t").properties() == {"vector-index.search-mode": "fast"}


def test_searches_and_filters_choose_the_rows_that_are_read(catalog, db):
    table = catalog.get_table("db.t")
    where = table.new_read_builder().new_predicate_builder()
    text = table.new_full_text_search_builder().with_query("name", '{"match":{"query":"fox"}}').with_limit(9)
    result = text.with_filter(where.less_than("id", 4)).execute_local()
    rows = read(table.new_read_builder().with_projection(["id", "_ROW_ID"]), result)
    expected = db.table("t").search_text("name", "fox", filter="id < 4").to_pylist()
    assert {row["id"]: result.score_getter()(row["_ROW_ID"]) for row in rows} == {
        row["id"]: row["_score"] for row in expected
    }

    hybrid = table.new_hybrid_search_builder().add_vector_route("v", [0, 0], 1).add_full_text_route("name", "whale", 9)
    for ranked in [hybrid.with_rrf_ranker, hybrid.with_weighted_score_ranker]:
        assert sorted(row["id"] for row in read(table.new_read_builder(), ranked().with_limit(9).execute_local())) == [
            0,
            2,
            5,
        ]
    either = where.or_predicates(
        [where.is_in("id", [0, 1]), where.startswith("name", "wh"), where.contains("name", "%")]
    )
    builder = table.new_read_builder().with_filter(either).with_filter(where.between("id", 1, 4))
    assert sorted(row["id"] for row in read(builder)) == [1, 2]
    assert len(read(table.new_read_builder().with_limit(3))) == 3
    assert builder.new_read().to_arrow([]).column_names == ["id", "name", "dt", "v"]
