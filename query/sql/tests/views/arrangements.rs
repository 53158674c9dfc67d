//! Arrangements: access paths, clusters, reuse and limits.

use fragmenta::{Database, Warning};
use fragmenta_testkit::{OpenDatabase, TestStore};

use crate::client::Client;

const ORDERS: &str = "
    CREATE TABLE orders (item STRING, status STRING, quantity INT, price DOUBLE);
    INSERT INTO orders VALUES ('cupcake', 'shipped', 10, 2.5), ('scone', 'new', 10, 5), ('cupcake', 'new', 20, 3), ('pie', NULL, NULL, -0.0), ('pie', 'new', 5, 5);
    CREATE VIEW orders_view AS SELECT * FROM orders;
    CREATE CLUSTER bare";

/// Checks each filter's access path, and that it returns the same rows as in a cluster without arrangements.
fn assert_paths(key: &str, paths: &[(&str, &str)]) -> Client {
    let mut client = Client::after(&format!("{ORDERS}; CREATE INDEX i ON orders_view ({key})"));
    for (filter, path) in paths {
        let query = format!("SELECT * FROM orders_view WHERE {filter}");
        let plain = client.sorted(&format!("SET CLUSTER = bare; {query}"));
        assert_eq!(client.sorted(&format!("RESET CLUSTER; {query}")), plain, "{filter}");
        client.says(&format!("EXPLAIN {query}"), &format!("Index {path}: i"));
    }
    client
}

#[test]
fn a_filter_on_a_one_column_key_gets_the_expected_access_path() {
    let mut client = assert_paths(
        "quantity",
        &[
            ("true", "Scan"),
            ("status = 'shipped'", "Scan"),
            ("quantity = 10", "Lookup"),
            ("quantity IN (10, 20)", "Lookup"),
            ("quantity IN (5, 10, 20, 30, NULL)", "Lookup"),
            ("quantity = 10 OR quantity = 20", "Lookup"),
            ("quantity = 10 AND price = 5.00", "Lookup"),
            ("(quantity, price) = (10, 5.00)", "Lookup"),
            ("quantity IS NULL", "Lookup"),
            ("quantity = 10 OR price = 5.00", "Scan"),
            ("quantity <= 10", "Range"),
            ("quantity > 10", "Range"),
            ("quantity BETWEEN 10 AND 20 OR quantity >= 15 OR quantity = 5", "Range"),
            ("round(quantity) = 20", "Scan"),
            ("quantity::TEXT = 'hello'", "Scan"),
        ],
    );
    client.refuses("SELECT * FROM orders_view WHERE quantity = 'hello'", "'hello'");
}

#[test]
fn a_filter_on_a_two_column_key_gets_the_expected_access_path() {
    assert_paths(
        "quantity, price",
        &[
            ("true", "Scan"),
            ("quantity = 10", "Range"),
            ("price = 2.50", "Scan"),
            ("quantity = 10 AND price > 2.50", "Range"),
            ("quantity = 10 AND price = 2.50", "Lookup"),
            ("quantity IS NULL AND price = 0", "Lookup"),
            ("quantity = 10 OR price = 2.50", "Scan"),
            ("quantity = 10 AND (price = 2.50 OR price = 3.00)", "Lookup"),
            ("quantity = 10 AND price = 2.50 AND item = 'cupcake'", "Lookup"),
            ("quantity = 10 AND price = 2.50 OR item = 'cupcake'", "Scan"),
        ],
    );
}

#[test]
fn an_expression_is_looked_up_as_it_is_written() {
    assert_paths(
        "quantity * price",
        &[
            ("quantity * price = 25", "Lookup"),
            ("price * quantity = 25", "Scan"),
            ("quantity = 10", "Scan"),
        ],
    );
    assert_paths("round(quantity)", &[("round(quantity) = 20", "Lookup")]);
    assert_paths(
        "upper(item)",
        &[
            ("upper(item) = 'PIE'", "Lookup"),
            ("upper(item) < 'PIE'", "Range"),
            ("item = 'pie'", "Scan"),
        ],
    );
}

