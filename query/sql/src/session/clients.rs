//! Sessions for a server's clients. Each has a role, and may get extra tables and functions from the server.

use std::sync::{Arc, Mutex};

use datafusion::catalog::TableProvider;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::ScalarUDF;
use fragmenta::{Database, Error, Result};
use fragmenta_provider::from_datafusion;
use tokio::sync::watch;

use super::kept::Planner;
use super::{Connection, Session};
use crate::catalog::ExtraTables;
use crate::syntax::{Parsed, Role};

/// The state that a session shares with its forks and with the sessions that connect to it.
#[derive(Debug, Default)]
pub(super) struct Shared {
    /// Whether a session starts with `view_freshness = 'current'`.
    pub(super) keeps_views: bool,
    /// Held while a view is refreshed for a read, so that other readers wait for that refresh and do not repeat it.
    pub(super) refreshing: Mutex<()>,
    /// Wakes the subscriptions after a statement that may have committed.
    pub(super) commits: watch::Sender<()>,
}

impl Session {
    /// Like [`new`](Self::new), but a read of a materialized view first refreshes it if it is stale. That holds for the
    /// sessions that [`connect`](Self::connect) to this one, whatever their role.
    pub fn keeping_views(database: Database) -> Self {
        let mut session = Self::new(database);
        session.connection.shared = Arc::new(Shared { keeps_views: true, ..Shared::default() });
        session.connection.reads_current_views = true;
        session
    }

    /// Creates the session of another client, which may do what `role` allows. It starts with this session's settings,
    /// and shares its arrangements and kept plans. It has no temporary table, prepared statement or transaction.
    #[must_use]
    pub fn connect(&self, role: Role) -> Self {
        let connection = Connection {
            role: role.min(self.connection.role),
            temporary: Arc::default(),
            transaction: None,
            prepared: Arc::default(),
            frames: Arc::default(),
            ..self.connection.clone()
        };
        Self::with(connection, self.current_planner())
    }

    /// Returns a [fork](Self::fork) whose statements can also call `functions`, and read `tables` in `namespace`.
    pub fn fork_with(
        &self,
        namespace: &str,
        tables: impl Fn(&str) -> Option<Result<Arc<dyn TableProvider>>> + Send + Sync + 'static,
        functions: impl IntoIterator<Item = ScalarUDF>,
    ) -> Result<Self> {
        let mut state = self.current_planner().state.clone();
        let tables = ExtraTables { namespace: namespace.to_owned(), find: Box::new(tables) };
        state.config_mut().set_extension(Arc::new(tables));
        for function in functions {
            state.register_udf(Arc::new(function)).map_err(from_datafusion)?;
        }
        Ok(Self::with(self.connection.clone(), Planner::new(state, &self.connection)))
    }

    pub(super) fn check_role(&self, parsed: &Parsed) -> Result<()> {
        match (self.connection.role, parsed.needed_role()) {
            (role, needed) if role >= needed => Ok(()),
            (role, needed) => Err(Error::Forbidden {
                message: format!(
                    "this statement needs the role {}, and the session has {}",
                    needed.name(),
                    role.name()
                ),
            }),
        }
    }
}
