//! Compacting fragments and merging segments: plan, run, commit.

use std::collections::BTreeSet;
use std::sync::Arc;

use fragmenta_commit::{Action, Transaction};
use fragmenta_coverage::{Coverage, RowList, RowSet};
use fragmenta_format::{Change, Fragment, Manifest, Segment};
use fragmenta_indexes::Budget;
use fragmenta_planner::{Origin, Work};
use fragmenta_store::overlapped_within;

use crate::segments::on_threads;
use crate::{
    CompactionOptions, CompactionPlan, CompactionResult, CompactionTask, Error, IndexOutcome,
    MergeResult, MergeTask, Result, Snapshot, Table, Version,
};

/// What a compaction committed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompactionOutcome {
    /// The version that was made or, if there was nothing to do, the latest.
    pub version: Version,
    /// The fragments that were rewritten.
    pub fragments_removed: u64,
    /// Their layers' files, which stay on disk until a vacuum.
    pub files_removed: u64,
    /// The fragments that took their place, of one file each.
    pub fragments_added: u64,
}

/// What optimizing an index committed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OptimizeOutcome {
    /// What the refresh did.
    pub refresh: IndexOutcome,
    /// The index's segments before it.
    pub segments_before: u64,
    /// Its segments after the merge.
    pub segments_after: u64,
}

