"""Random scripts in the styles of SQLite's sqllogictest, and their comparison with SQLite.

`python sqlite_queries.py 20` runs 20 rounds of each style, and prints the records that differ.
"""

import math
import sqlite3
import sys
import tempfile
from collections import Counter
from random import Random

import fragmenta

COMPARISONS = ["=", "<>", "<", "<=", ">", ">="]


class Expressions:
    """Arithmetic and conditions over `leaves`, with many signs, NULLs and casts."""

    def __init__(self, random, leaves):
        self.random, self.leaves = random, leaves

    def number(self, depth=2):
        pick = self.random.choice
        if depth and self.random.random() < 0.6:
            inner = lambda: self.number(depth - 1)  # noqa: E731
            forms = [
                *[lambda: f"{inner()} {pick('+-*')} {inner()}"] * 8,
                lambda: f"{inner()} / {pick('+-')} {self.random.randint(1, 99)}",
                lambda: f"{pick('+-')} ( {inner()} )",
                lambda: f"CAST ( {inner()} AS INTEGER )",
                lambda: f"NULLIF ( {inner()}, {inner()} )",
                lambda: f"COALESCE ( {inner()}, {inner()}, {inner()} )",
                lambda: f"CASE {inner()} WHEN {inner()} THEN {pick(['NULL', inner()])} ELSE {inner()} END",
                lambda: f"CASE WHEN {self.condition(0)} THEN {pick(['NULL', inner()])} END",
            ]
            return pick(forms)()
        constants = [str(self.random.randint(0, 99))] * 6 + ["CAST ( NULL AS INTEGER )", "CAST ( NULL AS REAL )"]
        return pick(["", "", "+ ", "- ", "- - ", "+ - ", "- + "]) + pick(pick([self.leaves or constants, constants]))

    def condition(self, depth=1):
        pick = self.random.choice
        value = lambda: pick(["NULL", "( NULL )", *[self.number(depth)] * 5])  # noqa: E731
        negation = lambda: pick(["", "NOT "])  # noqa: E731
        forms = [
            lambda: f"{value()} {pick(COMPARISONS)} {value()}",
            lambda: f"{value()} IS {negation()}NULL",
            lambda: f"{value()} {negation()}BETWEEN {value()} AND {value()}",
            lambda: f"{value()} {negation()}IN ( {', '.join(self.number(depth) for _ in range(pick([1, 2, 5])))} )",
        ]
        return negation() + pick(forms)()


def small_tables(random, count):
    """Expressions, aggregates, groups and joins over three tables of three rows."""
    pick = random.choice
    for table in range(3):
        yield f"CREATE TABLE t{table}(c0 INTEGER, c1 INTEGER, c2 INTEGER)"
        for _ in range(3):
            yield f"INSERT INTO t{table} VALUES({','.join(str(random.randint(0, 99)) for _ in range(3))})"
    for _ in range(count):
        one, other = f"t{random.randrange(3)}", f"t{random.randrange(3)}"
        columns = [f"x.c{index}" for index in range(3)]
        on = Expressions(random, [*columns, "y.c1"]).condition()
        source = pick(
            [
                *[f"{one} {pick(['', 'AS '])}x"] * 6,
                f"{one} x, {other}",
                f"( {one} AS x CROSS JOIN {other} y )",
                f"{one} x {pick(['JOIN', 'LEFT JOIN', 'INNER JOIN', 'LEFT OUTER JOIN'])} {other} y ON {on}",
            ]
        )
        columns += ["c0", "c1", "c2"] * source.endswith("x")
        rows = Expressions(random, columns)
        calls = [
            f"{name} ( {pick(['', 'ALL ', 'DISTINCT '])}{rows.number(1)} )" for name in ("COUNT", "SUM", "MIN", "MAX")
        ]
        tail = f" FROM {source}" + pick(["", f" WHERE {rows.condition()}"])
        match random.randrange(5):
            case 0:
                leaves = [*calls, "COUNT ( * )"]
            case 1:
                leaves = random.choices(columns, k=pick([1, 2, 3]))
                having = Expressions(random, [f"x.{leaves[0][-2:]}", f"AVG ( {columns[0]} )"]).condition()
                tail += f" GROUP BY {', '.join(leaves)}" + pick(["", "", f" HAVING {having}"])
            case 2:
                leaves, tail = pick([[], ["COUNT ( * )", "MAX ( - 7 )", "SUM ( DISTINCT + 3 )"]]), ""
            case _:
                leaves = columns
        values = Expressions(random, leaves)
        items = [values.number() + pick(["", " AS c0", " c1", " AS c2"]) for _ in range(pick([1, 1, 2]))]
        if leaves is columns and random.random() < 0.2:
            items = ["*"]
        yield f"SELECT {pick(['', 'ALL ', 'DISTINCT '])}{', '.join(items)}{tail}"


