"""Random expressions.

SQL does not say which rows an expression is evaluated on. So one that can fail comes only from `fallible`, and is
used only where both engines must evaluate it on the same rows.
"""

from .dialects import join, sql
from .tables import KINDS, TABLES, type_of

NUMBERS = ["int", "tiny", "wide int", "wide bigint", "float", "double", "decimal", "wide decimal"]
TIMES = ["date", "timestamp", "instant"]
COMPARISONS = ["=", "=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"]
PATTERNS = ["'a%'", "'%b'", "'_'", "'a!_b'", "'a!%b'", "'%!!%'", r"'a\\b'", "'%'", "'A%'"]
REGEXES = ["'a'", "'^a'", "'b$'", r"'a\\b'", r"'^a\\'", "'a_b'", "'^ab$'", "'a|é'", "'^(a|ab)$'", "'a%'", "'[0-9]+'"]
# The kinds that a value of each kind is compared with. A wide decimal has more digits than a float tells apart.
PARTNERS = {
    "int": ["int", "tiny", "wide int", "wide bigint", "double", "decimal", "float"],
    "double": ["double", "float", "decimal", "int"],
    "float": ["float", "double", "int"],
    "decimal": ["decimal", "wide decimal", "double", "int", "wide bigint"],
    "wide decimal": ["wide decimal", "decimal", "wide bigint"],
    **{kind: TIMES for kind in TIMES},
}


def columns_of(table, alias=None):
    """Pairs of a column as it is written, and its kind."""
    return [(f"{alias}.{name}" if alias else name, kind) for name, kind in TABLES[table].items()]


