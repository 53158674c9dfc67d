"""Reading Spark's answers."""


def values(spark, statement, **options):
    return sorted(map(tuple, spark.sql(statement, **options).collect()), key=repr)


def our_values(db, statement):
    return sorted((tuple(row.values()) for row in db.sql(statement).to_pylist()), key=repr)


def only(spark, statement):
    (row,) = spark.sql(statement).collect()
    return row.asDict()


def plan(spark, statement):
    return spark.sql(f"EXPLAIN {statement}").first()[0]


def operations(db, table="t"):
    return db.sql(f'SELECT operation FROM "{table}$history" ORDER BY version').to_arrow()["operation"].to_pylist()
