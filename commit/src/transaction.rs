//! What a writer asks a commit to do ([`Transaction`], [`Action`]), and the result ([`Committed`]).

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::datatypes::FieldRef;
use fragmenta_coverage::{FragmentId, RowId, RowSet};
use fragmenta_format::{
    Counters, DataFile, Definition, Edit, FieldId, FileRef, Floors, Fragment, Generator,
    IndexDefinition, IndexId, Layer, Lineage, Manifest, Object, ObjectId, Partition, Result,
    Schema, Scope, Segment, SourceProgress, TableId, TableName, TransactionId, Version, ViewState,
    Warning,
};

/// Index segments that were built together and are not committed yet.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BuiltSegments {
    /// The segments. The commit decides what they cover.
    pub segments: Vec<Segment>,
    /// The rows that the segments were built from, grouped by the fragment that held them.
    pub sources: Vec<(FragmentId, RowSet)>,
}

impl BuiltSegments {
    /// Pairs segments with the rows that they were built from.
    pub fn new(segments: Vec<Segment>, sources: Vec<(FragmentId, RowSet)>) -> Self {
        Self { segments, sources }
    }
}

/// A data file that becomes a fragment when it is committed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NewFragment {
    /// The partition of all the file's rows.
    pub partition: Partition,
    /// The file.
    pub data: DataFile,
}

impl NewFragment {
    /// Pairs a file with the partition of its rows.
    pub fn new(partition: Partition, data: DataFile) -> Self {
        Self { partition, data }
    }
}

