//! One version of the catalog, and of each table: what a statement sees, however many views it goes through.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use fragmenta::store::both;
use fragmenta::{
    Database, Definition, Entity, Error, Lineage, Object, Result, Snapshot, TableName, Version,
};

use super::{DEFAULT_CLUSTER, Memory};

/// Its calls block.
#[derive(Debug)]
pub(crate) struct Moment {
    pub(crate) database: Database,
    pub(crate) memory: Arc<Memory>,
    pinned: Mutex<HashMap<TableName, Snapshot>>,
    definitions: OnceLock<Vec<Arc<Definition>>>,
}

impl Moment {
    /// Each thing is as it is when it is first asked for.
    pub(crate) fn new(database: Database, memory: Arc<Memory>) -> Arc<Self> {
        Arc::new(Self { database, memory, pinned: Mutex::default(), definitions: OnceLock::new() })
    }

    pub(crate) fn pin(&self, name: &TableName) -> Result<Snapshot> {
        let pinned = || self.pinned.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(snapshot) = pinned().get(name) {
            return Ok(snapshot.clone());
        }
        let latest = self.database.snapshot(name)?;
        Ok(pinned().entry(latest.table().name().clone()).or_insert(latest).clone())
    }

    pub(crate) fn definitions(&self) -> Result<&[Arc<Definition>]> {
        if let Some(known) = self.definitions.get() {
            return Ok(known);
        }
        let latest = self.database.definitions()?;
        self.memory.keep_only(&latest);
        Ok(self.definitions.get_or_init(|| latest))
    }

    /// The definition with the name and the kind of `object`, if there is one.
    pub(crate) fn find(&self, object: &Object) -> Result<Option<&Arc<Definition>>> {
        Ok(self
            .definitions()?
            .iter()
            .find(|own| own.object.collides_with(object) && own.object.entity() == object.entity()))
    }

    pub(crate) fn get(&self, object: &Object) -> Result<&Arc<Definition>> {
        let alike = self.definitions()?.iter().filter(|own| own.object.entity() == object.entity());
        self.find(object)?.ok_or_else(|| {
            Error::not_found(object.entity(), &object.name(), alike.map(|own| own.object.name()))
        })
    }

    /// The plain view of this name, if it is one.
    pub(crate) fn view(&self, name: &TableName) -> Result<Option<&Arc<Definition>>> {
        // A name is most likely a table's, whose log need not wait for the catalog's.
        if self.definitions.get().is_none() && self.database.store().is_remote() {
            both(self.database.store(), || self.definitions(), || drop(self.pin(name))).0?;
        }
        self.find(&Object::View(name.clone()))
    }

    /// The arrangements of a table or a view, oldest first, in one cluster or in all.
    pub(crate) fn arrangements(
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

    /// The tables and views that a definition reads, through any number of views.
    pub(crate) fn lineage(&self, definition: &Definition) -> Result<Lineage> {
        let (mut lineage, mut pending) = (Lineage::new(), Vec::from_iter(&definition.needs));
        while let Some(need) = pending.pop() {
            match &need.object {
                Object::View(_) => {
                    let view = self.get(&need.object)?;
                    if lineage.insert(view.id, Version::default()).is_none() {
                        pending.extend(&view.needs);
                    }
                }
                Object::Table(name) | Object::MaterializedView(name) => {
                    let table = self.pin(name)?;
                    lineage.insert(table.table().object_id(), table.version());
                }
                _ => {}
            }
        }
        Ok(lineage)
    }
}

fn cluster_of(arrangement: &Definition) -> String {
    let cluster = arrangement.needs.iter().find(|need| need.object.entity() == Entity::Cluster);
    cluster.map_or(DEFAULT_CLUSTER.to_owned(), |need| need.object.name())
}
