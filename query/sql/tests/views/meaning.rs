//! A view means what its query means: in sums, floats and time zones, and when an older release stored it.

use fragmenta::{
    IndexSpec, Operand,
    arrow::datatypes::{DataType, TimeUnit},
};
use fragmenta_filter::Formula;
use fragmenta_format::Definition;

use crate::client::Client;

#[test]
fn a_maintained_sum_fails_only_while_its_total_overflows() {
    for (kind, most) in [
        ("BIGINT", i64::MAX.to_string()),
        ("BIGINT UNSIGNED", u64::MAX.to_string()),
        ("DECIMAL(38, 0)", "9".repeat(38)),
    ] {
        let mut client = Client::after(&format!(
            "CREATE TABLE t (id INT, n {kind}); INSERT INTO t VALUES (1, '{most}');
            CREATE VIEW v AS SELECT sum(n) AS total FROM t; CREATE INDEX ON v (total);
            CREATE MATERIALIZED VIEW m AS SELECT sum(n) AS total FROM t; SELECT * FROM v"
        ));
        client.run("INSERT INTO t VALUES (2, 1)");
        client.refuses("REFRESH MATERIALIZED VIEW m", "overflow");
        client.refuses("SELECT * FROM v", "overflow");
        assert_eq!(client.text("SELECT * FROM m"), most);

        // The old total and the new rows overflow together, and the deleted row brings the total back.
        client.run("INSERT INTO t VALUES (3, 5); DELETE FROM t WHERE id = 1");
        assert_eq!(client.text("REFRESH MATERIALIZED VIEW m"), "incremental 1 1", "{kind}");
        assert_eq!(client.text("SELECT * FROM m, v"), "6 6");
    }
}

#[test]
fn zeros_and_nans_join_and_sort_in_a_maintained_view_as_in_its_query() {
    let query = "SELECT l.r, count(*) AS n FROM (SELECT x / y AS r FROM t) l JOIN u ON l.r = u.r GROUP BY l.r";
    let mut client = Client::after(&format!(
        "CREATE TABLE t (x DOUBLE, y DOUBLE); CREATE TABLE u (r DOUBLE); INSERT INTO u VALUES (0), ('NaN'), (2);
        CREATE VIEW v AS {query}; CREATE INDEX ON v (r); CREATE MATERIALIZED VIEW m AS {query}"
    ));
    for change in [
        "INSERT INTO t VALUES (0, -1), (0, 0), (4, 2)",
        "INSERT INTO t VALUES (0, 1), ('NaN', 1)",
        "DELETE FROM t WHERE y = -1",
    ] {
        client.says(&format!("{change}; REFRESH MATERIALIZED VIEW m"), "incremental");
        for read in [
            "SELECT r + 0 AS z, n FROM _ ORDER BY r",
            "SELECT n FROM _ WHERE r > 1 ORDER BY r DESC",
            "SELECT n FROM _ WHERE r = 0",
        ] {
            let expected = client.run(&read.replace('_', &format!("({query})")));
            assert_eq!(client.run(&read.replace('_', "v")), expected, "{read}");
            assert_eq!(client.run(&read.replace('_', "m")), expected, "{read}");
        }
    }
    assert_eq!(client.run("SELECT r + 0 AS z, n FROM v ORDER BY r"), ["0.0 1", "2.0 1", "NaN 2"]);
}

