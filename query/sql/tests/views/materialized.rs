//! Stored and materialized views: their definitions, and what a refresh reads and survives.

use fragmenta::{MaintenanceKind, col};
use fragmenta_sql::with_sql;
use fragmenta_testkit::{Fault, OpenDatabase, TestStore};

use crate::client::Client;

const SALES: &str = "
    CREATE TABLE sales (shop STRING, amount INT, note STRING);
    INSERT INTO sales VALUES ('a', 1, ''), ('a', 2, ''), ('b', 5, '');
    CREATE MATERIALIZED VIEW totals AS SELECT shop, sum(amount) AS total FROM sales GROUP BY shop";

const REFRESH: &str = "REFRESH MATERIALIZED VIEW totals";

#[test]
fn counts_and_sums_read_no_row_that_did_not_change() {
    let store = TestStore::new();
    Client::new(&store.open()).run(
        "CREATE TABLE t AS SELECT value % 3 AS k, value AS n FROM generate_series(1, 1000);
         CREATE MATERIALIZED VIEW v AS SELECT k, count(n), sum(n), avg(n), max(n) FROM t GROUP BY k HAVING count(*) > 333;
         INSERT INTO t VALUES (0, 2000)",
    );
    let first =
        store.open().table("t").unwrap().snapshot().unwrap().fragments()[0].metadata().files[0]
            .0
            .clone();
    store.take_requests();
    let mut client = Client::new(&store.open());
    assert_eq!(client.run("REFRESH MATERIALIZED VIEW v"), ["incremental 1 0"]);
    assert!(store.take_requests().iter().all(|request| !request.path.ends_with(&first)));
    assert_eq!(client.run("SELECT * FROM v WHERE k = 0"), ["0 334 168833 505.48802395209583 2000"]);
}

#[test]
fn a_view_that_fails_keeps_its_rows_and_recovers() {
    let mut client = Client::after(&format!(
        "{SALES}; CREATE MATERIALIZED VIEW v AS SELECT shop, 30 / sum(amount) AS share FROM sales GROUP BY shop"
    ));
    client.refuses(
        "INSERT INTO sales VALUES ('b', -5, ''); REFRESH MATERIALIZED VIEW v",
        "materialized view 'v' cannot be brought up to date: Divide by zero",
    );
    assert_eq!(client.sorted("SELECT * FROM v"), ["a 10", "b 6"]);
    assert_eq!(
        client.run("INSERT INTO sales VALUES ('b', 2, ''); REFRESH MATERIALIZED VIEW v"),
        ["incremental 1 1"]
    );
    client.refuses(
        "CREATE MATERIALIZED VIEW w AS SELECT shop, now() AS seen FROM sales",
        "now() is volatile",
    );
}

#[test]
fn a_refresh_is_one_commit_and_a_crash_there_changes_nothing() {
    let store = TestStore::new();
    Client::new(&store.open()).run(&format!("{SALES}; INSERT INTO sales VALUES ('c', 1, '')"));
    let dying = store.client();
    dying.script(|request| request.is_commit().then_some(Fault::Die));
    assert!(with_sql(&dying.open()).table("totals").unwrap().maintenance().run().is_err());

    let process = store.client();
    let mut client = Client::new(&process.open());
    client.run("INSERT INTO sales VALUES ('c', 1, '')");
    process.take_requests();
    assert_eq!(client.run(REFRESH), ["incremental 1 0"]);
    assert_eq!(process.take_requests().iter().filter(|request| request.is_commit()).count(), 1);
    assert_eq!(client.sorted("SELECT * FROM totals"), ["a 3", "b 5", "c 2"]);
}

#[test]
fn refreshes_that_race_apply_each_change_once() {
    let mut client = Client::after(SALES);
    std::thread::scope(|scope| {
        for mut other in [(); 3].map(|()| Client::new(client.0.database())) {
            scope.spawn(move || {
                (0..5).for_each(|_| {
                    drop(other.run(&format!("INSERT INTO sales VALUES ('a', 1, ''); {REFRESH}")))
                })
            });
        }
    });
    assert_eq!(client.sorted("SELECT * FROM totals"), ["a 18", "b 5"]);
}

