//! What a refresh reads, as the tables grow and when memory is short.

use fragmenta::Database;
use fragmenta_testkit::{OpenDatabase, TestStore, Verb};

use crate::client::Client;

/// One query for each change rule. No table has an index.
const QUERIES: [&str; 16] = [
    "SELECT id, name FROM sales JOIN shops USING (shop)",
    "SELECT id, name FROM sales FULL JOIN shops USING (shop)",
    "SELECT a.id, b.id AS other, name FROM sales a, sales b, shops s WHERE a.shop = b.shop AND a.day = b.day AND s.shop = a.shop",
    "SELECT name FROM shops WHERE shop NOT IN (SELECT shop FROM sales)",
    "SELECT name FROM shops p WHERE EXISTS (SELECT 1 FROM sales s WHERE s.shop = p.shop AND s.cents > p.shop)",
    "SELECT id FROM sales WHERE cents > (SELECT max(cents) - 20 FROM sales)",
    "SELECT id FROM sales s WHERE cents > (SELECT avg(cents) FROM sales WHERE shop = s.shop)",
    "SELECT day, count(*) AS n, sum(cents * 0.1e0) AS total, min(cents) AS least, max(cents) AS most FROM sales GROUP BY day",
    "SELECT day, count(DISTINCT shop) AS n FROM sales GROUP BY ROLLUP (day)",
    "SELECT shop, median(cents) AS middle FROM sales GROUP BY shop",
    "SELECT id FROM sales ORDER BY cents DESC LIMIT 5",
    "SELECT id, sum(cents) OVER (PARTITION BY shop ORDER BY id) AS so_far FROM sales",
    "SELECT id FROM (SELECT id, rank() OVER (PARTITION BY day ORDER BY cents DESC) AS place FROM sales) WHERE place <= 3",
    "SELECT name, id FROM shops p, LATERAL (SELECT id FROM sales WHERE shop = p.shop ORDER BY cents LIMIT 2)",
    "SELECT shop FROM shops EXCEPT ALL SELECT shop FROM sales",
    "SELECT id, unnest([shop, day]) AS part FROM sales",
];

const CHANGE: &str = "INSERT INTO sales VALUES (-1, 7, 2, 40); DELETE FROM sales WHERE id = 11;
    UPDATE sales SET cents = cents + 1 WHERE id = 555; UPDATE shops SET name = 'new' WHERE shop = 3;
    DELETE FROM sales WHERE cents = (SELECT max(cents) FROM sales)";

/// Creates `rows` sales, in shops of 10 and on 3 days.
fn tables(rows: usize) -> String {
    format!(
        "CREATE TABLE sales AS SELECT value AS id, value / 10 AS shop, value % 3 AS day, value * 7 AS cents FROM range({rows});
         CREATE TABLE shops AS SELECT value AS shop, 'shop ' || value AS name FROM range({rows} / 10)"
    )
}

/// Refreshes `view`, and returns the rows that it read from its sources and from its state.
fn rows_read(client: &mut Client, view: &str) -> [u64; 2] {
    let lines = client.run(&format!("EXPLAIN ANALYZE REFRESH MATERIALIZED VIEW {view}"));
    assert_eq!(lines[0], "mode incremental", "{view}");
    ["source_rows_read ", "state_rows_read "]
        .map(|name| lines.iter().find_map(|line| line.strip_prefix(name)?.parse().ok()).unwrap())
}

#[test]
fn the_rows_that_a_refresh_reads_do_not_grow_with_the_tables() {
    let [small, large] = [1_200, 12_000].map(|rows| {
        let store = TestStore::new();
        let mut client = Client::new(&store.open());
        client.run(&tables(rows));
        for (number, query) in QUERIES.iter().enumerate() {
            client.run(&format!("CREATE MATERIALIZED VIEW v{number} AS {query}"));
        }
        client.run(CHANGE);
        let mut client = Client::new(&store.open());
        Vec::from_iter(
            (0..QUERIES.len()).map(|number| rows_read(&mut client, &format!("v{number}"))),
        )
    });
    for ((query, small), large) in QUERIES.iter().zip(small).zip(large) {
        assert_eq!(small, large, "{query}");
        assert!(large[0] <= 12 && large[1] < 500, "{query} read {large:?}");
    }
}

