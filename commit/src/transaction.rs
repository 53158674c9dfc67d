//! What a writer asks a commit to do ([`Transaction`]), and the result ([`Committed`]).

use std::sync::Arc;

use fragmenta_format::{
    Counters, Edit, FieldId, FileRef, Manifest, Schema, TransactionId, Version, Warning,
};

use crate::{Action, CatalogAction, Watch};

/// Actions on one table that commit atomically, and the version that they were prepared from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Transaction {
    /// A random id. A transaction with this id is committed at most once.
    pub id: TransactionId,
    /// The version that the writer read.
    pub read: Version,
    /// The name of the operation in the table's history, such as `append`.
    pub operation: String,
    /// The actions, which are applied in order.
    pub actions: Vec<Action>,
    /// The fields that the writer read in the rows that it deletes or writes. A concurrent change
    /// to one of those cells conflicts.
    pub read_fields: Vec<FieldId>,
    /// The schema that the new rows and cells were written for and checked against. The commit conflicts
    /// if the table has stricter rules. With `None`, any enforced constraint is a conflict.
    pub schema: Option<Schema>,
    /// The counters of a version on which the actions were [previewed](crate::TableLog::preview). Row,
    /// fragment and index ids from these values on are provisional: they refer to what the earlier
    /// actions create, and the commit maps them to the ids that it assigns.
    pub provisional: Option<Counters>,
    /// Fields whose concurrent new values must be checked before the commit.
    pub watch: Option<Watch>,
    /// Changes to names and definitions that commit together with the actions.
    pub catalog: Vec<CatalogAction>,
    /// The priority of the writer's [`Reservation`](crate::Reservation) of the table, if it holds
    /// one.
    pub priority: Option<Priority>,
    /// Whether the writer is the follower of a source, who alone may change a subsource.
    pub is_follower: bool,
}

impl Transaction {
    /// Creates a transaction that has only `actions`.
    pub fn new(id: TransactionId, read: Version, operation: &str, actions: Vec<Action>) -> Self {
        Self {
            id,
            read,
            operation: operation.to_owned(),
            actions,
            read_fields: Vec::new(),
            schema: None,
            provisional: None,
            watch: None,
            catalog: Vec::new(),
            priority: None,
            is_follower: false,
        }
    }

    /// Returns the new files that the transaction adds to the table.
    pub fn files(&self) -> impl Iterator<Item = &FileRef> {
        self.actions.iter().flat_map(Action::files)
    }
}

/// Orders the writers that hold reservations. The lowest value goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Priority {
    pub(crate) position: u64,
    pub(crate) random: u128,
}

/// The outcome of a commit that did not fail.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Committed {
    /// The table after the commit. If an earlier attempt committed the transaction, this is the
    /// current head, which may be newer than `edit`.
    pub manifest: Arc<Manifest>,
    /// The transaction's edit, or `None` if there turned out to be nothing to change.
    pub edit: Option<Edit>,
    /// Warnings about work that was skipped because of concurrent changes.
    pub warnings: Vec<Warning>,
}

impl Committed {
    /// Returns the version that the commit created, or the head's version if it created none.
    pub fn version(&self) -> Version {
        self.edit.as_ref().map_or(self.manifest.version(), |edit| edit.stamp.version)
    }
}
