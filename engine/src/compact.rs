//! Compacting fragments, in the same three steps as an index build: plan, run and commit.

use std::collections::BTreeSet;
use std::sync::Arc;

use fragmenta_commit::{Action, Transaction};
use fragmenta_coverage::RowSet;
use fragmenta_format::{Change, Fragment};
use fragmenta_planner::Work;
use fragmenta_store::overlapped_within;

use crate::{
    CompactionOptions, CompactionPlan, CompactionResult, CompactionTask, Error, Result, Snapshot,
    Table, Version,
};

/// What a compaction committed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompactionOutcome {
    /// The version that the commit created, or the latest version if there was nothing to do.
    pub version: Version,
    /// The number of fragments that were rewritten.
    pub fragments_removed: u64,
    /// The number of layer files in those fragments. The files stay on disk until a vacuum.
    pub files_removed: u64,
    /// The number of new fragments, each of which has one file.
    pub fragments_added: u64,
}

impl Table {
    /// Merges small adjacent fragments, folds their layers, and drops their deleted rows. Row ids
    /// and row order do not change, so no index is read or written.
    pub fn compact(&self, options: &CompactionOptions) -> Result<CompactionOutcome> {
        self.retrying(|table| table.run_compaction(&table.plan_compaction(options)?))
    }

    /// Runs the tasks of `plan`, and commits their files.
    pub(crate) fn run_compaction(&self, plan: &CompactionPlan) -> Result<CompactionOutcome> {
        let snapshot = self.pinned(&plan.origin)?;
        let bytes = |task: &CompactionTask| -> u64 {
            let fragments =
                task.sources.iter().filter_map(|id| snapshot.manifest().fragments().get(*id));
            let layers = fragments.flat_map(|fragment| &fragment.layers);
            layers.map(|layer| u64::from(layer.data.rows) * u64::from(layer.data.row_bytes)).sum()
        };
        let store = self.folder().store();
        let max_bytes = self.database.memory_limit() / 16;
        let run_locally = || {
            overlapped_within(store, max_bytes, &plan.tasks, bytes, |task| snapshot.rewrite(task))
        };
        let read = |bytes: &[u8]| {
            let result = CompactionResult::from_bytes(bytes)?;
            self.adopt(result.files.iter().map(|data| &data.file)).map(|()| result)
        };
        self.commit_compaction(
            plan,
            self.run_tasks(&plan.tasks, Work::Compaction, read, run_locally)?,
        )
    }

    /// Plans a compaction. This is the first step of [`compact`](Self::compact). As with
    /// [`plan_index`](Self::plan_index), each step can run in a different process.
    pub fn plan_compaction(&self, options: &CompactionOptions) -> Result<CompactionPlan> {
        self.database.check_no_transaction("a compaction")?;
        let head = self.head()?;
        CompactionPlan::new(self.origin(&head), &head, options)
    }

    /// Runs one task of a compaction plan: rewrites one group of fragments durably.
    pub fn run_compaction_task(&self, task: &CompactionTask) -> Result<CompactionResult> {
        self.with_cleanup(|table| {
            let result = table.pinned(&task.origin)?.rewrite(task)?;
            self.folder().sync(result.files.iter().map(|data| &data.file)).map(|()| result)
        })
    }

    /// Commits the results of a compaction. Updates and deletes since the plan carry over to the
    /// new fragments. A group that a concurrent compaction has touched is skipped.
    pub fn commit_compaction(
        &self,
        plan: &CompactionPlan,
        results: impl IntoIterator<Item = CompactionResult>,
    ) -> Result<CompactionOutcome> {
        let snapshot = self.pinned(&plan.origin)?;
        let mut actions = Vec::new();
        let mut all = Vec::new();
        for CompactionResult { task, files, .. } in results {
            if task.origin != plan.origin {
                return Err(Error::invalid("a compaction's result was made for another plan"));
            }
            let sources = snapshot.sources(&task)?;
            all.extend(sources.clone());
            actions.push(Action::Compact { sources, files });
        }
        let committed = self.commit_transaction(&Transaction::new(
            plan.origin.transaction,
            plan.origin.version,
            "compact",
            actions,
        ))?;

        let mut removed = BTreeSet::new();
        let mut fragments_added = 0;
        for change in committed.edit.iter().flat_map(|edit| &edit.changes) {
            match change {
                Change::RemoveFragments(ids) => removed.extend(ids.iter()),
                Change::AddFragment(_) => fragments_added += 1,
                _ => {}
            }
        }
        let layers = all
            .iter()
            .filter(|source| removed.contains(&source.id))
            .flat_map(|source| &source.layers);
        let files_removed =
            layers.map(|layer| &layer.data.file.name).collect::<BTreeSet<&String>>().len() as u64;
        Ok(CompactionOutcome {
            version: committed.version(),
            fragments_removed: removed.len() as u64,
            files_removed,
            fragments_added,
        })
    }
}

impl Snapshot {
    fn sources(&self, task: &CompactionTask) -> Result<Vec<Arc<Fragment>>> {
        let found = task
            .sources
            .iter()
            .map(|id| self.manifest().fragments().get(*id).cloned())
            .collect::<Option<Vec<_>>>();
        found.ok_or_else(|| {
            Error::invalid("a compaction task names a fragment that its version lacks")
        })
    }

    fn rewrite(&self, task: &CompactionTask) -> Result<CompactionResult> {
        let rows: RowSet = self.sources(task)?.iter().map(|source| source.rows.set()).collect();
        let schema = self.manifest().schema();
        let progress = self.table.monitor().start("writing", None);
        let rows = self.stored_rows(Some(rows))?;
        let max_rows = task.rows_per_fragment.max(1);
        Ok(task.result(self.table.write_files(
            self.version(),
            schema,
            rows,
            max_rows,
            &progress,
        )?))
    }
}
