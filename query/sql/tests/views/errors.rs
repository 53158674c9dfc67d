//! The kinds that DataFusion's errors get, and which of them a refresh may get past with a rebuild.

use std::io;
use std::sync::{Arc, Mutex};

use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::error::ArrowError;
use datafusion::catalog::default_table_source::provider_as_source;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{ColumnarValue, LogicalPlanBuilder, Volatility, col, create_udf};
use fragmenta::{Database, Error, Result};
use fragmenta_format::Definition;
use fragmenta_provider::{Provider, from_datafusion, session_state, to_datafusion};
use fragmenta_sql::BlockingSession;
use fragmenta_testkit::{OpenDatabase, TestStore};
use fragmenta_views::materialized::{self, RefreshOptions};
use fragmenta_views::{Planner, StatementSnapshot, ViewPlan, push_top_k};
use tokio::runtime::Runtime;

use crate::client::Client;

fn kind(error: &Error) -> &'static str {
    match error {
        Error::InvalidInput { .. } => "invalid",
        Error::Internal { .. } => "internal",
        Error::Unsupported { .. } => "unsupported",
        Error::Io(_) => "io",
        Error::MemoryLimit { .. } => "memory",
        Error::Conflict { .. } => "conflict",
        other => panic!("{other}"),
    }
}

#[test]
fn an_error_keeps_its_kind_however_it_is_wrapped() {
    let causes = || {
        [
            (DataFusionError::Internal("x".into()), "internal"),
            (DataFusionError::Execution("x".into()), "invalid"),
            (DataFusionError::Plan("x".into()), "invalid"),
            (DataFusionError::NotImplemented("x".into()), "unsupported"),
            (DataFusionError::IoError(io::Error::other("x")), "io"),
            (DataFusionError::External(Box::new(io::Error::other("x"))), "io"),
            (DataFusionError::ResourcesExhausted("x".into()), "memory"),
            (ArrowError::MemoryError("x".into()).into(), "memory"),
            (to_datafusion(Error::conflict("x")), "conflict"),
        ]
    };
    for (cause, expected) in causes() {
        assert_eq!(kind(&from_datafusion(cause.context("in a rule"))), expected);
    }
    for (cause, expected) in causes() {
        // The second reference stands for another partition, which forces a copy.
        let shared = Arc::new(cause);
        assert_eq!(
            kind(&from_datafusion(DataFusionError::Shared(shared.clone()))),
            expected,
            "{shared}"
        );
    }
}

#[test]
fn a_mistake_that_datafusion_calls_internal_is_invalid_input() {
    let mut session = BlockingSession::new(Database::in_memory());
    for (query, start) in [
        ("SELECT 1 BETWEEN [1] AND 2", "Failed to coerce types"),
        ("SELECT unnest(s)['a'] FROM (SELECT {a: 1} AS s)", "unnest on struct can only be applied"),
        ("SELECT nth_value(n, 0 ORDER BY n) FROM (SELECT 1 AS n)", "Nth value indices are 1 based"),
        ("SELECT array_slice([1, 2], 1, 2, 9999999999)", "array_slice got invalid stride"),
    ] {
        let error = session.sql(query).unwrap_err();
        assert_eq!(kind(&error), "invalid", "{query}: {error}");
        assert!(error.to_string().starts_with(start), "{query}: {error}");
    }
}

#[test]
fn a_wrong_type_or_value_is_invalid_input() {
    let mut session = BlockingSession::new(Database::in_memory());
    for query in [
        "SELECT unnest(n) FROM (SELECT 1 AS n)",
        "SELECT unnest(unnest(n)) FROM (SELECT [1] AS n)",
        "SELECT array_resize([1], -1, 0)",
        "SELECT array_resize([1], 9223372036854775807, 0)",
        "SELECT array_except(1, 2)",
        "SELECT array_union(1, 2)",
        "SELECT -'a'",
        "SELECT 1 / 0",
        "SELECT CAST('x' AS INT)",
        "SELECT abs('x', 1)",
    ] {
        let error = session.sql(query).unwrap_err();
        assert_eq!(kind(&error), "invalid", "{query}: {error}");
    }
}

