//! The async session, which holds a connection's state and runs its statements.

mod clients;
mod describe;
mod freshness;
mod kept;
mod namespaces;
mod prepared;
mod routing;
mod settings;
mod subscribe;
mod temporary;
mod transactions;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::prelude::SessionContext;
use fragmenta::{Database, Error, Monitor, Result};
use fragmenta_views::{DEFAULT_CLUSTER, ViewCache};

use self::clients::Shared;
use self::kept::Planner;
use self::transactions::FailUnlessDone;
use crate::output::Output;
use crate::parameters::Parameters;
use crate::resolver::{Frames, Resolver};
use crate::runtime::{in_runtime, on_large_stack};
use crate::state::new_state;
use crate::syntax::{Control, Parsed, Prepared, Role, Script, Statement};
use crate::temporary::Temporary;
use crate::transaction::OpenTransaction;
use crate::{system, views};

/// Runs statements one after another. Outside a transaction, each statement commits alone, and sees every commit made
/// before it. Dropping the session rolls back a transaction that is still open.
///
/// It must be used inside a Tokio runtime. Without one, use [`BlockingSession`](crate::BlockingSession). The tasks of a
/// statement run on a second runtime, which all sessions share, because they may need large stacks.
pub struct Session {
    connection: Connection,
    /// Caches the transaction's handle, so that [`database`](Self::database) can return a reference to it.
    lent_database: OnceLock<Database>,
    resolver: Resolver,
    planner: Arc<Planner>,
    context: OnceLock<SessionContext>,
}

/// The state that a fork starts with, apart from DataFusion's.
#[derive(Clone)]
struct Connection {
    /// The handle outside any transaction, which has the session's settings.
    database: Database,
    cache: Arc<ViewCache>,
    cluster: String,
    temporary: Arc<Temporary>,
    transaction: Option<Arc<OpenTransaction>>,
    prepared: Arc<HashMap<String, Arc<Prepared>>>,
    role: Role,
    frames: Frames,
    /// The setting `view_freshness`.
    reads_current_views: bool,
    shared: Arc<Shared>,
}

impl Session {
    /// Creates a session with the default settings. `SET` changes them for this session only.
    pub fn new(database: Database) -> Self {
        let cache = Arc::<ViewCache>::default();
        let connection = Connection {
            database: views::with_shared_cache(&database, cache.clone()),
            cache,
            cluster: DEFAULT_CLUSTER.to_owned(),
            temporary: Arc::default(),
            transaction: None,
            prepared: Arc::default(),
            role: Role::Admin,
            frames: Frames::default(),
            reads_current_views: false,
            shared: Arc::default(),
        };
        let planner = Planner::new(new_state(), &connection);
        Self::with(connection, planner)
    }

    /// Creates a session that starts with this one's settings and prepared statements, and shares its arrangements and
    /// temporary tables. The two may run concurrently.
    ///
    /// A fork that is made inside a transaction is part of that transaction. Once another session has ended it, the
    /// fork takes only a rollback.
    #[must_use]
    pub fn fork(&self) -> Self {
        Self::with(self.connection.clone(), self.current_planner())
    }

    fn with(connection: Connection, planner: Arc<Planner>) -> Self {
        let resolver = connection.new_resolver();
        Self {
            connection,
            lent_database: OnceLock::new(),
            resolver,
            planner,
            context: OnceLock::new(),
        }
    }

    /// Replaces the session's database handle with `change(handle)`, for example to register a function. Inside a
    /// transaction, `change` receives the handle from outside it, and the new settings apply to both.
    pub fn configure(&mut self, change: impl FnOnce(&Database) -> Database) {
        let database = change(&self.connection.database);
        let old = std::mem::replace(&mut self.connection.database, database);
        self.lent_database.take();
        if old.functions() != self.connection.database.functions() {
            let state = self
                .context
                .take()
                .map_or_else(|| self.planner.state.clone(), |context| context.state());
            self.planner = Planner::new(state, &self.connection);
        }
    }

    /// Returns the session's database handle, which inside a transaction is the transaction's.
    ///
    /// A transaction that SQL's `BEGIN` opened has no handle before its first query. If one may be open, use
    /// [`current_database`](Self::current_database).
    pub fn database(&self) -> &Database {
        match self.connection.transaction.as_ref().and_then(|transaction| transaction.started()) {
            Some(access) => self.lent_database.get_or_init(|| self.connection.configured(access).0),
            None => self.lent_database.get().unwrap_or(&self.connection.database),
        }
    }

    pub(crate) fn monitor(&self) -> &Monitor {
        self.connection.database.monitor()
    }

    /// Makes later statements report their progress to `monitor`, and stop when it is cancelled.
    pub fn set_monitor(&mut self, monitor: Monitor) {
        self.configure(|database| database.with_monitor(monitor));
    }

    /// Lets later statements read `frames`, which are named tables in memory. They replace the frames of any earlier call.
    /// A frame hides a stored table of the same name. A view cannot read a frame.
    pub fn set_frames(&mut self, frames: Vec<(String, SchemaRef, Vec<RecordBatch>)>) -> Result<()> {
        let table = |(name, schema, rows): (String, _, _)| {
            Ok((name.to_lowercase(), system::in_memory(schema, rows)?))
        };
        self.connection.frames = Arc::new(frames.into_iter().map(table).collect::<Result<_>>()?);
        Ok(())
    }

