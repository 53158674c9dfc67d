//! The native side of `Database` and `Transaction`: a SQL session that Java's threads share.

use std::sync::{Arc, Mutex};

use arrow::datatypes::Schema;
use fragmenta::store::location::{self, Options};
use fragmenta::{Database, DatabaseOptions, Error, Isolation, Monitor, Result, Task};
use fragmenta_sql::{BlockingOutput, BlockingSession, Script, Statement};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::{JavaExecutor, Port};
use crate::handles::{self, Handle, locked};
use crate::portable;
use crate::values::{Bytes, Sql, base64, texts};

/// Statements run on forks of the session, so they do not wait for each other. Only one that changes the session's
/// state, such as `SET`, holds the lock while it runs.
pub(crate) struct Session {
    state: Mutex<BlockingSession>,
    /// Whether this is the session of a `Transaction`, which refuses all work once the transaction has ended.
    is_transaction: bool,
}

impl Session {
    fn open(session: BlockingSession) -> i64 {
        handles::open(Self {
            is_transaction: session.is_in_transaction(),
            state: Mutex::new(session),
        })
    }

    fn fork(&self) -> Result<BlockingSession> {
        let state = locked(&self.state);
        self.check_open(&state).map(|()| state.fork())
    }

    fn check_open(&self, state: &BlockingSession) -> Result<()> {
        match self.is_transaction && !state.is_in_transaction() {
            true => {
                Err(Error::invalid("the transaction has ended; use the database, or begin another"))
            }
            false => Ok(()),
        }
    }

    /// Returns the handle of the transaction, or else of the database.
    pub(crate) fn database(&self) -> Result<Database> {
        self.fork()?.current_database()
    }

    pub(crate) fn commit(&self, port: &Port) -> Result<Value> {
        self.change(port, BlockingSession::commit).map(|()| Value::Null)
    }

    /// Ends the transaction, if it is still open, although datasets and readers may refer to it.
    pub(crate) fn roll_back(&self) -> Result<Value> {
        locked(&self.state).rollback().map(|()| Value::Null)
    }

    /// Runs `work` on the session itself.
    fn change<T>(
        &self,
        port: &Port,
        work: impl FnOnce(&mut BlockingSession) -> Result<T>,
    ) -> Result<T> {
        let mut state = locked(&self.state);
        self.check_open(&state)?;
        state.set_monitor(port.monitor.clone());
        let outcome = work(&mut state);
        // The call's monitor is cancelled when the call is closed.
        state.set_monitor(Monitor::new());
        if state.is_in_transaction() && !self.is_transaction {
            // The statements of other threads would join this transaction.
            state.rollback()?;
            return Err(Error::invalid("in Java, start a transaction with Database.begin()"));
        }
        outcome
    }
}

/// Lists the options that hold credentials.
pub(crate) fn credential_names(options: &Options) -> Value {
    let credentials = options.iter().filter(|(name, value)| location::is_secret(name, value));
    credentials.map(|(name, _)| name.as_str()).collect()
}

#[derive(Deserialize)]
pub(crate) struct Open {
    location: String,
    storage: Options,
}

impl Open {
    pub(crate) fn run(self) -> Result<Value> {
        let address = location::resolve(&self.location).map_err(Error::invalid)?;
        let store = location::open_with(&address, &self.storage)?;
        let session = BlockingSession::new(Database::with_store(store, DatabaseOptions::new()));
        Ok(json!({ "handle": Session::open(session), "address": address }))
    }
}

/// Makes a session with its own copy of the settings.
#[derive(Deserialize)]
pub(crate) struct Fork {
    database: Handle<Session>,
    /// If set, the new session begins a transaction.
    is_serializable: Option<bool>,
}

impl Fork {
    pub(crate) fn run(self) -> Result<Value> {
        let mut session = self.database.fork()?;
        match self.is_serializable {
            Some(true) => session.begin(Isolation::Serializable)?,
            Some(false) => session.begin(Isolation::Snapshot)?,
            None => {}
        }
        Ok(Session::open(session).into())
    }
}

/// Runs a script up to its first error, and sends the rows of its last statement.
#[derive(Deserialize)]
pub(crate) struct Statements {
    database: Handle<Session>,
    sql: Sql,
    /// The number of workers of the session's executor, if it has one.
    workers: Option<usize>,
    is_portable: bool,
}

impl Statements {
    pub(crate) fn run(self, port: &Arc<Port>) -> Result<()> {
        let session = &self.database;
        let statements =
            self.sql.parameters().and_then(|given| Script::new(&self.sql.text).bind(&given));
        let (mut last, mut warnings) = (None::<BlockingOutput>, Vec::new());
        for statement in statements.inspect_err(|_| locked(&session.state).fail_transaction())? {
            last.take().into_iter().flatten().try_for_each(|batch| batch.map(drop))?;
            warnings.extend(texts(last.insert(self.execute(statement, port)?).warnings()));
        }
        port.reply(json!({ "warnings": warnings }))?;
        let schema = last.as_ref().and_then(BlockingOutput::schema);
        let schema = schema.unwrap_or_else(|| Schema::empty().into());
        portable::send_rows(port, &schema, last.into_iter().flatten(), self.is_portable)
    }

    fn execute(&self, statement: Statement, port: &Arc<Port>) -> Result<BlockingOutput> {
        if statement.is_setting() {
            return self.database.change(port, |state| state.execute(statement));
        }
        let mut fork = self.database.fork()?;
        fork.set_monitor(port.monitor.clone());
        if let Some(workers) = self.workers {
            let executor = Arc::new(JavaExecutor { port: port.clone(), workers });
            fork.configure(|database| database.with_executor(executor));
        }
        fork.execute(statement)
    }
}

#[derive(Deserialize)]
pub(crate) struct RunTask {
    database: Handle<Session>,
    task: Bytes,
}

impl RunTask {
    pub(crate) fn run(self, port: &Port) -> Result<Value> {
        let database = self.database.database()?.with_monitor(port.monitor.clone());
        Ok(base64(&database.run_task(&Task::from_bytes(&self.task.0)?)?).into())
    }
}
