//! Kept plans, and what joins and sorts tell their scans.

use fragmenta::Database;
use fragmenta_sql::Script;

use crate::client::Client;

const USERS: &str = "CREATE TABLE users (id INT PRIMARY KEY, name TEXT, born DATE);
    INSERT INTO users VALUES (1, 'Ada', '1815-12-10'), (2, 'Bo', NULL), (-3, 'Cy', '2000-01-01')";

/// Runs `query` often enough for its plan to be kept, and returns its rows, which must be the same each time.
fn repeated(client: &mut Client, query: &str) -> Vec<String> {
    let first = client.sorted(query);
    (0..3).for_each(|_| assert_eq!(client.sorted(query), first, "{query}"));
    first
}

fn is_lookup(client: &mut Client, query: &str) -> bool {
    client.0.try_lookup(&Script::new(query).next().unwrap().unwrap()).is_some()
}

#[test]
fn a_repeated_lookup_runs_from_its_kept_plan_with_any_value() {
    let mut client = Client::after(USERS);
    assert!(!is_lookup(&mut client, "SELECT name FROM users WHERE id = 1"));
    assert_eq!(repeated(&mut client, "SELECT name FROM users WHERE id = 1"), ["Ada"]);
    assert!(is_lookup(&mut client, "SELECT name FROM users WHERE id = -3"));
    client.run("PREPARE find (INT) AS SELECT name FROM users WHERE id = $1");
    assert!(is_lookup(&mut client, "EXECUTE find (2)"));
    assert_eq!(client.run("EXECUTE find (2)"), ["Bo"]);
    for (value, expected) in
        [("-3", "Cy"), ("2.0", "Bo"), ("1.5", ""), ("4294967297", ""), ("'2'", "Bo")]
    {
        assert_eq!(client.text(&format!("SELECT name FROM users WHERE id = {value}")), expected);
    }
}

#[test]
fn a_kept_plan_does_not_rely_on_the_values_that_it_was_made_with() {
    let mut client = Client::after(USERS);
    let between = |low, high| format!("SELECT id FROM users WHERE id > {low} AND id < {high}");
    assert!(repeated(&mut client, &between(5, 0)).is_empty());
    assert_eq!(client.sorted(&between(0, 5)), ["1", "2"]);
    let born = |text| format!("SELECT id FROM users WHERE born < '{text}' ORDER BY id LIMIT 1");
    assert_eq!(repeated(&mut client, &born("1900-01-01")), ["1"]);
    assert_eq!(client.run(&born("2000-01-02")), ["-3"]);
    client.refuses(&born("2000-13-45"), "2000-13-45");
}

#[test]
fn a_kept_plan_notices_every_change() {
    let database = Database::in_memory();
    let (mut reader, mut writer) = (Client::new(&database), Client::new(&database));
    writer.run(USERS);
    for (change, expected) in [
        ("SELECT 1", "2 Bo NULL"),
        ("UPDATE users SET name = 'Bob' WHERE id = 2", "2 Bob NULL"),
        ("ALTER TABLE users DROP COLUMN born", "2 Bob"),
        ("CREATE INDEX arranged ON users USING arrangement (id)", "2 Bob"),
        ("DROP INDEX arranged", "2 Bob"),
        ("ALTER TABLE users ADD COLUMN twice AS (id * 2)", "2 Bob 4"),
        ("ALTER TABLE users DROP PRIMARY KEY", "2 Bob 4"),
        ("ALTER TABLE users ALTER COLUMN id TYPE BIGINT", "2 Bob 4"),
        ("CREATE OR REPLACE TABLE users AS SELECT 'new' AS note, 2 AS id", "new 2"),
        (
            "ALTER TABLE users RENAME TO old; CREATE VIEW users AS SELECT id, 'a' AS note FROM old",
            "2 a",
        ),
        ("CREATE OR REPLACE VIEW users AS SELECT id, 'b' AS note FROM old", "2 b"),
    ] {
        writer.run(change);
        assert_eq!(
            repeated(&mut reader, "SELECT * FROM users WHERE id = 2"),
            [expected],
            "{change}"
        );
    }
}

