//! Transactions in sessions: what takes several sessions, a failed statement or standard error to observe.

use fragmenta::arrow::array::AsArray;
use fragmenta::arrow::datatypes::Int64Type;
use fragmenta::{Database, Error, Isolation};
use fragmenta_sql::{BlockingSession, Script};

use crate::sandbox::Sandbox;

/// Returns two sessions on a database whose table `t` has the rows (1, 10) and (2, 20).
fn two_sessions() -> (BlockingSession, BlockingSession) {
    let database = Database::in_memory();
    let mut first = BlockingSession::new(database.clone());
    first.sql("CREATE TABLE t (id INT, n BIGINT); INSERT INTO t VALUES (1, 10), (2, 20)").unwrap();
    (first, BlockingSession::new(database))
}

fn total(session: &mut BlockingSession) -> i64 {
    session.sql("SELECT sum(n) FROM t").unwrap()[0].column(0).as_primitive::<Int64Type>().value(0)
}

#[track_caller]
fn refuses(session: &mut BlockingSession, sql: &str, part: &str) {
    let error = session.sql(sql).expect_err(sql).to_string();
    assert!(error.contains(part), "{sql}: {error}");
}

#[test]
fn sql_takes_its_snapshot_at_the_first_query_and_the_method_at_once() {
    let (mut reader, mut writer) = two_sessions();
    let mut add = || writer.sql("INSERT INTO t VALUES (3, 1)").unwrap();
    reader.sql("BEGIN; SET memory_limit = '128MB'").unwrap();
    add();
    assert_eq!(total(&mut reader), 31);
    add();
    assert_eq!(total(&mut reader), 31);
    assert_eq!(reader.database().memory_limit(), 128 << 20);
    reader.sql("COMMIT").unwrap();
    reader.begin(Isolation::Snapshot).unwrap();
    add();
    assert!(reader.database().is_in_transaction());
    assert_eq!(total(&mut reader), 32);
    reader.commit().unwrap();
    assert_eq!(total(&mut reader), 33);
}

#[test]
fn any_error_leaves_only_a_rollback() {
    let (mut session, _) = two_sessions();
    for bad in ["SELEC", "SELECT * FROM missing", "SELECT n / (id - 2) FROM t", "SELECT $1"] {
        session.sql("BEGIN; DELETE FROM t WHERE id = 1; SAVEPOINT s").unwrap();
        assert!(session.sql(bad).is_err());
        for refused in ["SELECT 1", "SET memory_limit = '1GB'", "SAVEPOINT r", "RELEASE s", "BEGIN"]
        {
            refuses(&mut session, refused, "takes only a rollback");
        }
        session.sql("ROLLBACK TO s").unwrap();
        assert_eq!(total(&mut session), 20);
        assert!(session.sql(bad).is_err());
        refuses(&mut session, "COMMIT", "rolled back");
        assert!(!session.is_in_transaction());
        assert_eq!(total(&mut session), 30);
    }
}

#[test]
fn a_conflict_ends_the_transaction() {
    let (mut first, mut second) = two_sessions();
    first.sql("BEGIN; UPDATE t SET n = n + 1 WHERE id = 1").unwrap();
    second.sql("UPDATE t SET n = n + 100 WHERE id = 1").unwrap();
    assert!(matches!(first.sql("COMMIT"), Err(Error::Conflict { .. })));
    assert!(!first.is_in_transaction());
    assert_eq!(total(&mut first), 130);
}

#[test]
fn only_serializable_refuses_write_skew() {
    for (level, conflicts) in
        [("READ COMMITTED", false), ("SNAPSHOT", false), ("SERIALIZABLE", true)]
    {
        let (mut first, mut second) = two_sessions();
        for (session, id) in [(&mut first, 1), (&mut second, 2)] {
            session.sql(&format!("BEGIN ISOLATION LEVEL {level}")).unwrap();
            assert_eq!(total(session), 30);
            session.sql(&format!("UPDATE t SET n = 0 WHERE id = {id}")).unwrap();
        }
        first.commit().unwrap();
        assert_eq!(matches!(second.commit(), Err(Error::Conflict { .. })), conflicts, "{level}");
        assert_eq!(total(&mut second), if conflicts { 20 } else { 0 });
    }
}

#[test]
fn a_query_keeps_its_rows_while_later_statements_run() {
    let (mut session, _) = two_sessions();
    session.sql("BEGIN; SAVEPOINT s; INSERT INTO t SELECT 3, value FROM range(50000)").unwrap();
    let query = Script::new("SELECT n FROM t").next().unwrap().unwrap();
    let rows = session.execute(query).unwrap();
    session.sql("DELETE FROM t; ROLLBACK TO s; INSERT INTO t VALUES (4, 4)").unwrap();
    assert_eq!(rows.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 50_002);
}

#[test]
fn a_fork_shares_the_transaction_that_it_was_made_in_and_the_temporary_tables() {
    let (mut session, mut other) = two_sessions();
    let mut outside = session.fork();
    outside.sql("CREATE TEMP TABLE scratch (n INT)").unwrap();
    refuses(&mut other, "SELECT * FROM scratch", "does not exist");
    session.sql("BEGIN").unwrap();
    let mut inside = session.fork();
    inside.sql("DELETE FROM t WHERE id = 1; SELECT * FROM scratch").unwrap();
    assert_eq!(session.database().table("t").unwrap().snapshot().unwrap().row_count(), 1);
    assert_eq!((total(&mut session), total(&mut outside)), (20, 30));
    session.sql("COMMIT").unwrap();
    refuses(&mut inside, "DELETE FROM t", "has ended");
    assert_eq!(total(&mut outside), 20);
}

#[test]
fn the_command_warns_about_misplaced_and_open_transactions() {
    let sandbox = Sandbox::new();
    let remarks = |sql: &str| sandbox.remarks(&["sql", "db", "-c", sql]);
    assert_eq!(remarks("BEGIN; CREATE TABLE t (n INT); COMMIT"), "");
    assert!(remarks("COMMIT").contains("warning: there is no transaction in progress"));
    let open = remarks("BEGIN; BEGIN; INSERT INTO t VALUES (1)");
    assert!(open.contains("already a transaction") && open.contains("was rolled back"), "{open}");
    assert_eq!(sandbox.rows("SELECT count(*) FROM t"), "0");
}

#[test]
fn a_failed_commit_undoes_settings() {
    let (mut first, mut second) = two_sessions();
    first.sql("CREATE NAMESPACE other; BEGIN; UPDATE t SET n = 1; USE other").unwrap();
    assert_eq!(first.namespace(), "other");
    second.sql("UPDATE t SET n = 2").unwrap();
    assert!(matches!(first.commit(), Err(Error::Conflict { .. })));
    assert_eq!(first.namespace(), "db");
}
