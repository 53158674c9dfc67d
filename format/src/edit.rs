//! What one commit changed.

use std::sync::Arc;

use fragmenta_coverage::{FragmentId, FragmentSet, RowId, RowList, RowSet};

use crate::{
    Error, Features, FieldId, FileRef, Fragment, Generator, IndexDefinition, IndexId, Layer,
    Lineage, Result, Schema, Scope, Segment, Timestamp, TransactionId, Version,
};

/// Which commit an entry of a log is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// The version that it makes.
    pub version: Version,
    /// The transaction that wrote it.
    pub transaction: TransactionId,
    /// When. It never goes back from one version to the next.
    pub timestamp: Timestamp,
}

/// The next id of each kind. They only rise, so that no id is given twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// The next row id.
    pub row: RowId,
    /// The next fragment id.
    pub fragment: FragmentId,
    /// The next field id.
    pub field: FieldId,
    /// The next index id.
    pub index: IndexId,
}

impl Counters {
    /// Gives ids to `count` new rows, of which there must be at least one.
    pub fn take_rows(&mut self, count: u32) -> Result<RowList> {
        let end = self.row.get().checked_add(count.into()).ok_or_else(|| exhausted("row"))?;
        let first = std::mem::replace(&mut self.row, RowId::new(end));
        RowList::new(RowSet::consecutive(first, count.into()))
            .ok_or_else(|| Error::invalid("a fragment needs a row"))
    }

    /// Gives an id to a new fragment.
    pub fn take_fragment(&mut self) -> Result<FragmentId> {
        let next = FragmentId::new(successor(self.fragment.get(), "fragment")?);
        Ok(std::mem::replace(&mut self.fragment, next))
    }

    /// Gives an id to a new column.
    pub fn take_field(&mut self) -> Result<FieldId> {
        let next = FieldId::new(successor(self.field.get(), "field")?);
        Ok(std::mem::replace(&mut self.field, next))
    }

    /// Gives an id to a new index.
    pub fn take_index(&mut self) -> Result<IndexId> {
        let next = IndexId::new(successor(self.index.get(), "index")?);
        Ok(std::mem::replace(&mut self.index, next))
    }

    pub(crate) fn is_at_least(&self, other: &Self) -> bool {
        self.row >= other.row
            && self.fragment >= other.fragment
            && self.field >= other.field
            && self.index >= other.index
    }
}

fn successor(id: u32, kind: &str) -> Result<u32> {
    id.checked_add(1).ok_or_else(|| exhausted(kind))
}

fn exhausted(kind: &str) -> Error {
    Error::invalid(format!("the table has used up its {kind} ids"))
}

/// What a vacuum may have deleted. Floors only rise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Floors {
    /// Versions below this one cannot be read, tagged or restored, unless they have a tag.
    pub version: Version,
    /// A file whose writer had read a version below this one can no longer be committed.
    pub writer: Version,
}

/// One step of an [`Edit`]. Replaying it works nothing out: every consequence is a step of its own.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Change {
    /// From now on, readers and writers must understand these features too.
    RequireFeatures(Features),
    /// The table has these columns.
    SetSchema(Schema),
    /// A fragment joins the table.
    AddFragment(Arc<Fragment>),
    /// Fragments leave the table.
    RemoveFragments(FragmentSet),
    /// Live rows are deleted. Each fragment keeps at least one.
    DeleteRows(RowSet),
    /// A write: a layer goes on top of some fragments, and its cells change.
    AddLayer {
        /// The fragments.
        fragments: FragmentSet,
        /// The layer.
        layer: Arc<Layer>,
    },
    /// A rewrite: layers leave a fragment, and no cell changes.
    RewriteLayers {
        /// The fragment.
        fragment: FragmentId,
        /// The file names of the layers that leave.
        removed: Vec<String>,
        /// A layer that takes the place of the topmost of them.
        added: Option<Arc<Layer>>,
    },
    /// An index is declared, with no segment.
    DefineIndex {
        /// Its id.
        index: IndexId,
        /// What it is.
        definition: Arc<IndexDefinition>,
    },
    /// An index goes, with its segments.
    DropIndex(IndexId),
    /// A segment joins an index.
    AddSegment {
        /// The index.
        index: IndexId,
        /// The segment.
        segment: Arc<Segment>,
    },
    /// A segment leaves an index.
    RemoveSegment {
        /// The index.
        index: IndexId,
        /// The segment's file name.
        segment: String,
    },
    /// A segment stops covering some rows.
    Uncover {
        /// The index.
        index: IndexId,
        /// The segment's file name.
        segment: String,
        /// The rows.
        rows: RowSet,
    },
    /// A table property is set or unset.
    SetProperty {
        /// Its name.
        name: String,
        /// Its value from now on.
        value: Option<String>,
    },
    /// A tag is created or dropped.
    SetTag {
        /// Its name.
        name: String,
        /// The version that it names from now on.
        version: Option<Version>,
    },
    /// The floors rise.
    SetFloors(Floors),
    /// An index is kept for other partitions.
    SetScope {
        /// The index.
        index: IndexId,
        /// Its scope from now on.
        scope: Scope,
    },
    /// From now on, the table may have files in this place outside the database.
    AddLocation(String),
    /// A repair has given up the layer or segment with this name. Earlier versions still name it.
    MarkLost(String),
    /// A column is computed by a generator, and covers no row. With none, it is no longer computed.
    SetGenerator {
        /// The column.
        field: FieldId,
        /// Its generator from now on.
        generator: Option<Arc<Generator>>,
    },
    /// The table's rows are derived from these versions of others.
    SetLineage(Arc<Lineage>),
    /// A computed column covers more rows.
    CoverColumn {
        /// The column.
        field: FieldId,
        /// The rows.
        rows: RowSet,
    },
    /// A computed column stops covering some rows.
    UncoverColumn {
        /// The column.
        field: FieldId,
        /// The rows.
        rows: RowSet,
    },
}

/// One version of a table, as the difference from the version before.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Edit {
    /// Which commit this is.
    pub stamp: Stamp,
    /// The kind of commit, for people: `append`, `refresh_index` and so on.
    pub operation: String,
    /// What it did, for people.
    pub summary: String,
    /// Whether any cell may have changed without a step that says so, as in a restore.
    pub resets: bool,
    /// The counters afterwards.
    pub counters: Counters,
    /// The steps, in order.
    pub changes: Vec<Change>,
}

impl Edit {
    /// The files that it points to.
    pub fn files(&self) -> impl Iterator<Item = &FileRef> {
        self.changes.iter().flat_map(|change| match change {
            Change::AddFragment(fragment) => {
                fragment.layers.iter().map(|layer| &layer.data.file).collect()
            }
            Change::AddLayer { layer, .. } | Change::RewriteLayers { added: Some(layer), .. } => {
                vec![&layer.data.file]
            }
            Change::AddSegment { segment, .. } => vec![&segment.file],
            _ => Vec::new(),
        })
    }

    /// An edit that has no summary and resets nothing.
    pub fn new(stamp: Stamp, operation: &str, counters: Counters, changes: Vec<Change>) -> Self {
        Self {
            stamp,
            operation: operation.to_owned(),
            summary: String::new(),
            resets: false,
            counters,
            changes,
        }
    }
}