#[test]
fn a_feature_that_datafusion_lacks_is_unsupported() {
    let mut session = BlockingSession::new(Database::in_memory());
    for (query, feature) in [
        ("SELECT CAST(1 AS GEOMETRY)", "the SQL type GEOMETRY"),
        ("SELECT CAST([1] AS DATE)", "the CAST from List(Int64) to Date32"),
        ("SELECT corr(DISTINCT a, a) FROM (SELECT 1 a)", "the use of CORR(DISTINCT) aggregations"),
        (
            "SELECT count(DISTINCT a, -a) FROM (SELECT 1 a)",
            "COUNT DISTINCT with multiple arguments",
        ),
        (
            "SELECT string_agg(a, a) FROM (SELECT 'x' a)",
            "this form of the statement (string_agg delimiter must be a string literal)",
        ),
        (
            "SELECT (SELECT max(b) FROM (SELECT 1 b) WHERE b < a LIMIT 1) FROM (SELECT 1 a)",
            "a correlated subquery of this shape, which a join could replace,",
        ),
    ] {
        let error = session.sql(query).unwrap_err();
        assert_eq!(error.to_string(), format!("{feature} is not supported"));
        assert_eq!(kind(&error), "unsupported");
    }
}

#[test]
fn the_dump_of_a_syntax_tree_is_left_out_of_a_message() {
    for (text, feature) in [
        ("Unsupported ast node in sqltorel: Foo { a: 1 }", "this kind of expression or table"),
        ("Unsupported interval operator: Custom { a: 1 }", "the interval operator"),
        (
            "Dot access not supported for non-string expr: Bar { a: 1 }",
            "the use of Dot access for non-string expr",
        ),
    ] {
        let error = from_datafusion(DataFusionError::NotImplemented(text.into()));
        assert_eq!(error.to_string(), format!("{feature} is not supported"));
    }
}

/// Plans every view as `SELECT f(n) FROM t`, where `f` fails once with this error and is otherwise the identity.
#[derive(Debug)]
struct FailsOnce(Arc<Mutex<Option<DataFusionError>>>);

impl Planner for FailsOnce {
    fn plan(
        &self,
        snapshot: &Arc<StatementSnapshot>,
        _: &Arc<Definition>,
        _: bool,
    ) -> Result<ViewPlan> {
        let error = self.0.clone();
        let body = move |values: &[ColumnarValue]| {
            error.lock().unwrap().take().map_or(Ok(values[0].clone()), Err)
        };
        let function = create_udf(
            "f",
            vec![DataType::Int32],
            DataType::Int32,
            Volatility::Immutable,
            Arc::new(body),
        );
        let table = provider_as_source(Arc::new(Provider::new(snapshot.pin(&"t".into())?)));
        let rows = LogicalPlanBuilder::scan("t", table, None).unwrap();
        let plan =
            rows.project([function.call(vec![col("n")]).alias("n")]).unwrap().build().unwrap();
        ViewPlan::new(plan, session_state(push_top_k), snapshot)
    }
}

/// Refreshes a view of one row whose table has gained another. Returns the mode or the kind of error, and the view's
/// row count.
fn refresh_with(error: Option<DataFusionError>) -> (&'static str, u64) {
    let database = Database::in_memory();
    let mut client = Client::new(&database);
    client.run("CREATE TABLE t (n INT); INSERT INTO t VALUES (1); CREATE MATERIALIZED VIEW v AS SELECT n FROM t");
    let runtime = Runtime::new().unwrap();
    let refresh = |error, is_full| {
        let _entered = runtime.enter();
        let planner = FailsOnce(Arc::new(Mutex::new(error)));
        materialized::refresh(
            &database,
            &Arc::default(),
            &planner,
            &"v".into(),
            RefreshOptions { is_full, round: None },
        )
    };
    refresh(None, true).unwrap();
    client.run("INSERT INTO t VALUES (2)");
    let outcome = refresh(error, false);
    (
        outcome.map_or_else(|error| kind(&error), |done| done.mode),
        database.snapshot("v").unwrap().row_count(),
    )
}

