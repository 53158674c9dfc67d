"""Transactions through `db.transaction()`, and through `BEGIN` on a connection."""

import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import fragmenta
from fragmenta import ConflictError, InvalidInputError


@pytest.fixture
def table(db):
    return db.create_table("t", {"id": [1, 2], "n": [0, 0]}, primary_key="id")


def ids(table):
    return sorted(table.scan("id").to_arrow()["id"].to_pylist())


def in_another_thread(call):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


def test_a_block_commits_everything_at_once(db, table):
    with db.transaction() as tx:
        tx.table("t").append([{"id": 3}])
        tx.sql("DELETE FROM t WHERE id = ?", [1])
        tx.create_table("copy", tx.table("t").scan(), primary_key="id").create_index("by_n", "n")
        tx.rename_table("copy", "u")
        assert (ids(tx.table("u")), tx.table_names(), tx.in_transaction) == ([2, 3], ["t", "u"], True)
        assert (ids(table), db.table_names(), db.in_transaction) == ([1, 2], ["t"], False)
    assert (ids(table), table.version, ids(db.table("u")), db.verify()) == ([2, 3], 2, [2, 3], [])


def test_an_exception_rolls_back_and_leaves_no_file(db, table, tmp_path):
    files = set(tmp_path.rglob("*.parquet"))
    with pytest.raises(ZeroDivisionError), db.transaction() as tx:
        tx.table("t").append([{"id": 3}])
        tx.create_table("u", {"a": [1]})
        tx.drop_table("t")
        raise ZeroDivisionError
    assert (db.table_names(), ids(table), set(tmp_path.rglob("*.parquet"))) == (["t"], [1, 2], files)


@pytest.mark.parametrize("end", [fragmenta.Transaction.commit, fragmenta.Transaction.rollback, "COMMIT", "ROLLBACK"])
def test_nothing_runs_after_the_end(db, table, end):
    with db.transaction() as tx:
        inside = tx.table("t")
        inside.append([{"id": 3}])
        scan = inside.scan()
        if callable(end):
            end(tx)
        else:
            with pytest.raises(InvalidInputError, match="has ended"):
                tx.sql(f"{end}; INSERT INTO t VALUES (4, 0)")
    for call in tx.commit, scan.to_arrow, lambda: inside.append([{"id": 5}]), lambda: tx.sql("BEGIN"):
        with pytest.raises(InvalidInputError, match="has ended"):
            call()
    tx.rollback()
    assert ids(table) == ([1, 2, 3] if end in (fragmenta.Transaction.commit, "COMMIT") else [1, 2])


@pytest.mark.parametrize(
    "mistake",
    [
        lambda tx: tx.sql("SELEKT"),
        lambda tx: tx.sql("SELECT 1 / n FROM t"),
        lambda tx: tx.sql("SELECT ?", [object()]),
        lambda tx: tx.table("t").append([{"id": 1}]),
        lambda tx: tx.table("t").append([{"id": object()}]),
        lambda tx: tx.table("t").upsert([{"id": 2.5}]),
        lambda tx: tx.table("t").overwrite([{"id": 9}], "id < 3"),
        lambda tx: tx.table("t").update({"n": 2.5}),
        lambda tx: tx.create_table("t", {"a": [1]}),
    ],
)
def test_a_swallowed_failure_commits_nothing(db, table, mistake):
    with pytest.raises(InvalidInputError, match="failed"), db.transaction() as tx:
        tx.table("t").append([{"id": 3, "n": 0}])
        with pytest.raises(fragmenta.FragmentaError):
            mistake(tx)
        for call in lambda: tx.sql("SELECT 1"), lambda: tx.table("t").append([{"id": 4}]):
            with pytest.raises(InvalidInputError, match="rollback"):
                call()
    assert (ids(table), tx.in_transaction) == ([1, 2], False)


def test_a_savepoint_recovers_from_a_failed_write(db, table):
    with db.transaction() as tx:
        with pytest.raises(fragmenta.NotFoundError):
            tx.table("missing")
        inside = tx.table("t")
        inside.append([{"id": 3}])
        tx.sql("SAVEPOINT s")
        inside.append([{"id": 4}])
        with pytest.raises(fragmenta.ConstraintError):
            inside.append([{"id": 3}])
        tx.sql("ROLLBACK TO s")
        inside.append([{"id": 5}])
    assert ids(table) == [1, 2, 3, 5]


@pytest.mark.parametrize(
    "write",
    [
        lambda table: table.update({"n": "n + 1"}, "id = 1"),
        lambda table: table.append([{"id": 3, "n": 1}]),
        lambda table: table.overwrite([{"id": 7, "n": 1}]),
    ],
)
def test_a_conflict_at_the_end_is_raised_and_not_retried(db, table, write):
    with pytest.raises(ConflictError, match="safe to retry"), db.transaction() as tx:
        write(tx.table("t"))
        tx.create_table("u", {"a": [1]})
        write(table)
    assert (table.version, table.count("n = 1"), db.table_names()) == (2, 1, ["t"])


def test_the_options_are_honoured(db, table):
    def skew(isolation):
        with db.transaction(isolation=isolation) as tx:
            tx.table("t").update({"n": tx.table("t").count("n > 0")}, "id = 1")
            table.update({"n": "1 - n"}, "id = 2")

    skew("snapshot")
    with pytest.raises(ConflictError):
        skew("serializable")
    with pytest.raises(InvalidInputError, match="read-only"), db.transaction(read_only=True) as tx:
        tx.table("t").append([{"id": 3}])
    with pytest.raises(InvalidInputError, match="isolation"):
        db.transaction("read committed")