class Expressions:
    def __init__(self, random, columns):
        self.random, self.columns = random, columns

    def pick(self, *makers):
        return self.random.choice(makers)()

    def kind(self, among=None):
        """The kind of some column."""
        return self.random.choice([kind for _, kind in self.columns if among is None or kind in among] or ["int"])

    def flat_kind(self):
        return self.kind([kind for kind in KINDS if kind not in ("struct", "list")])

    def column(self, kind):
        names = [name for name, own in self.columns if own == kind]
        return sql("{}", self.random.choice(names)) if names else self.constant(kind)

    def constant(self, kind):
        return sql("CAST({} AS {})", self.random.choice(KINDS[kind][1]), type_of(kind))

    def literal(self, kind):
        """A literal, written as it would be in a comparison with a column."""
        text = self.random.choice(KINDS[kind][1])
        if kind in TIMES and self.random.random() < 0.5:
            return sql("{} {}", KINDS[kind][0].removesuffix("(6)"), text)
        return self.constant(kind) if kind in NUMBERS and "'" in text else sql("{}", text)

    def value(self, kind, depth=2):
        """An expression of this kind that cannot fail."""
        if depth == 0 or self.random.random() < 0.4:
            return self.column(kind)
        depth -= 1

        def of(kind):
            return self.value(kind, depth)

        def choice():
            if kind in ("struct", "list"):
                return self.column(kind)
            return self.pick(
                lambda: sql("coalesce({}, {})", of(kind), self.pick(lambda: of(kind), lambda: self.constant(kind))),
                lambda: sql("CASE WHEN {} THEN {} ELSE {} END", self.condition(depth), of(kind), of(kind)),
                lambda: sql("{}({}, {})", self.random.choice(["greatest", "least", "nullif"]), of(kind), of(kind)),
            )

        operator = self.random.choice("+-*")
        part = self.random.choice(["year", "month", "day", "hour", "dow"])
        unit = self.random.choice(["day", "month", "hour"])
        span = self.random.choice(["'1 day'", "'3 hours'", "'90 minutes'"])
        makers = {
            "int": [
                lambda: sql("CAST(({} {} {}) % 100 AS INT)", of("int"), operator, of("int")),
                lambda: sql("({} / nullif({}, 0))", of("int"), of("int"), duck="({} // nullif({}, 0))"),
                lambda: sql("(- {})", of("int")),
                lambda: sql("CAST(length({}) AS INT)", of("text")),
                lambda: sql(
                    "CAST(extract({} FROM {}) % 100 AS INT)",
                    part,
                    of(self.kind(TIMES[1:]))
                    if any(own in TIMES[1:] for _, own in self.columns)
                    else self.constant("instant"),
                ),
                lambda: sql("({})['a']", self.column("struct")),
                lambda: sql("({})[1]", self.column("list")),
                lambda: sql("CAST({} % 100 AS INT)", of("decimal"), duck="CAST(trunc({} % 100) AS INT)"),
            ],
            "double": [
                lambda: sql("({} {} {})", of("double"), operator, of(self.random.choice(["double", "int", "decimal"]))),
                lambda: sql("({} / {})", of("double"), of("double")),
                lambda: sql("(- {})", of("double")),
                lambda: sql("abs({})", of("double")),
                lambda: sql("CAST({} AS DOUBLE)", of(self.random.choice(["float", "decimal", "int"]))),
                lambda: sql("coalesce({}, {})", of("decimal"), of("double")),
            ],
            "float": [lambda: sql("({} {} {})", of("float"), operator, of("float"))],
            "decimal": [
                lambda: sql("CAST(({} + {}) % 1000 AS DECIMAL(10, 2))", of("decimal"), self.literal("decimal")),
                lambda: sql("CAST({} * {} % 1000 AS DECIMAL(10, 2))", self.column("decimal"), self.column("decimal")),
                lambda: sql("CAST({} AS DECIMAL(10, 2))", of("int")),
            ],
            "text": [
                lambda: sql("({} || {})", of("text"), of("text")),
                lambda: sql("{}({})", self.random.choice(["lower", "upper"]), of("text")),
                lambda: sql("CAST({} AS STRING)", of(self.random.choice(["int", "date", "wide bigint", "bool"]))),
                lambda: sql("({})['b']", self.column("struct")),
            ],
            "bool": [lambda: self.condition(depth)],
            "date": [
                lambda: sql("CAST({} AS DATE)", of(self.random.choice(TIMES[1:]))),
                lambda: sql("({} + {})", self.column("date"), self.random.choice([1, 7, -1])),
            ],
            "timestamp": [
                lambda: sql("CAST({} AS {})", of(self.random.choice(["date", "instant"])), type_of("timestamp")),
                lambda: sql("({} {} INTERVAL {})", of("timestamp"), self.random.choice("+-"), span),
                lambda: sql("({} + INTERVAL '3 hours')", of("date")),
                lambda: sql("({} AT TIME ZONE 'America/New_York')", of("instant")),
                lambda: sql("date_trunc('{}', {})", unit, of("timestamp")),
            ],
            "instant": [
                lambda: sql("CAST({} AS {})", of(self.random.choice(TIMES[:2])), type_of("instant")),
                lambda: sql("({} {} INTERVAL {})", of("instant"), self.random.choice("+-"), span),
                lambda: sql("({} AT TIME ZONE 'Asia/Tokyo')", of("timestamp")),
                lambda: sql("date_trunc('{}', {})", self.random.choice(["day", "month"]), of("instant")),
            ],
        }
        return self.pick(choice, *makers.get(kind, []))

    def condition(self, depth=2):
        """A condition that cannot fail."""
        if depth > 0 and self.random.random() < 0.45:
            one, other = self.condition(depth - 1), self.condition(depth - 1)
            template = self.random.choice(["({} AND {})", "({} OR {})", "({} OR {})", "(NOT {})", "({} IS NOT TRUE)"])
            return sql(template, one, other)
        kind, depth = self.flat_kind(), max(depth - 1, 0)
        value, partner = self.value(kind, depth), self.random.choice(PARTNERS.get(kind, [kind]))
        operator, negation = self.random.choice(COMPARISONS), self.random.choice(["", "NOT "])
        text, number = self.value("text", depth), self.value("int", depth)

        def literals(count):
            # Text compared with a typed literal takes that literal's type in one engine, and the column's in the other.
            return [self.constant(kind) if kind in TIMES and count > 1 else self.literal(kind) for _ in range(count)]

        return self.pick(
            lambda: sql("({} {} {})", value, operator, self.literal(kind)),
            lambda: sql("({} {} {})", value, operator, self.literal(kind)),
            lambda: sql("({} {} {})", value, operator, self.constant(partner)),
            lambda: sql("({} {} {})", value, operator, self.value(partner, depth)),
            lambda: sql("({} IS {}NULL)", value, negation),
            lambda: sql("({} IS {}DISTINCT FROM {})", self.column("struct"), negation, self.constant("struct")),
            lambda: sql("({} {}BETWEEN {} AND {})", value, negation, *literals(2)),
            lambda: sql("({} {}IN ({}))", value, negation, join(literals(self.random.choice([2, 5])))),
            lambda: sql("({} {}IN ({}, NULL))", value, negation, self.constant(kind)),
            lambda: sql(
                "({} {}{} {} ESCAPE '{}')",
                text,
                negation,
                self.random.choice(["LIKE", "ILIKE"]),
                self.random.choice(PATTERNS),
                self.random.choice("!\\"),
            ),
            lambda: sql("({} ~ {})", text, self.random.choice(REGEXES), duck="regexp_matches({}, {})"),
            lambda: sql(
                "{}({}, {})", self.random.choice(["starts_with", "ends_with", "contains"]), text, self.literal("text")
            ),
            lambda: sql(
                "({} {} {}({}))",
                number,
                self.random.choice(["=", "=", "<>", "<", ">="]),
                self.random.choice(["ANY", "ALL"]),
                self.column("list"),
                # DuckDB treats a NULL list as an empty one, and PostgreSQL does not.
                duck="(CASE WHEN {3} IS NOT NULL THEN {0} {1} {2}({3}) END)",
            ),
            lambda: sql(
                "(TRY_CAST({} AS {}) IS NULL)",
                *self.random.choice([(self.column("wide bigint"), "INT"), (text, "INT"), (number, "UTINYINT")]),
            ),
        )

    def fallible(self):
        """Arithmetic or a cast that may overflow. It has no operand that an optimizer could leave out."""
        kind = self.random.choice(["tiny", "wide int", "wide bigint"])
        one, operator = self.column(kind), self.random.choice("+-*")
        other = self.column(self.random.choice(["tiny", "int", kind]))
        decimals = self.column("wide decimal"), self.column(self.random.choice(["wide decimal", "decimal"]))
        target = self.random.choice(["TINYINT", "INT", "DECIMAL(10, 2)"])
        return self.pick(
            lambda: sql("({} {} {})", one, operator, other),
            lambda: sql("({} {} {})", one, operator, other),
            lambda: sql("(- {})", one),
            lambda: sql("abs({})", one),
            # A whole number is a BIGINT here, and the narrowest type that holds it in DuckDB.
            lambda: sql("({} {} {})", one, operator, self.random.choice([2, 3]), duck="({} {} {}::BIGINT)"),
            lambda: sql("({} {} {})", decimals[0], operator, decimals[1]),
            lambda: sql("CAST({} AS {})", one, target),
            lambda: sql("CAST({} AS DECIMAL(10, 2))", self.column(self.random.choice(["double", "wide decimal"]))),
            lambda: sql("CAST({0} * {0} AS FLOAT)", self.column("double")),
            lambda: sql("CAST({} AS INT)", self.column("double"), duck="CAST(trunc({}) AS INT)"),
        )
