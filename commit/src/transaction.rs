//! What a writer asks for, and what it gets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::datatypes::FieldRef;
use fragmenta_coverage::{FragmentId, RowId, RowSet};
use fragmenta_format::{
    DataFile, Definition, Edit, FieldId, FileRef, Floors, Fragment, Generator, IndexDefinition,
    IndexId, Layer, Lineage, Manifest, Object, Partition, Schema, Scope, Segment, TableId,
    TableName, TransactionId, Version, Warning,
};

/// Segments that no reader can see yet, which hold some rows between them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BuiltSegments {
    /// The segments. The commit decides what they cover.
    pub segments: Vec<Segment>,
    /// The rows that they were built from, by the fragment that they were in.
    pub sources: Vec<(FragmentId, RowSet)>,
}

impl BuiltSegments {
    /// Segments and their sources.
    pub fn new(segments: Vec<Segment>, sources: Vec<(FragmentId, RowSet)>) -> Self {
        Self { segments, sources }
    }
}

/// The file of a fragment to be.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NewFragment {
    /// The partition of all its rows.
    pub partition: Partition,
    /// Those rows.
    pub data: DataFile,
}

impl NewFragment {
    /// A file, and the partition of its rows.
    pub fn new(partition: Partition, data: DataFile) -> Self {
        Self { partition, data }
    }
}

/// One thing that a transaction does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Action {
    /// Makes version 1.
    CreateTable(Schema),
    /// Adds a fragment for each file. The commit gives them, and their rows, ids.
    Append(Vec<NewFragment>),
    /// Replaces every row with those of some files.
    Overwrite {
        /// The files.
        files: Vec<NewFragment>,
        /// The rows that it means to replace. If any came, went or changed meanwhile, it conflicts.
        replaced: RowSet,
    },
    /// Replaces the columns and the rows, and drops the indexes, computed columns and properties. Tags stay.
    Replace {
        /// The new columns.
        schema: Schema,
        /// The id from which on those are new. If that was given meanwhile, it conflicts.
        first_new_field: FieldId,
        /// The new rows.
        files: Vec<NewFragment>,
        /// The rows that those were derived from, if they were. If any came, went or changed meanwhile, it conflicts.
        replaced: Option<RowSet>,
    },
    /// Deletes rows.
    Delete(RowSet),
    /// Changes the cells that a layer has.
    Write {
        /// The new cells.
        layer: Arc<Layer>,
        /// For some of its fields, rows that get the value which they had. What is computed from those stays current.
        unchanged: BTreeMap<FieldId, RowSet>,
    },
    /// An update that takes rows to other partitions: it deletes them, and inserts new ones.
    Move {
        /// The rows. If any of their cells changed meanwhile, it conflicts.
        rows: RowSet,
        /// The fields that the update sets.
        fields: Vec<FieldId>,
        /// The new rows.
        files: Vec<NewFragment>,
        /// For some computed columns, the new rows that are current, by their positions in all the files together.
        current: BTreeMap<FieldId, Vec<u64>>,
    },
    /// Puts one layer in the place of several, with the same cells. It is left out if one of them is gone.
    Fold {
        /// The fragment.
        fragment: FragmentId,
        /// The file names of the several.
        removed: Vec<String>,
        /// The one.
        layer: Arc<Layer>,
    },
    /// Puts new fragments in the place of some neighbours. It is left out if another compaction took one of those.
    Compact {
        /// The neighbours, as they were when they were read.
        sources: Vec<Arc<Fragment>>,
        /// Their live rows, in order.
        files: Vec<DataFile>,
    },
    /// Adds columns, under the ids that were next when the transaction read.
    AddColumns(Vec<(FieldId, FieldRef)>),
    /// Drops a column.
    DropColumn(FieldId),
    /// Renames a column.
    RenameColumn(FieldId, String),
    /// Has a column computed by a generator from now on, which makes every row stale.
    SetGenerator(FieldId, Arc<Generator>),
    /// Gives a computed column values, in those of a layer's rows for which they are still right and still needed.
    Compute {
        /// The column.
        field: FieldId,
        /// What they were computed by. If the column has another by now, it conflicts.
        generator: Arc<Generator>,
        /// The values.
        layer: Layer,
        /// Rows that get the value which they had. What is computed from those stays current.
        unchanged: RowSet,
    },
    /// Gives up damaged files. The segments among them leave their indexes, and the layers stay until a compaction.
    Abandon {
        /// The names of the files.
        files: Vec<String>,
        /// Layers of NULLs over the computed cells that cannot be read. Those cells become stale.
        cleared: Vec<Arc<Layer>>,
    },
    /// Brings back an earlier version's schema, fragments, indexes and coverages.
    Restore(Arc<Manifest>),
    /// Records what a derived table's rows follow from once this is committed.
    Advance {
        /// What they followed from. If that has changed, it conflicts.
        from: Option<Lineage>,
        /// What they will.
        to: Lineage,
    },
    /// Creates a tag for a version or, with none, drops it.
    SetTag(String, Option<Version>),
    /// Sets or unsets a table property.
    SetProperty(String, Option<String>),
    /// Raises the floors to at least these. Neither passes the version that this makes.
    RaiseFloors(Floors),
    /// Puts new segments in the place of several, for the rows that those still cover.
    MergeSegments {
        /// The index.
        index: IndexId,
        /// Its name, for messages.
        name: String,
        /// The file names of the several.
        inputs: Vec<String>,
        /// The new ones.
        merged: Vec<Segment>,
    },
    /// Declares an index, with its first segments.
    CreateIndex {
        /// What it is.
        definition: Arc<IndexDefinition>,
        /// Whether it takes the place of an index of the same name, rather than failing.
        replace: bool,
        /// Its segments, if any.
        segments: Vec<BuiltSegments>,
    },
    /// Adds segments to an index, for the rows that still need them.
    AddSegments {
        /// The index.
        index: IndexId,
        /// Its name, for messages.
        name: String,
        /// The segments.
        segments: Vec<BuiltSegments>,
    },
    /// Drops the index that has this name at the commit.
    DropIndex(String),
    /// Adds partitions to an index's scope.
    WidenIndex {
        /// The index.
        index: IndexId,
        /// Its name, for messages.
        name: String,
        /// The partitions.
        scope: Scope,
    },
    /// Takes partitions out of the scope, and the coverage, of the index that has this name at the commit.
    NarrowIndex(String, BTreeSet<Partition>),
}

