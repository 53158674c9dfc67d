//! The catalog: a database's table names, table versions and definitions at one position of its
//! log.
//!
//! A reader loads the catalog from a checkpoint, and then applies each later [`CatalogEdit`].

mod apply;
mod entry;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

pub use self::entry::{
    CatalogChange, CatalogEdit, CatalogTransaction, EditBatch, EditBody, TableEdit,
};
use crate::{
    Definition, Dependency, Error, Features, FieldId, Object, ObjectId, OwnerId, Result,
    SourceProgress, Stamp, TableId, TableName, Timestamp, TransactionId, Version,
};

/// The maximum number of remembered transactions: those that changed a name or a definition. Their ids let a writer
/// learn its outcome after the log is trimmed, and the limit keeps checkpoints small.
const MAX_REMEMBERED: usize = 256;

/// A dropped table whose files still exist.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DroppedTable {
    /// The table's last name. Checkpoints in format 1 do not record it.
    pub name: Option<TableName>,
    /// When the table was dropped.
    pub at: Timestamp,
}

/// A database at one position of its log. The default is position 0, with no tables. Clones share
/// most of their memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Catalog {
    pub(crate) stamp: Stamp,
    pub(crate) features: Features,
    /// Each table's name and id, keyed by the name in lower case.
    tables: Arc<BTreeMap<TableName, (TableName, TableId)>>,
    pub(crate) dropped: Arc<BTreeMap<TableId, DroppedTable>>,
    pub(crate) discarded: Arc<BTreeSet<TableId>>,
    pub(crate) definitions: Arc<Vec<Arc<Definition>>>,
    pub(crate) backup_of: Option<OwnerId>,
    pub(crate) sequences: Arc<BTreeMap<(TableId, ObjectId), u64>>,
    pub(crate) progress: Arc<BTreeMap<ObjectId, Arc<SourceProgress>>>,
    /// For each table, the last version that its own log is known to hold.
    pub(crate) copied: Arc<BTreeMap<TableId, Stamp>>,
    /// For each table, the edits after its `copied` version, each with its position in the log.
    recent: BTreeMap<TableId, Vec<(Version, Arc<TableEdit>)>>,
    /// The latest transactions that changed a name or a definition, each with its position.
    pub(crate) remembered: Arc<VecDeque<(Version, TransactionId)>>,
}

impl Catalog {
    /// The position of the last applied entry, which equals the number of entries so far.
    pub fn position(&self) -> Version {
        self.stamp.version
    }

    /// The stamp of the last applied entry.
    pub fn stamp(&self) -> Stamp {
        self.stamp
    }

    /// The features that readers and writers of the database must support.
    pub fn features(&self) -> &Features {
        &self.features
    }

    /// The name and id of each table, in order of name.
    pub fn tables(&self) -> impl Iterator<Item = &(TableName, TableId)> {
        self.tables.values()
    }

    /// Looks up a table, ignoring case. Returns its name as it was created, and its id.
    pub fn table(&self, name: &TableName) -> Result<&(TableName, TableId)> {
        self.tables.get(&name.folded()).ok_or_else(|| self.not_found(&Object::Table(name.clone())))
    }

    /// The definitions of all objects but tables, oldest first.
    pub fn definitions(&self) -> &[Arc<Definition>] {
        &self.definitions
    }

    /// Looks up the definition with the name of `object`, even if it is of another kind.
    pub fn definition(&self, object: &Object) -> Option<&Arc<Definition>> {
        self.definitions.iter().find(|definition| definition.object.collides_with(object))
    }

    /// Looks up the table or definition with the name of `object`, even if it is of another kind.
    pub fn find(&self, object: &Object) -> Option<(Object, ObjectId)> {
        let table = || {
            self.tables
                .get(&object.relation()?.folded())
                .map(|(name, id)| (Object::Table(name.clone()), (*id).into()))
        };
        self.definition(object).map(|found| (found.object.clone(), found.id)).or_else(table)
    }

    /// Looks up the table or definition with both the name and the kind of `object`.
    pub fn object(&self, object: &Object) -> Result<(Object, ObjectId)> {
        self.find(object)
            .filter(|(found, _)| found.entity() == object.entity())
            .ok_or_else(|| self.not_found(object))
    }

    fn not_found(&self, object: &Object) -> Error {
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

    /// Returns the definitions that depend on `object`, directly or indirectly.
    pub fn dependants(&self, object: &Object) -> Vec<&Arc<Definition>> {
        let mut found: Vec<&Arc<Definition>> = Vec::new();
        let mut pending = vec![object];
        while let Some(dependency) = pending.pop() {
            for definition in self
                .definitions
                .iter()
                .filter(|definition| definition.dependency_on(dependency).is_some())
            {
                if found.iter().all(|other| other.id != definition.id) {
                    found.push(definition);
                    pending.push(&definition.object);
                }
            }
        }
        found
    }

    /// Returns the definitions that read the column `field` of `table`.
    pub fn readers_of(
        &self,
        table: TableId,
        field: FieldId,
    ) -> impl Iterator<Item = &Arc<Definition>> {
        let reads = move |dependency: &Dependency| {
            dependency.id == ObjectId::from(table)
                && dependency.columns.iter().any(|seen| seen.field == field && seen.is_read)
        };
        self.definitions.iter().filter(move |reader| reader.dependencies.iter().any(reads))
    }

    /// Whether the two catalogs have the same tables and definitions. Table versions may differ.
    pub fn has_objects_of(&self, other: &Self) -> bool {
        self.tables == other.tables && self.definitions == other.definitions
    }

    /// The id of the database that this one is a backup of, unless it has been changed since the
    /// backup.
    pub fn backup_of(&self) -> Option<OwnerId> {
        self.backup_of
    }

    /// How many numbers each sequence of each table has handed out. The counts are not part of any
    /// table's version, so neither a rollback nor a restore lowers them.
    pub fn sequences(&self) -> &BTreeMap<(TableId, ObjectId), u64> {
        &self.sequences
    }

    /// The progress of each source, by the id of its definition.
    pub fn progress(&self) -> &BTreeMap<ObjectId, Arc<SourceProgress>> {
        &self.progress
    }

    /// The dropped tables whose files still exist.
    pub fn dropped(&self) -> &BTreeMap<TableId, DroppedTable> {
        &self.dropped
    }

    /// The tables whose files may be deleted. Such a table can never be named or written again.
    pub fn discarded(&self) -> &BTreeSet<TableId> {
        &self.discarded
    }

    /// The name of the table with this id, if it has one.
    pub fn name_of(&self, table: TableId) -> Option<&TableName> {
        self.tables().find(|(_, id)| *id == table).map(|(name, _)| name)
    }

    /// The table's latest commit. Returns `None` for an unknown table, and for a format 1 table
    /// that still commits to its own log.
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

    /// Whether `transaction`, which changes a name or a definition and was put at `position`, was
    /// committed. Returns `None` if the catalog no longer remembers that far back.
    pub fn has_committed(&self, transaction: TransactionId, position: Version) -> Option<bool> {
        let is_found = self.remembered.iter().any(|(_, id)| *id == transaction);
        let reaches_back =
            self.remembered.len() < MAX_REMEMBERED || self.remembered[0].0 < position;
        (is_found || reaches_back).then_some(is_found)
    }
}