#[test]
fn a_join_reads_a_small_part_of_its_state_and_nothing_of_an_unchanged_table() {
    let store = TestStore::new();
    Client::new(&store.open()).run(
        "CREATE TABLE items AS SELECT value AS id, md5(value::TEXT) AS name FROM range(50000); CREATE TABLE orders (item INT);
         CREATE MATERIALIZED VIEW v AS SELECT item, name FROM orders LEFT JOIN items ON item = id; INSERT INTO orders VALUES (5)",
    );
    let (items, process) =
        (store.open().table("items").unwrap().object_id().to_string(), store.client());
    let mut client = Client::new(&process.open());
    store.take_requests();
    assert_eq!(client.run("REFRESH MATERIALIZED VIEW v"), ["incremental 1 0"]);
    let reads = Vec::from_iter(
        process.take_requests().into_iter().filter(|request| request.verb == Verb::Read),
    );
    assert!(
        !reads.iter().any(|read| read.path.contains(&items) && read.path.ends_with(".parquet"))
    );
    let read: u64 = reads
        .iter()
        .filter(|read| read.path.ends_with(".runs"))
        .map(|read| read.range.end - read.range.start)
        .sum();
    let stored: usize = store
        .paths()
        .iter()
        .filter(|path| path.ends_with(".runs"))
        .map(|path| store.file(path).unwrap().len())
        .sum();
    assert!(read > 0 && read * 10 < stored as u64, "{read} of {stored} bytes");
    assert_eq!(client.run("SELECT name = md5('5') FROM v"), ["true"]);
}

#[test]
fn a_change_larger_than_the_memory_limit_is_applied_incrementally() {
    let query = "SELECT name, count(DISTINCT note) AS n, max(note) = min(note) AS is_same FROM notes JOIN shops USING (shop) GROUP BY name";
    let mut client = Client::new(&Database::in_memory());
    client.run(&format!(
        "{}; CREATE TABLE notes AS SELECT 1::BIGINT AS shop, 'a' AS note; CREATE MATERIALIZED VIEW v AS {query};
         INSERT INTO notes SELECT value % 100, repeat(md5(value::TEXT), 1024) FROM range(3000)",
        tables(1000)
    ));
    assert_eq!(
        client.run("SET memory_limit = '64MB'; REFRESH MATERIALIZED VIEW v"),
        ["incremental 100 1"]
    );
    assert_eq!(
        client.run("SELECT min(n), max(n), sum(n), bool_or(is_same) FROM v"),
        ["30 31 3001 false"]
    );
}

#[test]
fn a_change_of_most_rows_is_a_rebuild_that_says_why() {
    let mut client = Client::after(&format!(
        "{}; CREATE MATERIALIZED VIEW v AS SELECT day, sum(cents) FROM sales GROUP BY day",
        tables(30_000)
    ));
    assert_eq!(
        client.run("UPDATE sales SET cents = 1 WHERE id % 10 = 0; REFRESH MATERIALIZED VIEW v"),
        ["incremental 3 3"]
    );
    assert_eq!(
        client.run("UPDATE sales SET cents = 2 WHERE id % 10 > 0; REFRESH MATERIALIZED VIEW v"),
        ["rebuild 3 3"]
    );
    client.says("EXPLAIN MATERIALIZED VIEW v", "rebuilt, because so many rows have changed");
    assert_eq!(client.sorted("SELECT * FROM v"), ["0 19000", "1 19000", "2 19000"]);
}

#[test]
fn explain_shows_each_index_of_a_view_with_its_size() {
    let mut client =
        Client::after(&format!("{}; CREATE MATERIALIZED VIEW v AS {}", tables(1000), QUERIES[0]));
    client.says("EXPLAIN MATERIALIZED VIEW v", "sales by shop: 1000 rows, ");
    client.says("EXPLAIN MATERIALIZED VIEW v", "shops by shop: 100 rows, ");
}

#[test]
fn maintenance_reads_a_change_once_for_all_its_views() {
    let bytes_read = |views: usize| {
        let store = TestStore::new();
        let mut client = Client::new(&store.open());
        client.run(&tables(1000));
        for number in 0..views {
            client.run(&format!("CREATE MATERIALIZED VIEW v{number} AS SELECT day, sum(cents + {number}) FROM sales GROUP BY day"));
        }
        client.run("INSERT INTO sales SELECT value, 1, value % 3, value * value FROM range(5000)");
        let options = fragmenta::DatabaseOptions::new().cache_bytes(0);
        let database = fragmenta_sql::with_sql(&Database::with_store(
            std::sync::Arc::new(store.clone()),
            options,
        ));
        let sales = database.table("sales").unwrap().object_id().to_string();
        store.take_requests();
        let jobs = database.maintenance().run().unwrap();
        assert_eq!(jobs.iter().filter(|job| job.work.to_string() == "refresh view").count(), views);
        let reads = store
            .take_requests()
            .into_iter()
            .filter(|read| read.verb == Verb::Read && read.path.contains(&sales));
        reads
            .filter(|read| read.path.ends_with(".parquet"))
            .map(|read| read.range.end - read.range.start)
            .sum::<u64>()
    };
    assert_eq!(bytes_read(4), bytes_read(1));
}
