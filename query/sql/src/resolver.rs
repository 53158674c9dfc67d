//! The state of name resolution in one statement, or in the query of one view within it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::catalog::TableProvider;
use datafusion::common::config::ConfigOptions;
use fragmenta::{
    Database, Error, ObjectId, Result, SearchMode, Snapshot, TableName, Timestamp, Warning,
};
use fragmenta_format::{Definition, Dependency, Object};
use fragmenta_provider::{Provider, has_default_semantics};
use fragmenta_semantics::{MergedColumns, past_limit};
use fragmenta_views::StatementSnapshot;

use crate::syntax::Role;
use crate::temporary::{Temporary, TemporaryNames, is_temporary};

/// The maximum nesting depth of views. Planning takes one thread for each level.
const MAX_VIEW_DEPTH: usize = 100;
/// The maximum number of view references beneath one view. A view is planned once for each path that reaches it, so the
/// count can grow exponentially.
const MAX_VIEW_USES: usize = 1_000;

/// Why names are being resolved. This decides whether arrangements are read.
#[derive(Clone, Debug)]
pub(crate) enum Purpose {
    /// To run a query. It reads the arrangements of this cluster, or none if the cluster is `None`.
    Query(Option<String>),
    /// To maintain a materialized view or an arrangement, using the `arrangements` that it depends on. Unless
    /// `builds_arrangements` is set, only those already in memory are used.
    Maintenance { arrangements: Vec<ObjectId>, builds_arrangements: bool },
    /// To find the tables and views that a query names. Each view resolves to an empty table with the view's columns.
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

/// Rows in memory that a client's statements can name, by their names in lower case.
pub(crate) type Frames = Arc<HashMap<String, Arc<dyn TableProvider>>>;

/// The role and the frames of the client that runs a statement. A view's query has no client, so it reads no files or frames.
#[derive(Clone, Debug)]
pub(crate) struct Client {
    pub(crate) role: Role,
    pub(crate) frames: Frames,
}

/// Pins the tables that a statement names, and records what its lookups found. Clones share that state.
#[derive(Clone, Debug)]
pub(crate) struct Resolver(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    /// The snapshot of the database that the statement acts on.
    snapshot: Arc<StatementSnapshot>,
    /// Set if the session has a temporary database.
    other: Option<OtherDatabase>,
    /// The temporary objects that hide stored ones.
    temporary_names: TemporaryNames,
    purpose: Purpose,
    /// The view whose query is being planned.
    view: Option<Arc<Definition>>,
    /// The nesting depth of `view`, or 0 outside any view.
    view_depth: usize,
    /// The number of views planned so far beneath the outermost view.
    view_uses: Arc<AtomicUsize>,
    /// The settings of the session, which a plain view is planned with.
    settings: Option<Arc<ConfigOptions>>,
    client: Option<Client>,
    /// The time that `now()` returns. It is not set outside a session.
    now: Option<Timestamp>,
    lookups: Lookups,
}

/// The database that a statement does not act on but may read: the temporary one or the stored one.
#[derive(Clone, Debug)]
struct OtherDatabase {
    snapshot: Arc<StatementSnapshot>,
    is_temporary: bool,
    temporary: Arc<Temporary>,
}

#[derive(Debug, Default)]
struct Lookups {
    /// The tables and views that the query named.
    named: Vec<Dependency>,
    /// The names that DataFusion looked up, each with its provider if that is a plain table.
    found: Vec<(TableName, Option<Provider>)>,
    /// Providers that the binder registered, by their generated names.
    bound: HashMap<String, Arc<dyn TableProvider>>,
    /// Each name that was not found, with the engine's error for it.
    misses: Vec<(String, Error)>,
    /// Warnings about rows that were read while the statement was bound, as by `table_changes`.
    warnings: Vec<Warning>,
}

impl Resolver {
    /// Creates a resolver for one statement, which reads the versions in `snapshot`.
    pub(crate) fn new(snapshot: Arc<StatementSnapshot>, purpose: Purpose) -> Self {
        Self(Arc::new(Mutex::new(State {
            snapshot,
            other: None,
            temporary_names: TemporaryNames::default(),
            purpose,
            view: None,
            view_depth: 0,
            view_uses: Arc::default(),
            settings: None,
            client: None,
            now: None,
            lookups: Lookups::default(),
        })))
    }

