"""Nested and long statements give DuckDB's answers. At their size, a cost that doubled per level would never end."""

import itertools
import os
import random
import subprocess
import sys

import duckdb
import pyarrow as pa
import pytest

import fragmenta


def nest(template, levels, innermost):
    for level in range(levels):
        innermost = template.replace("#", str(level)).replace("@", innermost)
    return innermost


@pytest.fixture
def duck(db):
    draw = random.Random(5)

    def column(values):
        return [draw.choice([*values, None]) for _ in range(600)]

    rows = pa.table({"id": range(600), "a": column(range(30)), "s": column("pqrs"), "f": column([0.0, -0.0, 1.5, 2.0])})
    db.create_table("t", rows)
    with duckdb.connect() as judge:
        judge.register("given", rows).execute("CREATE TABLE t AS FROM given")
        yield judge


def agree(db, duck, query, equivalent=None):
    assert [tuple(row.values()) for row in db.sql(query).to_pylist()] == duck.sql(equivalent or query).fetchall()


def stepwise(duck, template, levels):
    """Makes DuckDB's table `steps`, whose `v` is the nested expression. DuckDB computes one level at a time."""
    duck.execute("CREATE TABLE steps AS SELECT *, a AS v FROM t")
    for level in range(levels):
        duck.execute(f"UPDATE steps SET v = {nest(template.replace('#', str(level)), 1, 'v')}")


CHOICES = [
    "coalesce(nullif(@, #), id % 7)",
    "coalesce(nullif(a, #), 1 + @)",
    "coalesce(@, CASE WHEN id % 40 = # THEN 100 % (id % 40 - # + 1) END)",
    "CASE WHEN @ > # THEN a ELSE id % 31 END",
    "CASE WHEN a <> # THEN abs(@) END",
    "CASE a WHEN # THEN id WHEN NULL THEN 0 ELSE abs(@) END",
    "CASE WHEN a <> # THEN id % (a - #) ELSE abs(@) END",
]


@pytest.mark.parametrize("template", CHOICES)
def test_nested_choices(db, duck, template):
    expression = nest(template, 22, "a")
    stepwise(duck, template, 22)
    agree(db, duck, f"SELECT {expression} FROM t ORDER BY id", "SELECT v FROM steps ORDER BY id")

    table = db.table("t")
    wanted = [row for (row,) in duck.sql("SELECT id FROM steps WHERE v < 9 ORDER BY id").fetchall()]
    db.sql(f"ALTER TABLE t ADD COLUMN c BIGINT GENERATED ALWAYS AS ({expression})")
    agree(db, duck, "SELECT c FROM t ORDER BY id", "SELECT v FROM steps ORDER BY id")
    assert table.scan(filter=f"{expression} < 9").to_arrow()["id"].to_pylist() == wanted
    db.sql(f"CREATE INDEX by_value ON t (({expression}))")
    assert "by_value" in table.scan(filter=f"{expression} < 9").explain()
    assert table.scan(filter=f"{expression} < 9").to_arrow()["id"].to_pylist() == wanted


def test_a_deep_choice_keeps_its_name_its_subqueries_and_its_view(db, duck):
    deep = nest("CASE WHEN a = # THEN 1.5 ELSE @ END", 6, "(SELECT max(u.id) FROM t AS u WHERE u.a = t.a)")
    agree(db, duck, f"SELECT CAST({deep} AS DOUBLE) FROM t ORDER BY id")
    [name] = db.sql(f"SELECT {nest('CASE WHEN a = # THEN id ELSE @ END', 6, 'a')} FROM t").schema.names
    assert name == nest("CASE WHEN t.a = Int64(#) THEN t.id ELSE @ END", 6, "t.a")

    key = nest("coalesce(nullif(@, 'p'), nullif(CAST(id % (# + 2) AS TEXT), '1'))", 6, "s")
    query = f"SELECT {key} AS k, count(*) AS n FROM t GROUP BY 1"
    db.sql(f"CREATE MATERIALIZED VIEW v AS {query}")
    for connection in (db, duck):
        connection.sql("DELETE FROM t WHERE id % 50 = 0")
    db.sql("REFRESH MATERIALIZED VIEW v")
    agree(db, duck, "SELECT * FROM v ORDER BY k NULLS LAST", f"{query} ORDER BY k NULLS LAST")


@pytest.mark.parametrize(
    "step",
    [
        "SELECT x.id, y.a FROM @ AS x JOIN @ AS y ON x.id = y.id",
        "SELECT id, a FROM @ UNION SELECT id, a FROM @",
        "SELECT id, a FROM t WHERE id IN (SELECT id FROM @)",
    ],
)
def test_with_queries_that_build_on_each_other(db, duck, step):
    steps = ", ".join(f"c{n + 1} AS ({step.replace('@', f'c{n}')})" for n in range(40))
    query = f"WITH c0 AS (SELECT id, a FROM t), {steps} SELECT sum(a), count(*) FROM c40"
    agree(db, duck, query, "SELECT sum(a), count(*) FROM t")


