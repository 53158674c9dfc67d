//! A database as DataFusion's catalog.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, CatalogProviderList, SchemaProvider, TableProvider};
use datafusion::error::Result as DataFusionResult;
use fragmenta::{Database, Entity, Error, Result, Snapshot, TableName};

use crate::bridge::{blocking, to_datafusion};
use crate::provider::Provider;
use crate::system;

/// The name under which a session lists its one catalog. Any other name means it too.
pub(crate) const CATALOG_NAME: &str = "fragmenta";

/// Gives DataFusion a database's tables, to query and to insert into. Namespaces are its schemas.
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
    database: Database,
    /// In a session, what the current statement has looked up.
    statement: Option<Lookups>,
}

#[derive(Debug, Default)]
struct Lookups {
    /// However a statement spells a table, it reads one version of it.
    pinned: HashMap<TableName, Snapshot>,
    /// Tables under names that the session made up for them.
    bound: HashMap<String, Arc<dyn TableProvider>>,
    /// Why each name that was not found was not.
    misses: Vec<(String, Error)>,
    /// Why an `INSERT` takes fewer values than its table has columns.
    miscount: Option<Error>,
}

impl Catalog {
    /// The catalog of `database`. A query reads each table as it is when the query is planned.
    pub fn new(database: Database) -> Self {
        Self(Arc::new(Mutex::new(State { database, statement: None })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn database(&self) -> Database {
        self.state().database.clone()
    }

    /// Forgets the last statement's lookups.
    pub(crate) fn begin_statement(&self, database: Database) {
        *self.state() = State { database, statement: Some(Lookups::default()) };
    }

    /// The version of a table that this statement reads. It blocks.
    pub(crate) fn pin(&self, name: &TableName) -> Result<Snapshot> {
        let latest = self.database().table(name)?.snapshot()?;
        Ok(match &mut self.state().statement {
            Some(lookups) => {
                lookups.pinned.entry(latest.table().name().clone()).or_insert(latest).clone()
            }
            None => latest,
        })
    }

    /// Makes `provider` a table of this statement, and gives a name for it that no real table can have.
    pub(crate) fn bind(&self, label: &str, provider: Arc<dyn TableProvider>) -> String {
        let mut state = self.state();
        let bound = &mut state.statement.get_or_insert_default().bound;
        let name = format!("{label}${}", bound.len());
        bound.insert(name.clone(), provider);
        name
    }

    pub(crate) fn blame_miscount_on(&self, reason: Error) {
        self.state().statement.get_or_insert_default().miscount = Some(reason);
    }

    /// Our own error, which knows more, in the place of DataFusion's for a missing table or a wrong number of values.
    pub(crate) fn explain(&self, error: Error) -> Error {
        let (mut state, text) = (self.state(), error.to_string());
        let Some(Lookups { misses, miscount, .. }) = &mut state.statement else { return error };
        if let Some(reason) =
            miscount.take_if(|_| text.contains("Column count") || text.contains("data length"))
        {
            return Error::invalid(format!("{text}; {reason}"));
        }
        let miss =
            misses.drain(..).find(|(name, _)| text.ends_with(&format!(".{name}' not found")));
        miss.map_or(error, |(_, own)| own)
    }

    fn provider(&self, namespace: &str, name: &str) -> Result<Arc<dyn TableProvider>> {
        if let Some(bound) =
            self.state().statement.as_ref().and_then(|lookups| lookups.bound.get(name))
        {
            return Ok(bound.clone());
        }
        let (owner, suffix) =
            name.split_once('$').map_or((name, None), |(owner, suffix)| (owner, Some(suffix)));
        let snapshot = self.pin(&TableName::new(namespace, owner))?;
        match suffix {
            None => Ok(Arc::new(Provider::new(snapshot))),
            Some(suffix) => system::table(&snapshot, suffix),
        }
    }

    /// DataFusion's listings cannot fail, so one that does is empty.
    fn names(&self) -> Vec<TableName> {
        self.database().table_names().unwrap_or_default()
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

/// Answers to every catalog name.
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

    fn catalog(&self, _name: &str) -> Option<Arc<dyn CatalogProvider>> {
        Some(Arc::new(self.0.clone()))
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
                if let Some(lookups) = &mut self.catalog.state().statement {
                    lookups.misses.push((name.to_owned(), miss));
                }
                Ok(None)
            }
            Err(error) => Err(to_datafusion(error)),
        }
    }

    fn table_exist(&self, name: &str) -> bool {
        self.catalog.database().table(TableName::new(&self.name, name)).is_ok()
    }
}
