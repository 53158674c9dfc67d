//! What a writer asks for, and what it gets.

use std::fmt;
use std::sync::Arc;

use fragmenta_coverage::{FragmentId, RowSet};
use fragmenta_format::{
    DataFile, Edit, FileRef, IndexDefinition, IndexId, Manifest, Schema, Segment, TransactionId,
    Version,
};

/// A segment that no reader can see yet.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BuiltSegment {
    /// The segment. The commit decides what it covers.
    pub segment: Segment,
    /// The rows that it was built from, by the fragment that they were in.
    pub sources: Vec<(FragmentId, RowSet)>,
}

impl BuiltSegment {
    /// A segment and its sources.
    pub fn new(segment: Segment, sources: Vec<(FragmentId, RowSet)>) -> Self {
        Self { segment, sources }
    }
}

/// One thing that a transaction does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Action {
    /// Makes version 1.
    CreateTable(Schema),
    /// Adds a fragment for each file. The commit gives them, and their rows, ids.
    Append(Vec<DataFile>),
    /// Declares an index, with its first segments.
    CreateIndex {
        /// What it is.
        definition: Arc<IndexDefinition>,
        /// Whether it takes the place of an index of the same name, rather than failing.
        replace: bool,
        /// Its segments, if any.
        segments: Vec<BuiltSegment>,
    },
    /// Adds segments to an index, for the rows that still need them.
    AddSegments {
        /// The index.
        index: IndexId,
        /// Its name, for messages.
        name: String,
        /// The segments.
        segments: Vec<BuiltSegment>,
    },
    /// Drops the index that has this name at the commit.
    DropIndex(String),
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
}

impl Transaction {
    /// A transaction.
    pub fn new(id: TransactionId, read: Version, operation: &str, actions: Vec<Action>) -> Self {
        Self { id, read, operation: operation.to_owned(), actions }
    }

    /// The files that it brings.
    pub(crate) fn files(&self) -> impl Iterator<Item = &FileRef> {
        self.actions.iter().flat_map(|action| -> Vec<&FileRef> {
            match action {
                Action::Append(files) => files.iter().map(|data| &data.file).collect(),
                Action::CreateIndex { segments, .. } | Action::AddSegments { segments, .. } => {
                    segments.iter().map(|built| &built.segment.file).collect()
                }
                Action::CreateTable(_) | Action::DropIndex(_) => Vec::new(),
            }
        })
    }
}

/// Something that a commit left out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warning {
    /// Fragments left the table while an index was being built from them.
    RetiredFragments {
        /// The index.
        index: String,
        /// The fragments.
        fragments: Vec<FragmentId>,
    },
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::RetiredFragments { index, fragments } = self;
        let names: Vec<String> = fragments.iter().map(|id| format!("fragment {id}")).collect();
        write!(
            f,
            "index '{index}' leaves out what was retired during its build: {}",
            names.join(", ")
        )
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
