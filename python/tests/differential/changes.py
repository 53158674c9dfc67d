"""Random changes. Each is a pair of the table's name and the statement."""

from .dialects import join, sql
from .expressions import Expressions, columns_of
from .tables import TABLES

# The kinds that are converted when they are written to a column of each kind.
SOURCES = {
    "int": ["int", "tiny"],
    "wide int": ["wide int", "decimal", "wide bigint"],
    "tiny": ["tiny", "int", "decimal"],
    "float": ["float", "double", "decimal"],
    "double": ["double", "float", "decimal"],
    "wide decimal": ["wide decimal", "decimal", "wide bigint"],
    "date": ["date", "instant"],
    "timestamp": ["timestamp", "date", "instant"],
    "instant": ["instant", "timestamp", "date"],
}


def update(random):
    table = random.choice("ttu")
    of = Expressions(random, columns_of(table))
    column, kind = random.choice(list(TABLES[table].items()))
    value = of.column(random.choice(SOURCES.get(kind, [kind])))
    if not value.ours.isidentifier():
        value = of.column(kind)
    return table, sql("UPDATE {} SET {} = {} WHERE id % 3 = {}", table, column, value, random.randrange(3))


def update_by_filter(random):
    of = Expressions(random, columns_of("t"))
    return "t", of.pick(
        lambda: sql("UPDATE t SET i = {}, b = {} WHERE {}", of.value("int"), of.condition(1), of.condition()),
        lambda: sql("UPDATE t SET k = k * h WHERE id % 7 = {}", random.randrange(7)),
        lambda: sql("UPDATE t SET i = (SELECT m FROM u WHERE u.id = t.i) WHERE {}", of.condition(0)),
        lambda: sql(
            "UPDATE t SET st.a = {} WHERE {}",
            of.value("int", 1),
            of.condition(1),
            duck="UPDATE t SET st = struct_pack(a := {}, b := st.b) WHERE {}",
        ),
    )


def delete(random):
    table = random.choice("tu")
    of = Expressions(random, columns_of(table))
    return table, sql("DELETE FROM {} WHERE {} AND id % 2 = {}", table, of.condition(), random.randrange(2))


def insert_query(random, first_id):
    of = Expressions(random, columns_of("t"))
    values = [of.value(kind, 1) for kind in ("decimal", "text", "float", "timestamp")]
    template = "INSERT INTO u (id, m, s, g, uz) SELECT {} + row_number() OVER (ORDER BY id), {} FROM t WHERE id < 3"
    return "u", sql(template, first_id - 1, join(values))


def merge(random):
    of = Expressions(random, [("u.m", "int"), ("u.s", "text"), ("x.i", "int"), ("x.d", "decimal")])
    return "u", sql(
        "MERGE INTO u USING (SELECT id, i, s, d FROM t WHERE id % 3 = {}) x ON u.id = x.id"
        " WHEN MATCHED AND {} THEN DELETE WHEN MATCHED THEN UPDATE SET m = {}, p = x.d"
        " WHEN NOT MATCHED THEN INSERT (id, i, s) VALUES (id, i, s)",
        random.randrange(3),
        of.condition(1),
        of.value("int", 1),
    )


def change(random):
    return random.choice([update, update, update_by_filter, update_by_filter, delete, merge])(random)
