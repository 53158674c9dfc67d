//! Edits: the changes that one commit makes to one table.

use std::sync::Arc;

use fragmenta_coverage::{FragmentId, FragmentSet, RowSet};

use crate::features::{
    COMPUTED_ON_READ, DROPPED_INDEXES, FUNCTION_PARAMETERS, RULES, TEXT_DEFAULTS_2, VIEW_STATE,
};
use crate::{
    Counters, Features, FieldId, FileRef, Fragment, Generator, IndexDefinition, IndexId, Layer,
    Lineage, Rules, Schema, Scope, Segment, Timestamp, TransactionId, Version, ViewState,
};

/// Identifies a commit to a table, or an entry of the database's log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// The version that the commit creates. For an entry, this is its position in the log.
    pub version: Version,
    /// The transaction that made the commit.
    pub transaction: TransactionId,
    /// The time of the commit. It never decreases from one version to the next.
    pub timestamp: Timestamp,
    /// The milliseconds by which the [`tick`](Self::tick) is ahead of `timestamp`.
    pub lead: u64,
}

impl Stamp {
    /// The commit's logical time in milliseconds, which subscriptions report. It is the wall-clock time, raised
    /// where needed so that it strictly increases with each entry of the log. The commits in one entry share it.
    pub fn tick(self) -> i64 {
        self.timestamp.get().div_euclid(1000).saturating_add_unsigned(self.lead)
    }

    /// Returns this stamp with a [`tick`](Self::tick) of at least `tick`.
    #[must_use]
    pub fn not_before(self, tick: i64) -> Self {
        let missing = tick.saturating_sub(self.tick()).max(0).unsigned_abs();
        Self { lead: self.lead.saturating_add(missing), ..self }
    }

    /// Returns the stamp of the next entry, which `transaction` makes at the time `now`.
    #[must_use]
    pub fn next(self, transaction: TransactionId, now: Timestamp) -> Self {
        let timestamp = now.max(self.timestamp);
        Self { version: self.version.next(), transaction, timestamp, lead: 0 }
            .not_before(self.tick().saturating_add(1))
    }
}

/// The bounds below which a vacuum may have deleted files. Floors only rise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Floors {
    /// Versions below this one cannot be read, tagged or restored, unless they have a tag.
    pub version: Version,
    /// A writer that started from a version below this one can no longer commit its files.
    pub writer: Version,
}

/// One step of an [`Edit`].
///
/// Replaying a change infers nothing. The commit records each consequence, such as the rows that an
/// update removes from an index's coverage, as a separate change.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Change {
    /// Adds features that readers or writers must support from now on.
    RequireFeatures(Features),
    /// Replaces the schema.
    SetSchema(Schema),
    /// Adds a fragment.
    AddFragment(Arc<Fragment>),
    /// Removes fragments.
    RemoveFragments(FragmentSet),
    /// Deletes live rows. Each fragment must keep at least one live row.
    DeleteRows(RowSet),
    /// Adds a layer on top of some fragments, which changes the values of its cells.
    AddLayer {
        /// The fragments.
        fragments: FragmentSet,
        /// The layer.
        layer: Arc<Layer>,
    },
    /// Replaces or removes layers of a fragment, without changing the value of any cell.
    RewriteLayers {
        /// The fragment.
        fragment: FragmentId,
        /// The file names of the layers to remove.
        removed: Vec<String>,
        /// A layer to insert in place of the topmost removed layer.
        added: Option<Arc<Layer>>,
    },
    /// Creates an index with no segments.
    DefineIndex {
        /// The new index's id.
        index: IndexId,
        /// The new index's definition.
        definition: Arc<IndexDefinition>,
    },
    /// Drops an index and its segments.
    DropIndex(IndexId),
    /// Adds a segment to an index.
    AddSegment {
        /// The index.
        index: IndexId,
        /// The segment.
        segment: Arc<Segment>,
    },
    /// Removes a segment from an index.
    RemoveSegment {
        /// The index.
        index: IndexId,
        /// The segment's file name.
        segment: String,
    },
    /// Removes rows from a segment's coverage.
    Uncover {
        /// The index.
        index: IndexId,
        /// The segment's file name.
        segment: String,
        /// The rows.
        rows: RowSet,
    },
    /// Sets or unsets a table property.
    SetProperty {
        /// The property's name.
        name: String,
        /// The new value, or `None` to unset the property.
        value: Option<String>,
    },
    /// Creates or drops a tag.
    SetTag {
        /// The tag's name.
        name: String,
        /// The tagged version, or `None` to drop the tag.
        version: Option<Version>,
    },
    /// Raises the floors.
    SetFloors(Floors),
    /// Changes the partitions for which an index is maintained.
    SetScope {
        /// The index.
        index: IndexId,
        /// The new scope.
        scope: Scope,
    },
    /// Registers a location outside the database in which the table may have files.
    AddLocation(String),
    /// Records that a repair gave up the damaged layer or segment with this file name. Earlier
    /// versions still refer to the file.
    MarkLost(String),
    /// Sets or removes a column's generator. A new generator starts with an empty coverage.
    SetGenerator {
        /// The column.
        field: FieldId,
        /// The new generator, or `None` to make the column an ordinary one.
        generator: Option<Arc<Generator>>,
    },
    /// Records the sources from which the table's rows are derived.
    SetLineage(Arc<Lineage>),
    /// Replaces a materialized view's state.
    SetViewState(Arc<ViewState>),
    /// Adds rows to a computed column's coverage.
    CoverColumn {
        /// The column.
        field: FieldId,
        /// The rows.
        rows: RowSet,
    },
    /// Removes rows from a computed column's coverage.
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
            Change::SetViewState(_) => {
                required.reader.insert(VIEW_STATE.to_owned());
            }
            Change::SetSchema(schema) => {
                if !schema.dropped_indexes().is_empty() {
                    required.reader.insert(DROPPED_INDEXES.to_owned());
                }
                if *schema.rules() != Rules::default() {
                    required.writer.insert(RULES.to_owned());
                }
            }
            _ => {}
        }
        let has_all =
            required.reader.is_subset(&self.reader) && required.writer.is_subset(&self.writer);
        (!has_all).then_some(required)
    }
}

/// The difference between one version of a table and the version before it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Edit {
    /// The commit's version, transaction and time.
    pub stamp: Stamp,
    /// The kind of commit as the history shows it, such as `append` or `refresh_index`.
    pub operation: String,
    /// A description of the commit for the history.
    pub summary: String,
    /// Whether cells may have changed in ways that `changes` does not list, as in a restore or a change of
    /// a column's type.
    pub resets: bool,
    /// The table's counters after the edit.
    pub counters: Counters,
    /// The changes, in the order in which they are applied.
    pub changes: Vec<Change>,
}

impl Edit {
    /// The files that the edit's changes refer to.
    pub fn files(&self) -> impl Iterator<Item = &FileRef> {
        self.changes.iter().flat_map(|change| match change {
            Change::AddFragment(fragment) => {
                fragment.layers.iter().map(|layer| &layer.data.file).collect()
            }
            Change::AddLayer { layer, .. } | Change::RewriteLayers { added: Some(layer), .. } => {
                vec![&layer.data.file]
            }
            Change::AddSegment { segment, .. } => vec![&segment.file],
            Change::SetViewState(state) => state.files.iter().collect(),
            _ => Vec::new(),
        })
    }

    /// Creates an edit with an empty summary and with `resets` false.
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
