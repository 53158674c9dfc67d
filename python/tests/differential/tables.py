"""The tables, their values and their indexes."""

from .dialects import Sql, join, sql

# Each kind of value: its type, and the literals of its values. Arithmetic on the "wide" kinds can overflow.
KINDS = {
    "int": ("INT", ["0", "1", "2", "3", "-1", "-7", "10", "99"]),
    "tiny": ("TINYINT", ["0", "1", "-1", "100", "127", "-128"]),
    "wide int": ("INT", ["0", "1", "-2", "46341", "150000", "2147483647", "-2147483648"]),
    "wide bigint": (
        "BIGINT",
        ["0", "1", "-3", "3037000500", "9007199254740993", "9223372036854775807", "-9223372036854775807"],
    ),
    "float": ("FLOAT", ["0.1", "72.3", "1.5", "-2.5", "0", "3", "'NaN'", "'-0.0'", "'inf'"]),
    "double": ("DOUBLE", ["0.1", "8574.04", "1.5", "-2.25", "0", "2", "1e30", "'NaN'", "'-0.0'", "'inf'", "'-inf'"]),
    "decimal": ("DECIMAL(10, 2)", ["0", "0.1", "1.5", "-2.25", "2", "2.5", "72.3", "8574.04"]),
    "wide decimal": (
        "DECIMAL(38, 4)",
        ["0", "1.5", "-0.0001", "12345678901234567.8901", "9000000000000000000000000000000000.5"],
    ),
    "text": ("STRING", ["''", "'a'", "'ab'", "'A_b'", "'a%b'", r"'a\b'", "'b!c'", "'é'", "'12'", "'it''s'"]),
    "bool": ("BOOLEAN", ["true", "false"]),
    "date": ("DATE", ["'1969-12-31'", "'2025-03-30'", "'2025-10-26'", "'2026-01-01'", "'9999-12-01'"]),
    "timestamp": (
        "TIMESTAMP(6)",
        [
            "'1969-12-31 23:59:59.5'",
            "'2025-03-30 00:00:00'",
            "'2025-10-26 02:30:00'",
            "'2026-01-01 00:00:00'",
            "'2026-01-01 00:30:00'",
            "'9999-12-01 23:59:59'",
        ],
    ),
    "instant": (
        "TIMESTAMPTZ(6)",
        [
            "'1970-01-01 00:00:00+00'",
            "'2025-03-29 23:00:00+00'",
            "'2025-10-26 00:30:00+00'",
            "'2025-12-31 23:30:00+00'",
            "'2026-01-01 00:00:00+09'",
            "'2026-01-01 00:00:00'",
        ],
    ),
    "struct": ("STRUCT<a INT, b STRING>", ["{'a': 1, 'b': 'a'}", "{'b': 'ab', 'a': 2}", "{'a': NULL, 'b': 'a'}"]),
    "list": ("INT[]", ["[]", "[1]", "[1, 2]", "[3, NULL]", "[2, 2, 10]"]),
}

# Both tables also have a unique `id`. The names that they share are the keys of USING and NATURAL.
TABLES = {
    "t": {
        "i": "int",
        "s": "text",
        "g": "double",
        "h": "tiny",
        "k": "wide int",
        "j": "wide bigint",
        "f": "float",
        "d": "decimal",
        "e": "wide decimal",
        "b": "bool",
        "dt": "date",
        "ts": "timestamp",
        "tz": "instant",
        "st": "struct",
        "l": "list",
    },
    "u": {
        "m": "int",
        "i": "int",
        "s": "text",
        "g": "double",
        "p": "decimal",
        "w": "wide bigint",
        "ud": "date",
        "uz": "instant",
    },
}

EXPRESSION_KEYS = ["(i + 1)", "lower(s)", "(g * 2)", "st.a", "CAST(tz AS DATE)"]


def type_of(kind):
    name = KINDS[kind][0]
    return Sql(name, name.removesuffix("(6)").replace("<", "(").replace(">", ")"))


def create(table):
    columns = [sql("{} {}", name, type_of(kind)) for name, kind in TABLES[table].items()]
    return sql("CREATE TABLE {} (id BIGINT, {})", table, join(columns))


def cell(random, kind):
    """A value as it is written in `VALUES`."""
    literal = "NULL" if random.random() < 0.2 else random.choice(KINDS[kind][1])
    # DuckDB first finds a common type for a column of VALUES, which can change its values.
    return sql("{0}", literal, type_of(kind), duck="CAST({0} AS {1})")


def insert(random, table, ids):
    rows = [sql("({}, {})", id, join(cell(random, kind) for kind in TABLES[table].values())) for id in ids]
    return sql("INSERT INTO {} VALUES {}", table, join(rows))


def indexes(random, table):
    """A `CREATE INDEX` for each column, and for some expressions."""
    for name, kind in TABLES[table].items():
        methods = {"list": ["label_list"], "struct": [], "text": ["btree", "bitmap", "bloomfilter", "ngram", "fm"]}
        if choices := methods.get(kind, ["btree", "btree", "bitmap", "zonemap", "bloomfilter"]):
            yield f"CREATE INDEX ON {table} USING {random.choice(choices)} ({name})"
    if table == "t":
        for number, key in enumerate(random.sample(EXPRESSION_KEYS, 2)):
            yield f"CREATE INDEX expression_{number} ON t ({key})"
