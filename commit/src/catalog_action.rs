//! The changes that a commit can make to the database's names and definitions.

use std::sync::Arc;

use fragmenta_format::{Definition, Object, ObjectId, SourceProgress, TableId, TableName};

/// A change to the database's names and definitions.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum CatalogAction {
    /// Gives a name to a new table.
    AddTable {
        /// The name.
        name: TableName,
        /// The table.
        id: TableId,
        /// The table's definition, if it is a materialized view.
        definition: Option<Arc<Definition>>,
        /// Whether to drop an object of the same name and kind, instead of failing.
        replace: bool,
    },
    /// Drops the tables in which format 1 kept the state of the materialized view with this name.
    DropStateTables(TableName),
    /// Stores the definition of any object but a table or a materialized view.
    Define {
        /// The definition.
        definition: Arc<Definition>,
        /// Whether to replace an object of the same name and kind, instead of failing.
        replace: bool,
    },
    /// Drops an object and frees its name. A table's files are kept.
    Drop {
        /// The object.
        object: Object,
        /// Whether to drop the object's dependants too, instead of failing.
        cascade: bool,
        /// Whether the dropped tables are also [discarded](Self::Discard).
        purge: bool,
    },
    /// Drops a table's arrangements, and fails if anything else depends on the table.
    Detach(TableId),
    /// Renames a table, a view or a materialized view. Its dependants keep reading it under the new name.
    Rename {
        /// The present name.
        from: TableName,
        /// The new name, which must be free.
        to: TableName,
    },
    /// Recovers a dropped table under this name.
    Undrop(TableId, TableName),
    /// Allows the files of a dropped or unpublished table to be deleted. It conflicts if the table
    /// has a name.
    Discard(TableId),
    /// Forgets a discarded table, whose files are gone.
    Forget(TableId),
    /// Stores the progress of a source. It conflicts unless its revision is one more than the stored one.
    AdvanceSource(ObjectId, Arc<SourceProgress>),
}
