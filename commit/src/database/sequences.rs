//! Hands out the numbers of identity columns.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fragmenta_format::{CatalogChange, Error, ObjectId, Result, TableId};

use super::DatabaseLog;

impl DatabaseLog {
    /// Takes the next `count` positions in a table's sequence, which no other caller will get.
    ///
    /// The positions are committed at once, even from an [`Overlay`](crate::Overlay). So writers that take
    /// numbers never conflict, and a write that fails leaves a gap.
    pub fn take_numbers(
        self: &Arc<Self>,
        table: TableId,
        sequence: ObjectId,
        count: u64,
    ) -> Result<Range<u64>> {
        let end = Arc::new(AtomicU64::new(0));
        let shared_end = end.clone();
        // The catalog keeps no ids of these commits, so an attempt with an unclear outcome is simply repeated. The
        // repeat takes new positions, and so the last value of `end` is always a committed one.
        self.committed().commit_derived(move |catalog| {
            let taken = catalog.sequences().get(&(table, sequence)).copied().unwrap_or(0);
            let end = taken
                .checked_add(count)
                .ok_or_else(|| Error::invalid("a sequence has used up its numbers"))?;
            shared_end.store(end, Ordering::SeqCst);
            Ok(vec![CatalogChange::SetSequence(table, sequence, end)])
        })?;
        let end = end.load(Ordering::SeqCst);
        Ok(end - count..end)
    }
}
