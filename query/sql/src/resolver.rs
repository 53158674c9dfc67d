//! The state of name resolution in one statement, or in the query of one view within it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::catalog::TableProvider;
use datafusion::common::config::ConfigOptions;
use fragmenta::{Database, Error, ObjectId, Result, SearchMode, Snapshot, TableName, Warning};
use fragmenta_format::{Definition, Dependency, Object};
use fragmenta_provider::has_default_semantics;
use fragmenta_semantics::{MergedColumns, past_limit};
use fragmenta_views::StatementSnapshot;

/// Views within each other. Planning each level takes a thread.
const VIEW_LEVELS: usize = 100;
/// The views beneath one view. Each is planned once for each way that leads to it.
const VIEW_USES: usize = 1_000;

/// What names are being looked up for.
#[derive(Clone, Debug)]
pub(crate) enum Purpose {
    /// A query, which reads the arrangements of this cluster.
    Query(Option<String>),
    /// Keeping a definition's rows current, with the arrangements that it was given. Unless it `builds_arrangements` them, they must be in memory.
    Maintenance { arrangements: Vec<ObjectId>, builds_arrangements: bool },
    /// Finding out what a query names. A view is a table without rows.
    Names,
}

impl Purpose {
    pub(crate) fn without_arrangements(&self) -> Self {
        match self {
            Self::Query(_) => Self::Query(None),
            Self::Maintenance { .. } => {
                Self::Maintenance { arrangements: Vec::new(), builds_arrangements: false }
            }
            Self::Names => Self::Names,
        }
    }
}

/// Pins the tables that a statement names, and records what its lookups found. Clones share that state.
#[derive(Clone, Debug)]
pub(crate) struct Resolver(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    snapshot: Arc<StatementSnapshot>,
    purpose: Purpose,
    /// The view whose query is being planned.
    view: Option<Arc<Definition>>,
    /// How many views, within each other, that view is the innermost of.
    view_levels: usize,
    /// How many views have been planned for the outermost of those.
    view_uses: Arc<AtomicUsize>,
    /// The settings of the session, which a plain view is planned with.
    settings: Option<Arc<ConfigOptions>>,
    lookups: Lookups,
}

#[derive(Debug, Default)]
struct Lookups {
    /// The tables and views that were named.
    named: Vec<Dependency>,
    /// Tables under names that the session made up for them.
    bound: HashMap<String, Arc<dyn TableProvider>>,
    /// Why each name that was not found was not.
    misses: Vec<(String, Error)>,
    /// Those of the rows that were read before the statement was planned.
    warnings: Vec<Warning>,
}

impl Resolver {
    /// That of one statement.
    pub(crate) fn new(snapshot: Arc<StatementSnapshot>, purpose: Purpose) -> Self {
        Self(Arc::new(Mutex::new(State {
            snapshot,
            purpose,
            view: None,
            view_levels: 0,
            view_uses: Arc::default(),

            settings: None,
            lookups: Lookups::default(),
        })))
    }

    /// That of a view's query, within this statement.
    pub(crate) fn within(&self, view: &Arc<Definition>, purpose: Purpose) -> Self {
        let resolver = Self::new(self.snapshot(), purpose);
        resolver.state().view = Some(view.clone());
        resolver.state().view_levels = self.state().view_levels + 1;
        if self.state().view.is_some() {
            resolver.state().view_uses = self.state().view_uses.clone();
        }
        resolver.state().settings = self.state().settings.clone();
        resolver
    }

