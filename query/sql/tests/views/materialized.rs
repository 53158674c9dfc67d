//! Stored and materialized views: their definitions, and what a refresh reads and survives.

use fragmenta::{Database, MaintenanceKind, col};
use fragmenta_sql::with_sql;
use fragmenta_testkit::{Fault, OpenDatabase, TestStore};

use crate::client::Client;

const SALES: &str = "
    CREATE TABLE sales (shop STRING, amount INT, note STRING);
    INSERT INTO sales VALUES ('a', 1, ''), ('a', 2, ''), ('b', 5, '');
    CREATE MATERIALIZED VIEW totals AS SELECT shop, sum(amount) AS total FROM sales GROUP BY shop";

const REFRESH: &str = "REFRESH MATERIALIZED VIEW totals";

#[test]
fn one_new_row_reads_only_its_partners_through_an_index_or_an_arrangement() {
    let read = |method: Option<&str>| {
        let store = TestStore::new();
        let mut client = Client::new(&store.open());
        client.run("CREATE TABLE items AS SELECT value * value * 7919 % 2147483647 AS id, md5(value::TEXT) AS name FROM generate_series(1, 100000); CREATE TABLE orders (item INT)");
        method.map(|method| client.run(&format!("CREATE INDEX ON items USING {method} (id)")));
        client.run("CREATE MATERIALIZED VIEW v AS SELECT item, name FROM orders LEFT JOIN items ON item = id; INSERT INTO orders VALUES (25 * 7919)");
        // Nothing is cached, so every row that the refresh reads comes from the store.
        let options = fragmenta::DatabaseOptions::new().cache_bytes(0);
        let mut fresh =
            Client::new(&Database::with_store(std::sync::Arc::new(store.clone()), options));
        fresh.run("SELECT count(*) FROM items");
        store.take_requests();
        assert_eq!(fresh.run("REFRESH MATERIALIZED VIEW v"), ["incremental 1 0"]);
        let items = store.open().table("items").unwrap().object_id().to_string();
        let bytes: u64 = store
            .take_requests()
            .iter()
            .filter(|request| request.path.contains(&items) && request.path.ends_with(".parquet"))
            .map(|request| request.range.end - request.range.start)
            .sum();
        assert_eq!(fresh.run("SELECT name = md5('5') FROM v"), ["true"]);
        bytes
    };
    let (scanned, indexed, arranged) = (read(None), read(Some("btree")), read(Some("arrangement")));
    assert!(
        indexed * 4 < scanned && arranged == 0,
        "{scanned} bytes by a scan, {indexed} by a btree, {arranged} by an arrangement"
    );
}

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
        "CREATE MATERIALIZED VIEW w AS SELECT shop FROM sales WHERE now() > '2020-01-01'",
        "now() is volatile",
    );
}

#[test]
fn a_crash_at_any_commit_of_a_refresh_leaves_a_view_that_the_next_one_mends() {
    for commit in 0..2 {
        let store = TestStore::new();
        Client::new(&store.open()).run(&format!("{SALES}; INSERT INTO sales VALUES ('c', 1, '')"));
        let (dying, commits) = (store.client(), std::sync::atomic::AtomicUsize::new(0));
        dying.script(move |request| {
            (request.is_commit()
                && commits.fetch_add(1, std::sync::atomic::Ordering::Relaxed) == commit)
                .then_some(Fault::Die)
        });
        let outcome = with_sql(&dying.open()).table("totals").unwrap().maintenance().run();
        assert!(commit == 1 || outcome.is_err());

        let mut client = Client::new(&store.client().open());
        let report = client.text(&format!("INSERT INTO sales VALUES ('c', 1, ''); {REFRESH}"));
        assert_eq!(report, ["incremental 1 0", "rebuild 1 1"][commit]);
        assert_eq!(
            client.run(&format!("DELETE FROM sales WHERE shop = 'a'; {REFRESH}")),
            ["incremental 0 1"]
        );
        assert_eq!(client.sorted("SELECT * FROM totals"), ["b 5", "c 2"]);
    }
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
        "{SALES}; CREATE MATERIALIZED VIEW top AS SELECT * FROM sales ORDER BY amount DESC LIMIT 1"
    ));
    client.says("EXPLAIN MATERIALIZED VIEW totals", "upkeep incremental");
    client.says("EXPLAIN MATERIALIZED VIEW top", "recomputed: there is no delta rule for LIMIT");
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
    client.says("CREATE VIEW v AS SELECT rank() OVER (ORDER BY amount) AS r FROM sales; CREATE INDEX ON v (r); EXPLAIN SELECT * FROM v", "recomputed");
}

#[test]
fn a_materialized_view_is_read_only() {
    let mut client = Client::after(SALES);
    for sql in [
        "INSERT INTO totals VALUES ('x', 1)",
        "UPDATE totals SET total = 0",
        "DELETE FROM totals WHERE false",
        "ALTER TABLE totals ADD COLUMN x INT",
        "ALTER TABLE totals ADD COLUMN x AS total + 1",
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
    assert!(client.0.database().table("totals$state0").is_err());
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