#[test]
fn an_order_on_the_key_needs_no_sort_and_reads_only_its_first_rows() {
    let mut client = Client::after(
        "CREATE TABLE t AS SELECT value % 100 AS a, value AS b FROM generate_series(1, 20000); INSERT INTO t VALUES (NULL, 0);
         CREATE INDEX i ON t USING arrangement (a, b)",
    );
    for (clauses, first) in [
        ("ORDER BY a, b LIMIT 2", ["0 100", "0 200"]),
        ("ORDER BY a DESC, b DESC LIMIT 2", ["NULL 0", "99 19999"]),
        ("WHERE a = 7 ORDER BY b DESC LIMIT 2", ["7 19907", "7 19807"]),
        ("WHERE a >= 98 ORDER BY a, b LIMIT 2", ["98 98", "98 198"]),
    ] {
        assert_eq!(client.run(&format!("SELECT * FROM t {clauses}")), first);
        client.says(&format!("EXPLAIN ANALYZE SELECT * FROM t {clauses}"), "rows_read=2]");
    }
    assert!(!client.text("EXPLAIN SELECT * FROM t ORDER BY a").contains("SortExec"));
    assert_eq!(client.run("SELECT b FROM t ORDER BY a, b DESC LIMIT 1"), ["20000"]);
    assert_eq!(client.run("SELECT min(a), max(a), count(*) FROM t"), ["0 99 20001"]);
}

#[test]
fn a_cluster_has_arrangements_of_its_own() {
    let mut client = Client::after(&format!(
        "{ORDERS}; CREATE CLUSTER serving; CREATE INDEX i IN CLUSTER serving ON orders (item)"
    ));
    assert!(!client.text("EXPLAIN SELECT * FROM orders_view").contains("Index Scan"));
    client.says(
        "SET CLUSTER = serving; EXPLAIN SELECT * FROM orders_view WHERE item = 'pie'",
        "Index Lookup: i",
    );
    assert_eq!(client.run("SHOW CLUSTERS"), ["default", "bare", "serving"]);
    client.refuses("SET CLUSTER = servin", "did you mean 'serving'");
    client
        .refuses("CREATE INDEX IN CLUSTER none ON orders (item)", "cluster 'none' does not exist");
    client.refuses("DROP CLUSTER serving", "needed by index 'i' on 'orders'");
    assert!(client.run("DROP CLUSTER serving CASCADE; SHOW INDEXES FROM orders").is_empty());
}

#[test]
fn only_what_is_created_later_reuses_an_arrangement() {
    let mut client = Client::after(&format!(
        "{ORDERS}; CREATE VIEW big AS SELECT * FROM orders_view WHERE quantity > 5; CREATE INDEX early ON big (item); CREATE INDEX base ON orders_view (item);
         CREATE VIEW small AS SELECT * FROM orders_view WHERE quantity <= 5"
    ));
    client.says(
        "EXPLAIN CREATE INDEX ON small (price)",
        "arrangements index 'base' on 'orders_view'",
    );
    client.says("EXPLAIN CREATE INDEX IN CLUSTER bare ON small (price)", "arrangements none");
    client.run(
        "CREATE DEFAULT INDEX ON small; CREATE MATERIALIZED VIEW m AS SELECT count(*) FROM big",
    );
    assert_eq!(
        client.sorted("SELECT * FROM mz_internal.mz_materialization_dependencies"),
        ["m early", "small_primary_idx base"]
    );
    client.refuses("DROP INDEX base", "needed by index 'small_primary_idx' on 'small'");
    client.refuses("DROP VIEW big", "needed by materialized view 'm'");
    assert_eq!(
        client.run("DROP VIEW small; DROP INDEX base; DROP TABLE orders CASCADE; SHOW TABLES"),
        [""; 0]
    );
}

