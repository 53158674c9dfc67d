//! Views as time passes.

use std::sync::Arc;
use std::time::Duration;

use fragmenta::{Database, DatabaseOptions};
use fragmenta_testkit::{TestEnvironment, TestStore};

use crate::client::Client;

const HOUR: Duration = Duration::from_secs(3600);

/// Returns a client whose clock is at the start of 2030.
fn with_clock() -> (Client, Arc<TestEnvironment>) {
    let clock = Arc::new(TestEnvironment::new(1));
    let options = DatabaseOptions::new().environment(clock.clone());
    (Client::new(&Database::with_store(Arc::new(TestStore::new()), options)), clock)
}

#[test]
fn the_passing_of_time_reads_only_the_rows_that_enter_or_leave() {
    let (mut client, clock) = with_clock();
    client.run(
        "CREATE TABLE events AS SELECT value AS id, to_timestamp_seconds(1893456030 + 60 * value) AS seen FROM range(-5000, 5000);
         CREATE VIEW recent AS SELECT id FROM events WHERE seen <= now() AND mz_now() < seen + INTERVAL '1 day';
         CREATE MATERIALIZED VIEW kept AS SELECT * FROM recent; CREATE INDEX ON recent (id)",
    );
    assert_eq!(client.run("SELECT min(id), max(id) FROM recent"), ["-1440 -1"]);
    clock.advance(HOUR);
    assert_eq!(client.run("SELECT min(id), max(id) FROM recent"), ["-1380 59"]);
    let report = client.run("EXPLAIN ANALYZE REFRESH MATERIALIZED VIEW kept");
    assert_eq!(
        report[..4],
        ["mode incremental", "rows_inserted 60", "rows_deleted 60", "source_rows_read 0"]
    );
    let read: u64 = report[4].strip_prefix("state_rows_read ").unwrap().parse().unwrap();
    assert!(read < 500, "{read}");
}

#[test]
fn maintenance_waits_for_the_period_of_a_view() {
    let (mut client, clock) = with_clock();
    client.run(
        "CREATE TABLE t AS SELECT 1 AS n; CREATE MATERIALIZED VIEW hourly WITH (REFRESH EVERY '1 hour') AS SELECT sum(n) AS total FROM t;
         CREATE MATERIALIZED VIEW eager WITH (REFRESH ON COMMIT) AS SELECT sum(n) AS total FROM t; INSERT INTO t VALUES (2)",
    );
    let mut totals = || {
        client.0.database().maintenance().run().unwrap();
        client.text("SELECT hourly.total, eager.total FROM hourly, eager")
    };
    assert_eq!(totals(), "1 3");
    clock.advance(HOUR);
    assert_eq!(totals(), "3 3");
    client.refuses(
        "CREATE MATERIALIZED VIEW v WITH (REFRESH EVERY 'now and then') AS SELECT 1",
        "takes a period",
    );
}