def subqueries(random, count):
    """Correlated subqueries and `CASE` over one table that has NULLs."""
    pick = random.choice
    yield "CREATE TABLE t(a INTEGER, b INTEGER, c INTEGER, d INTEGER)"
    for row in range(20):
        values = [pick(["NULL", *[str(100 + 4 * row + random.randrange(6))] * 7]) for _ in range(4)]
        yield f"INSERT INTO t({','.join(random.sample('abcd', 4))}) VALUES({','.join(values)})"

    def link():
        return pick([" AND ", " OR "]).join(
            f"x.{pick('abcd')}{pick(COMPARISONS)}t.{pick('abcd')}" for _ in range(pick([1, 1, 2]))
        )

    def value():
        a, b, c = random.sample("abcd", 3)
        return pick(
            [
                f"{a}+{b}*2-{c}",
                f"abs({a}-{b})/3",
                f"(SELECT {pick(['count(*)', 'count(*)', f'max(x.{a})', f'sum({b})'])} FROM t AS x WHERE {link()})",
                f"CASE WHEN {a}>(SELECT avg({a}) FROM t) THEN {b}*2 ELSE {c} END",
                f"CASE {a}+1 WHEN {b} THEN 1 WHEN {c} THEN 2 ELSE 3 END",
            ]
        )

    def test():
        a, b = random.sample("abcd", 2)
        return pick(
            [
                f"{a}>{b}",
                f"{a} NOT BETWEEN 110 AND {b}",
                f"coalesce({a},{b})<>0",
                f"{pick(['', 'NOT '])}EXISTS(SELECT 1 FROM t AS x WHERE {link()})",
                f"{value()}>3",
            ]
        )

    for _ in range(count):
        where = pick([" AND ", " OR "]).join(test() for _ in range(pick([0, 1, 2, 3])))
        values = ", ".join(value() for _ in range(pick([1, 2, 4])))
        yield f"SELECT {values} FROM t{where and ' WHERE ' + where} ORDER BY 1"