#[test]
fn maintenance_refreshes_views_in_order_and_then_their_indexes() {
    let mut client = Client::after(&format!(
        "{SALES}; CREATE MATERIALIZED VIEW best AS SELECT max(total) AS most FROM totals; CREATE INDEX i ON best (most)"
    ));
    let database = client.0.database().clone();
    let changed = |name: &str| {
        database
            .table(name)
            .unwrap()
            .snapshot()
            .unwrap()
            .view_status()
            .unwrap()
            .unwrap()
            .changed_rows
    };
    client.run("UPDATE sales SET note = 'not read'");
    assert_eq!((changed("totals"), client.text(REFRESH)), (Some(0), "no_op 0 0".to_owned()));
    client.run("UPDATE sales SET amount = 9 WHERE amount = 1");
    assert_eq!(changed("totals"), Some(1));

    let jobs = database.maintenance().run().unwrap().into_iter().filter(|job| {
        !matches!(job.work, MaintenanceKind::Compact | MaintenanceKind::MergeSegments(_))
    });
    assert_eq!(
        Vec::from_iter(jobs.map(|job| format!("{}: {}", job.table, job.work))),
        ["totals: refresh view", "best: refresh view", "best: refresh index i"]
    );
    assert_eq!(client.run("SELECT * FROM best WHERE most = 11"), ["11"]);
    assert!(database.maintenance().plan().unwrap().is_empty());
}

#[test]
fn explain_says_why_a_view_is_recomputed() {
    let mut client = Client::after(&format!(
        "{SALES}; CREATE VIEW counted AS WITH RECURSIVE up AS (SELECT max(amount) AS n FROM sales UNION ALL SELECT n + 1 FROM up WHERE n < 6)
         SELECT max(n) AS n FROM up; CREATE MATERIALIZED VIEW top AS SELECT * FROM counted"
    ));
    client.says("EXPLAIN MATERIALIZED VIEW totals", "upkeep incremental");
    client.says(
        "EXPLAIN MATERIALIZED VIEW top",
        "recomputed: there is no change rule for a recursive query",
    );
    assert_eq!(
        client.run("INSERT INTO sales VALUES ('c', 9, ''); REFRESH MATERIALIZED VIEW top"),
        ["rebuild 1 1"]
    );
    client.says(
        "VACUUM sales WITH (before_version = 99); EXPLAIN REFRESH MATERIALIZED VIEW totals",
        "history was vacuumed",
    );
    assert_eq!(client.run(REFRESH), ["rebuild 1 0"]);
    assert_eq!(client.run(&format!("{REFRESH} WITH (full = true)")), ["rebuild 0 0"]);
    client.says("CREATE INDEX ON counted (n); EXPLAIN SELECT * FROM counted", "recomputed");
}

#[test]
fn a_materialized_view_is_read_only() {
    let mut client = Client::after(SALES);
    for sql in [
        "INSERT INTO totals VALUES ('x', 1)",
        "UPDATE totals SET total = 0",
        "DELETE FROM totals WHERE false",
        "ALTER TABLE totals ADD COLUMN x INT",
        "RESTORE totals TO VERSION AS OF 1",
    ] {
        client.refuses(sql, "read-only");
    }
    assert!(client.0.database().table("totals").unwrap().delete(col("total").eq(5)).is_err());
    client.refuses("DROP TABLE totals", "'totals' is a materialized view, not a table");
    client.refuses(
        "CREATE OR REPLACE TABLE totals (n INT)",
        "materialized view 'totals' already exists",
    );
    client.refuses("REFRESH MATERIALIZED VIEW sales", "not a materialized view");
    assert_eq!(
        client.run("SHOW TABLES"),
        ["fragmenta db sales BASE TABLE", "fragmenta db totals MATERIALIZED VIEW"]
    );
    client.run("DROP MATERIALIZED VIEW totals; DROP TABLE sales");
}

#[test]
fn a_view_keeps_its_meaning_when_its_table_or_the_session_changes() {
    let mut client = Client::after(&format!(
        "{SALES}; CREATE VIEW other.v (s, n) AS\n  SELECT shop || '''é\\', amount -- the sum\n  FROM sales s; CREATE VIEW every AS SELECT * FROM other.v"
    ));
    client.refuses(
        "ALTER TABLE sales DROP COLUMN amount",
        "needed by materialized view 'totals', view 'other.v'",
    );
    client.run("ALTER TABLE sales DROP COLUMN note; ALTER TABLE sales RENAME COLUMN amount TO cents; ALTER TABLE sales ADD COLUMN amount INT; INSERT INTO sales VALUES ('b', 7, 0)");
    assert_eq!(client.run(REFRESH), ["incremental 1 1"]);
    assert_eq!(
        client.run(
            "SET datafusion.catalog.default_schema = 'other'; SELECT * FROM db.every WHERE n = 7"
        ),
        ["b'é\\ 7"]
    );
}