def test_other_threads_that_use_the_database_are_outside(db, table):
    tx = db.transaction()
    in_another_thread(lambda: tx.table("t").append([{"id": 3}]))
    in_another_thread(lambda: table.append([{"id": 4}]))
    assert (ids(tx.table("t")), in_another_thread(lambda: ids(table))) == ([1, 2, 3], [1, 2, 4])
    tx.rollback()
    assert ids(table) == [1, 2, 4]


def test_a_function_that_is_added_in_a_transaction_stays_registered(db, table):
    with db.transaction() as tx:
        tx.table("t").add_computed_column("same", fragmenta.Function("same", lambda rows: rows[0], pa.int64()), "id")
        assert tx.table("t").refresh_column("same")["rows_computed"] == 2
    table.append([{"id": 3}], refresh=True)
    assert table.count("same = id") == 3


@pytest.mark.parametrize(("end", "expected"), [("COMMIT", [2, 3]), ("ROLLBACK", [1, 2])])
def test_begin_takes_in_the_calls_of_its_thread_and_refuses_others(db, table, tmp_path, end, expected):
    db.sql("BEGIN")
    table.append([{"id": 3}])
    db.sql("DELETE FROM t WHERE id = 1")
    assert (ids(table), ids(fragmenta.connect(tmp_path / "db").table("t"))) == ([2, 3], [1, 2])
    for call in table.count, lambda: table.append([{"id": 4}]), lambda: db.sql("ROLLBACK"), db.transaction:
        with pytest.raises(InvalidInputError, match="another thread"):
            in_another_thread(call)
    for call in db.transaction, db.maintain:
        with pytest.raises(InvalidInputError, match="transaction"):
            call()
    db.sql(end)
    assert in_another_thread(lambda: ids(table)) == expected


def test_a_script_that_fails_leaves_its_transaction_to_be_rolled_back(db, table):
    with pytest.raises(InvalidInputError, match="syntax"):
        db.sql("BEGIN; DELETE FROM t; SELEKT; COMMIT")
    with pytest.raises(InvalidInputError, match="rollback"):
        table.append([{"id": 3}])
    db.sql("ROLLBACK")
    assert ids(table) == [1, 2]


def test_a_transaction_within_one_script_is_private_to_it(db, table):
    def work(number):
        db.sql("BEGIN; DELETE FROM t; ROLLBACK")
        table.append([{"id": number}])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(3, 20)))
    assert ids(table) == list(range(1, 20))


def test_a_transaction_that_is_collected_is_rolled_back_with_a_warning(db, table, tmp_path):
    with pytest.warns(fragmenta.FragmentaWarning, match="rolled back") as caught:
        db.transaction().sql("DELETE FROM t")
        fragmenta.connect(tmp_path / "db").sql("BEGIN; DELETE FROM t")
        gc.collect()
    assert (len(caught), ids(table)) == (2, [1, 2])


def test_a_transaction_that_is_open_at_exit_is_rolled_back_with_a_warning(table, tmp_path):
    files = set(tmp_path.rglob("*.parquet"))
    program = (
        "import sys, fragmenta; tx = fragmenta.connect(sys.argv[1]).transaction(); tx.table('t').append({'id': [3]})"
    )
    ended = subprocess.run([sys.executable, "-c", program, tmp_path / "db"], capture_output=True, text=True, check=True)
    assert "rolled back" in ended.stderr
    assert (ids(table), set(tmp_path.rglob("*.parquet"))) == ([1, 2], files)


def test_a_forked_process_can_neither_use_nor_undo_its_parents_transaction(db, table, tmp_path):
    program = """if True:
        import os, sys, fragmenta
        db = fragmenta.connect(sys.argv[1])
        tx = db.transaction()
        tx.table("t").append({"id": [3]})
        if os.fork() == 0:
            for call in lambda: tx.table("t"), tx.commit, db.transaction:
                try:
                    call()
                except fragmenta.InvalidInputError:
                    continue
                os._exit(1)
            db.table("t").append({"id": [4]})
            sys.exit()
        assert os.wait()[1] == 0
        tx.commit()
    """
    subprocess.run([sys.executable, "-c", program, tmp_path / "db"], check=True, timeout=120)
    assert (ids(table), db.verify()) == ([1, 2, 3, 4], [])


def test_a_connection_keeps_its_temporary_tables_namespace_and_prepared_statements(db, tmp_path):
    db.sql("CREATE TEMPORARY TABLE scratch AS SELECT 5 AS n")
    db.sql("CREATE NAMESPACE shop")
    db.sql("USE shop")
    db.sql("CREATE TABLE items AS SELECT n FROM scratch")
    db.sql("PREPARE above AS SELECT n FROM items WHERE n > $1")
    assert db.sql("EXECUTE above (4)").to_pylist() == db.sql("EXECUTE above (?)", [4]).to_pylist() == [{"n": 5}]
    with db.transaction() as tx:
        assert len(tx.sql("EXECUTE above (4)")) == len(tx.sql("SELECT * FROM scratch")) == 1
    assert fragmenta.connect(tmp_path / "db").table_names() == ["shop.items"]
