"""Random joins of tables that are large enough to be reordered and to get hints, against DuckDB."""

from random import Random

import duckdb
import pyarrow as pa
import pytest

SIZES = {"a": 70_000, "b": 9_000, "c": 300, "d": 12}
KEYS = ["k", "wide", "word", "far"]


def table(random, rows):
    def column(value):
        return [None if random.random() < 0.05 else value(random.randrange(2 * rows) - 5) for _ in range(rows)]

    return pa.table(
        {
            "k": pa.array(column(int), pa.int32()),
            "wide": column(int),
            "word": column(lambda number: f"w{number}"),
            "far": column(lambda number: number * 10**11),
            "v": [random.randrange(100) for _ in range(rows)],
        }
    )


def source(random, name):
    return random.choice(
        [
            *[name] * 4,
            f"(SELECT * FROM {name} WHERE v < {random.choice([0, 2, 50])})",
            f"(SELECT * FROM {name} WHERE word LIKE 'w%1%2' OR k < 9)",
            f"(SELECT k, wide, word, far, max(v) AS v FROM {name} GROUP BY k, wide, word, far)",
            f"(SELECT * FROM {name} UNION ALL SELECT * FROM d)",
            f"(SELECT * FROM {name} ORDER BY v, wide DESC NULLS LAST, k NULLS LAST, word, far LIMIT 40)",
            f"(SELECT k, wide, word, far, count(*) OVER (PARTITION BY v) AS v FROM {name})",
        ]
    )


def link(random, one, other):
    key = random.choice(KEYS)
    partner = random.choice(["k", "wide"]) if key in ("k", "wide") else key
    return f"{one}.{key} = {other}.{partner}" + random.choice(["", "", "", f" AND {one}.v <= {other}.v"])


def query(random):
    names = random.choices(list(SIZES), k=random.choice([2, 3, 4]))
    text = f"{source(random, names[0])} t0"
    for number, name in enumerate(names[1:], 1):
        kind = random.choice(["", "", "", "LEFT", "RIGHT", "FULL"])
        on = link(random, f"t{random.randrange(number)}", f"t{number}")
        text += f" {kind} JOIN {source(random, name)} t{number} ON {on}"
    inner, key = source(random, random.choice(list(SIZES))), random.choice(KEYS)
    where = random.choice(
        [
            "true",
            f"{random.choice(['', 'NOT'])} EXISTS (SELECT 1 FROM {inner} s WHERE {link(random, 's', 't0')})",
            f"t1.{key} {random.choice(['', 'NOT'])} IN (SELECT {key} FROM {inner} s)",
            f"t0.v = 3 OR EXISTS (SELECT 1 FROM {inner} s WHERE s.{key} = t1.{key})",
        ]
    )
    totals = ", ".join(f"count(t{number}.k), sum(t{number}.v)" for number in range(len(names)))
    return f"SELECT count(*), {totals} FROM {text} WHERE {where}"


@pytest.mark.parametrize("seed", range(2))
def test_random_joins_give_the_answers_of_duckdb(db, seed):
    random, duck = Random(seed), duckdb.connect()
    for name, rows in SIZES.items():
        values = table(random, rows)
        duck.from_arrow(values).create(name)
        db.create_table(name, values, rows_per_fragment=40_000)
        db.sql(f"CREATE INDEX ON {name} USING {random.choice(['btree', 'bloomfilter'])} ({random.choice(KEYS)})")
        for engine in db, duck:
            engine.sql(f"UPDATE {name} SET k = v WHERE v = 7; DELETE FROM {name} WHERE v = 8")
    with_rows = 0
    for _ in range(60):
        text = query(random)
        [expected] = duck.sql(text).fetchall()
        assert tuple(column[0].as_py() for column in db.sql(text).to_arrow().columns) == expected, text
        with_rows += expected[0] > 0
    assert with_rows > 20