def test_a_filter_above_columns_that_build_on_each_other(db, duck):
    steps = ", ".join(f"c{n + 1} AS (SELECT id, a + a - a AS a FROM c{n})" for n in range(40))
    query = f"WITH c0 AS (SELECT id, a FROM t), {steps} SELECT count(*) FROM c40 WHERE a > 9 AND id < 300"
    agree(db, duck, query, "SELECT count(*) FROM t WHERE a > 9 AND id < 300")
    top = f"WITH c0 AS (SELECT id, a FROM t), {steps} SELECT id FROM c40 ORDER BY a NULLS LAST, id LIMIT 3"
    agree(db, duck, top, "SELECT id FROM t ORDER BY a NULLS LAST, id LIMIT 3")
    db.sql("CREATE INDEX by_id ON t (id)")
    assert "by_id" in str(db.sql(f"EXPLAIN {query}").to_pylist())


def test_a_filter_on_a_field_of_structs_that_build_on_each_other(db, duck):
    step = "SELECT named_struct('x', s['x'] + s['x'] - s['x']) AS s"
    steps = ", ".join(f"c{n + 1} AS ({step} FROM c{n})" for n in range(30))
    query = f"WITH c0 AS (SELECT named_struct('x', a) AS s FROM t), {steps} SELECT count(*) FROM c30 WHERE s['x'] > 9"
    agree(db, duck, query, "SELECT count(*) FROM t WHERE a > 9")


LARGE = " + ".join(["a - a"] * 40) + " + a"


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT id FROM t WHERE id IN (SELECT {LARGE} FROM t) ORDER BY id",
        f"SELECT id FROM t WHERE id NOT IN (SELECT DISTINCT {LARGE} FROM t WHERE a > 3) ORDER BY id",
        f"SELECT id FROM t WHERE id < ALL (SELECT {LARGE} FROM t WHERE a > 3) ORDER BY id",
        f"SELECT (SELECT max(z) FROM (SELECT id, {LARGE} AS z FROM t) AS u WHERE u.id = t.id) FROM t ORDER BY id",
        f"SELECT id FROM t WHERE EXISTS (SELECT {LARGE} FROM t AS u WHERE u.a = t.id) ORDER BY id",
        f"SELECT * FROM (SELECT {LARGE} AS k, count(*) AS n FROM t GROUP BY 1) WHERE k > 5 AND n > 9 ORDER BY k",
        f"SELECT {LARGE} AS k, count(*) FROM t GROUP BY ROLLUP (k) ORDER BY k NULLS LAST, 2",
        f"SELECT DISTINCT {LARGE} AS k FROM t UNION SELECT id FROM t ORDER BY k NULLS LAST LIMIT 40 OFFSET 3",
        f"WITH RECURSIVE r AS (SELECT 1 AS a UNION ALL SELECT {LARGE} + 1 FROM r WHERE a < 5) FROM r ORDER BY a",
    ],
    ids=itertools.count(),
)
def test_a_large_computed_column_under_each_operator(db, duck, query):
    agree(db, duck, query)


def tuples(seed, with_nulls):
    draw = random.Random(seed)
    columns = [[*map(str, range(40))], ["'p'", "'q'", "'z'"], ["0.0", "1.5", "2", "-7"]]
    drawn = [[draw.choice(values) for values in columns] for _ in range(60)]
    for row in drawn[:4] if with_nulls else []:
        row[draw.randrange(3)] = "NULL"
    return drawn


@pytest.mark.parametrize("with_nulls", [False, True])
@pytest.mark.parametrize("index", [None, "a", "s, a"])
def test_long_lists_of_tuples(db, duck, index, with_nulls):
    if index:
        db.sql(f"CREATE INDEX i ON t ({index})")
    drawn = [*tuples(1, with_nulls), ["id", "s", "2"]]
    listed = ", ".join(f"({', '.join(row)})" for row in drawn)
    # DuckDB compares tuples as structs, in which NULL equals NULL, so it is given the standard's definition.
    spelled = " OR ".join(f"(a = {a} AND s = {s} AND f = {f})" for a, s, f in drawn)
    agree(db, duck, f"SELECT (a, s, f) IN ({listed}) FROM t ORDER BY id", f"SELECT {spelled} FROM t ORDER BY id")
    for ours, theirs in [(f"(a, s, f) IN ({listed})", spelled), (f"(a, s, f) NOT IN ({listed})", f"NOT ({spelled})")]:
        wanted = [row for (row,) in duck.sql(f"SELECT id FROM t WHERE {theirs} ORDER BY id").fetchall()]
        assert sorted(db.table("t").scan(filter=ours).to_arrow()["id"].to_pylist()) == wanted
        db.sql(f"UPDATE t SET f = f + 2 WHERE {ours} AND id % 2 = 0; DELETE FROM t WHERE {ours} AND id % 3 = 0")
        duck.sql(
            f"UPDATE t SET f = f + 2 WHERE ({theirs}) AND id % 2 = 0; DELETE FROM t WHERE ({theirs}) AND id % 3 = 0"
        )
        agree(db, duck, "SELECT * FROM t ORDER BY id")


