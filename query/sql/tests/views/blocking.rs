//! The blocking session, and cancelling its statements.

use fragmenta::{Database, Error, Monitor};
use fragmenta_sql::{BlockingOutput, BlockingSession, Script};

const ENDLESS: &str = "generate_series(1, 1000000000000000)";

fn execute(session: &mut BlockingSession, sql: &str) -> fragmenta::Result<BlockingOutput> {
    session.execute(Script::new(sql).next().unwrap()?)
}

fn monitored() -> (BlockingSession, Monitor) {
    let monitor = Monitor::new();
    let mut session = BlockingSession::new(Database::in_memory());
    session.set_monitor(monitor.clone());
    (session, monitor)
}

#[test]
fn a_cancelled_query_stops_between_batches() {
    let (mut session, monitor) = monitored();
    let mut output = execute(&mut session, &format!("SELECT * FROM {ENDLESS}")).unwrap();
    assert!(output.next().unwrap().unwrap().num_rows() > 0);
    monitor.cancel();
    assert!(matches!(output.next(), Some(Err(Error::Cancelled))));
    assert!(output.next().is_none());
}

#[test]
fn a_cancelled_query_stops_before_its_first_row() {
    let (mut session, monitor) = monitored();
    let mut output =
        execute(&mut session, &format!("SELECT max(value % 7) FROM {ENDLESS}")).unwrap();
    monitor.cancel();
    assert!(matches!(output.next(), Some(Err(Error::Cancelled))));
}

#[test]
fn a_cancelled_write_commits_nothing() {
    let (mut session, monitor) = monitored();
    session.sql("CREATE TABLE t (n BIGINT)").unwrap();
    session.set_monitor(monitor.clone().on_progress(move |_| monitor.cancel()));
    let insert = session.sql(&format!("INSERT INTO t SELECT * FROM {ENDLESS}"));
    assert!(matches!(insert, Err(Error::Cancelled)), "{insert:?}");
    session.set_monitor(Monitor::new());
    assert_eq!(session.database().snapshot("t").unwrap().row_count(), 0);
}

#[test]
fn a_committed_write_reports_its_count_after_a_late_cancellation() {
    let (mut session, monitor) = monitored();
    session.sql("CREATE TABLE t (n INT)").unwrap();
    let output = execute(&mut session, "INSERT INTO t VALUES (1)").unwrap();
    monitor.cancel();
    assert_eq!(output.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 1);
}
