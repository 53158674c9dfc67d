"""Computed columns through Python: functions, stale cells, and writes that change nothing."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import fragmenta

SIZE = fragmenta.Function("size", lambda rows: pc.utf8_length(rows["name"]), pa.int32())


@pytest.fixture
def table(db):
    table = db.create_table("t", {"id": [1, 2], "name": ["Ada", "Bo"]})
    table.add_computed_column("letters", SIZE, "name")
    table.add_computed_column("loud", "upper(name)")
    table.refresh_column("letters")
    return table


def test_an_upsert_makes_stale_only_the_rows_that_it_changes(table):
    table.upsert({"id": [1, 2], "name": ["Ada", "Cleo"]}, "id")
    assert table.stale_rows("letters") == [1]
    assert table.take([1], "loud").to_pylist() == [{"loud": "CLEO"}]
    assert table.count("loud = 'CLEO'") == 1
    with pytest.warns(fragmenta.FragmentaWarning, match="1 stale cell of the computed column 'letters'"):
        assert table.scan("letters").to_pylist() == [{"letters": 3}, {"letters": 2}]
    with pytest.warns(fragmenta.FragmentaWarning, match="1 stale cell"):
        table.take([1], "letters")
    with pytest.warns(fragmenta.FragmentaWarning, match="1 stale cell"):
        table.search_text("name", "Cleo")
    with pytest.raises(fragmenta.InvalidInputError, match="1 stale cell"):
        table.delete("letters = 2")


def test_a_function_gets_a_renamed_input_under_its_old_name(table):
    table.rename_column("name", "title")
    table.rename_column("id", "name")
    assert table.stale_rows("letters") == []
    table.append({"title": ["Cleo"]}, refresh=True)
    assert table.scan("letters").to_arrow()["letters"].to_pylist() == [3, 2, 4]


def test_a_refreshing_write_says_that_it_lacks_a_function(table, tmp_path):
    other = fragmenta.connect(tmp_path / "db").table("t")
    with pytest.raises(fragmenta.FragmentaError, match="'letters'.*lacks the function"):
        other.append({"name": ["Cleo"]}, refresh=True)
    assert (other.stale_rows("letters"), other.stale_rows("loud")) == ([2], [])


@pytest.mark.parametrize("other", [pa.list_(pa.float32(), 4), pa.list_(pa.string(), 8), pa.float32()])
def test_a_function_whose_values_the_column_cannot_hold_is_refused(table, other):
    table.add_computed_column("v", fragmenta.Function("embed", list, pa.list_(pa.float32(), 8)), "name")
    with pytest.raises(fragmenta.InvalidInputError, match="column 'v' has the type"):
        table.set_computation("v", fragmenta.Function("embed", list, other, version=2), "name")
