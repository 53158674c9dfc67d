//! A database as a DataFusion catalog.
//!
//! Looking up a view plans its query, which looks up further names in a catalog of its own. [`views`] holds that
//! recursion.

mod version_1_types;
mod views;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, CatalogProviderList, SchemaProvider, TableProvider};
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::SessionState;
use fragmenta::{Database, Entity, Error, Result, TableName};
use fragmenta_provider::bridge::blocking;
use fragmenta_provider::{CATALOG_NAME, to_datafusion};
use fragmenta_views::{DEFAULT_CLUSTER, StatementSnapshot};

pub(crate) use self::views::{SqlPlanner, plan, provider as provider_of, schema_of};
use crate::planning::UNQUALIFIED;
use crate::resolver::{Purpose, Resolver};
use crate::syntax::is_this_catalog;
use crate::system;

/// Exposes a database's tables and views to DataFusion, for queries and inserts. Each namespace is a schema.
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
pub struct Catalog {
    resolver: Resolver,
    /// Whether all lookups belong to one statement. Outside a session, each lookup is a statement of its own.
    is_statement: bool,
    extra: Option<Arc<ExtraTables>>,
}

/// Looks up a table by its name.
type FindTable = dyn Fn(&str) -> Option<Result<Arc<dyn TableProvider>>> + Send + Sync;

/// Tables that a session has in one namespace, beside those of the database.
pub(crate) struct ExtraTables {
    pub(crate) namespace: String,
    pub(crate) find: Box<FindTable>,
}

impl fmt::Debug for ExtraTables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ExtraTables").field(&self.namespace).finish()
    }
}

impl Catalog {
    /// Creates the catalog of `database`. A query reads the version of each table that is the latest when the query is
    /// planned.
    pub fn new(database: Database) -> Self {
        let snapshot = StatementSnapshot::new(database, Arc::default());
        let purpose = Purpose::Query(Some(DEFAULT_CLUSTER.to_owned()));
        Self { resolver: Resolver::new(snapshot, purpose), is_statement: false, extra: None }
    }

    fn provider(&self, namespace: &str, name: &str) -> Result<Arc<dyn TableProvider>> {
        let mut resolver = self.resolver.clone();
        if !self.is_statement {
            let last = resolver.snapshot();
            let latest = StatementSnapshot::new(last.database.clone(), last.cache.clone());
            resolver = Resolver::new(latest, resolver.purpose());
        }
        if let Some(bound) = resolver.bound(name) {
            return Ok(bound);
        }
        let extra = self.extra.as_ref().filter(|extra| extra.namespace == namespace);
        if let Some(table) = extra.and_then(|extra| (extra.find)(name)) {
            return table;
        }
        let default = namespace.strip_prefix(UNQUALIFIED);
        let written = default.is_none().then_some(namespace);
        let resolved =
            resolver.temporary_names().resolve(written, name, default.unwrap_or(namespace));
        let namespace = resolved.namespace();
        match name.split_once('$') {
            Some((owner, suffix)) => {
                system::table(&resolver.pin(&TableName::new(namespace, owner))?, suffix)
            }
            None if (namespace, name) == system::DEPENDENCIES
                && matches!(resolver.purpose(), Purpose::Query(_)) =>
            {
                system::dependencies(resolver.stored_snapshot().definitions()?)
            }
            None => views::provider(&resolver, &resolved),
        }
    }

    /// Lists all tables and views. DataFusion's listing methods cannot return an error, so a failure yields an empty
    /// list.
    fn names(&self) -> Vec<TableName> {
        let mut snapshots =
            vec![self.resolver.stored_snapshot(), self.resolver.temporary_snapshot()];
        snapshots.dedup_by(|one, other| Arc::ptr_eq(one, other));
        let relations = snapshots.iter().map(|snapshot| system::relations(&snapshot.database));
        relations.flat_map(|all| all.unwrap_or_default().into_keys()).collect()
    }
}

impl CatalogProvider for Catalog {
    fn schema_names(&self) -> Vec<String> {
        let used = self.names().into_iter().map(|name| name.namespace().to_owned());
        let stored = system::namespaces(&self.resolver.stored_snapshot().database);
        used.chain(stored.unwrap_or_default()).collect::<BTreeSet<String>>().into_iter().collect()
    }

    /// Returns a schema for any name, because a namespace need not be created before it is used.
    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        Some(Arc::new(Namespace { catalog: self.clone(), name: name.to_owned() }))
    }
}

/// Makes `state` look up tables and views through `resolver`.
pub(crate) fn register(state: &mut SessionState, resolver: &Resolver) {
    let catalog = Catalog {
        resolver: resolver.clone(),
        is_statement: true,
        extra: state.config().get_extension(),
    };
    state.config_mut().set_extension(Arc::new(resolver.clone()));
    state.register_catalog_list(Arc::new(AnyCatalog(catalog)));
}

/// A catalog list that returns the same catalog for each name that this database's catalog goes by.
#[derive(Debug)]
struct AnyCatalog(Catalog);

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
        let names = self.catalog.names().into_iter().filter(|name| name.namespace() == self.name);
        names.map(|name| name.table().to_owned()).collect()
    }

    async fn table(&self, name: &str) -> DataFusionResult<Option<Arc<dyn TableProvider>>> {
        let catalog = self.catalog.clone();
        let namespace = self.name.clone();
        let table = name.to_owned();
        match blocking(move || catalog.provider(&namespace, &table)).await {
            Ok(provider) => {
                if self.catalog.is_statement {
                    self.catalog.resolver.record_found(TableName::new(&self.name, name), &provider);
                }
                Ok(Some(provider))
            }
            // DataFusion also asks for names that need not be tables, such as those of table functions.
            Err(miss @ Error::NotFound { entity: Entity::Table, .. }) => {
                if self.catalog.is_statement {
                    self.catalog.resolver.record_miss(name, miss);
                }
                Ok(None)
            }
            Err(error) => Err(to_datafusion(error)),
        }
    }

    fn table_exist(&self, name: &str) -> bool {
        self.catalog.names().iter().any(|known| known.is_alike(&TableName::new(&self.name, name)))
    }
}