    /// Creates a resolver with the same snapshots and temporary names, and no recorded lookups.
    pub(crate) fn with_purpose(&self, purpose: Purpose) -> Self {
        let resolver = Self::new(self.snapshot(), purpose);
        resolver.state().other = self.state().other.clone();
        resolver.state().temporary_names = self.temporary_names();
        resolver.state().now = self.now();
        resolver
    }

    /// Creates the resolver for the query of a `view` that this statement reads. Both share their snapshots.
    pub(crate) fn within(&self, view: &Arc<Definition>, purpose: Purpose) -> Self {
        let resolver = self.with_purpose(purpose);
        // A name in a view means a temporary object only if it did when the view was defined.
        let read = view.dependencies.iter();
        let read = read
            .filter_map(|dependency| dependency.written_name().or(dependency.object.relation()));
        resolver.state().temporary_names = TemporaryNames::among(read);
        resolver.state().view = Some(match &self.state().other {
            Some(other) if view.object.relation().is_some_and(is_temporary) => {
                Arc::new(other.temporary.completed(view))
            }
            _ => view.clone(),
        });
        resolver.state().view_depth = self.state().view_depth + 1;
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
            _ if state.view_depth > MAX_VIEW_DEPTH => {
                Err(Error::invalid(past_limit(MAX_VIEW_DEPTH, "views within each other")))
            }
            uses if uses > MAX_VIEW_USES && state.view_depth > 1 => {
                Err(Error::invalid(past_limit(MAX_VIEW_USES, "uses of views beneath one view")))
            }
            _ => Ok(()),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the snapshot of the database that the statement acts on.
    pub(crate) fn snapshot(&self) -> Arc<StatementSnapshot> {
        self.state().snapshot.clone()
    }

    /// Returns the snapshot of the database that `name` belongs to.
    pub(crate) fn snapshot_of(&self, name: &TableName) -> Arc<StatementSnapshot> {
        if is_temporary(name) { self.temporary_snapshot() } else { self.stored_snapshot() }
    }

    pub(crate) fn stored_snapshot(&self) -> Arc<StatementSnapshot> {
        self.other_snapshot(false).unwrap_or_else(|| self.snapshot())
    }

    /// Returns the snapshot of the temporary database, or of the only database if there is no other.
    pub(crate) fn temporary_snapshot(&self) -> Arc<StatementSnapshot> {
        self.other_snapshot(true).unwrap_or_else(|| self.snapshot())
    }

    fn other_snapshot(&self, is_temporary: bool) -> Option<Arc<StatementSnapshot>> {
        let state = self.state();
        let other = state.other.as_ref().filter(|other| other.is_temporary == is_temporary);
        other.map(|other| other.snapshot.clone())
    }

    pub(crate) fn temporary_names(&self) -> TemporaryNames {
        self.state().temporary_names.clone()
    }

    /// Lets the statement read the temporary database, which has `names`.
    pub(crate) fn add_temporary(
        &self,
        temporary: Arc<Temporary>,
        snapshot: Arc<StatementSnapshot>,
        names: TemporaryNames,
    ) {
        let mut state = self.state();
        state.other = Some(OtherDatabase { snapshot, is_temporary: true, temporary });
        state.temporary_names = names;
    }

    /// Makes the temporary database the one that the statement acts on.
    pub(crate) fn target_temporary(&self) {
        let state = &mut *self.state();
        if let Some(other) = state.other.as_mut().filter(|other| other.is_temporary) {
            std::mem::swap(&mut state.snapshot, &mut other.snapshot);
            other.is_temporary = false;
        }
    }

    /// Returns the settings of the querying session, if expressions mean something else under them than by default.
    pub(crate) fn differing_settings(&self) -> Option<Arc<ConfigOptions>> {
        let state = self.state();
        let is_query = matches!(state.purpose, Purpose::Query(_));
        state.settings.clone().filter(|settings| is_query && !has_default_semantics(settings))
    }

    pub(crate) fn client(&self) -> Option<Client> {
        self.state().client.clone()
    }

    pub(crate) fn now(&self) -> Option<Timestamp> {
        self.state().now
    }

    /// Records who runs the statement, under which settings, and at what time.
    pub(crate) fn set_session(&self, client: Client, settings: Arc<ConfigOptions>, now: Timestamp) {
        let mut state = self.state();
        (state.client, state.settings, state.now) = (Some(client), Some(settings), Some(now));
    }

    /// Returns where the merged columns of a `USING` join go. A view keeps the column order that it was stored with.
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

    /// Starts a new statement on `snapshot` alone, with no recorded lookups.
    pub(crate) fn begin(&self, snapshot: Arc<StatementSnapshot>, cluster: &str) {
        let mut state = self.state();
        (state.snapshot, state.other, state.temporary_names) =
            (snapshot, None, TemporaryNames::default());
        (state.purpose, state.lookups) =
            (Purpose::Query(Some(cluster.to_owned())), Lookups::default());
    }

    /// Starts the statement again, with no recorded lookups and a fresh snapshot of `database`, which it acts on.
    pub(crate) fn restart(&self, database: Database, cluster: &str) {
        let mut state = self.state();
        state.snapshot = StatementSnapshot::new(database, state.snapshot.cache.clone());
        (state.purpose, state.lookups) =
            (Purpose::Query(Some(cluster.to_owned())), Lookups::default());
    }

    /// Returns the name that a table or view has now. It differs from `written` only within a view whose source was
    /// renamed. The result must not be passed to [`pin`](Self::pin), which resolves names itself.
    pub(crate) fn current_name(&self, written: &TableName) -> TableName {
        let state = self.state();
        state.view.as_ref().map_or_else(|| written.clone(), |view| view.current_name(written))
    }

    /// Returns the version of a table that this statement reads. Within a view, the table has the columns that the view
    /// was defined on. It blocks.
    pub(crate) fn pin(&self, written: &TableName) -> Result<Snapshot> {
        let name = &self.current_name(written);
        let table = self.snapshot_of(name).pin(name)?;
        let view = self.state().view.clone();
        let table = match self.purpose() {
            Purpose::Query(_) => table,
            Purpose::Maintenance { .. } => table.with_search_mode(SearchMode::Full),
            Purpose::Names => {
                self.record_dependency(table.as_dependency(|_| false));
                table
            }
        };
        // A temporary view does not keep a stored table from being replaced, and then reads the new columns.
        let is_unguarded = !is_temporary(name)
            && view.as_ref().is_some_and(|view| view.object.relation().is_some_and(is_temporary));
        let is_intact = |dependency: &Dependency| {
            dependency.id == table.table().object_id()
                && dependency.columns.iter().all(|seen| table.name_of(seen).is_some())
        };
        let seen = view.as_ref().and_then(|view| view.dependency_on(&Object::Table(name.clone())));
        match seen.filter(|dependency| !is_unguarded || is_intact(dependency)) {
            Some(dependency) => table.seen_as(dependency),
            None => Ok(table),
        }
    }

    /// If `view` has gained columns since the view that reads it was defined, returns how many it had then.
    pub(crate) fn seen_width(&self, view: &Definition) -> Option<usize> {
        let reader = self.state().view.clone()?;
        let width = *view.earlier_widths.get(&reader.dependency_on(&view.object)?.id)? as usize;
        (width < view.columns.len()).then_some(width)
    }

    pub(crate) fn record_dependency(&self, dependency: Dependency) {
        let named = &mut self.state().lookups.named;
        named.extend(named.iter().all(|other| other.id != dependency.id).then_some(dependency));
    }

    /// Returns the tables and views that the query named. They are recorded only for [`Purpose::Names`].
    pub(crate) fn dependencies(&self) -> Vec<Dependency> {
        self.state().lookups.named.clone()
    }

    /// Registers `provider` for this statement, and returns a generated name for it that no real table can have.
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

    /// Replaces DataFusion's error for a missing table with the engine's, which can suggest a similar name.
    pub(crate) fn explain(&self, error: Error) -> Error {
        let mut state = self.state();
        let text = error.to_string();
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

    pub(crate) fn record_found(&self, name: TableName, provider: &Arc<dyn TableProvider>) {
        self.state().lookups.found.push((name, provider.downcast_ref::<Provider>().cloned()));
    }

    /// Returns the tables that DataFusion has looked up, or `None` if it has looked up anything else, such as a view.
    pub(crate) fn plain_tables(&self) -> Option<Vec<(TableName, Provider)>> {
        self.state()
            .lookups
            .found
            .iter()
            .map(|(name, table)| Some((name.clone(), table.clone()?)))
            .collect()
    }

    /// Records why the table `name` was not found, for [`explain`](Self::explain).
    pub(crate) fn record_miss(&self, name: &str, error: Error) {
        self.state().lookups.misses.push((name.to_owned(), error));
    }
}
