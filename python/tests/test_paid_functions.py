"""A function that costs money is called once for each row, whatever fails."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pyarrow as pa
import pytest

import fragmenta


class Service:
    """Doubles numbers, fails on those in `bad`, and counts the rows that it has answered."""

    def __init__(self, bad=()):
        self.bad, self.paid, self.calls = set(bad), Counter(), 0

    def __call__(self, rows):
        self.calls += 1
        numbers = rows["n"].to_pylist()
        if failing := self.bad.intersection(numbers):
            raise TimeoutError(f"no answer for {min(failing)}")
        self.paid.update(numbers)
        return [2 * number for number in numbers]


def table_with(db, body, **options):
    table = db.create_table("t", {"n": range(100)}, rows_per_fragment=70)
    table.add_computed_column("twice", fragmenta.Function("f", body, pa.int64(), batch_size=10, **options), "n")
    return table


@pytest.mark.parametrize("concurrency", [None, 1, 4])
def test_a_failure_keeps_the_batches_that_were_done_and_its_cause(db, concurrency):
    service = Service(bad=[55])
    table = table_with(db, service, max_concurrency=concurrency)
    with pytest.raises(fragmenta.InvalidInputError, match="no answer for 55") as raised:
        table.refresh_column("twice")
    assert isinstance(raised.value.__cause__, TimeoutError) and raised.value.__cause__.__traceback__
    assert len(service.paid) >= 50 and set(table.stale_rows("twice")) == set(range(100)) - set(service.paid)
    service.bad.clear()
    table.refresh_column("twice")
    assert (service.paid, table.count("twice = 2 * n")) == (Counter(range(100)), 100)


def test_an_executors_task_keeps_its_batches_too(tmp_path):
    def body(rows):
        return [1 // (55 - number) for number in rows["n"].to_pylist()]

    table = table_with(fragmenta.connect(tmp_path, SimpleNamespace(map=map)), body)
    with pytest.raises(fragmenta.InvalidInputError, match="ZeroDivisionError"):
        table.refresh_column("twice", rows_per_task=35)
    assert table.stale_rows("twice") == list(range(55, 70))


def test_a_slow_function_commits_as_it_goes(db):
    stale_when_called = []

    def slow(rows):
        stale_when_called.append(len(db.table("t").stale_rows("twice")))
        time.sleep(10.1 if len(stale_when_called) == 2 else 0)
        return rows["n"]

    assert table_with(db, slow).refresh_column("twice")["rows_computed"] == 100
    assert stale_when_called == [100] * 2 + [80] * 8


def test_calls_reach_their_bound_and_never_pass_it(db):
    together, lock, running = threading.Barrier(5, timeout=60), threading.Lock(), Counter()

    def body(rows):
        with lock:
            running["now"] += 1
            running["most"] = max(running["most"], running["now"])
        together.wait() if together else time.sleep(0.01)
        with lock:
            running["now"] -= 1
        return rows["n"]

    table = table_with(db, body, max_concurrency=5)
    table.refresh_column("twice")
    together = None
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: table.refresh_column("twice", "true"), range(3)))
    assert (running["most"], table.count("twice = n")) == (5, 100)


def test_retries_wait_longer_each_time(db):
    times = []

    def flaky(rows):
        times.append(time.monotonic())
        return rows["n"] if len(times) > 3 else 1 / 0

    table = table_with(db, flaky, retries=3, backoff=0.02)
    assert table.refresh_column("twice")["rows_computed"] == 100
    assert len(times) == 13 and all(times[n + 1] - times[n] >= 0.02 * 2**n for n in range(3))
    times.clear()
    assert db.sql("SELECT f(n) AS v FROM t WHERE n = 1").to_pylist() == [{"v": 1}]


def test_rows_that_always_fail_are_skipped_listed_and_stale(db):
    service = Service(bad=[3, 4, 99])
    table = table_with(db, service, on_error="skip", retries=1, backoff=0, max_concurrency=2)
    with pytest.warns(fragmenta.FragmentaWarning, match="skipped 3 rows"):
        done = table.refresh_column("twice")
    assert (done["rows_computed"], table.stale_rows("twice")) == (97, [3, 4, 99])
    assert [(row["_rowid"], f"no answer for {row['_rowid']}" in row["error"]) for row in done["skipped"]] == [
        (3, True),
        (4, True),
        (99, True),
    ]
    table.maintain()
    service.bad.clear()
    assert table.refresh_column("twice")["skipped"] == []
    assert service.paid == Counter(range(100))


def test_adopted_values_are_current_until_their_input_changes(db):
    service = Service()
    table = db.create_table("t", {"n": [1, 2, 3], "twice": [-1, None, -3]}, primary_key="n")
    function = fragmenta.Function("f", service, pa.int64())
    with pytest.raises(fragmenta.InvalidInputError, match="so it cannot become a computed column"):
        table.add_computed_column("n", function, "twice", adopt=True)
    with db.transaction() as tx:
        tx.table("t").append({"n": [4], "twice": [-4]})
        tx.table("t").add_computed_column("twice", function, "n", adopt=True)
        table.append({"n": [5], "twice": [-5]})
    table.update({"n": 30}, "n = 3")
    table.refresh_column("twice")
    assert table.scan("twice", order_by="n").to_arrow()["twice"].to_pylist() == [-1, 4, -4, 10, 60]
    with pytest.raises(fragmenta.InvalidInputError, match="computed already"):
        table.add_computed_column("twice", "n * 2", adopt=True)
    db.sql("CREATE MATERIALIZED VIEW v AS SELECT n, n AS m FROM t")
    with pytest.raises(fragmenta.InvalidInputError, match="read-only"):
        db.table("v").add_computed_column("m", "n * 2", adopt=True)


def test_text_is_embedded_by_the_columns_own_version_and_results_are_reranked(db):
    def version(number, scale):
        vector = pa.list_(pa.float32(), 1)
        return fragmenta.Function(
            "e", lambda rows: [[scale * len(text)] for text in rows["s"].to_pylist()], vector, number
        )

    table = db.create_table("t", {"s": ["a", "bb", "ccc", "dddd"]})
    table.add_computed_column("v", version(1, 1), "s")
    table.refresh_column("v")
    db.register_function(version(2, 100))
    table.rename_column("s", "text")
    assert table.search_vector("v", "xx", 1, columns="text").to_pylist() == [{"text": "bb"}]
    assert db.sql("SELECT text FROM vector_search('t', 'v', ?, 1)", ["xxx"]).to_pylist() == [{"text": "ccc"}]
    with pytest.raises(fragmenta.InvalidInputError, match="no function computes it"):
        table.search_vector("text", "xx")

    def longest(query, candidates):
        assert (query, len(candidates)) == ("x", 3)
        return [len(text) for text in candidates["text"].to_pylist()]

    found = table.search_vector(
        "v", "x", 2, offset=1, columns=["_rowid", "_score"], rerank=longest, rerank_candidates=3
    )
    assert found.to_pylist() == [{"_rowid": 1, "_score": 2}, {"_rowid": 0, "_score": 1}]
    for scores, cause in [([1], "1 scores for 4"), ([float("nan")] * 4, "finite")]:
        with pytest.raises(fragmenta.InvalidInputError, match=cause):
            table.search_vector("v", "x", rerank=lambda *_, scores=scores: scores)
    assert len(table.search_text("text", "nothing", rerank=longest)) == 0