#[test]
fn a_kept_plan_follows_the_session() {
    let mut client = Client::after(USERS);
    client.run("CREATE TABLE shop.users AS SELECT 1 AS id, 'shopper' AS name");
    let query = "SELECT name FROM users WHERE id = 1";
    for (change, expected) in [
        ("SELECT 1", "Ada"),
        ("USE shop", "shopper"),
        ("USE db; BEGIN; UPDATE users SET name = 'draft'", "draft"),
        ("ROLLBACK", "Ada"),
        ("CREATE TEMPORARY TABLE users AS SELECT 1 AS id, 'passing' AS name", "passing"),
    ] {
        client.run(change);
        assert_eq!(repeated(&mut client, query), [expected], "{change}");
    }
    let mut client =
        Client::after("CREATE TABLE t AS SELECT TIMESTAMPTZ '2026-01-01 23:30:00+00' AS at");
    assert_eq!(repeated(&mut client, "SELECT CAST(at AS DATE) FROM t"), ["2026-01-01"]);
    client.run("SET TIME ZONE 'Europe/Oslo'");
    assert_eq!(repeated(&mut client, "SELECT CAST(at AS DATE) FROM t"), ["2026-01-02"]);
    repeated(&mut client, "SELECT now() > TIMESTAMPTZ '2020-01-01 00:00:00+00' FROM t");
    let times = Vec::from_iter((0..4).map(|_| client.text("SELECT now() FROM t")));
    assert!(times.is_sorted() && times[2] < times[3], "{times:?}");
}

/// Returns the line of `EXPLAIN ANALYZE` for the scan of the table `large`.
fn scan_of_large(client: &mut Client, statement: &str) -> String {
    let plan = client.text(&format!("EXPLAIN ANALYZE {statement}"));
    plan.lines().find(|line| line.contains("table=large")).unwrap().to_owned()
}

fn with_large_table() -> Client {
    Client::after(
        "CREATE TABLE large AS SELECT CAST(value AS INT) AS id, value % 1000 AS size, 'row ' || value AS label FROM range(100000);
        CREATE TABLE few AS SELECT value * 7 AS id FROM range(10)",
    )
}

#[test]
fn a_join_with_a_few_rows_reads_only_their_matches_in_an_index() {
    let mut client = with_large_table();
    client.run("CREATE INDEX ON large (id)");
    for query in [
        "SELECT label FROM large JOIN few ON large.id = few.id",
        "SELECT label FROM few LEFT JOIN large ON large.id = few.id",
        "SELECT label FROM large WHERE id IN (SELECT id FROM few)",
        "SELECT n FROM (SELECT id, count(*) AS n FROM large GROUP BY id) AS counts JOIN few ON counts.id = few.id",
    ] {
        assert_eq!(client.run(query).len(), 10);
        let scan = scan_of_large(&mut client, query);
        assert!(scan.contains("rows_read=10,") || scan.contains("rows_read=10]"), "{scan}");
    }
}

#[test]
fn a_join_without_an_index_discards_rows_in_the_scan() {
    let scan =
        scan_of_large(&mut with_large_table(), "SELECT label FROM large JOIN few USING (id)");
    assert!(scan.contains("hints=[id (join)]") && scan.contains("output_rows=10,"), "{scan}");
}

#[test]
fn a_top_k_gives_its_threshold_to_the_scan() {
    let mut client = with_large_table();
    let query = "SELECT label FROM large ORDER BY size DESC, id LIMIT 2";
    assert_eq!(client.run(query), ["row 999", "row 1999"]);
    assert!(scan_of_large(&mut client, query).contains("hints=[size (top k)]"));
}
