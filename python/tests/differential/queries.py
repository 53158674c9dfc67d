"""Random queries. Each gives the same rows however it is planned, though maybe in another order."""

from .dialects import join, sql
from .expressions import PARTNERS, Expressions, columns_of

JOINS = ["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]


def named(values):
    return join(sql("{} AS c{}", value, number) for number, value in enumerate(values))


def some_values(of):
    return [of.value(of.kind()) for _ in range(of.random.randint(1, 3))]


def where(of):
    return sql(" WHERE {}", of.condition()) if of.random.random() < 0.7 else sql("")


def sort_key(of, value):
    return sql("{} {} NULLS {}", value, of.random.choice(["ASC", "DESC"]), of.random.choice(["FIRST", "LAST"]))


def aggregate(of):
    kind = of.flat_kind()
    value = of.value(kind, 1)
    return of.pick(
        lambda: sql("count(*)"),
        lambda: sql("count({}{})", of.random.choice(["", "DISTINCT "]), value),
        lambda: sql("{}({})", of.random.choice(["min", "max"]), value),
        lambda: sql(
            "sum({}{})", of.random.choice(["", "DISTINCT "]), of.value(of.random.choice(["int", "decimal"]), 1)
        ),
        lambda: sql("{}({})", of.random.choice(["sum", "avg"]), of.column(of.random.choice(["double", "int"]))),
        lambda: sql("sum({}) FILTER (WHERE {})", of.column("int"), of.condition(0)),
    )


def filtered(random):
    of = Expressions(random, columns_of("t"))
    return sql("SELECT id, {} FROM t WHERE {}", named(some_values(of)), of.condition())


def grouped(random):
    table = random.choice("ttu")
    of = Expressions(random, columns_of(table))
    keys = [of.column(of.flat_kind()) if random.random() < 0.5 else of.value(of.flat_kind(), 1)]
    keys = keys[: random.choice([0, 1, 1])]
    values = named(keys + [aggregate(of) for _ in range(random.randint(1, 3))])
    groups = random.choice([" GROUP BY 1", " GROUP BY 1", " GROUP BY ROLLUP (1)"]) if keys else ""
    having = random.choice(["", "", " HAVING count(*) > 1"])
    return sql("SELECT {} FROM {}{}{}{}", values, table, where(of), groups, having)


def joined(random):
    left, right = Expressions(random, columns_of("t", "t")), Expressions(random, columns_of("u", "u"))
    of, kind = Expressions(random, left.columns + right.columns), right.flat_kind()
    condition = sql("{} = {}", left.value(random.choice(PARTNERS.get(kind, [kind])), 1), right.value(kind, 1))
    if random.random() < 0.4:
        condition = sql(random.choice(["{} AND {}", "{} AND {}", "{} OR {}"]), condition, of.condition(0))
    values = named([sql("t.id"), sql("u.id"), *some_values(of)])
    return sql("SELECT {} FROM t {} u ON {}{}", values, random.choice(JOINS), condition, where(of))


def layered(random):
    """Filters and joins above a subquery, which an optimizer pushes into it."""
    inner, kinds = Expressions(random, columns_of("t")), [random.choice(["int", "double", "text", "instant"]), "int"]
    first = inner.value(kinds[0], 1)
    subquery = inner.pick(
        lambda: sql("SELECT {}, 1 AS c1 FROM t{}", named([first]), where(inner)),
        lambda: sql("SELECT DISTINCT {} FROM t{}", named([first, inner.value("int", 1)]), where(inner)),
        lambda: sql("SELECT {}, count(*) AS c1 FROM t{} GROUP BY 1", named([first]), where(inner)),
        lambda: sql("SELECT {}, row_number() OVER (PARTITION BY s ORDER BY id)::INT AS c1 FROM t", named([first])),
        lambda: sql("SELECT {}, i AS c1 FROM t ORDER BY id LIMIT 5", named([first])),
        lambda: sql("SELECT {}, i AS c1 FROM t UNION ALL SELECT NULL, m FROM u", named([first])),
    )
    outer = Expressions(random, [("x.c0", kinds[0]), ("x.c1", "int"), ("u.m", "int"), ("u.s", "text")])
    template = "WITH x AS ({}) SELECT u.id, x.c0, x.c1 FROM u {} x ON u.i = x.c1{}"
    return sql(template, subquery, random.choice(JOINS), where(outer))


def merged(random):
    """USING and NATURAL, in chains."""
    keys = random.sample(["i", "s", "g"], random.randint(1, 2))
    tables = [
        f"(SELECT id AS {alias}_id, {', '.join(random.sample(keys, len(keys)))} FROM {table}) {alias}"
        for table, alias in random.sample([("t", "x"), ("u", "b"), ("u", "z")], random.choice([2, 2, 3]))
    ]
    clause = tables[0]
    for table in tables[1:]:
        kind = random.choice(JOINS)
        # The order of NATURAL's keys is the left side's, which the engines track differently along a chain.
        is_natural = len(keys) == 1 and random.random() < 0.3
        clause += f" NATURAL {kind} {table}" if is_natural else f" {kind} {table} USING ({', '.join(keys)})"
    aliases = [table[-1] for table in tables]
    kinds = dict(columns_of("t"))
    of = Expressions(random, [(f"{alias}{key}", kinds[key]) for key in keys for alias in ["", "", f"{aliases[1]}."]])
    # DuckDB's * leaves a merged column where it is in the first table, so its text lists the columns.
    listed = ", ".join(keys + [f"{alias}_id" for alias in aliases])
    return of.pick(
        lambda: sql("SELECT * FROM {0}{1}", clause, where(of), listed, duck="SELECT {2} FROM {0}{1}"),
        lambda: sql("SELECT {}, {} FROM {}{}", f"{aliases[0]}_id", named(some_values(of)), clause, where(of)),
        lambda: sql("SELECT {0} AS c0, count(*) AS c1 FROM {1}{2} GROUP BY {0}", keys[0], clause, where(of)),
    )


def combined(random):
    """Set operations."""
    left, right = Expressions(random, columns_of("t")), Expressions(random, columns_of("u"))
    kind = right.flat_kind()
    operation = random.choice(["UNION", "EXCEPT", "INTERSECT"]) + random.choice(["", " ALL"])
    # Only a union has a result of the common type in both engines.
    other = random.choice(PARTNERS.get(kind, [kind])) if operation.startswith("UNION") else kind
    sides = named([left.value(other, 1)]), where(left), operation, named([right.value(kind, 1)]), where(right)
    return sql("SELECT {} FROM t{} {} SELECT {} FROM u{}", *sides)


def nested(random):
    """Subqueries."""
    outer, inner = Expressions(random, columns_of("t", "t")), Expressions(random, columns_of("u", "u"))
    kind, negation = inner.flat_kind(), random.choice(["", "NOT "])
    value, column = outer.value(random.choice(PARTNERS.get(kind, [kind])), 1), inner.column(kind)
    key = random.choice(["i", "s", "g"])
    link = sql("u.{0} = t.{0} AND {1}", key, inner.condition(0))
    having = random.choice(["", "", " HAVING count(*) < 2", " HAVING count(*) > 0"])
    test = outer.pick(
        lambda: sql("{} {}IN (SELECT {} FROM u{})", value, negation, column, where(inner)),
        lambda: sql("{}EXISTS (SELECT 1 FROM u WHERE {})", negation, link),
        lambda: sql(
            "{} {} (SELECT {} FROM u{})", value, random.choice(["> ANY", "<= ALL", "<> ALL"]), column, where(inner)
        ),
        lambda: sql("{} < (SELECT max({}) FROM u WHERE {})", value, column, link),
        lambda: sql("{} {}IN (SELECT {} FROM u WHERE {})", value, negation, column, link),
        lambda: sql("t.i {}IN (SELECT count(*) FROM u WHERE {}{})", negation, link, having),
        lambda: sql("{}EXISTS (SELECT max({}) FROM u WHERE {}{})", negation, column, link, having),
        lambda: sql("t.i > (SELECT coalesce(sum(u.m), 0) + count(*) FROM u WHERE {}{})", link, having),
        lambda: sql("{}EXISTS (SELECT 1 FROM u WHERE u.m < t.i AND {})", negation, inner.condition(0)),
    )
    return outer.pick(
        lambda: sql("SELECT id FROM t WHERE {}", test),
        lambda: sql("SELECT id, ({}) AS c0 FROM t", test),
        lambda: sql("SELECT id FROM t WHERE {} OR {}", test, outer.condition(0)),
        lambda: sql("SELECT id, (SELECT {} FROM u WHERE u.id = t.i) AS c0 FROM t", column),
        lambda: sql("SELECT id, (SELECT count(*) FROM u WHERE {}) AS c0 FROM t", link),
        lambda: sql("SELECT id, (SELECT {} FROM u WHERE {} ORDER BY u.id DESC LIMIT 1) AS c0 FROM t", column, link),
    )


def ranked(random):
    """Queries whose result depends on a sort order."""
    of = Expressions(random, columns_of("t"))
    key, group = sort_key(of, of.value(of.flat_kind(), 1)), of.value(of.flat_kind(), 1)
    total = sql("{}({})", random.choice(["sum", "min", "max", "count"]), of.column(random.choice(["int", "double"])))
    return of.pick(
        lambda: sql("SELECT id FROM t{} ORDER BY {}, id LIMIT {}", where(of), key, random.randint(1, 6)),
        lambda: sql("SELECT id, rank() OVER (PARTITION BY {} ORDER BY {}) AS c0 FROM t", group, key),
        lambda: sql("SELECT id, {} OVER (ORDER BY {}, id ROWS 2 PRECEDING) AS c0 FROM t", total, key),
        lambda: sql("SELECT id, {} OVER (PARTITION BY {} ORDER BY {}) AS c0 FROM t", total, group, key),
        lambda: sql("SELECT id, lag({}) OVER (ORDER BY {}, id) AS c0 FROM t", group, key),
        lambda: sql("SELECT DISTINCT ON (1) {} AS c0, id FROM t ORDER BY 1, {}, id", group, key),
        lambda: sql("SELECT array_agg(id ORDER BY {}, id) AS c0 FROM t", key),
    )


def unnested(random):
    of = Expressions(random, [*columns_of("t", "t"), ("n.x", "int")])
    clause = random.choice([", unnest(t.l) AS n(x)", " LEFT JOIN unnest(t.l) AS n(x) ON true"])
    return sql("SELECT id, x FROM t{}{}", clause, where(of))


def fallible(random):
    """A query that may overflow, on rows that its filter picks by their ids alone."""
    of, first = Expressions(random, columns_of("t")), random.randint(0, 6)
    # DuckDB's sum of integers has 128 bits.
    total = sql("sum({})", of.column("wide bigint"), duck="sum({})::BIGINT")
    return of.pick(
        lambda: sql("SELECT id, {} AS c0 FROM t WHERE id % 7 = {}", of.fallible(), first),
        lambda: sql("SELECT id, {} AS c0 FROM t WHERE id % 7 = {}", of.fallible(), first),
        lambda: sql("SELECT {} AS c0 FROM t WHERE id % 3 = {}", total, first % 3),
        lambda: sql("SELECT id % 2 AS c0, {} AS c1 FROM t WHERE id % 3 = {} GROUP BY 1", total, first % 3),
    )


def infallible(random):
    kinds = [
        filtered,
        filtered,
        filtered,
        grouped,
        grouped,
        joined,
        layered,
        merged,
        combined,
        nested,
        ranked,
        unnested,
    ]
    return random.choice(kinds)(random)
