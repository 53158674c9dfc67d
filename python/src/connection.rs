//! The native side of `fragmenta.Database` and `fragmenta.Transaction`: a database, and a SQL session on it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow_pyarrow::PyArrowType;
use fragmenta::store::MemoryStore;
use fragmenta::store::location::{self, Options};
use fragmenta::{
    Database, DatabaseOptions, Error, Isolation, Result, TableName, Task, Timestamp,
    TransactionOptions, Version,
};
use fragmenta_sql::{BlockingOutput, BlockingSession, Kind, Script, Statement};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::call::{SHALLOW_BYTES, call, call_short, check_not_forked};
use crate::callbacks::{PythonExecutor, function};
use crate::error::to_python;
use crate::maintenance::Maintenance;
use crate::parameters::Parameters;
use crate::rows::InMemoryRows;
use crate::session::{Caller, SharedSession};
use crate::snapshot::Snapshot;
use crate::stream::Stream;
use crate::subscription::Changes;
use crate::writes::Writes;

/// How long a cancelled statement may take to abort its uploads and delete its files.
/// The call waits for that, because the process may exit as soon as it returns.
const CLEANUP_TIME: Duration = Duration::from_secs(2);

/// A namespace, and a name within it.
pub(crate) type Name = (String, String);

/// A statement's columns, rows and warnings, and the tables that it read.
type Rows =
    (Option<PyArrowType<Schema>>, Vec<PyArrowType<RecordBatch>>, Vec<String>, Vec<Snapshot>);

#[pyclass(frozen)]
pub(crate) struct Connection(SharedSession);

impl Connection {
    /// Returns the handle of the open transaction, or else of the database.
    fn database(&self, py: Python<'_>) -> PyResult<Database> {
        if let Some(database) = self.0.database_outside_transaction() {
            return Ok(database);
        }
        let caller = Caller::current();
        py.detach(|| self.0.database(&caller)).map_err(to_python)
    }
}

/// Returns the columns, the warnings and the sources of `output`, with no rows.
fn without_rows(output: &BlockingOutput) -> Rows {
    let schema = output.schema().map(|schema| PyArrowType(Schema::clone(&schema)));
    let warnings = output.warnings().iter().map(ToString::to_string).collect();
    (schema, Vec::new(), warnings, output.sources().iter().cloned().map(Snapshot).collect())
}

fn rows_of(output: BlockingOutput) -> Result<Rows> {
    let (schema, _, warnings, sources) = without_rows(&output);
    Ok((
        schema,
        output.map(|batch| batch.map(PyArrowType)).collect::<Result<_>>()?,
        warnings,
        sources,
    ))
}

type Frame = (String, SchemaRef, Vec<RecordBatch>);

fn collect_frames(py: Python<'_>, given: Vec<(String, InMemoryRows)>) -> PyResult<Vec<Frame>> {
    given
        .into_iter()
        .map(|(name, rows)| rows.collect(py).map(|(schema, batches)| (name, schema, batches)))
        .collect()
}

/// Runs `statement`, which can read `frames`. Later statements of the session cannot.
fn execute(
    session: &mut BlockingSession,
    statement: Statement,
    frames: &[Frame],
) -> Result<BlockingOutput> {
    if matches!(session.kind_of(&statement), Ok(Kind::Subscription)) {
        return Err(Error::invalid("SUBSCRIBE has no last row; use subscribe()"));
    }
    session.set_frames(frames.to_vec())?;
    let output = session.execute(statement);
    session.set_frames(Vec::new()).and(output)
}

#[pymethods]
impl Connection {
    /// Without an `address`, the database is in memory.
    #[new]
    fn new(
        py: Python<'_>,
        address: Option<&str>,
        storage: Options,
        cache_bytes: Option<u64>,
        memory_limit: Option<u64>,
    ) -> PyResult<Self> {
        call_short(py, false, || {
            let options =
                cache_bytes.into_iter().fold(DatabaseOptions::new(), DatabaseOptions::cache_bytes);
            let store = match address {
                Some(address) => location::open_with(address, &storage)?,
                None => Arc::new(MemoryStore::new()),
            };
            let database = Database::with_store(store, options);
            let limit = memory_limit.unwrap_or_else(Database::default_memory_limit);
            let mut session = BlockingSession::new(database.with_memory_limit(limit)?);
            session.set_cancel_timeout(CLEANUP_TIME);
            Ok(Self(SharedSession::new(session)))
        })
    }

    fn set_executor(&self, run: Py<PyAny>, workers: usize) {
        let executor = Arc::new(PythonExecutor { run, workers });
        self.0.configure(|database| database.with_executor(executor));
    }

    fn add_function(&self, py: Python<'_>, given: &Bound<'_, PyAny>) -> PyResult<()> {
        let function = function(given)?;
        py.detach(|| self.0.configure(|database| database.with_function(function)));
        Ok(())
    }

    /// Returns a connection that is bound to a new transaction.
    fn begin(&self, py: Python<'_>, is_serializable: bool, is_read_only: bool) -> PyResult<Self> {
        let isolation = if is_serializable { Isolation::Serializable } else { Isolation::Snapshot };
        let mut options = TransactionOptions::from(isolation);
        options.is_read_only = is_read_only;
        let caller = Caller::current();
        call(py, |monitor| {
            check_not_forked().and_then(|()| self.0.begin(&caller, options, &monitor))
        })
        .map(Self)
    }

    fn commit(&self, py: Python<'_>) -> PyResult<()> {
        let caller = Caller::current();
        call(py, |monitor| self.0.commit(&caller, &monitor))
    }

