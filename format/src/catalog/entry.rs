//! The entries of the database's log.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use crate::{
    Definition, Edit, Features, FormatError, ObjectId, OwnerId, SourceProgress, Stamp, TableId,
    TableName, TransactionId,
};

/// One step of a [`CatalogTransaction`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CatalogChange {
    /// Adds features that readers or writers must support from now on.
    RequireFeatures(Features),
    /// Assigns an unused name to a new table, or to a dropped table that is being recovered.
    AddTable(TableName, TableId),
    /// Removes a table's name. Its files remain, and the catalog records when it was dropped.
    DropTable(TableName),
    /// Allows the files of a table that has no name to be deleted.
    DiscardTable(TableId),
    /// Removes all records of a table whose files have been deleted.
    ForgetTable(TableId),
    /// Stores a definition. A materialized view also needs an `AddTable` change.
    Define(Arc<Definition>),
    /// Drops a definition. For a source, it also drops the source's progress.
    Undefine(ObjectId),
    /// Commits a table's next version.
    EditTable(Arc<TableEdit>),
    /// Sets a table's latest version to one that is stored in the table's own log or checkpoint.
    SetVersion(TableId, Stamp),
    /// Marks the database as a backup of the database with this id. The next transaction that
    /// changes anything without this step clears the mark.
    MarkBackup(OwnerId),
    /// Records how many numbers one of a table's sequences has handed out.
    SetSequence(TableId, ObjectId, u64),
    /// Records how far the source with this id has followed its upstream database.
    SetProgress(ObjectId, Arc<SourceProgress>),
}

/// Where the bytes of a [`TableEdit`] are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EditBody {
    /// The bytes are in the log entry itself.
    Inline(Bytes),
    /// The bytes are in a file of this name, in the same folder as the entry.
    File(String),
}

/// A table's [`Edit`] in the database's log. It stays encoded until someone reads that table.
#[derive(Debug)]
pub struct TableEdit {
    /// The table.
    pub table: TableId,
    /// The stamp of the edit.
    pub stamp: Stamp,
    /// The encoded edit.
    pub body: EditBody,
    decoded: OnceLock<Arc<Edit>>,
}

impl TableEdit {
    /// Creates an edit that has not been decoded yet.
    pub fn new(table: TableId, stamp: Stamp, body: EditBody) -> Self {
        Self { table, stamp, body, decoded: OnceLock::new() }
    }

    /// The decoded edit, if [`decode`](Self::decode) has cached it.
    pub fn decoded(&self) -> Option<Arc<Edit>> {
        self.decoded.get().cloned()
    }

    /// Decodes the edit from the `bytes` of its body. Inline edits are cached. Edits in their own
    /// files are large, so they are not.
    pub fn decode(&self, bytes: &[u8]) -> Result<Arc<Edit>, FormatError> {
        let edit = Arc::new(Edit::from_bytes(bytes)?);
        FormatError::ensure(edit.stamp == self.stamp, "it is not the edit that the log refers to")?;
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

/// Changes to tables and definitions that one writer commits atomically.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CatalogTransaction {
    /// The id by which the writer recognizes its transaction in the log.
    pub id: TransactionId,
    /// The steps, in order.
    pub changes: Vec<CatalogChange>,
}

/// One entry of the database's log: the transactions that a single put committed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CatalogEdit {
    /// The entry's position, id and time.
    pub stamp: Stamp,
    /// The id of the previous entry. Entries written in format 1 have none.
    pub parent: Option<TransactionId>,
    /// Changes that apply before the transactions. Format 1 has only these, and its readers see
    /// nothing else.
    pub changes: Vec<CatalogChange>,
    /// The transactions, in order.
    pub transactions: Vec<CatalogTransaction>,
}

impl CatalogEdit {
    /// Creates an empty entry that follows the entry with the id `parent`.
    pub fn new(stamp: Stamp, parent: TransactionId) -> Self {
        Self { stamp, parent: Some(parent), changes: Vec::new(), transactions: Vec::new() }
    }
}

/// Consecutive encoded [`Edit`]s, stored as one file of a table's own log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EditBatch(pub Vec<Bytes>);
