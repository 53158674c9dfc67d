//! A connection to a database.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::{SessionConfig, SessionContext};
use fragmenta::{Database, Monitor, Result, SearchMode, TableName};

use crate::bridge::blocking;
use crate::catalog::{AnyCatalog, CATALOG_NAME, Catalog};
use crate::provider::ReadEdges;
use crate::run::Runner;
use crate::spatial::Function;
use crate::syntax::{CLUSTER, Parsed};
use crate::views::{self, DEFAULT_CLUSTER, Memory, Moment, Reading};
use crate::words::{FindAnalyzers, HasWords};
use crate::{Output, Script, Statement, settings};

/// Runs statements, one after another. Each is a transaction of its own, and sees every commit before it.
pub struct Session {
    database: Database,
    cluster: String,
    catalog: Catalog,
    context: SessionContext,
}

impl Session {
    /// A session with the default settings, which `SET` changes for it alone.
    pub fn new(database: Database) -> Self {
        let memory = Arc::<Memory>::default();
        Self::with(
            views::sharing(&database, memory.clone()),
            memory,
            DEFAULT_CLUSTER.to_owned(),
            state().build(),
        )
    }

    /// Another session, which starts with this one's settings. The two share the arrangements that they hold in
    /// memory, and may run at the same time.
    #[must_use]
    pub fn fork(&self) -> Self {
        Self::with(
            self.database.clone(),
            self.catalog.moment().memory.clone(),
            self.cluster.clone(),
            self.context.state(),
        )
    }

    fn with(
        database: Database,
        memory: Arc<Memory>,
        cluster: String,
        mut state: SessionState,
    ) -> Self {
        let catalog = Catalog::at(Moment::new(database.clone(), memory), Reading::Query(None));
        state.register_catalog_list(Arc::new(AnyCatalog(catalog.clone())));
        Self { database, cluster, catalog, context: SessionContext::new_with_state(state) }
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
        self.catalog.begin_statement(database.clone(), &self.cluster);
        self.catalog.set_session_settings(self.context.state_ref().read().config_options().clone());
        let runner = Runner {
            database,
            cluster: self.cluster.clone(),
            catalog: self.catalog.clone(),
            context: self.context.clone(),
        };
        match statement.0 {
            Parsed::Setting(name, command) if name == CLUSTER => {
                settings::cluster(&mut self.cluster, self.catalog.moment(), command).await
            }
            Parsed::Setting(name, command) => {
                let output = settings::run(&mut self.database, &name, command)?;
                let (arrangements, memory) =
                    (self.catalog.moment().memory.clone(), self.database.memory().clone());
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

/// DataFusion with our functions, rules and defaults.
pub(crate) fn state() -> SessionStateBuilder {
    let config = SessionConfig::new()
        .with_default_catalog_and_schema(CATALOG_NAME, TableName::DEFAULT_NAMESPACE)
        .with_create_default_catalog_and_schema(false)
        .with_information_schema(true);
    let mut state = fragmenta_semantics::state(config, vec![Arc::new(FindAnalyzers)]);
    state.scalar_functions().get_or_insert_default().extend(Function::all().chain(HasWords::all()));
    crate::execution::add_rules(&mut state);
    state.with_optimizer_rule(Arc::new(ReadEdges))
}
