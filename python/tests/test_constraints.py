"""Keys, checks, defaults and schema changes, through the methods of a table."""

import pandas as pd
import pyarrow as pa
import pytest

import fragmenta
from fragmenta import Constraint, ConstraintError, InvalidInputError


def tuples(table, order_by="id"):
    return [tuple(row.values()) for row in table.scan(order_by=order_by).to_pylist()]


def test_every_write_obeys_a_primary_key(db):
    table = db.create_table("t", {"id": [1, 2], "n": [5, 6]}, primary_key="id")
    for write in (
        lambda: table.append({"id": [2]}),
        lambda: table.append(iter([pa.table({"id": [3]}), pa.table({"id": [2]})])),
        lambda: table.overwrite({"id": [2, 2]}),
        lambda: table.overwrite({"id": [2], "n": [5]}, "n = 5"),
        lambda: table.upsert({"id": [2], "n": [5]}, "n"),
        lambda: table.update({"id": 2}),
        lambda: db.create_table("t", {"id": [2, 2]}, primary_key="id", replace=True),
    ):
        with pytest.raises(ConstraintError, match="2.*'t_pkey'"):
            write()
    assert (table.version, table.constraints()) == (1, [Constraint("t_pkey", "primary key", ["id"], None, True)])
    table.upsert([{"id": 2, "n": 7}, {"id": 3}])
    assert tuples(table) == [(1, 5), (2, 7), (3, None)]


@pytest.mark.parametrize(
    ("rows", "key"), [({"a": [1, 1]}, "a"), ({"a": [1, None]}, "a"), ({"a": [1]}, "b"), ({"a": [1]}, [])]
)
def test_a_table_whose_key_is_refused_is_not_created(db, tmp_path, rows, key):
    with pytest.raises((InvalidInputError, fragmenta.NotFoundError)):
        db.create_table("t", rows, primary_key=key)
    assert (db.table_names(), list(tmp_path.rglob("*.parquet"))) == ([], [])


def test_constraints_are_added_listed_and_dropped(db):
    table = db.create_table("t", {"id": [1], "Mail": ["a"], "age": [3]})
    table.add_primary_key(["id", "Mail"])
    table.add_unique_key("Mail", name="one mail")
    table.add_check("age >= 0")
    assert [(found.name, found.kind, found.columns) for found in table.constraints()] == [
        ("t_pkey", "primary key", ["id", "Mail"]),
        ("one mail", "unique", ["Mail"]),
        ("t_age_check", "check", ["age"]),
    ]
    for name, row in ("one mail", {"id": 2, "Mail": "a"}), ("t_age_check", {"id": 3, "Mail": "c", "age": -1}):
        with pytest.raises(ConstraintError, match=name):
            table.append([row])
        table.drop_constraint(name)
        table.append([row])
    assert table.count() == 3


@pytest.mark.parametrize("method", ["append", "overwrite", "upsert"])
def test_an_omitted_key_gets_the_default_and_none_is_null(db, method):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, state TEXT DEFAULT 'new', note TEXT)")
    rows = [{"id": 1}, {"id": 2, "STATE": None}, {"id": 3, "STATE": "old"}, {"id": 4, "note": "n"}]
    getattr(db.table("t"), method)(rows)
    assert tuples(db.table("t")) == [(1, "new", None), (2, None, None), (3, "old", None), (4, "new", "n")]


def test_an_identity_numbers_the_rows_of_any_source(db):
    db.sql("CREATE TABLE t (id SERIAL PRIMARY KEY, n INT DEFAULT 9)")
    for rows in {"n": [1]}, pd.DataFrame({"n": [2]}), [{"n": 3}, {}], [{}]:
        db.table("t").append(rows)
    assert tuples(db.table("t")) == [(1, 1), (2, 2), (3, 3), (4, 9), (5, 9)]


def test_an_overwrite_with_a_filter_replaces_only_what_matches(db):
    table = db.create_table("t", {"id": [1, 2, 3], "day": [1, 2, 2]})
    assert table.overwrite({"id": [4], "day": [2]}, filter="day = 2") == fragmenta.Written(2, 1, 0, 2)
    with pytest.raises(InvalidInputError):
        table.overwrite({"id": [5], "day": [1]}, filter="day = 2")
    assert tuples(table) == [(1, 1), (4, 2)]


def test_a_write_adds_columns_only_when_asked(db):
    table = db.create_table("t", {"id": [1]})
    with pytest.raises(fragmenta.NotFoundError, match="'a'"):
        table.append([{"id": 2, "a": "x"}])
    table.append([{"id": 2, "a": "x"}], add_columns=True)
    table.upsert([{"id": 2}, {"id": 1, "b": [0.5]}], "id", add_columns=True)
    assert (table.version, tuples(table)) == (3, [(1, None, [0.5]), (2, "x", None)])


def test_columns_tables_and_tags_change(db):
    table = db.create_table("t", {"id": [1], "n": ["7"]})
    table.create_tag("live")
    table.set_column_type("n", "INT", "CAST(n AS INT) + 1")
    table.set_default("n", "2 * 3")
    table.set_nullable("n", False)
    table.append({"id": [2]})
    table.set_default("n", None)
    with pytest.raises(InvalidInputError, match="'n'"):
        table.append({"id": [3]})
    with pytest.raises(fragmenta.AlreadyExistsError):
        table.create_tag("live")
    version = table.version
    table.create_tag("live", replace=True)
    table = db.rename_table("t", "u")
    assert (db.table_names(), tuples(table), table.tags()) == (["u"], [(1, 8), (2, 6)], {"live": version})
