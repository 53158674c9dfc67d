//! What a materialized view keeps between refreshes, besides its rows.

use std::collections::BTreeMap;

use crate::{FileRef, ObjectId, Timestamp, TransactionId};

/// The state of a materialized view, as of its lineage. It is derived data: without it, the next refresh is a rebuild.
///
/// The engine stores the state and keeps its files. Only the code that refreshes the view reads those files.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ViewState {
    /// A hash of the change rules that the indexes belong to, or `None` if the view was computed without rules.
    pub rules: Option<ObjectId>,
    /// The version of the encoding of the indexes' entries and pages.
    pub encoding: u32,
    /// The indexes that the rules probe.
    pub indexes: Vec<StateIndex>,
    /// The files that hold the runs of those indexes.
    pub files: Vec<FileRef>,
    /// Whether the files hold nothing but the indexes' current entries.
    pub is_compact: bool,
    /// The commit that made the version which was read, for each source table.
    pub commits: BTreeMap<ObjectId, TransactionId>,
    /// The version of each registered function that the query calls, by name.
    pub functions: BTreeMap<String, u32>,
    /// The time of the refresh.
    pub refreshed_at: Timestamp,
    /// Whether the query compares values with the current time, which it took to be `refreshed_at`.
    pub reads_clock: bool,
    /// Why the refresh was a rebuild, if it was one.
    pub rebuild_reason: Option<String>,
}

/// An ordered set of entries with counts. An entry's count is the sum of its weights in all runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StateIndex {
    /// Tells users what the index holds.
    pub label: String,
    /// The runs, oldest first.
    pub runs: Vec<StateRun>,
    /// The number of entries that reads have skipped because their weights cancel, since the oldest run was written.
    pub skipped_entries: u64,
}

impl StateIndex {
    /// The size of the runs.
    pub fn bytes(&self) -> u64 {
        self.runs.iter().map(|run| run.bytes).sum()
    }

    /// The number of rows in the index.
    pub fn rows(&self) -> u64 {
        self.runs.iter().fold(0, |rows, run| rows.wrapping_add_signed(run.weight))
    }
}

/// A sorted list of entries with weights, in consecutive blocks of one file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StateRun {
    /// The file's position in [`ViewState::files`].
    pub file: u32,
    /// The block that holds the first page.
    pub first_block: u32,
    /// The number of pages. The block after the last page holds the keys that separate them.
    pub pages: u32,
    /// The number of entries.
    pub entries: u64,
    /// The sum of the entries' weights.
    pub weight: i64,
    /// The size of the pages.
    pub bytes: u64,
}
