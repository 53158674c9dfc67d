//! A set of key hashes of any size.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use fragmenta_memory::{Sorter, Spool, slices, sort_keys};

use crate::{Result, Snapshot};

/// Maximum size of a page of key hashes. A check reads one page for each key that it looks up.
const PAGE_BYTES: usize = 64 << 10;

/// The maximum number of hashes that are kept outside the memory limit.
pub(super) const FEW: usize = PAGE_BYTES / 8;

/// The sorted hashes of the guarded keys. A hash collision causes a spurious conflict, which a retry
/// resolves.
#[derive(Debug)]
pub(super) enum KeyHashes {
    Few(Vec<u64>),
    Paged {
        pages: Spool,
        /// The last hash of each page.
        ends: Vec<u64>,
    },
}

impl KeyHashes {
    pub(super) fn new(
        snapshot: &Snapshot,
        mut hashes: impl Iterator<Item = Result<Vec<u64>>>,
    ) -> Result<Self> {
        let mut first = Vec::new();
        while first.len() <= FEW {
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

    pub(super) fn has_any(&self, mut hashes: Vec<u64>) -> Result<bool> {
        let has_any = |guarded: &[u64], hashes: &[u64]| {
            hashes.iter().any(|hash| guarded.binary_search(hash).is_ok())
        };
        let (pages, ends) = match self {
            Self::Few(guarded) => return Ok(has_any(guarded, &hashes)),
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