/// One step of a [`Transaction`]. "Concurrent" means committed after the transaction's read
/// version.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Action {
    /// Creates the table. It must be the first action of the table's first transaction.
    CreateTable(Schema),
    /// Adds a fragment for each file. The commit assigns the fragment and row ids.
    Append(Vec<NewFragment>),
    /// Replaces all the table's rows.
    Overwrite {
        /// The new rows.
        files: Vec<NewFragment>,
        /// The live rows at the read version. Any concurrent insert, delete or update conflicts.
        replaced: RowSet,
    },
    /// Replaces the columns and the rows, and drops the indexes, computed columns and properties. Tags stay.
    Replace {
        /// The new columns.
        schema: Schema,
        /// The first field id that was unassigned at the read version. The commit conflicts if a
        /// concurrent commit gave one of the new ids to a different column.
        first_new_field: FieldId,
        /// The new rows.
        files: Vec<NewFragment>,
        /// If the new rows were derived from the table, its live rows at the read version. Any
        /// concurrent insert, delete or update then conflicts.
        replaced: Option<RowSet>,
    },
    /// Deletes rows. It conflicts if one of them was deleted concurrently.
    Delete(RowSet),
    /// Updates the cells in a layer. It conflicts if one of the rows was concurrently deleted, or
    /// written in one of the layer's fields.
    Write {
        /// The new cells.
        layer: Arc<Layer>,
        /// For each field, the rows whose new value equals the old one. Columns computed from those
        /// cells stay current.
        unchanged: BTreeMap<FieldId, RowSet>,
    },
    /// Moves updated rows to other partitions, by deleting them and inserting copies with new ids.
    Move {
        /// The rows to move. A concurrent change to any of their cells conflicts.
        rows: RowSet,
        /// The fields that the update sets.
        fields: Vec<FieldId>,
        /// The new rows.
        files: Vec<NewFragment>,
        /// For each computed column, the new rows whose cells are current, as positions in the
        /// concatenation of `files`.
        current: BTreeMap<FieldId, Vec<u64>>,
    },
    /// Replaces several layers of a fragment with one that has the same cells. It is skipped if one
    /// of them is gone.
    Fold {
        /// The fragment.
        fragment: FragmentId,
        /// The file names of the layers to replace.
        removed: Vec<String>,
        /// The layer that replaces them.
        layer: Arc<Layer>,
    },
    /// Replaces adjacent fragments with new ones that keep the row ids. It is skipped if a
    /// concurrent compaction replaced one of the sources.
    Compact {
        /// The fragments to replace, as they were at the read version.
        sources: Vec<Arc<Fragment>>,
        /// The new files, which hold the sources' live rows in order.
        files: Vec<DataFile>,
    },
    /// Adds columns under the field ids that were next at the read version. It conflicts if those
    /// ids were assigned concurrently.
    AddColumns(Vec<(FieldId, FieldRef)>),
    /// Drops a column.
    DropColumn(FieldId),
    /// Renames a column.
    RenameColumn(FieldId, String),
    /// Replaces the schema with one that has the same columns under other types or rules. It conflicts
    /// if the schema was changed concurrently.
    ///
    /// If the existing rows had to be checked against `to`, the transaction also needs a [`Watch`].
    AlterSchema {
        /// The schema at the read version.
        from: Schema,
        /// The new schema.
        to: Schema,
        /// What the table's history says about the change.
        summary: String,
    },
    /// Changes a column's type, and redefines what reads the column. Every transaction that read an earlier
    /// version then conflicts.
    ///
    /// It conflicts if the schema, a computed column or an index on the column was concurrently redefined.
    /// If it has `layers`, the transaction also needs a [`Watch`].
    RetypeColumn {
        /// The column.
        field: FieldId,
        /// The table at the read version.
        read: Arc<Manifest>,
        /// The new schema.
        schema: Schema,
        /// The new definitions of the indexes whose keys change. These indexes lose their segments.
        indexes: Vec<Arc<IndexDefinition>>,
        /// The new generators of the columns whose values may change. These columns become stale.
        generators: Vec<(FieldId, Arc<Generator>)>,
        /// The column's new cells, for every live row. A widening has none, and keeps the old cells.
        layers: Vec<Arc<Layer>>,
    },
    /// Sets the generator that computes a column, which makes every row of the column stale.
    SetGenerator(FieldId, Arc<Generator>),
    /// Declares that the stored cells of a computed column are current in these rows. Rows are skipped if they were
    /// concurrently written in the column or in an input.
    Adopt(FieldId, RowSet),
    /// Stores values of a computed column. Rows are skipped if they were concurrently deleted,
    /// computed, or written in an input.
    Compute {
        /// The column.
        field: FieldId,
        /// The generator that computed the values. The commit conflicts if the column now has a
        /// different one.
        generator: Arc<Generator>,
        /// The values.
        layer: Layer,
        /// The rows whose new value equals the old one. Columns computed from those cells stay
        /// current.
        unchanged: RowSet,
    },
    /// Gives up damaged files. Segments are removed from their indexes, and layers stay until a
    /// compaction.
    Abandon {
        /// The names of the files.
        files: Vec<String>,
        /// Layers of NULLs over the computed cells that cannot be read. Those cells become stale.
        cleared: Vec<Arc<Layer>>,
    },
    /// Restores an earlier version's schema, fragments, indexes and coverages.
    Restore(Arc<Manifest>),
    /// Records the source versions that a materialized view's rows reflect after this commit.
    Advance {
        /// The lineage at the read version. The commit conflicts if it has changed.
        from: Option<Lineage>,
        /// The new lineage.
        to: Lineage,
    },
    /// Replaces a materialized view's state.
    SetViewState {
        /// The state at the read version. The commit conflicts if it has changed.
        from: Option<Arc<ViewState>>,
        /// The new state.
        to: Arc<ViewState>,
    },
    /// Creates a tag for a version, or drops the tag if the version is `None`.
    SetTag(String, Option<Version>),
    /// Sets or unsets a table property.
    SetProperty(String, Option<String>),
    /// Raises the table's floors to these values, but not beyond the version that this commit
    /// creates.
    RaiseFloors(Floors),
    /// Replaces segments of an index with merged ones, which cover the rows that the inputs still
    /// cover.
    MergeSegments {
        /// The index.
        index: IndexId,
        /// The index's name, for messages.
        name: String,
        /// The file names of the segments to replace.
        inputs: Vec<String>,
        /// The merged segments.
        merged: Vec<Segment>,
    },
    /// Declares an index, with its first segments.
    CreateIndex {
        /// The index's definition.
        definition: Arc<IndexDefinition>,
        /// Whether to replace an index of the same name, instead of failing.
        replace: bool,
        /// The first segments, if any.
        segments: Vec<BuiltSegments>,
    },
    /// Adds segments to an index, for the rows that still need them.
    AddSegments {
        /// The index.
        index: IndexId,
        /// The index's name, for messages.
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
        /// The index's name, for messages.
        name: String,
        /// The partitions to add.
        scope: Scope,
    },
    /// Removes partitions from the scope and the coverage of the index that has this name at the
    /// commit.
    NarrowIndex(String, BTreeSet<Partition>),
}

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
    /// Stores a view, an arrangement or a cluster.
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
    /// Gives a table, a view or a materialized view another name. Its dependants follow.
    Rename {
        /// The present name.
        from: TableName,
        /// The new name, which must be free.
        to: TableName,
    },
    /// Gives a dropped table a name again.
    Undrop(TableId, TableName),
    /// Allows the files of a dropped or unpublished table to be deleted. It conflicts if the table
    /// has a name.
    Discard(TableId),
    /// Forgets a discarded table, whose files are gone.
    Forget(TableId),
    /// Stores the progress of a source. It conflicts unless its revision follows the stored one.
    AdvanceSource(ObjectId, Arc<SourceProgress>),
}

