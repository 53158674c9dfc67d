//! A connection to a database.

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

/// Runs statements, one after another. Each is a transaction of its own, and sees every commit before it.
pub struct Session {
    database: Database,
    cluster: String,
    resolver: Resolver,
    context: SessionContext,
}

impl Session {
    /// A session with the default settings, which `SET` changes for it alone.
    pub fn new(database: Database) -> Self {
        let cache = Arc::<ArrangementCache>::default();
        Self::with(
            views::sharing(&database, cache.clone()),
            cache,
            DEFAULT_CLUSTER.to_owned(),
            new_state(),
        )
    }

    /// Another session, which starts with this one's settings. The two share the arrangements that they hold in
    /// memory, and may run at the same time.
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

    /// Makes later statements use the handle that `change` makes of its database, such as one with another function.
    pub fn configure(&mut self, change: impl FnOnce(&Database) -> Database) {
        self.database = change(&self.database);
    }

    /// The database.
    pub fn database(&self) -> &Database {
        &self.database
    }

    /// Makes later statements report to `monitor`.
    pub fn set_monitor(&mut self, monitor: Monitor) {
        self.database = self.database.with_monitor(monitor);
    }

    /// The names of the functions that statements can call.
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
        // A write never takes the fast path, in whatever it reads.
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
                let (arrangements, memory) =
                    (self.resolver.snapshot().cache.clone(), self.database.memory().clone());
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

    /// Runs the statements in `text` up to the first error, and gives the rows of the last.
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