#[test]
fn a_plain_view_goes_by_the_zone_of_its_reader_whatever_is_indexed() {
    let mut client = Client::after(
        "CREATE TABLE t (at TIMESTAMPTZ); INSERT INTO t VALUES ('2025-01-01 20:00:00Z');
        CREATE VIEW days AS SELECT at::DATE AS day FROM t; CREATE VIEW above AS SELECT * FROM days",
    );
    for index in [
        "SELECT 1",
        "CREATE INDEX ON t ((at::DATE))",
        "CREATE INDEX ON t USING arrangement ((at::DATE))",
        "CREATE INDEX ON days (day)",
    ] {
        client.run(index);
        for (zone, day) in
            [("UTC", "2025-01-01"), ("Asia/Tokyo", "2025-01-02"), ("UTC", "2025-01-01")]
        {
            client.run(&format!("SET TIME ZONE '{zone}'"));
            assert_eq!(
                client.text(&format!("SELECT day FROM above WHERE day = '{day}'")),
                day,
                "{index}"
            );
            assert_eq!(
                client.text(&format!("SELECT count(*) FROM t WHERE at::DATE = '{day}'")),
                "1",
                "{index}"
            );
        }
    }
    client.run("SET TIME ZONE 'Asia/Tokyo'; CREATE MATERIALIZED VIEW m AS SELECT * FROM days; ALTER TABLE t ADD COLUMN day AS at::DATE");
    assert_eq!(client.text("SELECT m.day, t.day FROM m, t"), "2025-01-01 2025-01-01");
}

#[test]
fn a_computed_value_goes_into_its_column_as_an_insert_puts_it() {
    let mut client =
        Client::after("CREATE TABLE t AS SELECT 2.7 AS x; ALTER TABLE t ADD COLUMN n TINYINT AS x");
    assert_eq!(client.text("SELECT n FROM t"), "3");
    assert_eq!(client.text("REFRESH COLUMN n ON t; SELECT n FROM t"), "3");
    client.refuses("UPDATE t SET x = 300; SELECT n FROM t", "column 'n'");
    client.refuses(
        "ALTER TABLE t ADD COLUMN big AS 9223372036854775807 + x::BIGINT; REFRESH COLUMN big ON t",
        "overflow",
    );
}

#[test]
fn a_view_of_version_1_keeps_its_columns_and_their_types() {
    let mut client = Client::after(
        "CREATE TABLE a AS SELECT 'x' AS p, 1::INT AS k; CREATE TABLE b AS SELECT 1::BIGINT AS k, '2025-01-01' AS q;
        CREATE VIEW v (one, two, three, at) AS SELECT *, q::TIMESTAMPTZ AS at FROM a RIGHT JOIN b USING (k)",
    );
    let database = client.0.database().clone();
    let mut old = Definition::clone(&database.definitions().unwrap()[0]);
    old.semantics = 1;
    database.define(old, true).unwrap();
    assert_eq!(
        client.text("SELECT one, two, arrow_typeof(two), at FROM v"),
        "x 1 Int32 2025-01-01T00:00:00"
    );
}

#[test]
fn a_stored_caret_is_still_the_exclusive_or() {
    let mut client =
        Client::after("CREATE TABLE t AS SELECT 6 AS n; CREATE VIEW v AS SELECT n | 3 AS x FROM t");
    let database = client.0.database().clone();
    let mut old = Definition::clone(&database.definitions().unwrap()[0]);
    (old.query, old.semantics) = (old.query.replace('|', "^"), 1);
    database.define(old, true).unwrap();
    assert_eq!(client.text("SELECT x FROM v"), "5");
    client.refuses("SELECT n ^ 3 FROM t", "power");
}

#[test]
fn a_key_of_version_1_keeps_its_type_and_changes_no_answer() {
    let mut client = Client::after("CREATE TABLE t AS SELECT '2025-01-01' AS s");
    let old = Formula::new(
        "CAST($1 AS TIMESTAMPTZ)",
        ["s"],
        DataType::Timestamp(TimeUnit::Nanosecond, None),
        1,
    );
    let key = Operand::Computed(old.clone(), std::sync::Arc::new(old));
    let table = client.0.database().table("t").unwrap();
    assert_eq!(table.create_index("old", IndexSpec::btree(key)).unwrap().rows_indexed, 1);
    client.run("INSERT INTO t VALUES ('2025-01-01')");
    assert_eq!(
        client.text("SELECT count(*) FROM t WHERE CAST(s AS TIMESTAMPTZ) = '2025-01-01'"),
        "2"
    );
}
