//! The native side of `Database` and `Transaction`: a SQL session that Java's threads share.

use std::sync::{Arc, Mutex};

use arrow::datatypes::Schema;
use fragmenta::store::location::{self, Options};
use fragmenta::{Database, DatabaseOptions, Error, Isolation, Monitor, Result, Task};
use fragmenta_sql::{BlockingOutput, BlockingSession, Role, Script, Statement};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::{JavaExecutor, Port};
use crate::handles::{self, Handle, locked};
use crate::portable;
use crate::values::{Bytes, Sql, base64, texts};

/// Statements run on forks of the session, so they do not wait for each other. Only one that changes the session's
/// state, such as `SET`, holds the lock while it runs. So does a script, from its `BEGIN` to its `COMMIT`.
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
        if self.is_in_a_scripts_transaction(&state) {
            // The statements of other threads would join this transaction.
            state.rollback()?;
            return outcome.and(Err(Error::invalid(
                "the transaction was rolled back, because the text with its BEGIN has no COMMIT; \
                 in Java, Database.begin() starts one that lasts for several calls",
            )));
        }
        outcome
    }

    fn is_in_a_scripts_transaction(&self, state: &BlockingSession) -> bool {
        state.is_in_transaction() && !self.is_transaction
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
    /// If set, the new session begins a transaction. Otherwise it has its own temporary tables.
    is_serializable: Option<bool>,
}

impl Fork {
    pub(crate) fn run(self) -> Result<Value> {
        let mut session = self.database.fork()?;
        match self.is_serializable {
            Some(true) => session.begin(Isolation::Serializable)?,
            Some(false) => session.begin(Isolation::Snapshot)?,
            None => session = session.connect(Role::Admin),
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
        let fail_transaction = |_: &Error| locked(&session.state).fail_transaction();
        let parameters = self.sql.parameters().inspect_err(fail_transaction)?;
        let mut statements = Script::new(&self.sql.text).with_parameters(&parameters);
        let mut outputs = Outputs::default();
        while let Some(statement) = statements.next() {
            outputs.finish_last()?;
            let statement = statement.inspect_err(fail_transaction)?;
            if !statement.is_setting() {
                outputs.push(self.execute_on_fork(statement, port)?);
                continue;
            }
            session.change(port, |state| {
                outputs.push(state.execute(statement)?);
                while session.is_in_a_scripts_transaction(state)
                    && let Some(statement) = statements.next()
                {
                    outputs.finish_last()?;
                    outputs.push(state.execute(statement?)?);
                }
                Ok(())
            })?;
        }
        port.reply(json!({ "warnings": outputs.warnings }))?;
        let schema = outputs.last.as_ref().and_then(BlockingOutput::schema);
        let schema = schema.unwrap_or_else(|| Schema::empty().into());
        portable::send_rows(port, &schema, outputs.last.into_iter().flatten(), self.is_portable)
    }

    fn execute_on_fork(&self, statement: Statement, port: &Arc<Port>) -> Result<BlockingOutput> {
        let mut fork = self.database.fork()?;
        fork.set_monitor(port.monitor.clone());
        if let Some(workers) = self.workers {
            let executor = Arc::new(JavaExecutor { port: port.clone(), workers });
            fork.configure(|database| database.with_executor(executor));
        }
        fork.execute(statement)
    }
}

/// The warnings of a script's statements so far, and the last one's unread rows.
#[derive(Default)]
struct Outputs {
    last: Option<BlockingOutput>,
    warnings: Vec<String>,
}

impl Outputs {
    fn push(&mut self, output: BlockingOutput) {
        self.warnings.extend(texts(self.last.insert(output).warnings()));
    }

    /// Reads the last statement's rows, since a query fails only when it is read.
    fn finish_last(&mut self) -> Result<()> {
        self.last.take().into_iter().flatten().try_for_each(|batch| batch.map(drop))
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
