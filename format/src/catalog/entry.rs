//! The entries of the database's log.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use crate::{
    Definition, Edit, Features, FormatError, ObjectId, OwnerId, Stamp, TableId, TableName,
    TransactionId,
};

/// One step of a [`CatalogTransaction`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CatalogChange {
    /// From now on, readers and writers must understand these features too.
    RequireFeatures(Features),
    /// A free name is given to a new table, or to a dropped one.
    AddTable(TableName, TableId),
    /// A table loses its name. Its files stay, and the catalog remembers since when.
    DropTable(TableName),
    /// The files of a table without a name may be deleted from now on.
    DiscardTable(TableId),
    /// A table's files are gone, and so is the memory of it.
    ForgetTable(TableId),
    /// A view, an arrangement or a cluster is stored. A materialized view's table is added by a step of its own.
    Define(Arc<Definition>),
    /// A view, an arrangement or a cluster is dropped.
    Undefine(ObjectId),
    /// A table gets its next version.
    EditTable(Arc<TableEdit>),
    /// A table is at this version, which its own log or a checkpoint of it holds.
    SetVersion(TableId, Stamp),
    /// The database is a backup of the one with this id, until a transaction without this step changes it.
    MarkBackup(OwnerId),
}

/// Where the bytes of a [`TableEdit`] are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EditBody {
    /// In the entry.
    Inline(Bytes),
    /// In the file beside the entry that has this name.
    File(String),
}

/// A table's [`Edit`] in the database's log. Only readers of that table decode it.
#[derive(Debug)]
pub struct TableEdit {
    /// The table.
    pub table: TableId,
    /// The stamp of the edit.
    pub stamp: Stamp,
    /// The edit.
    pub body: EditBody,
    decoded: OnceLock<Arc<Edit>>,
}

impl TableEdit {
    /// An edit that is not decoded yet.
    pub fn new(table: TableId, stamp: Stamp, body: EditBody) -> Self {
        Self { table, stamp, body, decoded: OnceLock::new() }
    }

    /// The edit, if it was decoded before.
    pub fn decoded(&self) -> Option<Arc<Edit>> {
        self.decoded.get().cloned()
    }

    /// Decodes the `bytes` of its body. An inline edit is then kept, and a large one is not.
    pub fn decode(&self, bytes: &[u8]) -> Result<Arc<Edit>, FormatError> {
        let edit = Arc::new(Edit::from_bytes(bytes)?);
        FormatError::ensure(edit.stamp == self.stamp, "it holds another edit")?;
        if matches!(self.body, EditBody::Inline(_)) {
            self.decoded.get_or_init(|| edit.clone());
        }
        Ok(edit)
    }
}

impl PartialEq for TableEdit {
    fn eq(&self, other: &Self) -> bool {
        (self.table, self.stamp, &self.body) == (other.table, other.stamp, &other.body)
    }
}

impl Eq for TableEdit {}

/// Changes to tables and definitions that one writer asked for together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CatalogTransaction {
    /// The id by which its writer finds it.
    pub id: TransactionId,
    /// The steps, in order.
    pub changes: Vec<CatalogChange>,
}

/// One entry of the database's log: the transactions that were committed by one put.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CatalogEdit {
    /// Its position, its id and its time.
    pub stamp: Stamp,
    /// The id of the entry before it. An entry of format 1 has none.
    pub parent: Option<TransactionId>,
    /// The steps that come before the transactions. They are all that format 1 has, and all that its readers see.
    pub changes: Vec<CatalogChange>,
    /// The transactions, in order.
    pub transactions: Vec<CatalogTransaction>,
}

impl CatalogEdit {
    /// An entry that follows the one with the id `parent`, and has no transaction yet.
    pub fn new(stamp: Stamp, parent: TransactionId) -> Self {
        Self { stamp, parent: Some(parent), changes: Vec::new(), transactions: Vec::new() }
    }
}

/// Consecutive edits in a table's own log, each as the bytes of an [`Edit`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EditBatch(pub Vec<Bytes>);