def indexed_tables(random, count):
    """The same filters, views and deletes on copies of a table that differ in their keys and indexes."""
    pick = random.choice
    numbers = {name: random.sample(range(100), 20) for name in "abcd"}
    indexes = [
        [],
        ["INDEX i1 ON t1 (a)", "INDEX i2 ON t1 (b)"],
        ["UNIQUE INDEX i3 ON t2 (b DESC, c)", "INDEX i4 ON t2 (d, a DESC)"],
    ]
    for table, wanted in enumerate(indexes):
        yield f"CREATE TABLE t{table}(pk INTEGER PRIMARY KEY, a INTEGER, b FLOAT, s TEXT, c INTEGER, d FLOAT)"
        yield from (f"CREATE {index}" for index in wanted)
    for row, (a, b, c, d) in enumerate(zip(*numbers.values(), strict=True)):
        yield f"INSERT INTO t0 VALUES({row},{a},{b}.{c:02},'s{a}',{c},{d}.{a:02})"
    yield from (f"INSERT INTO t{table} SELECT * FROM t0" for table in (1, 2))

    def test(depth):
        column = pick("abcd")
        value = lambda: f"{pick(numbers[column])}" + f".{pick(numbers['c']):02}" * (column in "bd")  # noqa: E731
        if depth and random.random() < 0.7:
            return pick(["({})", "{}"]).format(f"{test(depth - 1)} {pick(['AND', 'OR'])} {test(depth - 1)}")
        forms = [
            *[lambda: f"{column} {pick(COMPARISONS)} {value()}"] * 3,
            lambda: f"{value()} {pick(COMPARISONS)} {column}",
            lambda: f"{column} IS NULL",
            lambda: f"({column} BETWEEN {value()} AND {value()})",
            lambda: f"{column} IN ({','.join(value() for _ in range(pick([1, 3, 6])))})",
            lambda: f"{pick('ac')} IN (SELECT {pick('ac')} FROM @ WHERE {test(max(depth - 1, 0))})",
        ]
        return pick(forms)()

    for _ in range(count // 4):
        where = test(pick([1, 2, 4]))
        script = pick(
            [
                *[[f"SELECT pk FROM @ WHERE {where}{pick(['', ' ORDER BY 1 DESC'])}"]] * 8,
                [f"SELECT + s, - a FROM @ WHERE {Expressions(random, ['a', 'c']).condition()}"],
                [f"DELETE FROM @ WHERE pk > 15 AND ({where})", "SELECT pk, a, s FROM @"],
                [
                    "DROP VIEW IF EXISTS v",
                    f"CREATE VIEW v AS SELECT pk, a FROM @ WHERE NOT ({where})",
                    f"SELECT pk, a FROM v {pick(['UNION', 'UNION ALL'])} SELECT pk, a FROM @ WHERE {where}",
                    "DROP VIEW v",
                ],
            ]
        )
        yield from (text.replace("@", f"t{table}") for table in range(3) for text in script)


def many_tables(random, count):
    """Long joins with their conditions in any order, and chains of set operations."""
    pick = random.choice
    tables = range(24)
    for table in tables:
        yield f"CREATE TABLE t{table}(a{table} INTEGER PRIMARY KEY, b{table} INTEGER, x{table} VARCHAR(30))"
        rows = (f"({a},{b},'row {a} of {table}')" for a, b in enumerate(random.sample(range(10), 10)))
        yield f"INSERT INTO t{table} VALUES {','.join(rows)}"
    for _ in range(count // 8):
        chosen = random.sample(tables, pick([2, 4, 8, 24]))
        links = [f"a{one}=b{other}" for one, other in zip(chosen, chosen[1:], strict=False)]
        links.append(f"a{pick(chosen)}={random.randrange(10)}")
        random.shuffle(links), random.shuffle(chosen)
        names = lambda letter: ",".join(f"{letter}{table}" for table in chosen)  # noqa: B023, E731
        yield f"SELECT {names('x')} FROM {names('t')} WHERE {' AND '.join(links)}"
        # SQLite's set operations have equal precedence, so INTERSECT comes first.
        operations = ["", pick(["INTERSECT", "UNION"]), *random.choices(["UNION", "UNION ALL", "EXCEPT"], k=3)]
        yield " ".join(
            f"{operation} SELECT b{table} FROM t{table} WHERE NOT (a{table} in (1,{pick(range(9))}) OR 4=b{table})"
            for operation, table in zip(operations, chosen, strict=False)
        ).strip()


STYLES = [small_tables, subqueries, indexed_tables, many_tables]


def in_order(rows):
    return sorted(rows, key=lambda row: [(value is None, 0 if value is None else value) for value in row])


def is_same(ours, theirs):
    def is_close(one, other):
        return one == other or (isinstance(one, float) and other is not None and math.isclose(one, other, rel_tol=1e-6))

    pairs = zip(in_order(ours), in_order(theirs), strict=True)
    return len(ours) == len(theirs) and all(all(map(is_close, *pair)) for pair in pairs)


def compare(style, seed, count):
    """Returns how many records passed, failed with an error or were wrong, and a report on each of the latter."""
    counts, reports, peer = Counter(), [], sqlite3.connect(":memory:")
    with tempfile.TemporaryDirectory() as folder:
        db = fragmenta.connect(folder)
        for text in style(Random(seed), count):
            expected = peer.execute(text).fetchall()
            try:
                result = db.sql(text)
                columns = result.to_arrow().columns if text.startswith("SELECT") else []
                rows = list(zip(*(column.to_pylist() for column in columns), strict=True))
                outcome, detail = "passed" if is_same(rows, expected) else "wrong", f"{rows} for {expected}"
            except fragmenta.FragmentaError as error:
                outcome, detail = "failed", error
            counts[outcome] += 1
            reports += [f"{outcome}: {text}\n  {detail}"] * (outcome != "passed")
    return counts, reports


if __name__ == "__main__":
    for style in STYLES:
        totals = Counter()
        for seed in range(int(sys.argv[1])):
            counts, reports = compare(style, seed, 500)
            totals += counts
            print(*reports, sep="\n", end="\n" * bool(reports))
        print(style.__name__, dict(totals), flush=True)
