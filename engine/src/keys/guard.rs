//! Detecting rows that a concurrent write inserted with, or updated to, a key that a change relies
//! on.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use fragmenta_commit::{Checker, Watch};
use fragmenta_coverage::RowSet;
use fragmenta_format::{FieldId, IndexKey, Manifest};
use fragmenta_memory::{Sorter, Spool, slices, sort_keys};

use super::reader::{CacheId, KeyReader};
use super::table::RowKeys;
use crate::{Error, Result, Snapshot, Table};

/// Maximum size of a page of key hashes. A check reads one page for each key that it looks up.
const PAGE_BYTES: usize = 64 << 10;

/// Makes a commit conflict if a concurrent write gives a row one of some keys.
#[derive(Clone, Debug)]
pub(crate) enum Guard {
    /// Any insert conflicts, and so does any update of one of these columns.
    All(Vec<FieldId>),
    Keys(Arc<GuardedKeys>),
}

#[derive(Debug)]
pub(crate) struct GuardedKeys {
    key: Vec<IndexKey>,
    cache_id: CacheId,
    hashes: KeyHashes,
}

/// The sorted hashes of the guarded keys. A hash collision causes a spurious conflict, which a retry
/// resolves.
#[derive(Debug)]
enum KeyHashes {
    Few(Vec<u64>),
    Paged {
        pages: Spool,
        /// The last hash of each page.
        ends: Vec<u64>,
    },
}

impl Guard {
    /// The maximum number of keys whose hashes a guard keeps outside the memory limit.
    pub(crate) const FEW: usize = PAGE_BYTES / 8;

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

    fn fields(&self) -> Vec<FieldId> {
        match self {
            Self::All(fields) => fields.clone(),
            Self::Keys(guarded) => guarded.key.iter().flat_map(IndexKey::fields).collect(),
        }
    }

    /// Fails with a conflict if one of `rows` has a guarded key in `head`.
    fn check(&self, head: &Snapshot, rows: &RowSet) -> Result<()> {
        let Self::Keys(guarded) = self else {
            return Err(Error::conflict("rows were inserted or updated"));
        };
        if guarded.key.iter().flat_map(IndexKey::fields).any(|id| head.column(id).is_none()) {
            return Err(Error::conflict("rows were written without a column of its keys"));
        }
        let reader = KeyReader::new(head, &guarded.key)?;
        for batch in reader.read(rows.clone(), None)? {
            if guarded.hashes.has_any(batch?.hashes().map(|(hash, _)| hash).collect())? {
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
}

impl Checker for Guards {
    fn rules_out(&self, head: &Manifest, rows: &RowSet) -> bool {
        let fragments = head.fragments().locate(rows);
        let entries = self.table.database.shared.keys.entries();
        self.guards.iter().all(|guard| {
            let Guard::Keys(guarded) = guard else { return false };
            let KeyHashes::Few(own) = &guarded.hashes else { return false };
            fragments.iter().all(|(fragment, _)| {
                let theirs = guarded.cache_id.of(fragment).and_then(|entry| entries.get(&entry));
                theirs.is_some_and(|theirs| {
                    theirs.iter().all(|hash| own.binary_search(hash).is_err())
                })
            })
        })
    }

    fn check(&self, head: &Arc<Manifest>, rows: &RowSet) -> Result<()> {
        let head = self.table.pin(head.clone());
        self.guards.iter().try_for_each(|guard| guard.check(&head, rows))
    }
}

impl KeyHashes {
    fn new(
        snapshot: &Snapshot,
        mut hashes: impl Iterator<Item = Result<Vec<u64>>>,
    ) -> Result<Self> {
        let mut first = Vec::new();
        while first.len() <= Guard::FEW {
            let Some(more) = hashes.next() else {
                first.sort_unstable();
                return Ok(Self::Few(first));
            };
            first.extend(more?);
        }
        let mut sorter = Sorter::new(snapshot.memory());
        for hashes in std::iter::once(Ok(first)).chain(hashes) {
            snapshot.table.monitor().check()?;
            let hashes: ArrayRef = Arc::new(UInt64Array::from(hashes?));
            sorter.push(RecordBatch::try_from_iter([("hash", hashes)])?)?;
        }
        let mut pages = Spool::new(snapshot.memory());
        let mut ends = Vec::new();
        for batch in snapshot.sorted(sorter)? {
            for page in slices(batch?, PAGE_BYTES.min(snapshot.memory().batch_bytes())) {
                ends.extend(sort_keys(&page).last());
                pages.push(page)?;
            }
        }
        Ok(Self::Paged { pages, ends })
    }

    fn has_any(&self, mut hashes: Vec<u64>) -> Result<bool> {
        let has_any =
            |own: &[u64], hashes: &[u64]| hashes.iter().any(|hash| own.binary_search(hash).is_ok());
        let (pages, ends) = match self {
            Self::Few(own) => return Ok(has_any(own, &hashes)),
            Self::Paged { pages, ends } => (pages, ends),
        };
        hashes.sort_unstable();
        let page_of = |hash: &u64| ends.partition_point(|end| end < hash);
        for hashes in hashes.chunk_by(|left, right| page_of(left) == page_of(right)) {
            let number = page_of(&hashes[0]);
            if number < ends.len() && has_any(sort_keys(&pages.get(number)?), hashes) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
