//! The native side of `fragmenta.Database`: a database, and a SQL session on it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow_pyarrow::PyArrowType;
use fragmenta::store::location::{self, Options};
use fragmenta::{Database, DatabaseOptions, Monitor, Result, TableName, Task, Timestamp, Version};
use fragmenta_sql::{BlockingSession, Script, Statement};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::call::{call, call_short, check_not_forked};
use crate::callbacks::{PythonExecutor, function};
use crate::error::to_python;
use crate::maintenance::Maintenance;
use crate::snapshot::Snapshot;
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
pub(crate) struct Connection(Mutex<BlockingSession>);

impl Connection {
    fn session(&self) -> MutexGuard<'_, BlockingSession> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn database(&self) -> Database {
        self.session().database().clone()
    }

    /// Runs one statement. Only a change of settings keeps the session locked. Any other statement runs on a fork
    /// of the session, so that several threads can run statements concurrently.
    fn run(&self, statement: Statement, monitor: &Monitor) -> Result<Rows> {
        check_not_forked()?;
        if !statement.is_setting() {
            let mut forked = self.session().fork();
            return execute(&mut forked, statement, monitor);
        }
        let mut session = self.session();
        let rows = execute(&mut session, statement, monitor);
        // Later calls must not inherit this call's monitor, which may have been cancelled.
        session.set_monitor(Monitor::new());
        rows
    }
}

fn execute(session: &mut BlockingSession, statement: Statement, monitor: &Monitor) -> Result<Rows> {
    session.set_monitor(monitor.clone());
    let output = session.execute(statement)?;
    let schema = output.schema().map(|schema| PyArrowType(Schema::clone(&schema)));
    let warnings = output.warnings().iter().map(ToString::to_string).collect();
    let sources = output.sources().iter().cloned().map(Snapshot).collect();
    let batches = output.map(|batch| batch.map(PyArrowType)).collect::<Result<_>>()?;
    Ok((schema, batches, warnings, sources))
}

#[pymethods]
impl Connection {
    #[new]
    fn new(
        py: Python<'_>,
        address: &str,
        storage: Options,
        cache_bytes: Option<u64>,
        memory_limit: Option<u64>,
    ) -> PyResult<Self> {
        call_short(py, false, || {
            let options =
                cache_bytes.into_iter().fold(DatabaseOptions::new(), DatabaseOptions::cache_bytes);
            let database = Database::with_store(location::open_with(address, &storage)?, options);
            let limit = memory_limit.unwrap_or_else(Database::default_memory_limit);
            let mut session = BlockingSession::new(database.with_memory_limit(limit)?);
            session.set_cancel_timeout(CLEANUP_TIME);
            Ok(Self(Mutex::new(session)))
        })
    }

    fn set_executor(&self, run: Py<PyAny>, workers: usize) {
        self.session().configure(|database| {
            database.with_executor(Arc::new(PythonExecutor { run, workers }))
        });
    }

    fn add_function(&self, given: &Bound<'_, PyAny>) -> PyResult<()> {
        let function = function(given)?;
        self.session().configure(|database| database.with_function(function));
        Ok(())
    }

    /// Runs a script. Returns the last statement's rows, and the warnings of all.
    fn sql(&self, py: Python<'_>, text: &str) -> PyResult<Rows> {
        call(py, |monitor| {
            Script::new(text).try_fold(Rows::default(), |(_, _, earlier, _): Rows, statement| {
                self.run(statement?, &monitor).map(|(schema, batches, warnings, sources)| {
                    (schema, batches, [earlier, warnings].concat(), sources)
                })
            })
        })
    }

    fn table_names(&self, py: Python<'_>) -> PyResult<Vec<Name>> {
        let names = call(py, |_| self.database().table_names())?;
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
        let database = self.database();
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

    fn writes(&self, name: Name) -> Writes {
        Writes { database: self.database(), name: TableName::new(name.0, name.1) }
    }

    fn maintenance(&self, name: Option<Name>) -> Maintenance {
        Maintenance {
            database: self.database(),
            only: name.map(|name| TableName::new(name.0, name.1)),
        }
    }

    fn run_task(&self, py: Python<'_>, task: PyBackedBytes) -> PyResult<Vec<u8>> {
        let task = Task::from_bytes(&task).map_err(to_python)?;
        call(py, |monitor| self.database().with_monitor(monitor).run_task(&task))
    }
}
