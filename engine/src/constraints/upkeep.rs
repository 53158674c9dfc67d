//! Keeps the index of each key fresh, so that checking a key stays cheap without any maintenance.
//!
//! A write that finds too many rows outside the index builds a segment for them and for its own rows, and
//! merges small segments. It commits these with its rows, so the upkeep adds no version.

use std::sync::{Arc, MutexGuard};

use fragmenta_commit::{Action, BuiltSegments, Transaction};
use fragmenta_format::Manifest;

use crate::{IndexOptions, IndexPlan, IndexResult, MergeTask, Result, Snapshot, Table};

/// The index is refreshed once it lacks this many rows.
const MAX_UNCOVERED_ROWS: u64 = 4096;
/// It is also refreshed once the rows that it lacks are in this many fragments, each of which a new process
/// must read.
const MAX_UNCOVERED_FRAGMENTS: usize = 128;
/// The same limit on an object store, where each of those reads is a request.
const MAX_UNCOVERED_REMOTE_FRAGMENTS: usize = 32;

pub(super) fn built_segments(results: Vec<IndexResult>) -> Vec<BuiltSegments> {
    results.into_iter().map(|result| BuiltSegments::new(result.segments, result.sources)).collect()
}

impl Table {
    /// Adds the upkeep that is due to `transaction`, which turns `before` into `after`. `keys` names the keys
    /// that it writes, each with its number of rows.
    pub(super) fn add_key_upkeep(
        &self,
        transaction: &mut Transaction,
        before: &Arc<Manifest>,
        after: &Snapshot,
        keys: &[(&str, u64)],
    ) -> Result<Option<MutexGuard<'_, ()>>> {
        let due = Vec::from_iter(keys.iter().filter(|(name, _)| after.is_upkeep_due(name)));
        let lock = if due.is_empty() { None } else { self.state.key_upkeep.try_lock().ok() };
        // The thread that holds the lock cannot index this write's own rows.
        for (name, _) in
            due.into_iter().filter(|(_, rows)| lock.is_some() || *rows >= MAX_UNCOVERED_ROWS)
        {
            let (origin, name) = (self.origin(before), (*name).to_owned());
            let index = after.manifest().index(&name)?.id;
            if let Some(task) = MergeTask::due(origin, before, &name)? {
                let merged = self.write_merged(&self.pin(before.clone()), &task)?.merged;
                let MergeTask { index, name, inputs, .. } = task;
                transaction.actions.push(Action::MergeSegments { index, name, inputs, merged });
            }
            let plan =
                IndexPlan::refresh(origin, after.manifest(), &name, &IndexOptions::new(), 1)?;
            let segments = built_segments(self.build_locally(&plan)?);
            transaction.actions.push(Action::AddSegments { index, name, segments });
            transaction.provisional = Some(before.counters());
        }
        Ok(lock)
    }
}

impl Snapshot {
    fn is_upkeep_due(&self, key: &str) -> bool {
        let Some(uncovered) = self.uncovered_by(key) else { return false };
        let max_fragments = match self.table.folder().store().is_remote() {
            true => MAX_UNCOVERED_REMOTE_FRAGMENTS,
            false => MAX_UNCOVERED_FRAGMENTS,
        };
        let rows = uncovered.len();
        rows >= MAX_UNCOVERED_ROWS
            || (rows >= max_fragments as u64
                && self.manifest().fragments().locate(uncovered).len() >= max_fragments)
    }
}