#[test]
fn a_refresh_rebuilds_only_after_an_error_that_the_data_can_cause() {
    assert_eq!(refresh_with(None), ("incremental", 2));
    assert_eq!(refresh_with(Some(DataFusionError::Execution("x".into()))), ("rebuild", 2));
    assert_eq!(refresh_with(Some(DataFusionError::ResourcesExhausted("x".into()))), ("rebuild", 2));
    assert_eq!(refresh_with(Some(DataFusionError::Internal("x".into()))), ("internal", 1));
    assert_eq!(refresh_with(Some(io::Error::other("x").into())), ("io", 1));
}

#[test]
fn a_damaged_state_is_reported_and_a_full_refresh_mends_it() {
    let store = TestStore::new();
    Client::new(&store.open()).run(
        "CREATE TABLE t AS SELECT value AS n FROM range(100); CREATE MATERIALIZED VIEW v AS SELECT n, count(*) FROM t GROUP BY n;
        INSERT INTO t VALUES (2)",
    );
    for path in store.paths().into_iter().filter(|path| path.ends_with(".runs")) {
        let mut bytes = store.file(&path).unwrap().to_vec();
        bytes[20] ^= 1;
        store.overwrite(&path, Some(&bytes));
    }
    let mut client = Client::new(&store.open());
    client.refuses("REFRESH MATERIALIZED VIEW v", "is damaged");
    assert_eq!(client.run("REFRESH MATERIALIZED VIEW v WITH (full = true)"), ["rebuild 1 1"]);
    assert_eq!(
        client.run("DELETE FROM t WHERE n = 2; REFRESH MATERIALIZED VIEW v"),
        ["incremental 0 1"]
    );
}

#[test]
fn a_column_that_only_another_view_reads_does_not_affect_a_status() {
    let mut client = Client::after(
        "CREATE TABLE t AS SELECT 1 AS n; CREATE VIEW plain AS SELECT n FROM t;
        CREATE MATERIALIZED VIEW v AS SELECT * FROM plain;
        ALTER TABLE t ADD COLUMN later INT; CREATE VIEW other AS SELECT later FROM t; UPDATE t SET later = 1",
    );
    let changed_rows = |client: &Client| {
        let status = client.0.database().snapshot("v").unwrap().view_status().unwrap().unwrap();
        (status.changed_rows, status.reason)
    };
    assert_eq!(changed_rows(&client), (Some(0), None));
    client.run("UPDATE t SET n = 2");
    assert_eq!(changed_rows(&client), (Some(1), None));
    client.run("VACUUM t WITH (before_version = 99)");
    assert_eq!(changed_rows(&client), (None, Some("a source's history was vacuumed")));
}

#[test]
fn a_view_is_rebuilt_once_after_a_column_becomes_not_null() {
    let mut client = Client::after(
        "CREATE TABLE t (k INT, c INT); INSERT INTO t VALUES (1, NULL), (2, 5);
        CREATE MATERIALIZED VIEW stored AS SELECT k FROM t WHERE c IS NULL;
        CREATE VIEW arranged AS SELECT k, coalesce(c, 0) AS c FROM t; CREATE INDEX ON arranged (k)",
    );
    assert_eq!(client.sorted("SELECT * FROM arranged"), ["1 0", "2 5"]);
    client.run("UPDATE t SET c = 7 WHERE c IS NULL");
    client.0.database().table("t").unwrap().set_nullable("c", false).unwrap();
    assert_eq!(client.run("REFRESH MATERIALIZED VIEW stored"), ["rebuild 0 1"]);
    assert_eq!(client.sorted("SELECT * FROM arranged"), ["1 7", "2 5"]);

    client.run("CREATE MATERIALIZED VIEW later AS SELECT c FROM t; INSERT INTO t VALUES (3, 9)");
    assert_eq!(client.run("REFRESH MATERIALIZED VIEW later"), ["incremental 1 0"]);
}