#[test]
fn a_view_can_be_replaced_under_its_dependants_if_it_keeps_its_columns() {
    let mut client = Client::after(&format!(
        "{SALES}; CREATE VIEW v AS SELECT shop FROM sales; CREATE VIEW w AS SELECT * FROM v; CREATE MATERIALIZED VIEW m AS SELECT * FROM w; CREATE INDEX ON w (shop); SELECT * FROM w"
    ));
    assert_eq!(
        client.run(
            "CREATE OR REPLACE VIEW v AS SELECT shop FROM sales WHERE amount > 2; SELECT * FROM w"
        ),
        ["b"]
    );
    assert_eq!(client.run("REFRESH MATERIALIZED VIEW m"), ["rebuild 0 2"]);
    client.refuses("CREATE OR REPLACE VIEW v AS SELECT amount FROM sales", "must keep its columns");
    client.refuses("CREATE OR REPLACE VIEW v AS SELECT * FROM w", "cycle");
    client.refuses("CREATE VIEW v AS SELECT 1", "view 'v' already exists");
    client.refuses(
        "CREATE VIEW x AS SELECT a.shop, b.shop FROM sales a, sales b",
        "two columns named 'shop'",
    );
    client.refuses("CREATE VIEW x AS DELETE FROM sales", "a view is a query");
    client.refuses("INSERT INTO v VALUES ('x')", "'v' is a view, not a table");
    client.refuses("CREATE OR REPLACE TABLE sales (n INT)", "needed by");
}

#[test]
fn a_replacement_may_add_columns_which_the_dependants_do_not_get() {
    for kind in ["VIEW", "MATERIALIZED VIEW"] {
        let mut client = Client::after(&format!(
            "{SALES}; CREATE {kind} v AS SELECT shop FROM sales; CREATE VIEW w AS SELECT * FROM v;
             CREATE MATERIALIZED VIEW m AS SELECT * FROM v; CREATE OR REPLACE {kind} v AS SELECT shop, amount FROM sales WHERE amount > 1"
        ));
        assert_eq!(client.sorted("SELECT * FROM v"), ["a 2", "b 5"]);
        assert_eq!(client.sorted("SELECT * FROM w"), ["a", "b"]);
        assert_eq!(client.sorted("REFRESH MATERIALIZED VIEW m; SELECT * FROM m"), ["a", "b"]);
    }
}

#[test]
fn a_sum_of_floats_forgets_a_deleted_value_entirely() {
    let mut client = Client::after(
        "CREATE TABLE t (x DOUBLE); INSERT INTO t VALUES (0.25); CREATE MATERIALIZED VIEW v AS SELECT sum(x) FROM t",
    );
    for value in ["1e300", "'NaN'", "'-Infinity'"] {
        client.run(&format!("INSERT INTO t VALUES ({value}); REFRESH MATERIALIZED VIEW v; DELETE FROM t WHERE x <> 0.25"));
        assert_eq!(client.run("REFRESH MATERIALIZED VIEW v"), ["incremental 1 1"]);
        assert_eq!(client.run("SELECT * FROM v"), ["0.25"]);
    }
}

#[test]
fn zeros_and_nans_group_as_they_do_in_a_query() {
    let query = "SELECT x / y AS ratio, count(*) AS n FROM t GROUP BY x / y";
    let mut client = Client::after(&format!(
        "CREATE TABLE t (x DOUBLE, y DOUBLE); INSERT INTO t VALUES (0, 1), (0, 0); CREATE MATERIALIZED VIEW v AS {query}"
    ));
    for change in
        ["INSERT INTO t VALUES (0, -1)", "INSERT INTO t VALUES (0, 0)", "DELETE FROM t WHERE y = 1"]
    {
        let expected = client.sorted(&format!(
            "{change}; REFRESH MATERIALIZED VIEW v; SELECT ratio + 0, n FROM ({query})"
        ));
        assert_eq!(client.sorted("SELECT ratio + 0, n FROM v"), expected);
    }
}
