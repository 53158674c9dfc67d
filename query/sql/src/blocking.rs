//! A session for callers that have no async runtime.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::ScalarUDF;
use fragmenta::{Database, Monitor, Result, Snapshot, TransactionOptions, Warning};
use tokio::time::timeout;

use crate::output::Output;
use crate::parameters::Parameters;
use crate::runtime::runtime;
use crate::session::Session;
use crate::syntax::{Kind, Role, Script, Statement};

/// A [`Session`] whose calls block.
///
/// To cancel a statement, pass a [`Monitor`] to [`set_monitor`](Self::set_monitor) and cancel it from another thread.
///
/// As with any call that blocks on a Tokio runtime, running a statement from an async task panics: use [`Session`] there.
///
/// ```
/// use fragmenta::Database;
/// use fragmenta_sql::BlockingSession;
///
/// let mut session = BlockingSession::new(Database::in_memory());
/// let batches = session.sql("CREATE TABLE t AS SELECT 1 AS n; SELECT n FROM t")?;
/// assert_eq!(batches[0].num_rows(), 1);
/// # Ok::<(), fragmenta::Error>(())
/// ```
#[derive(Debug)]
pub struct BlockingSession {
    session: Session,
    cancel_timeout: Duration,
}

impl BlockingSession {
    /// Creates a session with the default settings. `SET` changes them for this session only.
    pub fn new(database: Database) -> Self {
        Self { session: Session::new(database), cancel_timeout: Duration::MAX }
    }

    /// Creates a session with the default settings. See [`Session::keeping_views`].
    pub fn keeping_views(database: Database) -> Self {
        Self { session: Session::keeping_views(database), cancel_timeout: Duration::MAX }
    }

    /// Creates the session of another client. See [`Session::connect`].
    #[must_use]
    pub fn connect(&self, role: Role) -> Self {
        Self { session: self.session.connect(role), cancel_timeout: self.cancel_timeout }
    }

    /// Returns a fork that has more tables and functions. See [`Session::fork_with`].
    pub fn fork_with(
        &self,
        namespace: &str,
        tables: impl Fn(&str) -> Option<Result<Arc<dyn TableProvider>>> + Send + Sync + 'static,
        functions: impl IntoIterator<Item = ScalarUDF>,
    ) -> Result<Self> {
        Ok(Self {
            session: self.session.fork_with(namespace, tables, functions)?,
            cancel_timeout: self.cancel_timeout,
        })
    }

    /// Returns the namespace of the tables whose names have none.
    pub fn namespace(&self) -> String {
        self.session.namespace()
    }

    /// Returns the kind of result that `statement` has. See [`Session::kind_of`].
    pub fn kind_of(&self, statement: &Statement) -> Result<Kind> {
        self.session.kind_of(statement)
    }

    /// Returns the types of a statement's parameters. See [`Session::parameter_types`].
    pub fn parameter_types(&self, statement: &Statement) -> Result<Vec<Option<FieldRef>>> {
        block_on(self.session.monitor(), Duration::ZERO, self.session.parameter_types(statement))
    }

    /// Returns a statement's columns without running it. See [`Session::columns_of`].
    pub fn columns_of(
        &self,
        statement: &Statement,
        parameters: &Parameters,
    ) -> Result<Option<SchemaRef>> {
        block_on(
            self.session.monitor(),
            Duration::ZERO,
            self.session.columns_of(statement, parameters),
        )
    }

    /// Creates a session that may run concurrently with this one. See [`Session::fork`] for what the two share.
    #[must_use]
    pub fn fork(&self) -> Self {
        Self { session: self.session.fork(), cancel_timeout: self.cancel_timeout }
    }

    /// Replaces the session's database handle with `change(handle)`, for example to register a function.
    pub fn configure(&mut self, change: impl FnOnce(&Database) -> Database) {
        self.session.configure(change);
    }

    /// Returns the session's database handle. See [`Session::database`].
    pub fn database(&self) -> &Database {
        self.session.database()
    }

    /// Makes later statements report their progress to `monitor`, and stop when it is cancelled.
    pub fn set_monitor(&mut self, monitor: Monitor) {
        self.session.set_monitor(monitor);
    }

    /// Limits how long [`execute`](Self::execute) waits for a cancelled write to stop and delete its files.
    ///
    /// By default it waits until the write ends, so its result always says whether the write was committed. After a
    /// timeout the result is `Cancelled`, although a commit that had already begun may still succeed.
    pub fn set_cancel_timeout(&mut self, timeout: Duration) {
        self.cancel_timeout = timeout;
    }

    /// Lets later statements read rows in memory by name. See [`Session::set_frames`].
    pub fn set_frames(&mut self, frames: Vec<(String, SchemaRef, Vec<RecordBatch>)>) -> Result<()> {
        self.session.set_frames(frames)
    }

    /// Returns the names of the functions that statements can call.
    pub fn function_names(&self) -> Vec<String> {
        self.session.function_names()
    }

    /// Runs one statement. A write has happened when this returns; a query runs as its output is read.
    pub fn execute(&mut self, statement: Statement) -> Result<BlockingOutput> {
        self.execute_with(statement, &Parameters::default())
    }

