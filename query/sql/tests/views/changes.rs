//! `ON CONFLICT`, `RETURNING` and overwrites, under concurrent writers and by their cost.

use std::sync::Arc;

use fragmenta::{ColumnDefault, Constraint, Database, Identity};
use fragmenta_sql::Catalog;
use fragmenta_sql::datafusion::prelude::SessionContext;
use fragmenta_testkit::{OpenDatabase, Request, TestStore, Verb};

use crate::client::Client;

const COUNT_UP: &str = "INSERT INTO t VALUES (1, 1, 0) ON CONFLICT (id) DO UPDATE SET n = t.n + 1";

/// Creates `t`, with the primary key `id` and the rows of `query`.
fn keyed(database: &Database, query: &str) -> Client {
    let mut client = Client::new(database);
    client.run(&format!("CREATE TABLE t (id BIGINT, n BIGINT, m BIGINT); INSERT INTO t {query}"));
    database.table("t").unwrap().add_constraint(&Constraint::primary_key(["id"])).unwrap();
    client
}

/// Runs `ours` while `theirs` commits, both before and after the keys of `ours` are checked. It must return `returned`,
/// and leave `rows` in the table.
fn race(ours: &str, theirs: &'static str, returned: &str, rows: &str) {
    for is_early in [true, false] {
        let store = TestStore::new();
        let database = store.open();
        let mut client = keyed(&database, "VALUES (2, 0, 0)");
        let other = if is_early { database.clone() } else { store.client().open() };
        let is_moment = move |request: &Request| {
            if is_early { request.verb == Verb::Upload } else { request.is_commit() }
        };
        store.once(is_moment, move || {
            std::thread::spawn(move || Client::new(&other).run(theirs)).join().unwrap();
            None
        });
        assert_eq!(client.text(ours), returned, "{ours}");
        assert_eq!(client.sorted("SELECT * FROM t").join(", "), rows, "{ours}");
    }
}

#[test]
fn a_statement_that_loses_a_key_to_another_writer_runs_again() {
    let theirs = "INSERT INTO t VALUES (1, 10, 0)";
    race(&format!("{COUNT_UP} RETURNING n"), theirs, "11", "1 11 0, 2 0 0");
    race(
        "INSERT INTO t VALUES (1, 1, 0), (3, 1, 0) ON CONFLICT DO NOTHING RETURNING id",
        theirs,
        "3",
        "1 10 0, 2 0 0, 3 1 0",
    );
    race("INSERT OR REPLACE INTO t (id, m) VALUES (1, 5)", theirs, "1", "1 10 5, 2 0 0");
    race("INSERT INTO t REPLACE WHERE id < 2 VALUES (1, 5, 5)", theirs, "1", "1 5 5, 2 0 0");
    let merge = "MERGE INTO t USING (SELECT 1 AS id) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET m = 7 WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id) RETURNING merge_action()";
    race(merge, theirs, "UPDATE", "1 10 7, 2 0 0");
}

#[test]
fn returned_rows_include_a_concurrent_change_to_another_column() {
    race("UPDATE t SET n = 1 RETURNING *", "UPDATE t SET m = 2", "2 1 2", "2 1 2");
    race(
        "INSERT INTO t VALUES (2, 1, 0) ON CONFLICT (id) DO UPDATE SET n = 1 RETURNING *",
        "UPDATE t SET m = 2",
        "2 1 2",
        "2 1 2",
    );
    race(
        "INSERT INTO t VALUES (2, 5, 0) ON CONFLICT (id) DO UPDATE SET n = 1",
        "UPDATE t SET id = 3",
        "1",
        "2 5 0, 3 0 0",
    );
}

#[test]
fn concurrent_upserts_lose_no_count() {
    let database = Database::in_memory();
    let mut client = keyed(&database, "VALUES (2, 0, 0)");
    let count_up = || {
        let mut client = Client::new(&database);
        Vec::from_iter(
            (0..8).map(|_| client.text(&format!("{COUNT_UP} RETURNING n")).parse::<u32>().unwrap()),
        )
    };
    let mut seen = std::thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(count_up)).map(|writer| writer.join().unwrap()).concat()
    });
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter(1..=24));
    assert_eq!(client.text("SELECT n FROM t WHERE id = 1"), "24");
}

#[test]
fn an_upsert_of_a_few_rows_reads_a_small_part_of_the_table() {
    let store = TestStore::new();
    let scattered = "value * 2654435761 % 4294967291";
    keyed(
        &store.open(),
        &format!("SELECT {scattered}, {scattered}, 0 FROM generate_series(1, 200000)"),
    );
    let bytes_read = |sql: &str| {
        let process = store.client();
        let answer = Client::new(&process.open()).text(sql);
        let reads =
            process.take_requests().into_iter().filter(|request| request.verb == Verb::Read);
        (answer, reads.map(|request| request.range.end - request.range.start).sum::<u64>())
    };
    let (_, scan) = bytes_read("SELECT max(id + n) FROM t");
    let (answer, upsert) = bytes_read(
        "INSERT INTO t VALUES (2654435761, 1, 0), (-1, 1, 0) ON CONFLICT (id) DO UPDATE SET n = t.n + excluded.n RETURNING n",
    );
    assert_eq!(answer, "2654435762\n1");
    assert!(upsert * 4 < scan, "{upsert} of {scan} bytes");
}

#[test]
fn an_insert_that_datafusion_plans_by_itself_fills_in_defaults() {
    let database = Database::in_memory();
    let mut client = keyed(&database, "VALUES (0, 0, 0)");
    let numbers = ColumnDefault::Identity(Identity::new(5, 1, false));
    database.table("t").unwrap().set_default("id", Some(&numbers)).unwrap();
    let context = SessionContext::new();
    context.register_catalog("mine", Arc::new(Catalog::new(database)));
    let insert =
        async { context.sql("INSERT INTO mine.db.t (n) VALUES (1), (2)").await?.collect().await };
    tokio::runtime::Runtime::new().unwrap().block_on(insert).unwrap();
    assert_eq!(client.sorted("SELECT id, n FROM t"), ["0 0", "5 1", "6 2"]);
}
