//! The changes that a [`Transaction`](crate::Transaction) can make to one table.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::datatypes::FieldRef;
use fragmenta_coverage::{FragmentId, RowSet};
use fragmenta_format::{
    DataFile, FieldId, FileRef, Floors, Fragment, Generator, IndexDefinition, IndexId, Layer,
    Lineage, Manifest, Partition, Schema, Scope, Segment, Version, ViewState,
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

/// One step of a [`Transaction`](crate::Transaction). "Concurrent" means committed after the transaction's read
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
    /// Replaces the columns and the rows, and drops the indexes, computed columns and properties. Tags stay, and so
    /// does the property that sets the retention.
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
    /// Replaces the schema with one that reads the stored cells the same way, such as one with other constraints or
    /// defaults. It conflicts if the schema was changed concurrently.
    ///
    /// If the existing rows had to be checked against `to`, the transaction also needs a [`Watch`](crate::Watch).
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
    /// If it has `layers`, the transaction also needs a [`Watch`](crate::Watch).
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

impl Action {
    /// Returns the new files that the action adds to the table.
    pub(crate) fn files(&self) -> Vec<&FileRef> {
        match self {
            Self::Append(files)
            | Self::Overwrite { files, .. }
            | Self::Replace { files, .. }
            | Self::Move { files, .. } => files.iter().map(|new| &new.data.file).collect(),
            Self::Compact { files, .. } => files.iter().map(|data| &data.file).collect(),
            Self::Write { layer, .. } | Self::Fold { layer, .. } => vec![&layer.data.file],
            Self::Abandon { cleared: layers, .. } | Self::RetypeColumn { layers, .. } => {
                layers.iter().map(|layer| &layer.data.file).collect()
            }
            Self::Compute { layer, .. } => vec![&layer.data.file],
            Self::SetViewState { from, to } => {
                let is_new = |file: &&FileRef| from.iter().all(|old| !old.files.contains(file));
                to.files.iter().filter(is_new).collect()
            }
            Self::MergeSegments { merged, .. } => {
                merged.iter().map(|segment| &segment.file).collect()
            }
            Self::CreateIndex { segments, .. } | Self::AddSegments { segments, .. } => segments
                .iter()
                .flat_map(|built| &built.segments)
                .map(|segment| &segment.file)
                .collect(),
            _ => Vec::new(),
        }
    }
}