    /// Counts a view's query that is about to be planned, and fails past the limits on views.
    pub(crate) fn count_view(&self) -> Result<()> {
        let state = self.state();
        match state.view_uses.fetch_add(1, Ordering::Relaxed) {
            _ if state.view_levels > VIEW_LEVELS => {
                Err(Error::invalid(past_limit(VIEW_LEVELS, "views within each other")))
            }
            uses if uses > VIEW_USES && state.view_levels > 1 => {
                Err(Error::invalid(past_limit(VIEW_USES, "uses of views beneath one view")))
            }
            _ => Ok(()),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn snapshot(&self) -> Arc<StatementSnapshot> {
        self.state().snapshot.clone()
    }

    /// Returns the settings of the querying session, if expressions mean something else under them than by default.
    pub(crate) fn differing_settings(&self) -> Option<Arc<ConfigOptions>> {
        let state = self.state();
        let is_query = matches!(state.purpose, Purpose::Query(_));
        state.settings.clone().filter(|settings| is_query && !has_default_semantics(settings))
    }

    pub(crate) fn set_session_settings(&self, settings: Arc<ConfigOptions>) {
        self.state().settings = Some(settings);
    }

    /// A view keeps the order of columns that it was stored with.
    pub(crate) fn merged_columns(&self) -> MergedColumns {
        match &self.state().view {
            Some(view) if view.semantics == 1 => MergedColumns::InPlace,
            _ => MergedColumns::First,
        }
    }

    pub(crate) fn purpose(&self) -> Purpose {
        self.state().purpose.clone()
    }

    pub(crate) fn avoid_arrangements(&self) {
        let mut state = self.state();
        state.purpose = state.purpose.without_arrangements();
    }

    /// Forgets the last statement's lookups.
    pub(crate) fn begin_statement(&self, database: Database, cluster: &str) {
        let mut state = self.state();
        state.snapshot = StatementSnapshot::new(database, state.snapshot.cache.clone());
        (state.purpose, state.lookups) =
            (Purpose::Query(Some(cluster.to_owned())), Lookups::default());
    }

    /// The version of a table that this statement reads, with the columns that its view knows. It blocks.
    pub(crate) fn pin(&self, name: &TableName) -> Result<Snapshot> {
        let (table, view) = (self.snapshot().pin(name)?, self.state().view.clone());
        let table = match self.purpose() {
            Purpose::Query(_) => table,
            Purpose::Maintenance { .. } => table.with_search_mode(SearchMode::Full),
            Purpose::Names => {
                self.note(table.as_dependency(|_| false));
                table
            }
        };
        match view.as_ref().and_then(|view| view.dependency_on(&Object::Table(name.clone()))) {
            Some(dependency) => table.seen_as(dependency),
            None => Ok(table),
        }
    }

    pub(crate) fn note(&self, dependency: Dependency) {
        let named = &mut self.state().lookups.named;
        named.extend(named.iter().all(|other| other.id != dependency.id).then_some(dependency));
    }

    /// The tables and views that were named, if it is [`Purpose::Names`].
    pub(crate) fn noted(&self) -> Vec<Dependency> {
        self.state().lookups.named.clone()
    }

    /// Makes `provider` a table of this statement, and gives a name for it that no real table can have.
    pub(crate) fn bind(&self, label: &str, provider: Arc<dyn TableProvider>) -> String {
        let mut state = self.state();
        let bound = &mut state.lookups.bound;
        let name = format!("{label}${}", bound.len());
        bound.insert(name.clone(), provider);
        name
    }

    pub(crate) fn warn(&self, warnings: &[Warning]) {
        self.state().lookups.warnings.extend_from_slice(warnings);
    }

    pub(crate) fn warnings(&self) -> Vec<Warning> {
        self.state().lookups.warnings.clone()
    }

    /// Our own error for a missing table, which knows more, in the place of DataFusion's.
    pub(crate) fn explain(&self, error: Error) -> Error {
        let (mut state, text) = (self.state(), error.to_string());
        let miss = state
            .lookups
            .misses
            .drain(..)
            .find(|(name, _)| text.ends_with(&format!(".{name}' not found")));
        miss.map_or(error, |(_, ours)| ours)
    }

    /// Returns the provider that [`bind`](Self::bind) registered under `name`.
    pub(crate) fn bound(&self, name: &str) -> Option<Arc<dyn TableProvider>> {
        self.state().lookups.bound.get(name).cloned()
    }

    /// Records why the table `name` was not found, for [`explain`](Self::explain).
    pub(crate) fn record_miss(&self, name: &str, error: Error) {
        self.state().lookups.misses.push((name.to_owned(), error));
    }
}