/// Orders the writers that hold reservations. The lowest value goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Priority {
    pub(crate) position: u64,
    pub(crate) random: u128,
}

/// Fields in which a transaction relies on some values being absent, as an upsert does with the
/// keys that it inserts.
#[derive(Clone, Debug)]
pub struct Watch {
    pub(crate) fields: Vec<FieldId>,
    pub(crate) first_new_row: RowId,
    pub(crate) checker: Option<Arc<dyn Checker>>,
}

impl Watch {
    /// Watches `fields` for values that are inserted or updated after the version `read`. Any such value
    /// is a conflict.
    pub fn new(fields: Vec<FieldId>, read: &Manifest) -> Self {
        Self { fields, first_new_row: read.counters().row, checker: None }
    }

    /// Lets `checker` decide which new values conflict.
    #[must_use]
    pub fn checked_by(self, checker: Arc<dyn Checker>) -> Self {
        Self { checker: Some(checker), ..self }
    }
}

/// Decides whether concurrent rows with new values in the fields of a [`Watch`] are a conflict.
pub trait Checker: std::fmt::Debug + Send + Sync {
    /// Returns whether `rows` of `head` certainly cause no conflict. It runs while other commits wait, so
    /// it must do no I/O.
    fn rules_out(&self, head: &Manifest, rows: &RowSet) -> bool;

    /// Reads `rows` of `head`, and returns an error to abort the commit.
    fn check(&self, head: &Arc<Manifest>, rows: &RowSet) -> Result<()>;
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
        self.actions.iter().flat_map(|action| -> Vec<&FileRef> {
            match action {
                Action::Append(files)
                | Action::Overwrite { files, .. }
                | Action::Replace { files, .. }
                | Action::Move { files, .. } => files.iter().map(|new| &new.data.file).collect(),
                Action::Compact { files, .. } => files.iter().map(|data| &data.file).collect(),
                Action::Write { layer, .. } | Action::Fold { layer, .. } => vec![&layer.data.file],
                Action::Abandon { cleared: layers, .. } | Action::RetypeColumn { layers, .. } => {
                    layers.iter().map(|layer| &layer.data.file).collect()
                }
                Action::Compute { layer, .. } => vec![&layer.data.file],
                Action::SetViewState { from, to } => {
                    let is_new = |file: &&FileRef| from.iter().all(|old| !old.files.contains(file));
                    to.files.iter().filter(is_new).collect()
                }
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