#[test]
fn an_arrangement_on_a_table_follows_its_columns() {
    let mut client = Client::after(&format!(
        "{ORDERS}; CREATE INDEX i ON orders USING arrangement (quantity); SELECT * FROM orders"
    ));
    client.run("ALTER TABLE orders RENAME COLUMN quantity TO n; ALTER TABLE orders ADD COLUMN twice AS n * 2; REFRESH COLUMN twice ON orders");
    client.says("EXPLAIN SELECT twice FROM orders WHERE n = 5", "Index Lookup");
    assert_eq!(client.run("SELECT twice FROM orders WHERE n = 5"), ["10"]);
    assert_eq!(client.run("SELECT * FROM orders_view WHERE quantity = 5"), ["pie new 5 5.0"]);
    client.says("SHOW INDEXES FROM orders", "i [n] arrangement NULL");
    client.refuses("ALTER TABLE orders DROP COLUMN price", "needed by view 'orders_view'");
}

#[test]
fn a_row_that_fails_is_reported_until_it_is_fixed() {
    let mut client = Client::after(&format!(
        "{ORDERS}; CREATE VIEW v AS SELECT item, 100 / quantity AS share FROM orders; CREATE INDEX i ON v (share); SELECT * FROM v"
    ));
    Client::new(client.0.database()).run("INSERT INTO orders VALUES ('air', 'new', 0, 0)");
    client.refuses(
        "SELECT * FROM v WHERE share = 5",
        "index 'i' on 'v' cannot be brought up to date: Divide by zero",
    );
    assert_eq!(
        client.run(
            "UPDATE orders SET quantity = 50 WHERE item = 'air'; SELECT item FROM v WHERE share = 2"
        ),
        ["air"]
    );
    client.refuses(
        "CREATE VIEW r AS SELECT random() AS x FROM orders; CREATE INDEX ON r (x)",
        "random() is volatile",
    );
    client.refuses(
        "CREATE OR REPLACE VIEW v AS SELECT item, CAST(random() AS BIGINT) AS share FROM orders",
        "volatile",
    );
}

#[test]
fn an_arrangement_that_outgrows_its_memory_is_an_error() {
    let mut client = Client::new(&Database::in_memory());
    client.run("SET memory_limit = '64MB'; CREATE TABLE t (n BIGINT); CREATE VIEW v AS SELECT n, repeat('x', 100000) AS text FROM t; CREATE INDEX i ON v (n)");
    assert_eq!(
        client.run("INSERT INTO t SELECT * FROM generate_series(1, 10); SELECT count(*) FROM v"),
        ["10"]
    );
    client.refuses(
        "INSERT INTO t SELECT * FROM generate_series(11, 700); SELECT count(*) FROM v",
        "outgrows the memory_limit of 64 MiB",
    );
    assert_eq!(client.run("DELETE FROM t WHERE n > 20; SELECT count(*) FROM v"), ["20"]);
}

#[test]
fn the_arrangements_of_a_cluster_share_its_size() {
    let mut client = Client::after(
        "CREATE TABLE t AS SELECT value AS n, repeat('x', 1000) AS note FROM range(600); CREATE VIEW v AS SELECT * FROM t;
         CREATE VIEW w AS SELECT * FROM t; CREATE CLUSTER small (SIZE = '1MB'); SET CLUSTER = small; CREATE INDEX i ON v (n); CREATE INDEX ON w (n)",
    );
    assert_eq!(client.run("SELECT n FROM v WHERE n = 5"), ["5"]);
    client.refuses("SELECT n FROM w WHERE n = 5", "cluster 'small' outgrow its size of 1 MiB");
    assert_eq!(client.run("DROP INDEX i; SELECT n FROM w WHERE n = 5"), ["5"]);
    assert!(matches!(
        client.warnings("CREATE CLUSTER theirs (SIZE = '25cc')")[..],
        [Warning::ClusterSizeIgnored { .. }]
    ));
    client.refuses("CREATE CLUSTER odd (SIZE = 'roomy')", "roomy");
}

#[test]
fn a_warm_lookup_in_sql_takes_no_more_round_trips_than_one_in_the_library() {
    let store = TestStore::new().remote();
    let mut client = Client::new(&store.open());
    client.run("CREATE TABLE t AS SELECT value AS id, -value AS other FROM range(50000); CREATE INDEX ON t (id); SELECT * FROM t WHERE id = 1");
    let lookup = || assert_eq!(client.run("SELECT * FROM t WHERE id = 40000"), ["40000 -40000"]);
    assert!(store.round_trips(lookup) <= 3);
}