    /// Returns the names of the functions that statements can call.
    pub fn function_names(&self) -> Vec<String> {
        let state = &self.planner.state;
        state
            .scalar_functions()
            .keys()
            .chain(state.aggregate_functions().keys())
            .chain(state.window_functions().keys())
            .cloned()
            .collect()
    }

    /// Runs one statement. Inside a transaction, an error fails the transaction, also if it comes with the rows.
    pub async fn execute(&mut self, statement: Statement) -> Result<Output> {
        self.execute_with(statement, &Parameters::default()).await
    }

    /// Like [`execute`](Self::execute), with values for the statement's placeholders.
    pub async fn execute_with(
        &mut self,
        statement: Statement,
        parameters: &Parameters,
    ) -> Result<Output> {
        let guard = FailUnlessDone::new(self.connection.transaction.as_ref());
        let statement = statement.bind(parameters)?;
        if !self.may_nest_deeply(&statement) {
            return Ok(guard.done(in_runtime(self.run_bound(statement.into_parsed())).await?));
        }
        // Another thread cannot borrow this session, so a fork runs the statement and then takes its place.
        let mut fork = self.fork();
        let run = async move {
            let output = fork.run_bound(statement.into_parsed()).await;
            Ok((output, fork))
        };
        let (output, fork) = on_large_stack(run).await?;
        *self = fork;
        Ok(guard.done(output?))
    }

    /// Whether `statement`, or the prepared statement that it runs, needs a large stack.
    fn may_nest_deeply(&self, statement: &Statement) -> bool {
        statement.may_nest_deeply
            || matches!(statement.parsed(), Parsed::Control(Control::Execute(call))
                if self.connection.prepared.get(&call.name).is_some_and(|prepared| prepared.statement.may_nest_deeply()))
    }

    async fn run_bound(&mut self, parsed: Parsed) -> Result<Output> {
        self.lent_database.take();
        self.planner = self.current_planner();
        let may_commit = !parsed.is_a_read();
        let output = self.run(parsed).await?;
        if may_commit && !self.is_in_transaction() {
            self.connection.shared.commits.send_replace(());
        }
        Ok(output)
    }

    /// Runs the statements in `text` up to the first error, and returns the rows of the last one.
    pub async fn sql(&mut self, text: &str) -> Result<Vec<RecordBatch>> {
        self.sql_with(text, &Parameters::default()).await
    }

    /// Like [`sql`](Self::sql), with values for the placeholders, which are matched as by [`Script::bind`].
    pub async fn sql_with(
        &mut self,
        text: &str,
        parameters: &Parameters,
    ) -> Result<Vec<RecordBatch>> {
        let mut rows = Vec::new();
        for statement in Script::new(text).with_parameters(parameters) {
            let statement = statement.inspect_err(|_| self.fail_transaction())?;
            rows = self.execute(statement).await?.collect().await?;
        }
        Ok(rows)
    }

    async fn run(&mut self, parsed: Parsed) -> Result<Output> {
        if let Parsed::Control(Control::Transaction(command)) = parsed {
            return self.run_transaction_command(command).await;
        }
        self.connection.transaction.as_ref().map_or(Ok(()), |open| open.check_open())?;
        let (mut shape, (mut parsed, mut context)) =
            (self.shape_of(&parsed), self.context_for(parsed)?);
        if let Parsed::Control(Control::Execute(call)) = parsed {
            let bound = self.bind_prepared(call, context).await?;
            (shape, (parsed, context)) = (self.shape_of(&bound), self.context_for(bound)?);
        }
        self.check_role(&parsed)?;
        match parsed {
            Parsed::Control(Control::Subscribe(statement)) => {
                self.subscribe(statement, &context).await
            }
            Parsed::Setting(name, command) => self.run_setting(&name, command).await,
            Parsed::Control(Control::Prepare(name, statement)) => self.prepare(name, statement),
            Parsed::Control(Control::Deallocate(name)) => self.deallocate(name),
            Parsed::Control(Control::Namespace(command)) => {
                self.run_namespace_command(command).await
            }
            Parsed::Ours(_) | Parsed::DataFusion(_) => self.route(parsed, shape, context).await,
            Parsed::Control(_) | Parsed::Unbound(_) | Parsed::WithValues(..) => {
                Err(Error::internal("a statement was not bound"))
            }
        }
    }

    /// Returns the context that plans `parsed`. If the statement has values, that is a copy which knows them.
    fn context_for(&self, parsed: Parsed) -> Result<(Parsed, SessionContext)> {
        let Parsed::WithValues(parsed, values) = parsed else {
            return Ok((parsed, self.context().clone()));
        };
        let mut state = self.context().state();
        values.register(&mut state)?;
        Ok((*parsed, SessionContext::new_with_state(state)))
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("database", &self.connection.database)
            .finish_non_exhaustive()
    }
}