    /// Like [`execute`](Self::execute), with values for the statement's placeholders.
    pub fn execute_with(
        &mut self,
        statement: Statement,
        parameters: &Parameters,
    ) -> Result<BlockingOutput> {
        if let Some(output) = self.session.try_lookup_with(&statement, parameters) {
            return Ok(BlockingOutput::new(output, self.session.monitor()));
        }
        let statement = statement.bind(parameters).inspect_err(|_| self.fail_transaction())?;
        if let Some(output) = self.try_lookup(&statement) {
            return Ok(output);
        }
        let monitor = self.session.monitor().clone();
        let grace =
            if statement.parsed().is_a_read() { Duration::ZERO } else { self.cancel_timeout };
        let output = block_on(&monitor, grace, self.session.execute(statement))?;
        Ok(BlockingOutput::new(output, &monitor))
    }

    /// Runs `statement` if that is sure to be quick and to need little stack: the session has kept its plan, and it fetches
    /// a few rows by an index on a local disk. Otherwise returns `None`, and changes nothing.
    pub fn try_lookup(&mut self, statement: &Statement) -> Option<BlockingOutput> {
        Some(BlockingOutput::new(self.session.try_lookup(statement)?, self.session.monitor()))
    }

    /// Runs the statements in `text` up to the first error, and returns the rows of the last one.
    pub fn sql(&mut self, text: &str) -> Result<Vec<RecordBatch>> {
        self.sql_with(text, &Parameters::default())
    }

    /// Like [`sql`](Self::sql), with values for the placeholders, which are matched as by [`Script::bind`].
    pub fn sql_with(&mut self, text: &str, parameters: &Parameters) -> Result<Vec<RecordBatch>> {
        Script::new(text).with_parameters(parameters).try_fold(Vec::new(), |_, statement| {
            let statement = statement.inspect_err(|_| self.fail_transaction())?;
            self.execute(statement)?.collect()
        })
    }

    /// Starts a transaction, and takes its snapshot at once. Fails if a transaction is open.
    pub fn begin(&mut self, options: impl Into<TransactionOptions>) -> Result<()> {
        let monitor = self.session.monitor().clone();
        block_on(&monitor, Duration::ZERO, self.session.begin(options))
    }

    /// Commits the open transaction, which ends even if this fails. See [`Session::commit`].
    pub fn commit(&mut self) -> Result<()> {
        let monitor = self.session.monitor().clone();
        block_on(&monitor, self.cancel_timeout, self.session.commit())
    }

    /// Rolls back the open transaction, if there is one. This cannot be cancelled.
    pub fn rollback(&mut self) -> Result<()> {
        runtime()?.block_on(self.session.rollback())
    }

    /// Returns whether a transaction is open, even one that has failed.
    pub fn is_in_transaction(&self) -> bool {
        self.session.is_in_transaction()
    }

    /// Returns whether the open transaction takes only a rollback, because of an error.
    pub fn has_failed_transaction(&self) -> bool {
        self.session.has_failed_transaction()
    }

    /// Makes the open transaction, if there is one, take only a rollback. See [`Session::fail_transaction`].
    pub fn fail_transaction(&self) {
        self.session.fail_transaction();
    }

    /// Returns the handle that the next statement would use. If the open transaction has no snapshot yet, this takes it.
    pub fn current_database(&self) -> Result<Database> {
        match self.is_in_transaction() {
            true => {
                block_on(self.session.monitor(), Duration::ZERO, self.session.current_database())
            }
            false => Ok(self.database().clone()),
        }
    }
}

/// A statement's warnings, and an iterator over its rows. The iterator ends after an error.
#[derive(Debug)]
pub struct BlockingOutput {
    output: Output,
    monitor: Monitor,
    has_started: bool,
    has_ended: bool,
}

impl BlockingOutput {
    fn new(output: Output, monitor: &Monitor) -> Self {
        Self { output, monitor: monitor.clone(), has_started: false, has_ended: false }
    }

    /// Returns the columns, or `None` for a statement without a result, such as `CREATE TABLE`.
    pub fn schema(&self) -> Option<SchemaRef> {
        self.output.schema()
    }

    /// Returns warnings about what the statement left out.
    pub fn warnings(&self) -> &[Warning] {
        self.output.warnings()
    }

    /// Returns the table versions that a query reads. See [`Output::sources`].
    pub fn sources(&self) -> &[Snapshot] {
        self.output.sources()
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let batch = block_on(&self.monitor, Duration::ZERO, self.output.next())?;
        // The first batch is returned even after a cancellation, because it may be the row count of a committed write.
        if batch.is_some() && self.has_started {
            self.monitor.check()?;
        }
        self.has_started = true;
        Ok(batch)
    }
}

impl Iterator for BlockingOutput {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_ended {
            return None;
        }
        let next = self.next_batch().inspect_err(|_| self.output.fail_transaction()).transpose();
        self.has_ended = !matches!(next, Some(Ok(_)));
        next
    }
}

/// Waits for `future`. Once `monitor` is cancelled, the future gets `grace` to end by itself, and is then dropped.
fn block_on<T>(
    monitor: &Monitor,
    grace: Duration,
    future: impl Future<Output = Result<T>>,
) -> Result<T> {
    runtime()?.block_on(async {
        let mut future = pin!(future);
        loop {
            if let Ok(outcome) = timeout(Monitor::CHECK_INTERVAL, &mut future).await {
                return outcome;
            }
            if let Err(cancelled) = monitor.check() {
                return timeout(grace, future).await.unwrap_or(Err(cancelled));
            }
        }
    })
}
