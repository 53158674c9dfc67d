//! Statements within the limits run on threads with the default stack. An overflow aborts the process, so these tests
//! have a binary of their own.

use fragmenta::Database;
use fragmenta::arrow::array::RecordBatch;
use fragmenta::arrow::util::display::array_value_to_string;
use fragmenta_sql::{BlockingSession, Parameters, Script, Session, predicate};

const DEFAULT_STACK_BYTES: usize = 2 << 20;
const TABLE: &str = "CREATE TABLE t AS SELECT 1 AS n";

fn list(count: usize, item: impl Fn(usize) -> String, between: &str) -> String {
    Vec::from_iter((0..count).map(item)).join(between)
}

/// Returns scripts, each with the only value of its last query.
fn deep_scripts() -> Vec<(String, &'static str)> {
    let sum = |terms: usize| format!("0{}", " + 1".repeat(terms));
    let chain = list(60, |n| format!("c{} AS (SELECT max(n) + 1 AS n FROM c{n})", n + 1), ",");
    vec![
        (format!("SELECT {} AS n", sum(60)), "60"),
        (format!("SELECT {} AS n", sum(95)), "95"),
        (format!("SELECT {}true AS n", "NOT ".repeat(40)), "true"),
        (format!("PREPARE p AS SELECT {} + $1 AS n; EXECUTE p (1)", sum(95)), "96"),
        (format!("CREATE VIEW v AS SELECT {} AS n; FROM v", sum(90)), "90"),
        (format!("SELECT count(*) FROM (SELECT 1{})", " UNION ALL SELECT 1".repeat(300)), "301"),
        (format!("SELECT count(*) FROM {}", list(60, |n| format!("t t{n}"), ",")), "1"),
        (format!("{}FROM t{}", "FROM (".repeat(19), ")".repeat(19)), "1"),
        (format!("CREATE VIEW v AS WITH c0 AS (FROM t), {chain} FROM c60; FROM v"), "61"),
    ]
}

fn on_default_stack(work: impl FnOnce() + Send + 'static) {
    let thread = std::thread::Builder::new().stack_size(DEFAULT_STACK_BYTES);
    thread.spawn(work).unwrap().join().unwrap();
}

fn only_value(rows: &[RecordBatch]) -> String {
    array_value_to_string(rows[0].column(0), 0).unwrap()
}

#[test]
fn a_blocking_session_describes_and_runs_deep_statements() {
    on_default_stack(|| {
        for (script, expected) in deep_scripts() {
            let mut session = BlockingSession::new(Database::in_memory());
            session.sql(TABLE).unwrap();
            let mut rows = Vec::new();
            for statement in Script::new(&script).map(Result::unwrap) {
                session.columns_of(&statement, &Parameters::default()).unwrap();
                rows = session.execute(statement.clone()).unwrap().map(Result::unwrap).collect();
            }
            assert_eq!(only_value(&rows), expected);
        }
    });
}

#[test]
fn a_session_runs_deep_statements_in_a_default_runtime() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let task = runtime.spawn(async {
        for (script, expected) in deep_scripts() {
            let mut session = Session::new(Database::in_memory());
            session.sql(TABLE).await.unwrap();
            assert_eq!(only_value(&session.sql(&script).await.unwrap()), expected);
        }
    });
    runtime.block_on(task).unwrap();
}

#[test]
fn a_deep_filter_is_planned() {
    on_default_stack(|| {
        let mut session = BlockingSession::new(Database::in_memory());
        session.sql(TABLE).unwrap();
        let table = session.database().snapshot("t").unwrap();
        let filter = predicate(&table, &format!("n < 0{}", "+1".repeat(200))).unwrap();
        assert_eq!(table.scan().filter(filter).count().unwrap(), 1);
    });
}