/// Actions that commit together or not at all, and the version that they were worked out from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Transaction {
    /// A random id. A transaction with this id is committed at most once.
    pub id: TransactionId,
    /// The version that the writer read.
    pub read: Version,
    /// What the table's history calls it.
    pub operation: String,
    /// What it does, in order.
    pub actions: Vec<Action>,
    /// The fields that it read in the rows that it deletes or writes. If one changed there, it conflicts.
    pub read_fields: Vec<FieldId>,
    /// The new values that must be checked before it can commit.
    pub watch: Option<Watch>,
    /// What it does to names and definitions in the same commit.
    pub catalog: Vec<CatalogAction>,
    /// The priority of its writer's [`Reservation`](crate::Reservation) of the table, if it holds one.
    pub priority: Option<Priority>,
}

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
        /// Its definition, if it is a materialized view.
        definition: Option<Arc<Definition>>,
        /// Whether another of that kind which has the name is dropped.
        replace: bool,
    },
    /// Gives a name to a table that holds a materialized view's state, and drops any that had it.
    AddStateTable {
        /// The materialized view. If it was replaced, this conflicts.
        owner: TableId,
        /// The name.
        name: TableName,
        /// The table.
        id: TableId,
    },
    /// Stores a view, an arrangement or a cluster.
    Define {
        /// What it is.
        definition: Arc<Definition>,
        /// Whether it takes the place of another of that name and kind.
        replace: bool,
    },
    /// Frees an object's name. A table's files stay.
    Drop {
        /// The object.
        object: Object,
        /// Whether all that depends on it is dropped too, rather than making this fail.
        cascade: bool,
        /// Whether the dropped tables are also [discarded](Self::Discard).
        purge: bool,
    },
    /// Drops a table's arrangements, and fails if anything else depends on the table.
    Detach(TableName),
    /// Gives a dropped table a name again.
    Undrop(TableId, TableName),
    /// Lets the files of a table without a name be deleted. It conflicts if the table has a name.
    Discard(TableId),
    /// Forgets a discarded table, whose files are gone.
    Forget(TableId),
}

/// A place in the queue of writers that hold a reservation. The lowest goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Priority {
    pub(crate) position: u64,
    pub(crate) random: u128,
}

/// Fields in which a transaction relied on some values being absent, as an upsert does of its keys.
#[derive(Clone, Debug)]
pub struct Watch {
    pub(crate) fields: Vec<FieldId>,
    pub(crate) first_new_row: RowId,
}

impl Watch {
    /// Watches `fields` for values that came after `read`.
    pub fn new(fields: Vec<FieldId>, read: &Manifest) -> Self {
        Self { fields, first_new_row: read.counters().row }
    }
}

impl Transaction {
    /// A transaction.
    pub fn new(id: TransactionId, read: Version, operation: &str, actions: Vec<Action>) -> Self {
        Self {
            id,
            read,
            operation: operation.to_owned(),
            actions,
            read_fields: Vec::new(),
            watch: None,
            catalog: Vec::new(),
            priority: None,
        }
    }

    /// The files that it brings.
    pub fn files(&self) -> impl Iterator<Item = &FileRef> {
        self.actions.iter().flat_map(|action| -> Vec<&FileRef> {
            match action {
                Action::Append(files)
                | Action::Overwrite { files, .. }
                | Action::Replace { files, .. }
                | Action::Move { files, .. } => files.iter().map(|new| &new.data.file).collect(),
                Action::Compact { files, .. } => files.iter().map(|data| &data.file).collect(),
                Action::Write { layer, .. } | Action::Fold { layer, .. } => vec![&layer.data.file],
                Action::Abandon { cleared, .. } => {
                    cleared.iter().map(|layer| &layer.data.file).collect()
                }
                Action::Compute { layer, .. } => vec![&layer.data.file],
                Action::MergeSegments { merged, .. } => {
                    merged.iter().map(|segment| &segment.file).collect()
                }
                Action::CreateIndex { segments, .. } | Action::AddSegments { segments, .. } => {
                    segments
                        .iter()
                        .flat_map(|built| &built.segments)
                        .map(|segment| &segment.file)
                        .collect()
                }
                _ => Vec::new(),
            }
        })
    }
}

/// The outcome of a commit that did not fail.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Committed {
    /// The table with the transaction in it. It is newer than the edit only if an earlier attempt made that.
    pub manifest: Arc<Manifest>,
    /// The transaction's edit, or `None` if there turned out to be nothing to change.
    pub edit: Option<Edit>,
    /// What was left out.
    pub warnings: Vec<Warning>,
}

impl Committed {
    /// The version that it made or, if it made none, the head.
    pub fn version(&self) -> Version {
        self.edit.as_ref().map_or(self.manifest.version(), |edit| edit.stamp.version)
    }
}
