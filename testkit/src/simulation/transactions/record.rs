//! The record of a history: what each client asked for, and what it got. It is plain data, and is all that
//! the checker knows.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// The columns of every table. `K` is the primary key, `U` the unique key and `P` the partition column, in the
/// tables that have those.
pub(super) const COLUMNS: [&str; 5] = ["k", "u", "p", "x", "y"];
pub(super) const K: usize = 0;
pub(super) const U: usize = 1;
pub(super) const P: usize = 2;
pub(super) const X: usize = 3;
pub(super) const Y: usize = 4;

/// A table with both keys.
pub(super) const PLAIN: Name = "plain";
/// A partitioned table with both keys.
pub(super) const PARTITIONED: Name = "partitioned";
/// A table without a primary key, which clients create and drop.
pub(super) const TRANSIENT: Name = "transient";

pub(super) type Name = &'static str;
pub(super) type Row = [Option<i64>; COLUMNS.len()];

/// A row passes if each of these columns is in its range.
pub(super) type Filter = Vec<(usize, RangeInclusive<i64>)>;

#[derive(Clone, Debug)]
pub(super) struct Statement {
    pub(super) table: Name,
    pub(super) action: Action,
}

#[derive(Clone, Debug)]
pub(super) enum Action {
    /// Returns these columns of the rows that pass.
    Select(Filter, Vec<usize>),
    Count(Filter),
    Insert(Vec<Row>),
    /// Sets `column` to `number`, plus the column `input` if there is one.
    Update {
        filter: Filter,
        column: usize,
        input: Option<usize>,
        number: Option<i64>,
    },
    Delete(Filter),
    /// Updates the rows that have this row's `K`, or inserts it.
    Upsert(Row),
    Overwrite(Vec<Row>),
    /// Replaces the partitions that these rows are in.
    OverwritePartitions(Vec<Row>),
    Create(Vec<Row>),
    Drop,
    AddUnique,
    DropUnique,
    /// Adds a column of this name, which no statement uses.
    AddColumn(String),
    CreateIndex(String),
    RefreshIndexes,
}

/// Work that must change no row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Maintenance {
    Compact,
    RefreshIndexes,
    MergeSegments,
    /// Removes all old versions, and keeps this many edits in the log.
    Vacuum {
        log_entries: u64,
        deletes_unverified: bool,
    },
    /// Commits to another table until the database's log is trimmed.
    FillLog,
}

#[derive(Clone, Debug)]
pub(super) enum Operation {
    /// Starts a transaction. If the client had one, it was killed since.
    Begin {
        is_serializable: bool,
    },
    Execute(Statement),
    Savepoint,
    /// Returns to the savepoint with this index, and forgets the later ones.
    RollbackTo(usize),
    Rollback,
    Commit,
    /// Runs a statement outside any transaction.
    Autocommit(Statement),
    Maintain(Name, Maintenance),
    /// Does nothing. It records what is visible when a stalled operation ends.
    Observe,
    /// Reads the tables other than [`TRANSIENT`] as of one earlier time.
    TimeTravel(BTreeMap<Name, Contents>),
    /// Makes a backup, which then holds these tables.
    Backup(BTreeMap<Name, Contents>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Done,
    /// The number of rows that were counted, updated or deleted, or that an upsert inserted.
    Count(u64),
    /// The selected cells, sorted.
    Rows(Vec<Vec<Option<i64>>>),
    DuplicateKey,
    NotFound,
    AlreadyExists,
    Conflict(String),
    /// An injected fault made the operation fail.
    Fault,
    /// An injected fault or a stall hid whether the commit happened.
    Unknown,
    /// An error that no history should cause.
    Unexpected(String),
}

impl Outcome {
    pub(super) fn is_success(&self) -> bool {
        matches!(self, Self::Done | Self::Count(_) | Self::Rows(_))
    }
}

/// Everything about a table that a statement can change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Contents {
    /// Sorted.
    pub(super) rows: Vec<Row>,
    pub(super) has_unique: bool,
    pub(super) added_columns: usize,
}

/// A table as another process sees it.
#[derive(Clone, Debug)]
pub(super) struct Visible {
    pub(super) id: u128,
    pub(super) version: u64,
    pub(super) contents: Contents,
}

pub(super) type VisibleTables = BTreeMap<Name, Visible>;

/// One operation. Events are ordered by when they became visible, or else by when they ended.
#[derive(Clone, Debug)]
pub(super) struct Event {
    pub(super) client: usize,
    /// The number of events before the operation began. It is less than the event's index if other clients
    /// worked while this one was stalled.
    pub(super) start: usize,
    pub(super) operation: Operation,
    pub(super) outcome: Outcome,
    /// What another process saw afterwards, if any table had a new version.
    pub(super) visible: Option<VisibleTables>,
}
