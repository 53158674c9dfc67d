//! The database's state: which name means which table, each table's version, and what is defined over them.

mod apply;
mod entry;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

pub use self::entry::{
    CatalogChange, CatalogEdit, CatalogTransaction, EditBatch, EditBody, TableEdit,
};
use crate::{
    Definition, Error, Features, Object, ObjectId, OwnerId, Result, Stamp, TableId, TableName,
    Timestamp, TransactionId, Version,
};

/// A catalog remembers the ids of this many transactions that changed a name or a definition.
const REMEMBERED: usize = 256;

/// A table that has lost its name, and whose files are still there.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DroppedTable {
    /// The name that it had. A checkpoint of format 1 does not keep it.
    pub name: Option<TableName>,
    /// When it was dropped.
    pub at: Timestamp,
}

/// A database at one position of its log. The default is position 0, which has no table. A clone shares nearly all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Catalog {
    pub(crate) stamp: Stamp,
    pub(crate) features: Features,
    /// By the name in lower case.
    tables: Arc<BTreeMap<TableName, (TableName, TableId)>>,
    pub(crate) dropped: Arc<BTreeMap<TableId, DroppedTable>>,
    pub(crate) discarded: Arc<BTreeSet<TableId>>,
    pub(crate) definitions: Arc<Vec<Arc<Definition>>>,
    pub(crate) backup_of: Option<OwnerId>,
    /// For each table, the last version that its own log is known to hold.
    pub(crate) copied: Arc<BTreeMap<TableId, Stamp>>,
    /// For each table, the edits after that version, each with its position.
    recent: BTreeMap<TableId, Vec<(Version, Arc<TableEdit>)>>,
    /// The latest transactions that changed a name or a definition, each with its position.
    pub(crate) remembered: Arc<VecDeque<(Version, TransactionId)>>,
}

impl Catalog {
    /// The number of entries in the log up to here.
    pub fn position(&self) -> Version {
        self.stamp.version
    }

    /// The entry at this position.
    pub fn stamp(&self) -> Stamp {
        self.stamp
    }

    /// What readers and writers must understand.
    pub fn features(&self) -> &Features {
        &self.features
    }

    /// The tables, by name.
    pub fn tables(&self) -> impl Iterator<Item = &(TableName, TableId)> {
        self.tables.values()
    }

    /// The table of this name, whatever its case, with the name as it was given.
    pub fn table(&self, name: &TableName) -> Result<&(TableName, TableId)> {
        self.tables.get(&name.folded()).ok_or_else(|| self.lacks(&Object::Table(name.clone())))
    }

    /// The views, arrangements and clusters, oldest first.
    pub fn definitions(&self) -> &[Arc<Definition>] {
        &self.definitions
    }

    /// The definition that has the name of `object`, of whatever kind.
    pub fn definition(&self, object: &Object) -> Option<&Arc<Definition>> {
        self.definitions.iter().find(|definition| definition.object.collides_with(object))
    }

    /// What has the name of `object`, of whatever kind.
    pub fn find(&self, object: &Object) -> Option<(Object, ObjectId)> {
        let table = || {
            self.tables
                .get(&object.relation()?.folded())
                .map(|(name, id)| (Object::Table(name.clone()), (*id).into()))
        };
        self.definition(object).map(|found| (found.object.clone(), found.id)).or_else(table)
    }

    /// What has the name and the kind of `object`.
    pub fn object(&self, object: &Object) -> Result<(Object, ObjectId)> {
        self.find(object)
            .filter(|(found, _)| found.entity() == object.entity())
            .ok_or_else(|| self.lacks(object))
    }

    fn lacks(&self, object: &Object) -> Error {
        if let Some((found, _)) = self.find(object) {
            return Error::invalid(format!(
                "'{}' is a {}, not a {}",
                found.name(),
                found.entity(),
                object.entity()
            ));
        }
        let tables = self
            .tables()
            .filter(|(name, _)| name.owner() == *name)
            .map(|(name, _)| Object::Table(name.clone()));
        let all = tables.chain(self.definitions.iter().map(|definition| definition.object.clone()));
        let alike = all.filter(|other| {
            other.entity() == object.entity() || other.relation().and(object.relation()).is_some()
        });
        Error::not_found(object.entity(), &object.name(), alike.map(|other| other.name()))
    }

    /// All that needs `object`, directly or not.
    pub fn dependants(&self, object: &Object) -> Vec<&Arc<Definition>> {
        let (mut found, mut pending): (Vec<&Arc<Definition>>, _) = (Vec::new(), vec![object]);
        while let Some(needed) = pending.pop() {
            for definition in self
                .definitions
                .iter()
                .filter(|definition| definition.dependency_on(needed).is_some())
            {
                if found.iter().all(|other| other.id != definition.id) {
                    found.push(definition);
                    pending.push(&definition.object);
                }
            }
        }
        found
    }

    /// Whether the two have the same names and definitions, whatever the versions of their tables.
    pub fn has_objects_of(&self, other: &Self) -> bool {
        self.tables == other.tables && self.definitions == other.definitions
    }

    /// The database that this one is a backup of, if nothing else has changed it since.
    pub fn backup_of(&self) -> Option<OwnerId> {
        self.backup_of
    }

    /// The dropped tables whose files are still there.
    pub fn dropped(&self) -> &BTreeMap<TableId, DroppedTable> {
        &self.dropped
    }

    /// The tables whose files may be deleted. None of them can get a name or a commit again.
    pub fn discarded(&self) -> &BTreeSet<TableId> {
        &self.discarded
    }

    /// The name of the table with this id, if it has one.
    pub fn name_of(&self, table: TableId) -> Option<&TableName> {
        self.tables().find(|(_, id)| *id == table).map(|(name, _)| name)
    }

    /// The table's latest commit. It is `None` for an unknown table, and for one of format 1 that still commits to its own log.
    pub fn latest(&self, table: TableId) -> Option<Stamp> {
        self.recent(table).next_back().map(|edit| edit.stamp).or_else(|| self.copied(table))
    }

    /// The last commit that the table's own log is known to hold.
    pub fn copied(&self, table: TableId) -> Option<Stamp> {
        self.copied.get(&table).copied()
    }

    /// The table's edits after [`copied`](Self::copied), oldest first.
    pub fn recent(&self, table: TableId) -> impl DoubleEndedIterator<Item = &Arc<TableEdit>> {
        self.recent.get(&table).into_iter().flatten().map(|(_, edit)| edit)
    }

    /// The tables that have [`recent`](Self::recent) edits.
    pub fn recently_edited(&self) -> impl Iterator<Item = TableId> {
        self.recent.keys().copied()
    }

    /// Whether a transaction that changed a name or a definition was committed at `position`, or `None` if that is too long ago to tell.
    pub fn has_committed(&self, transaction: TransactionId, position: Version) -> Option<bool> {
        let is_found = self.remembered.iter().any(|(_, id)| *id == transaction);
        let reaches_back = self.remembered.len() < REMEMBERED || self.remembered[0].0 < position;
        (is_found || reaches_back).then_some(is_found)
    }
}
