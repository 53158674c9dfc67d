//! The async session, which holds a connection's settings and runs its statements.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use fragmenta::{Database, Monitor, Result, SearchMode};
use fragmenta_provider::bridge::blocking;
use fragmenta_views::{ArrangementCache, DEFAULT_CLUSTER, StatementSnapshot};

use crate::catalog::register;
use crate::output::Output;
use crate::resolver::{Purpose, Resolver};
use crate::run::Runner;
use crate::state::new_state;
use crate::syntax::{CLUSTER, Parsed, Script, Statement};
use crate::{settings, views};

/// Runs statements one after another. Each statement is its own transaction, and sees every commit made before it.
///
/// It must be used inside a Tokio runtime. Without one, use [`BlockingSession`](crate::BlockingSession).
pub struct Session {
    database: Database,
    cluster: String,
    resolver: Resolver,
    context: SessionContext,
}

impl Session {
    /// Creates a session with the default settings. `SET` changes them for this session only.
    pub fn new(database: Database) -> Self {
        let cache = Arc::<ArrangementCache>::default();
        Self::with(
            views::with_shared_cache(&database, cache.clone()),
            cache,
            DEFAULT_CLUSTER.to_owned(),
            new_state(),
        )
    }

    /// Creates a session that starts with this one's settings and shares its arrangements. The two may run
    /// concurrently.
    #[must_use]
    pub fn fork(&self) -> Self {
        Self::with(
            self.database.clone(),
            self.resolver.snapshot().cache.clone(),
            self.cluster.clone(),
            self.context.state(),
        )
    }

    fn with(
        database: Database,
        cache: Arc<ArrangementCache>,
        cluster: String,
        mut state: SessionState,
    ) -> Self {
        let resolver =
            Resolver::new(StatementSnapshot::new(database.clone(), cache), Purpose::Query(None));
        register(&mut state, &resolver);
        Self { database, cluster, resolver, context: SessionContext::new_with_state(state) }
    }

    /// Replaces the session's database handle with `change(handle)`, for example to register a function.
    pub fn configure(&mut self, change: impl FnOnce(&Database) -> Database) {
        self.database = change(&self.database);
    }

    /// Returns the session's database handle.
    pub fn database(&self) -> &Database {
        &self.database
    }

    /// Makes later statements report their progress to `monitor`, and stop when it is cancelled.
    pub fn set_monitor(&mut self, monitor: Monitor) {
        self.database = self.database.with_monitor(monitor);
    }

    /// Returns the names of the functions that statements can call.
    pub fn function_names(&self) -> Vec<String> {
        let state = self.context.state();
        state
            .scalar_functions()
            .keys()
            .chain(state.aggregate_functions().keys())
            .chain(state.window_functions().keys())
            .cloned()
            .collect()
    }

    /// Runs one statement.
    pub async fn execute(&mut self, statement: Statement) -> Result<Output> {
        // A write always reads in the full search mode, because the fast mode may leave out rows.
        let database = match statement.0.is_a_read() {
            true => self.database.clone(),
            false => self.database.with_search_mode(SearchMode::Full),
        };
        self.resolver.begin_statement(database.clone(), &self.cluster);
        self.resolver
            .set_session_settings(self.context.state_ref().read().config_options().clone());
        let runner = Runner {
            database,
            cluster: self.cluster.clone(),
            resolver: self.resolver.clone(),
            context: self.context.clone(),
        };
        match statement.0 {
            Parsed::Setting(name, command) if name == CLUSTER => {
                settings::cluster(&mut self.cluster, self.resolver.snapshot(), command).await
            }
            Parsed::Setting(name, command) => {
                let output = settings::run(&mut self.database, &name, command)?;
                let arrangements = self.resolver.snapshot().cache.clone();
                let memory = self.database.memory().clone();
                blocking(move || {
                    arrangements.count_under(&memory);
                    Ok(output)
                })
                .await
            }
            Parsed::Ours(command) => runner.run_ours(command).await,
            Parsed::DataFusion(statement) => runner.run_planned(*statement).await,
        }
    }

    /// Runs the statements in `text` up to the first error, and returns the rows of the last one.
    pub async fn sql(&mut self, text: &str) -> Result<Vec<RecordBatch>> {
        let mut rows = Vec::new();
        for statement in Script::new(text) {
            rows = self.execute(statement?).await?.collect().await?;
        }
        Ok(rows)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("database", &self.database).finish_non_exhaustive()
    }
}
