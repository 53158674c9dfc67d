//! Temporary tables and views. They are the objects of a second database, which only one session and its forks know.
//!
//! Every object there is in the namespace [`NAMESPACE`], so a resolved name says which database it belongs to.

mod store;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use fragmenta::{Database, DatabaseOptions, ObjectId, Result, TableName};
use fragmenta_format::{Definition, Dependency};
use fragmenta_views::ViewCache;

use self::store::UnnamedStore;

/// The namespace of temporary objects, named as in PostgreSQL.
pub(crate) const NAMESPACE: &str = "pg_temp";
/// DuckDB's name for that namespace. It may also be a stored namespace, so it names only temporary objects that exist.
pub(crate) const SHORT_NAMESPACE: &str = "temp";

const CACHE_BYTES: u64 = 32 << 20;

pub(crate) fn is_temporary(name: &TableName) -> bool {
    name.namespace().eq_ignore_ascii_case(NAMESPACE)
}

/// Creates a database whose files vanish with it.
pub(crate) fn scratch_database() -> Database {
    Database::with_store(
        Arc::new(UnnamedStore::default()),
        DatabaseOptions::new().cache_bytes(CACHE_BYTES),
    )
}

/// The temporary database of a session and its forks.
#[derive(Debug, Default)]
pub(crate) struct Temporary {
    database: OnceLock<Database>,
    pub(crate) cache: Arc<ViewCache>,
    /// For each temporary view, the stored objects that it reads. Its definition cannot list them, because a catalog
    /// takes dependencies only on its own objects.
    stored_dependencies: Mutex<HashMap<ObjectId, Vec<Dependency>>>,
}

impl Temporary {
    /// Returns the database, or `None` if no temporary object was ever created.
    pub(crate) fn database(&self) -> Option<&Database> {
        self.database.get()
    }

    pub(crate) fn create_database(&self) {
        self.database.get_or_init(scratch_database);
    }

    /// Stores the definition of a view in `database`, which is a handle to the temporary database.
    pub(crate) fn define(
        &self,
        database: &Database,
        mut view: Definition,
        replace: bool,
    ) -> Result<()> {
        let is_stored =
            |dependency: &mut Dependency| !dependency.object.relation().is_some_and(is_temporary);
        let stored = Vec::from_iter(view.dependencies.extract_if(.., is_stored));
        let object = view.object.clone();
        database.define(view, replace)?;
        let defined = database.definitions()?.into_iter().find(|other| other.object == object);
        let mut known = self.stored_dependencies.lock().unwrap_or_else(PoisonError::into_inner);
        known.extend(defined.map(|view| (view.id, stored)));
        Ok(())
    }

    /// Returns the definition of a temporary view with its dependencies on stored objects too.
    pub(crate) fn completed(&self, view: &Definition) -> Definition {
        let known = self.stored_dependencies.lock().unwrap_or_else(PoisonError::into_inner);
        let mut view = view.clone();
        view.dependencies.extend(known.get(&view.id).into_iter().flatten().cloned());
        view
    }

    /// Frees the space of the dropped tables. It blocks.
    pub(crate) fn purge_dropped(&self) {
        let Some(database) = self.database() else { return };
        for table in database.dropped_tables().unwrap_or_default() {
            // After a failure the space is freed by the next purge, or with the session.
            let _ = database.purge_table(TableName::new(NAMESPACE, table.id.to_string()), false);
        }
    }
}

/// The names of the temporary objects that hide stored ones.
#[derive(Clone, Debug, Default)]
pub(crate) struct TemporaryNames(Arc<HashSet<String>>);

impl TemporaryNames {
    /// Collects those of `names` that are temporary.
    pub(crate) fn among<'a>(names: impl IntoIterator<Item = &'a TableName>) -> Self {
        let temporary = names.into_iter().filter(|name| is_temporary(name));
        Self(Arc::new(temporary.map(|name| name.table().to_lowercase()).collect()))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Resolves a name. Without a `namespace`, it means a temporary object if there is one, and otherwise an object in
    /// the namespace `default`. A system table such as `t$history` goes with its table.
    pub(crate) fn resolve(&self, namespace: Option<&str>, table: &str, default: &str) -> TableName {
        let may_be_temporary = !self.is_empty()
            && namespace.is_none_or(|namespace| namespace.eq_ignore_ascii_case(SHORT_NAMESPACE));
        let owner = table.split('$').next().unwrap_or_default();
        match may_be_temporary && self.0.contains(&owner.to_lowercase()) {
            true => TableName::new(NAMESPACE, table),
            false => TableName::new(namespace.unwrap_or(default), table),
        }
    }
}
