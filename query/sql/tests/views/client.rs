//! A test client that runs SQL and returns its rows as text.

use fragmenta::arrow::array::RecordBatch;
use fragmenta::arrow::util::display::{ArrayFormatter, FormatOptions};
use fragmenta::{Database, Warning};
use fragmenta_sql::{BlockingSession, Script};

const STACK_BYTES: usize = 64 << 20;

pub(crate) struct Client(pub BlockingSession);

impl Client {
    pub(crate) fn new(database: &Database) -> Self {
        Self(BlockingSession::new(database.clone()))
    }

    pub(crate) fn after(sql: &str) -> Self {
        let mut client = Self::new(&Database::in_memory());
        client.run(sql);
        client
    }

    pub(crate) fn attempt(&mut self, sql: &str) -> fragmenta::Result<Vec<RecordBatch>> {
        let deep = std::thread::Builder::new().stack_size(STACK_BYTES);
        std::thread::scope(|scope| {
            deep.spawn_scoped(scope, || self.0.sql(sql)).unwrap().join().unwrap()
        })
    }

    /// Returns the last statement's rows, with spaces between their cells.
    pub(crate) fn run(&mut self, sql: &str) -> Vec<String> {
        let (batches, options) = (
            self.attempt(sql).unwrap_or_else(|error| panic!("{sql}: {error}")),
            FormatOptions::new().with_null("NULL"),
        );
        let row = |batch: &RecordBatch, row: usize| {
            let cells = batch.columns().iter().map(|values| {
                ArrayFormatter::try_new(values, &options).unwrap().value(row).to_string()
            });
            cells.collect::<Vec<_>>().join(" ")
        };
        batches.iter().flat_map(|batch| (0..batch.num_rows()).map(|at| row(batch, at))).collect()
    }

    /// Returns the warnings of one query.
    pub(crate) fn warnings(&mut self, query: &str) -> Vec<Warning> {
        let statement = Script::new(query).next().unwrap().unwrap();
        self.0.execute(statement).unwrap().warnings().to_vec()
    }

    pub(crate) fn sorted(&mut self, sql: &str) -> Vec<String> {
        let mut rows = self.run(sql);
        rows.sort();
        rows
    }

    pub(crate) fn text(&mut self, sql: &str) -> String {
        self.run(sql).join("\n")
    }

    #[track_caller]
    pub(crate) fn says(&mut self, sql: &str, part: &str) {
        let text = self.text(sql);
        assert!(text.contains(part), "{sql} lacks '{part}':\n{text}");
    }

    #[track_caller]
    pub(crate) fn refuses(&mut self, sql: &str, part: &str) {
        let error = self.attempt(sql).expect_err(sql).to_string();
        assert!(error.contains(part), "{sql}: {error}");
    }
}