def test_the_plan_of_a_list_of_tuples_is_small_and_uses_an_index(db, duck):
    db.sql("CREATE INDEX by_id ON t (id)")
    pairs = [(n % 700, n % 31) for n in range(0, 6000, 7)]
    spelled = " OR ".join(f"(id = {row} AND a = {a})" for row, a in pairs)
    for condition in (f"(id, a) IN ({', '.join(map(str, pairs))})", spelled):
        agree(db, duck, f"SELECT id FROM t WHERE {condition} ORDER BY id")
        plan = str(db.sql(f"EXPLAIN SELECT id FROM t WHERE {condition}").to_pylist())
        assert "by_id" in plan
        assert len(plan) < 2000


def test_long_tuples_and_unions(db, duck):
    for operator in ("<", "<=", ">", ">=", "=", "<>"):
        spelled = {"=": "a = 9 AND s = 'q' AND id = 300", "<>": "a <> 9 OR s <> 'q' OR id <> 300"}.get(
            operator, f"a {operator[0]} 9 OR a = 9 AND (s {operator[0]} 'q' OR s = 'q' AND id {operator} 300)"
        )
        padding = ", ".join(["1"] * 100)
        compared = f"(a, {padding}, s, id) {operator} (9, {padding}, 'q', 300)"
        agree(db, duck, f"SELECT {compared} FROM t ORDER BY id", f"SELECT {spelled} FROM t ORDER BY id")
    for union in (" UNION ", " UNION ALL "):
        chain = union.join(f"SELECT {n % 70} AS c{n}" for n in range(100))
        agree(db, duck, f"SELECT count(*), sum(c0) FROM (SELECT 3 AS c0 EXCEPT SELECT 4 {union} {chain})")


def test_views_that_double_are_refused(db, duck):
    db.sql("CREATE VIEW v0 AS " + " UNION ALL ".join(["SELECT a FROM t"] * 100))
    with pytest.raises(fragmenta.InvalidInputError, match="4000 reads of tables"):
        db.sql(" UNION ALL ".join(["SELECT a FROM v0"] * 41))


def test_ctrl_c_is_heard_while_planning(tmp_path):
    joins = " ".join(f"JOIN range(2) AS r{n} ON r{n}.value = r.value" for n in range(250))
    slow = " UNION ALL ".join([f"SELECT 1 FROM range(2) AS r {joins}"] * 7)
    # The planner must still be using the processor after the call has returned.
    program = """if True:
        import os, signal, sys, threading, time, fragmenta
        db = fragmenta.connect(sys.argv[1])

        def becomes_busy(seconds):
            goal = time.process_time() + seconds
            deadline = time.monotonic() + 30
            while time.process_time() < goal and time.monotonic() < deadline:
                time.sleep(0.1)
            return time.process_time() >= goal

        threading.Thread(target=lambda: becomes_busy(0.3) and signal.raise_signal(signal.SIGINT)).start()
        try:
            db.sql(sys.stdin.read())
        except KeyboardInterrupt:
            os._exit(7 if becomes_busy(0.1) else 8)
    """
    assert subprocess.run([sys.executable, "-c", program, tmp_path], input=slow, text=True).returncode == 7


@pytest.mark.parametrize(("name", "row"), [("a.jsonl", '{"a": [@1]}\n'), ("a.csv", 'a\n"[@1]"\n')])
def test_a_long_row_is_imported_in_a_few_times_its_size(db, tmp_path, name, row):
    # Start the command from a small new process, because a child inherits its parent's peak memory.
    measure = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); print(r.getrusage(-1)[2])"

    def peak_bytes(items):
        (tmp_path / name).write_text(row.replace("@", "1," * (items - 1)))
        command = [os.environ["FRAGMENTA"], "import", tmp_path / "db", "t", tmp_path / name]
        return int(subprocess.check_output([sys.executable, "-c", measure, *command]).split()[-1]) << 10

    db.sql("CREATE TABLE t (a BIGINT[])")
    assert peak_bytes(1_000_000) - peak_bytes(1) < 64 * 1_000_000
    assert db.sql("SELECT sum(array_length(a)) AS n FROM t").to_pylist() == [{"n": 1_000_001}]
