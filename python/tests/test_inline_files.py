"""While threads commit together, their small files travel in the log. Everything must work on such rows."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import second_reader as reader

import fragmenta

ROWS = [{"id": number, "name": f"name-{number}-end"} for number in range(320)]


@pytest.fixture
def table(db, tmp_path):
    table = db.create_table("t", ROWS[:1], primary_key="id")
    with ThreadPoolExecutor(16) as threads:
        list(threads.map(lambda row: table.append([row]), ROWS[1:]))
    assert len(list(tmp_path.rglob("*.parquet"))) < len(ROWS) / 2
    return table


def rows_in(folder):
    db = fragmenta.connect(folder)
    assert db.verify() == []
    return db.sql("SELECT * FROM t ORDER BY id").to_pylist()


def test_another_process_and_the_second_reader_find_the_rows(table, tmp_path):
    assert rows_in(tmp_path / "db") == ROWS
    cells = reader.Table(reader.Database(tmp_path / "db"), "t").cells({})
    assert sorted(cells.values()) == [list(row.values()) for row in ROWS]


def test_backup_repair_vacuum_and_compaction_keep_the_rows(db, table, tmp_path):
    db.backup(tmp_path / "copy")
    assert rows_in(tmp_path / "copy") == ROWS
    assert db.repair() == []
    for statement in "VACUUM t WITH (before_version = 9999, delete_unverified = true)", "OPTIMIZE t":
        db.sql(statement)
        assert rows_in(tmp_path / "db") == ROWS


def test_a_purge_erases_them(table, tmp_path):
    table.delete("id % 2 = 1")
    table.vacuum(purge=True)
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert not [row for row in ROWS[1::2] if row["name"].encode() in stored]
    assert rows_in(tmp_path / "db") == ROWS[::2]
