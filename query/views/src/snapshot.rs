//! One version of the catalog, and of each table: what a statement sees, however many views it goes through.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use fragmenta::views::SEMANTICS_ID;
use fragmenta::{
    Database, DatabaseSnapshot, Entity, Error, Result, Snapshot, TableName, Version, Warning,
};
use fragmenta_format::{Definition, Dependency, Lineage, Object};

use crate::cache::ArrangementCache;

/// The cluster that always exists, and that a session starts in.
pub const DEFAULT_CLUSTER: &str = "default";

/// The definitions and table versions that one statement reads. Its calls block.
#[derive(Debug)]
pub struct StatementSnapshot {
    /// The database that the statement runs on.
    pub database: Database,
    /// The arrangements that the session holds in memory.
    pub cache: Arc<ArrangementCache>,
    pinned: Mutex<HashMap<TableName, Snapshot>>,
    database_snapshot: OnceLock<DatabaseSnapshot>,
}

impl StatementSnapshot {
    /// The database is pinned when the first table or definition is asked for.
    pub fn new(database: Database, cache: Arc<ArrangementCache>) -> Arc<Self> {
        Arc::new(Self {
            database,
            cache,
            pinned: Mutex::default(),
            database_snapshot: OnceLock::new(),
        })
    }

    /// Returns the version of a table that the statement reads.
    pub fn pin(&self, name: &TableName) -> Result<Snapshot> {
        let pinned = || self.pinned.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(snapshot) = pinned().get(name) {
            return Ok(snapshot.clone());
        }
        let latest = self.database_snapshot()?.table(name)?;
        Ok(pinned().entry(latest.table().name().clone()).or_insert(latest).clone())
    }

    /// The tables that were asked for so far.
    pub fn pinned(&self) -> Vec<Snapshot> {
        self.pinned.lock().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
    }

    /// Returns every view, arrangement and cluster.
    pub fn definitions(&self) -> Result<&[Arc<Definition>]> {
        Ok(self.database_snapshot()?.definitions())
    }

    fn database_snapshot(&self) -> Result<&DatabaseSnapshot> {
        if let Some(known) = self.database_snapshot.get() {
            return Ok(known);
        }
        let latest = self.database.snapshot_all()?;
        self.cache.keep_only(latest.definitions());
        Ok(self.database_snapshot.get_or_init(|| latest))
    }

    /// The definition with the name and the kind of `object`, if there is one.
    pub fn find(&self, object: &Object) -> Result<Option<&Arc<Definition>>> {
        Ok(self
            .definitions()?
            .iter()
            .find(|own| own.object.collides_with(object) && own.object.entity() == object.entity()))
    }

    /// Like [`find`](Self::find), but fails if there is no such definition.
    pub fn get(&self, object: &Object) -> Result<&Arc<Definition>> {
        let alike = self.definitions()?.iter().filter(|own| own.object.entity() == object.entity());
        self.find(object)?.ok_or_else(|| {
            Error::not_found(object.entity(), &object.name(), alike.map(|own| own.object.name()))
        })
    }

    /// The plain view of this name, if it is one.
    pub fn view(&self, name: &TableName) -> Result<Option<&Arc<Definition>>> {
        self.find(&Object::View(name.clone()))
    }

    /// The arrangements of a table or a view, oldest first, in one cluster or in all.
    pub fn arrangements(
        &self,
        name: &TableName,
        cluster: Option<&str>,
    ) -> Result<Vec<&Arc<Definition>>> {
        let is_in = |own: &Definition| {
            cluster.is_none_or(|cluster| cluster_of(own).to_lowercase() == cluster.to_lowercase())
        };
        Ok(self
            .definitions()?
            .iter()
            .filter(|own| own.object.arranges(name) && is_in(own))
            .collect())
    }

    /// A definition, and each view that it reads through any number of views.
    fn with_views<'a>(&'a self, definition: &'a Definition) -> Result<Vec<&'a Definition>> {
        let (mut all, mut next) = (vec![definition], 0);
        while let Some(reader) = all.get(next).copied() {
            for dependency in reader
                .dependencies
                .iter()
                .filter(|dependency| dependency.object.entity() == Entity::View)
            {
                let view = self.get(&dependency.object)?;
                all.extend(all.iter().all(|seen| seen.id != view.id).then_some(&**view));
            }
            next += 1;
        }
        Ok(all)
    }

    /// The tables and materialized views that a definition names, each with its dependency.
    pub fn tables_of<'a>(
        &self,
        definition: &'a Definition,
    ) -> Result<Vec<(Snapshot, &'a Dependency)>> {
        let table = |dependency: &'a Dependency| match &dependency.object {
            Object::Table(name) | Object::MaterializedView(name) => {
                Some(self.pin(name).map(|table| (table, dependency)))
            }
            _ => None,
        };
        definition.dependencies.iter().filter_map(table).collect()
    }

    /// All that a definition's rows depend on: the tables, tags and views that it reads, and the meaning of SQL.
    pub(crate) fn lineage(&self, definition: &Definition) -> Result<Lineage> {
        let readers = self.with_views(definition)?;
        let mut ids = Vec::from_iter(readers[1..].iter().map(|view| view.id).chain([SEMANTICS_ID]));
        let mut lineage = Lineage::new();
        for reader in readers {
            for (table, _) in self.tables_of(reader)? {
                lineage.insert(table.table().object_id(), table.version());
                // A string that only looks like a tag costs a rebuild when that tag moves.
                let is_named = |tag: &&String| {
                    reader.query.to_lowercase().contains(&format!("'{}'", tag.replace('\'', "''")))
                };
                ids.extend(
                    table.tags().keys().filter(is_named).filter_map(|tag| table.tag_id(tag)),
                );
            }
        }
        lineage.extend(ids.into_iter().map(|id| (id, Version::default())));
        Ok(lineage)
    }

    /// The stale cells of functions' columns that would go into the rows of a materialized view or an arrangement.
    pub fn stale_cells(&self, definition: &Definition) -> Result<Vec<Warning>> {
        let mut warnings = Vec::new();
        for reader in self.with_views(definition)? {
            // An arrangement of a table holds all its columns, and a view only those that it reads.
            let is_view = reader.object.relation().is_some();
            for (table, dependency) in self.tables_of(reader)? {
                warnings.extend(table.stale_cells(is_view.then_some(dependency)));
            }
        }
        warnings.dedup();
        Ok(warnings)
    }
}

/// Returns the name of the cluster that an arrangement is in.
pub fn cluster_of(arrangement: &Definition) -> String {
    let cluster = arrangement
        .dependencies
        .iter()
        .find(|dependency| dependency.object.entity() == Entity::Cluster);
    cluster.map_or(DEFAULT_CLUSTER.to_owned(), |dependency| dependency.object.name())
}