    /// Rolls back the open transaction, and returns whether there was one.
    fn abandon(&self, py: Python<'_>) -> PyResult<bool> {
        if self.0.is_in_transaction() { call(py, |_| self.0.abandon()) } else { Ok(false) }
    }

    fn fail_transaction(&self, py: Python<'_>) {
        let caller = Caller::current();
        py.detach(|| self.0.fail_transaction(&caller));
    }

    fn is_in_transaction(&self) -> bool {
        self.0.is_in_transaction()
    }

    /// Runs a script. Returns the last statement's rows, and the warnings of all.
    fn sql(
        &self,
        py: Python<'_>,
        text: &str,
        parameters: Option<&Parameters>,
        frames: Vec<(String, InMemoryRows)>,
    ) -> PyResult<Rows> {
        let (caller, frames) = (Caller::current(), collect_frames(py, frames)?);
        let statements = |script: Script| -> Result<Box<dyn Iterator<Item = Result<Statement>>>> {
            check_not_forked()?;
            Ok(match parameters {
                Some(given) => Box::new(script.bind(&given.0)?.into_iter().map(Ok)),
                None => Box::new(script),
            })
        };
        let lookup = || {
            let mut statements =
                statements(Some(Script::new(text)).filter(Script::starts_with_query)?).ok()?;
            let only = statements.next()?.ok().filter(|_| statements.next().is_none())?;
            self.0.try_lookup(&caller, &only)
        };
        if frames.is_empty()
            && text.len() + parameters.map_or(0, |given| given.0.data_bytes()) <= SHALLOW_BYTES
            && let Some(rows) = call_short(py, false, || lookup().map(rows_of).transpose())?
        {
            return Ok(rows);
        }
        call(py, |monitor| {
            let statements = statements(Script::new(text))?;
            let mut last = Rows::default();
            self.0.run_script(&caller, &monitor, statements, |session, statement| {
                let (_, _, earlier, _) = std::mem::take(&mut last);
                let (schema, batches, warnings, sources) =
                    rows_of(execute(session, statement, &frames)?)?;
                last = (schema, batches, [earlier, warnings].concat(), sources);
                Ok(())
            })?;
            Ok(last)
        })
    }

    /// Starts one query. Returns what [`sql`](Self::sql) does, but with the rows as a stream.
    fn stream(
        &self,
        py: Python<'_>,
        text: &str,
        parameters: Option<&Parameters>,
        frames: Vec<(String, InMemoryRows)>,
    ) -> PyResult<(Rows, Stream)> {
        let (caller, frames) = (Caller::current(), collect_frames(py, frames)?);
        call(py, |monitor| {
            check_not_forked()?;
            let none = fragmenta_sql::Parameters::default();
            let statements = Script::new(text).bind(parameters.map_or(&none, |given| &given.0))?;
            let mut session = self.0.fork(&caller, &monitor)?;
            match <[Statement; 1]>::try_from(statements) {
                Ok([query])
                    if matches!(session.kind_of(&query)?, Kind::Read | Kind::Subscription) =>
                {
                    let output = execute(&mut session, query, &frames)?;
                    Ok((without_rows(&output), Stream { output: Mutex::new(output), monitor }))
                }
                _ => {
                    Err(Error::invalid("stream() takes one query; run other statements with sql()"))
                }
            }
        })
    }

    /// Starts `text`, which is a `SUBSCRIBE`.
    fn subscribe(&self, py: Python<'_>, text: &str) -> PyResult<Changes> {
        let caller = Caller::current();
        call(py, |monitor| {
            check_not_forked()?;
            let statements =
                <[Statement; 1]>::try_from(Script::new(text).collect::<Result<Vec<_>>>()?);
            let [statement] =
                statements.map_err(|_| Error::invalid("a subscription takes one query"))?;
            self.0.fork(&caller, &monitor)?.execute(statement).map(Changes::new)
        })
    }

    fn table_names(&self, py: Python<'_>) -> PyResult<Vec<Name>> {
        let database = self.database(py)?;
        let names = call(py, |_| database.table_names())?;
        Ok(names
            .iter()
            .map(|name| (name.namespace().to_owned(), name.table().to_owned()))
            .collect())
    }

    fn snapshot(
        &self,
        py: Python<'_>,
        name: Name,
        version: Option<u64>,
        tag: Option<&str>,
        micros: Option<i64>,
    ) -> PyResult<Snapshot> {
        let database = self.database(py)?;
        let name = TableName::new(name.0, name.1);
        let snapshot =
            call_short(py, database.store().is_remote(), || match (version, tag, micros) {
                (Some(version), ..) => database.table(name)?.snapshot_at(Version::new(version)),
                (_, Some(tag), _) => database.table(name)?.snapshot_at_tag(tag),
                (.., Some(micros)) => {
                    database.table(name)?.snapshot_at_time(Timestamp::new(micros))
                }
                _ => database.snapshot(name),
            });
        snapshot.map(Snapshot)
    }

    fn writes(&self, py: Python<'_>, name: Name) -> PyResult<Writes> {
        Ok(Writes { database: self.database(py)?, name: TableName::new(name.0, name.1) })
    }

    fn maintenance(&self, py: Python<'_>, name: Option<Name>) -> PyResult<Maintenance> {
        let only = name.map(|name| TableName::new(name.0, name.1));
        Ok(Maintenance { database: self.database(py)?, only })
    }

    fn run_task(&self, py: Python<'_>, task: PyBackedBytes) -> PyResult<Vec<u8>> {
        let task = Task::from_bytes(&task).map_err(to_python)?;
        let database = self.database(py)?;
        call(py, |monitor| database.with_monitor(monitor).run_task(&task))
    }
}
