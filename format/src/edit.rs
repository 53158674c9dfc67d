//! What one commit changed.

use std::sync::Arc;

use fragmenta_coverage::{FragmentId, FragmentSet, RowSet};

use crate::features::{COMPUTED_ON_READ, DROPPED_INDEXES, FUNCTION_PARAMETERS, TEXT_DEFAULTS_2};
use crate::{
    Counters, Features, FieldId, FileRef, Fragment, Generator, IndexDefinition, IndexId, Layer,
    Lineage, Schema, Scope, Segment, Timestamp, TransactionId, Version,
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

impl Features {
    /// Returns the features that `change` requires, or `None` if this set already has them all.
    pub fn lacking_for(&self, change: &Change) -> Option<Self> {
        let mut required = Self::default();
        match change {
            Change::SetGenerator { generator: Some(generator), .. } => match &**generator {
                Generator::Expression(expression) if expression.semantics >= 2 => {
                    required.reader.insert(COMPUTED_ON_READ.to_owned());
                }
                Generator::Function { parameters, .. } if !parameters.is_empty() => {
                    required.writer.insert(FUNCTION_PARAMETERS.to_owned());
                }
                _ => {}
            },
            Change::DefineIndex { definition, .. }
                if definition.options.contains_key("defaults_version") =>
            {
                required.reader.insert(TEXT_DEFAULTS_2.to_owned());
            }
            Change::SetSchema(schema) if !schema.dropped_indexes().is_empty() => {
                required.reader.insert(DROPPED_INDEXES.to_owned());
            }
            _ => {}
        }
        let has_all =
            required.reader.is_subset(&self.reader) && required.writer.is_subset(&self.writer);
        (!has_all).then_some(required)
    }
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
