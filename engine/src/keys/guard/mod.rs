//! Detecting rows that a concurrent write inserted or updated, and that a change relies on being absent: rows
//! with one of its keys, or rows in the part of the table that it replaces.

mod filter;
mod hashes;

use std::collections::BTreeSet;
use std::sync::Arc;

use fragmenta_commit::{Checker, Watch};
use fragmenta_coverage::RowSet;
use fragmenta_format::{FieldId, IndexKey, Manifest, Partition, RowChanges};

use self::filter::GuardedFilter;
use self::hashes::KeyHashes;
use super::reader::{CacheId, KeyReader};
use super::table::RowKeys;
use crate::{Error, Predicate, Result, Snapshot, Table};

/// Makes a commit conflict if a concurrent write gives a row certain values.
#[derive(Clone, Debug)]
pub(crate) enum Guard {
    /// Any insert conflicts, and so does any update of one of these columns.
    All(Vec<FieldId>),
    /// A row with one of these keys conflicts.
    Keys(Arc<GuardedKeys>),
    /// A row in one of these partitions conflicts. The fields are the partition columns.
    Partitions(Vec<FieldId>, Arc<BTreeSet<Partition>>),
    /// A row that passes this filter conflicts.
    Filter(Arc<GuardedFilter>),
}

#[derive(Debug)]
pub(crate) struct GuardedKeys {
    key: Vec<IndexKey>,
    cache_id: CacheId,
    hashes: KeyHashes,
}

impl Guard {
    /// The maximum number of keys whose hashes a guard keeps outside the memory limit.
    pub(crate) const FEW: usize = hashes::FEW;

    /// Returns a guard that conflicts with any concurrent insert or update.
    pub(crate) fn of_all(snapshot: &Snapshot) -> Self {
        Self::All(snapshot.manifest().schema().ids().to_vec())
    }

    /// Returns a guard for `keys`, which must have the types of the columns `fields`.
    pub(crate) fn of_keys(
        snapshot: &Snapshot,
        fields: Vec<FieldId>,
        keys: impl Iterator<Item = Result<RowKeys>>,
    ) -> Result<Self> {
        let key = Vec::from_iter(fields.into_iter().map(IndexKey::Column));
        let cache_id = KeyReader::new(snapshot, &key)?.cache_id();
        Self::of_hashes(
            snapshot,
            key,
            cache_id,
            keys.map(|keys| Ok(keys?.hashes().flatten().collect())),
        )
    }

    /// Returns a guard for the values of `key` that have one of `hashes`.
    pub(crate) fn of_hashes(
        snapshot: &Snapshot,
        key: Vec<IndexKey>,
        cache_id: CacheId,
        hashes: impl Iterator<Item = Result<Vec<u64>>>,
    ) -> Result<Self> {
        Ok(Self::Keys(Arc::new(GuardedKeys {
            key,
            cache_id,
            hashes: KeyHashes::new(snapshot, hashes)?,
        })))
    }

    /// Returns a guard for the rows that pass `filter`.
    pub(crate) fn of_filter(snapshot: &Snapshot, filter: &Predicate) -> Result<Self> {
        Ok(Self::Filter(Arc::new(GuardedFilter::new(snapshot, filter)?)))
    }

    fn fields(&self) -> Vec<FieldId> {
        match self {
            Self::All(fields) | Self::Partitions(fields, _) => fields.clone(),
            Self::Filter(guarded) => guarded.fields(),
            Self::Keys(guarded) => guarded.key.iter().flat_map(IndexKey::fields).collect(),
        }
    }

    /// Fails with a conflict if one of `rows` has guarded values in `head`.
    fn check(&self, head: &Snapshot, rows: &RowSet) -> Result<()> {
        let reason = match self {
            Self::All(_) => "rows were inserted or updated",
            Self::Keys(guarded) => return guarded.check(head, rows),
            Self::Partitions(_, partitions) if is_in(partitions, head.manifest(), rows) => {
                "a row was written to a partition that it replaces"
            }
            Self::Filter(guarded) if guarded.may_pass(head, rows)? => {
                "a row was written that passes the filter of its overwrite"
            }
            Self::Partitions(..) | Self::Filter(_) => return Ok(()),
        };
        Err(Error::conflict(reason))
    }
}

