//! A database as DataFusion's catalog.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, CatalogProviderList, SchemaProvider, TableProvider};
use datafusion::common::config::ConfigOptions;
use datafusion::error::Result as DataFusionResult;
use fragmenta::{Database, Entity, Error, Result, SearchMode, Snapshot, TableName, Warning};
use fragmenta_format::{Definition, Dependency, Object};
use fragmenta_semantics::{MergedColumns, past_limit};

use crate::bridge::{blocking, to_datafusion};
use crate::syntax::is_this_catalog;
use crate::system;
use crate::views::{self, DEFAULT_CLUSTER, Moment, Reading};

/// The name under which a session lists its one catalog.
pub(crate) const CATALOG_NAME: &str = "fragmenta";

/// Views within each other. Planning each level takes a thread.
const VIEW_LEVELS: usize = 100;
/// The views beneath one view. Each is planned once for each way that leads to it.
const VIEW_USES: usize = 1_000;

/// Gives DataFusion a database's tables and views, to query and to insert into. Namespaces are its schemas.
///
/// ```
/// use std::sync::Arc;
///
/// use fragmenta::Database;
/// use fragmenta::arrow::array::record_batch;
/// use fragmenta_sql::Catalog;
/// use fragmenta_sql::datafusion::prelude::SessionContext;
///
/// let db = Database::in_memory();
/// db.create_table("t", record_batch!(("n", Int32, [1, 2]))?)?;
/// let context = SessionContext::new();
/// context.register_catalog("mine", Arc::new(Catalog::new(db)));
/// let count = async { context.sql("SELECT n FROM mine.db.t WHERE n > 1").await?.count().await };
/// assert_eq!(tokio::runtime::Runtime::new()?.block_on(count)?, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Catalog(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    moment: Arc<Moment>,
    reading: Reading,
    /// The view whose query is being planned.
    view: Option<Arc<Definition>>,
    /// How many views, within each other, that view is the innermost of.
    view_levels: usize,
    /// How many views have been planned for the outermost of those.
    view_uses: Arc<AtomicUsize>,
    /// Outside a session, each lookup is a statement of its own.
    is_statement: bool,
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

impl Catalog {
    /// The catalog of `database`. A query reads each table as it is when the query is planned.
    pub fn new(database: Database) -> Self {
        let catalog = Self::at(
            Moment::new(database, Arc::default()),
            Reading::Query(Some(DEFAULT_CLUSTER.to_owned())),
        );
        catalog.state().is_statement = false;
        catalog
    }

    /// That of one statement.
    pub(crate) fn at(moment: Arc<Moment>, reading: Reading) -> Self {
        Self(Arc::new(Mutex::new(State {
            moment,
            reading,
            view: None,
            view_levels: 0,
            view_uses: Arc::default(),
            is_statement: true,
            settings: None,
            lookups: Lookups::default(),
        })))
    }

