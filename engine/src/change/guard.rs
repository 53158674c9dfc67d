//! Detecting rows that a concurrent write inserted with, or updated to, a key that a change relies
//! on.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use fragmenta_coverage::RowSet;
use fragmenta_format::FieldId;
use fragmenta_memory::{Sorter, Spool, slices, sort_keys};

use super::keys::RowKeys;
use crate::{Error, Result, SearchMode, Snapshot};

/// Maximum size of a page of key hashes. A check reads one page for each key that it looks up.
const PAGE_BYTES: usize = 64 << 10;

/// The commit conflicts if a concurrent write gives a row one of `keys`. With `None`, any insert or update conflicts.
#[derive(Clone, Debug)]
pub(super) struct Guard {
    pub(super) fields: Vec<FieldId>,
    keys: Option<Arc<KeyHashes>>,
}

/// The sorted hashes of the guarded keys. A hash collision causes a spurious conflict, which a
/// retry resolves.
#[derive(Debug)]
struct KeyHashes {
    pages: Spool,
    /// The last hash of each page.
    ends: Vec<u64>,
}

impl Guard {
    /// Returns a guard that conflicts with any concurrent insert or update.
    pub(super) fn of_all(snapshot: &Snapshot) -> Self {
        Self { fields: snapshot.manifest().schema().ids().to_vec(), keys: None }
    }

    /// Returns a guard for `keys`, which must have the types of the columns `fields`.
    pub(super) fn of_keys(
        snapshot: &Snapshot,
        fields: Vec<FieldId>,
        keys: impl Iterator<Item = Result<RowKeys>>,
    ) -> Result<Self> {
        let mut sorter = Sorter::new(snapshot.memory());
        for keys in keys {
            snapshot.table.monitor().check()?;
            let hashes: ArrayRef =
                Arc::new(UInt64Array::from_iter_values(keys?.hashes().flatten()));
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
        Ok(Self { fields, keys: Some(Arc::new(KeyHashes { pages, ends })) })
    }

    /// Fails with a conflict if one of `rows` has a guarded key in `head`.
    pub(super) fn check(&self, head: &Snapshot, rows: &RowSet) -> Result<()> {
        let conflict =
            || Error::conflict("a row was inserted with, or updated to, one of its keys");
        let columns = self.fields.iter().map(|id| head.column(*id)).collect::<Option<Vec<_>>>();
        let (keys, columns) = self.keys.as_ref().zip(columns).ok_or_else(conflict)?;
        let plan = head.reader_in(Some(SearchMode::Full)).plan(columns, None, false)?;
        for batch in plan.within(Some(rows.clone())).run()? {
            if keys.has_any(RowKeys::new(batch?.columns())?.hashes().flatten().collect())? {
                return Err(conflict());
            }
        }
        Ok(())
    }
}

impl KeyHashes {
    fn has_any(&self, mut hashes: Vec<u64>) -> Result<bool> {
        hashes.sort_unstable();
        let page_of = |hash: &u64| self.ends.partition_point(|end| end < hash);
        for hashes in hashes.chunk_by(|left, right| page_of(left) == page_of(right)) {
            let number = page_of(&hashes[0]);
            if number < self.ends.len() {
                let page = self.pages.get(number)?;
                if hashes.iter().any(|hash| sort_keys(&page).binary_search(hash).is_ok()) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}