/// Returns whether one of `rows` is in one of `partitions`.
fn is_in(partitions: &BTreeSet<Partition>, head: &Manifest, rows: &RowSet) -> bool {
    !head.fragments().partitions_of(rows).is_disjoint(partitions)
}

impl GuardedKeys {
    fn check(&self, head: &Snapshot, rows: &RowSet) -> Result<()> {
        if self.key.iter().flat_map(IndexKey::fields).any(|id| head.column(id).is_none()) {
            return Err(Error::conflict("rows were written without a column of its keys"));
        }
        let reader = KeyReader::new(head, &self.key)?;
        for batch in reader.read(rows.clone(), None)? {
            if self.hashes.has_any(batch?.hashes().map(|(hash, _)| hash).collect())? {
                return Err(Error::conflict(
                    "a row was inserted with, or updated to, one of its keys",
                ));
            }
        }
        Ok(())
    }
}

/// The guards of one commit.
#[derive(Debug)]
pub(crate) struct Guards {
    table: Table,
    guards: Vec<Guard>,
}

impl Guards {
    /// Returns the watch that enforces `guards` for a change that was prepared on `read`, if there are any.
    pub(crate) fn watch(table: &Table, read: &Manifest, guards: Vec<Guard>) -> Option<Watch> {
        let fields = read.with_inputs(guards.iter().flat_map(Guard::fields));
        let watch = (!guards.is_empty()).then(|| Watch::new(fields.into_iter().collect(), read))?;
        Some(watch.checked_by(Arc::new(Self { table: table.clone(), guards })))
    }

    /// Fails with a conflict if one of `guards` may have been broken at any time since `read`.
    ///
    /// A change that looked up its keys, or that replaces rows, can meet a duplicate that it would have
    /// handled had it read a later version. It must then be prepared again, and not report the duplicate.
    pub(crate) fn check_since(table: &Table, read: &Manifest, guards: &[Guard]) -> Result<()> {
        if guards.is_empty() {
            return Ok(());
        }
        let head = table.head()?;
        if head.version() == read.version() {
            return Ok(());
        }
        let first = read.counters().row;
        let inserted =
            RowSet::consecutive(first, head.counters().row.get().saturating_sub(first.get()));
        let fields = read.with_inputs(guards.iter().flat_map(Guard::fields));
        let edits = table.state.log.edits(read.version(), head.version())?;
        // The head does not show the values that an updated or deleted row had in between.
        if edits.is_none_or(|edits| !RowChanges::of(&edits).written(fields).is_empty())
            || !inserted.is_subset(head.fragments().live())
        {
            return Err(Error::conflict("rows were written that may have had one of its keys"));
        }
        let head = table.pin(head);
        let mut guards = guards.iter().filter(|_| !inserted.is_empty());
        guards.try_for_each(|guard| guard.check(&head, &inserted))
    }
}

impl Checker for Guards {
    fn rules_out(&self, head: &Manifest, rows: &RowSet) -> bool {
        let fragments = head.fragments().locate(rows);
        let entries = self.table.database.shared.keys.entries();
        self.guards.iter().all(|guard| {
            let guarded = match guard {
                Guard::Keys(guarded) => guarded,
                Guard::Partitions(_, partitions) => return !is_in(partitions, head, rows),
                Guard::All(_) | Guard::Filter(_) => return false,
            };
            let KeyHashes::Few(hashes) = &guarded.hashes else { return false };
            fragments.iter().all(|(fragment, _)| {
                let written = guarded.cache_id.of(fragment).and_then(|entry| entries.get(&entry));
                written.is_some_and(|written| {
                    written.iter().all(|hash| hashes.binary_search(hash).is_err())
                })
            })
        })
    }

    fn check(&self, head: &Arc<Manifest>, rows: &RowSet) -> Result<()> {
        let head = self.table.pin(head.clone());
        self.guards.iter().try_for_each(|guard| guard.check(&head, rows))
    }
}