    /// That of a view's query, within this statement.
    pub(crate) fn within(&self, view: &Arc<Definition>, reading: Reading) -> Self {
        let catalog = Self::at(self.moment(), reading);
        catalog.state().view = Some(view.clone());
        catalog.state().view_levels = self.state().view_levels + 1;
        if self.state().view.is_some() {
            catalog.state().view_uses = self.state().view_uses.clone();
        }
        catalog.state().settings = self.state().settings.clone();
        catalog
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

    pub(crate) fn moment(&self) -> Arc<Moment> {
        self.state().moment.clone()
    }

    /// The settings of the session whose statement this is.
    pub(crate) fn session_settings(&self) -> Option<Arc<ConfigOptions>> {
        self.state().settings.clone()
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

    pub(crate) fn reading(&self) -> Reading {
        self.state().reading.clone()
    }

    pub(crate) fn avoid_arrangements(&self) {
        let mut state = self.state();
        state.reading = state.reading.without_arrangements();
    }

    /// Forgets the last statement's lookups.
    pub(crate) fn begin_statement(&self, database: Database, cluster: &str) {
        let mut state = self.state();
        state.moment = Moment::new(database, state.moment.memory.clone());
        (state.reading, state.lookups) =
            (Reading::Query(Some(cluster.to_owned())), Lookups::default());
    }

    /// The version of a table that this statement reads, with the columns that its view knows. It blocks.
    pub(crate) fn pin(&self, name: &TableName) -> Result<Snapshot> {
        let (table, view) = (self.moment().pin(name)?, self.state().view.clone());
        let table = match self.reading() {
            Reading::Query(_) => table,
            Reading::Upkeep { .. } => table.with_search_mode(SearchMode::Full),
            Reading::Names => {
                self.note(table.as_dependency(|_| false));
                table
            }
        };
        match view.as_ref().and_then(|view| view.dependency_on(&Object::Table(name.clone()))) {
            Some(need) => table.seen_as(need),
            None => Ok(table),
        }
    }

    pub(crate) fn note(&self, need: Dependency) {
        let named = &mut self.state().lookups.named;
        named.extend(named.iter().all(|other| other.id != need.id).then_some(need));
    }

    /// The tables and views that were named, if it is [`Reading::Names`].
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

    fn provider(&self, namespace: &str, name: &str) -> Result<Arc<dyn TableProvider>> {
        let (moment, reading) = (self.moment(), self.reading());
        if !self.state().is_statement {
            return Self::at(Moment::new(moment.database.clone(), moment.memory.clone()), reading)
                .provider(namespace, name);
        }
        if let Some(bound) = self.state().lookups.bound.get(name) {
            return Ok(bound.clone());
        }
        match name.split_once('$') {
            Some((owner, suffix)) => {
                system::table(&self.pin(&TableName::new(namespace, owner))?, suffix)
            }
            None if (namespace, name) == system::DEPENDENCIES
                && matches!(reading, Reading::Query(_)) =>
            {
                system::dependencies(moment.definitions()?)
            }
            None => views::provider(self, &TableName::new(namespace, name)),
        }
    }

    /// DataFusion's listings cannot fail, so one that does is empty.
    fn names(&self) -> Vec<TableName> {
        system::relations(&self.moment().database).unwrap_or_default().into_keys().collect()
    }
}

impl CatalogProvider for Catalog {
    fn schema_names(&self) -> Vec<String> {
        let used = self.names().into_iter().map(|name| name.namespace().to_owned());
        used.chain([TableName::DEFAULT_NAMESPACE.to_owned()])
            .collect::<BTreeSet<String>>()
            .into_iter()
            .collect()
    }

    /// A namespace needs no creating.
    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        Some(Arc::new(Namespace { catalog: self.clone(), name: name.to_owned() }))
    }
}

/// Answers to each name of this database's catalog.
#[derive(Debug)]
pub(crate) struct AnyCatalog(pub(crate) Catalog);

impl CatalogProviderList for AnyCatalog {
    fn register_catalog(
        &self,
        _name: String,
        _catalog: Arc<dyn CatalogProvider>,
    ) -> Option<Arc<dyn CatalogProvider>> {
        None
    }

    fn catalog_names(&self) -> Vec<String> {
        vec![CATALOG_NAME.to_owned()]
    }

    fn catalog(&self, name: &str) -> Option<Arc<dyn CatalogProvider>> {
        is_this_catalog(name).then(|| Arc::new(self.0.clone()) as _)
    }
}

#[derive(Debug)]
struct Namespace {
    catalog: Catalog,
    name: String,
}

#[async_trait]
impl SchemaProvider for Namespace {
    fn table_names(&self) -> Vec<String> {
        let own = self.catalog.names().into_iter().filter(|name| name.namespace() == self.name);
        own.map(|name| name.table().to_owned()).collect()
    }

    async fn table(&self, name: &str) -> DataFusionResult<Option<Arc<dyn TableProvider>>> {
        let (catalog, namespace, table) =
            (self.catalog.clone(), self.name.clone(), name.to_owned());
        match blocking(move || catalog.provider(&namespace, &table)).await {
            Ok(provider) => Ok(Some(provider)),
            // DataFusion also asks for names that need not be tables, such as those of table functions.
            Err(miss @ Error::NotFound { entity: Entity::Table, .. }) => {
                let mut state = self.catalog.state();
                if state.is_statement {
                    state.lookups.misses.push((name.to_owned(), miss));
                }
                Ok(None)
            }
            Err(error) => Err(to_datafusion(error)),
        }
    }

    fn table_exist(&self, name: &str) -> bool {
        self.catalog.names().iter().any(|own| own.is_alike(&TableName::new(&self.name, name)))
    }
}