impl Table {
    /// Merges small neighbouring fragments, folds their layers, and drops their deleted rows.
    /// Row ids and row order stay, and no index is read or written.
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
        let (store, most_bytes) = (self.folder().store(), self.database.memory_limit() / 16);
        let here = || {
            overlapped_within(store, most_bytes, &plan.tasks, bytes, |task| snapshot.rewrite(task))
        };
        let read = |bytes: &[u8]| {
            let result = CompactionResult::from_bytes(bytes)?;
            self.adopt(result.files.iter().map(|data| &data.file)).map(|()| result)
        };
        self.commit_compaction(plan, self.results_of(&plan.tasks, Work::Compaction, read, here)?)
    }

    /// The first step of [`compact`](Self::compact). The steps work as [`plan_index`](Self::plan_index) describes.
    pub fn plan_compaction(&self, options: &CompactionOptions) -> Result<CompactionPlan> {
        let head = self.head()?;
        CompactionPlan::new(self.origin(&head), &head, options)
    }

    /// The second step: writes one group's new files, durably.
    pub fn run_compaction_task(&self, task: &CompactionTask) -> Result<CompactionResult> {
        self.cleaning_up(|table| {
            let result = table.pinned(&task.origin)?.rewrite(task)?;
            self.folder().sync(result.files.iter().map(|data| &data.file)).map(|()| result)
        })
    }

    /// The last step. Updates and deletes since the plan are carried over, and a group that another
    /// compaction has touched is left out.
    pub fn commit_compaction(
        &self,
        plan: &CompactionPlan,
        results: impl IntoIterator<Item = CompactionResult>,
    ) -> Result<CompactionOutcome> {
        let snapshot = self.pinned(&plan.origin)?;
        let (mut actions, mut all) = (Vec::new(), Vec::new());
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

        let (mut removed, mut fragments_added) = (BTreeSet::new(), 0);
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

    /// Refreshes an index, and then merges its `newest` segments, or all, dropping their dead entries.
    /// Each of the two is a commit, if it has anything to do.
    pub fn optimize_index(&self, name: &str, newest: Option<usize>) -> Result<OptimizeOutcome> {
        let segments = || Ok::<u64, Error>(self.head()?.index(name)?.segments.len() as u64);
        let (segments_before, refresh) = (segments()?, self.refresh_index(name)?);
        self.merge(|origin, head| MergeTask::new(origin, head, name, newest))?;
        Ok(OptimizeOutcome { refresh, segments_before, segments_after: segments()? })
    }

    /// Runs the merge that `plan` gives, and says whether there was one.
    pub(crate) fn merge(
        &self,
        plan: impl Fn(Origin, &Manifest) -> Result<Option<MergeTask>>,
    ) -> Result<bool> {
        self.retrying(|table| {
            let head = table.head()?;
            let Some(task) = plan(table.origin(&head), &head)? else { return Ok(false) };
            let here = || Ok(vec![table.run_merge_task(&task)?]);
            let result = table
                .results_of(
                    std::slice::from_ref(&task),
                    Work::Merge,
                    MergeResult::from_bytes,
                    here,
                )?
                .pop();
            let Some(result) = result else { return Ok(false) };
            table.adopt(result.merged.iter().map(|segment| &segment.file))?;
            table.commit_merge(result).map(|_| true)
        })
    }

    /// The first step of a merge, or `None` if one would gain nothing.
    pub fn plan_merge(&self, name: &str, newest: Option<usize>) -> Result<Option<MergeTask>> {
        let head = self.head()?;
        MergeTask::new(self.origin(&head), &head, name, newest)
    }

    /// The second step: writes the merged segment, durably, from the files of its inputs.
    pub fn run_merge_task(&self, task: &MergeTask) -> Result<MergeResult> {
        self.cleaning_up(|table| table.write_merged(task))
    }

    fn write_merged(&self, task: &MergeTask) -> Result<MergeResult> {
        let snapshot = self.pinned(&task.origin)?;
        let (manifest, index) = (snapshot.manifest(), snapshot.manifest().index(&task.name)?);
        let inputs: Vec<&Arc<Segment>> = index
            .segments
            .iter()
            .filter(|segment| task.inputs.contains(&segment.file.name))
            .collect();
        let covered: Coverage = inputs.iter().map(|segment| &segment.coverage).collect();
        let rows = covered.mask(manifest.fragments().live());
        if rows.is_empty() {
            return Ok(task.result(Vec::new()));
        }
        let rows = RowList::new(rows)
            .ok_or_else(|| Error::invalid("a segment holds fewer than 2^32 rows; merge fewer"))?;
        let allowance = self.database.memory().allowance();
        let budget = Budget::new(allowance.bytes());
        let keys = self.key_reader(manifest.schema(), &index.definition, budget)?;
        let (engine_properties, read) = (manifest.engine_properties(), manifest.version());
        let folder = self.folder().at(engine_properties.external_path())?;
        let merged =
            on_threads(engine_properties.sizing(&index.definition.method).threads, || {
                self.write_segments(
                    &folder,
                    read,
                    &index.definition,
                    &rows,
                    budget,
                    |method, job| snapshot.reader.merge(method, &keys, &inputs, &rows, job),
                )
            })?;
        self.folder().sync(merged.iter().map(|segment| &segment.file))?;
        Ok(task.result(merged))
    }

    /// The last step. The merged segment covers only what its inputs still do.
    pub fn commit_merge(&self, MergeResult { task, merged, .. }: MergeResult) -> Result<Version> {
        let MergeTask { origin, index, name, inputs, .. } = task;
        self.check_origin(&origin)?;
        let action = Action::MergeSegments { index, name, inputs, merged };
        Ok(self
            .commit_transaction(&Transaction::new(
                origin.transaction,
                origin.version,
                "merge_index",
                vec![action],
            ))?
            .version())
    }

    /// The version that some work was planned from.
    pub(crate) fn pinned(&self, origin: &Origin) -> Result<Snapshot> {
        self.check_origin(origin)?;
        self.head()?.check_retained(origin.version).map_err(Error::conflict)?;
        self.snapshot_at(origin.version)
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
        let (schema, progress) =
            (self.manifest().schema(), self.table.monitor().start("writing", None));
        let (rows, most_rows) = (self.stored_rows(Some(rows))?, task.rows_per_fragment.max(1));
        Ok(task.result(self.table.write_files(
            self.version(),
            schema,
            rows,
            most_rows,
            &progress,
        )?))
    }
}
