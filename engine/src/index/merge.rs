//! Merging an index's segments, so that searches read fewer files and no dead entries.
//!
//! A merge has the same three steps as an index build: plan, run and commit.

use std::sync::Arc;

use fragmenta_commit::{Action, Transaction};
use fragmenta_coverage::{Coverage, RowList};
use fragmenta_format::{Manifest, Segment};
use fragmenta_indexes::Budget;
use fragmenta_planner::{Origin, Work};

use super::segments::on_threads;
use crate::{Error, IndexOutcome, MergeResult, MergeTask, Result, Snapshot, Table, Version};

/// What [`Table::optimize_index`] committed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OptimizeOutcome {
    /// What the refresh did.
    pub refresh: IndexOutcome,
    /// The number of segments before the refresh.
    pub segments_before: u64,
    /// The number of segments after the merge.
    pub segments_after: u64,
}

impl Table {
    /// Refreshes an index, and then merges its `newest` segments, or all of them with `None`. The
    /// merge drops entries that no longer cover a live row.
    ///
    /// The refresh and the merge commit separately, and only if they have work to do.
    pub fn optimize_index(&self, name: &str, newest: Option<usize>) -> Result<OptimizeOutcome> {
        let segments = || Ok::<u64, Error>(self.head()?.index(name)?.segments.len() as u64);
        let segments_before = segments()?;
        let refresh = self.refresh_index(name)?;
        self.merge(|origin, head| MergeTask::new(origin, head, name, newest))?;
        Ok(OptimizeOutcome { refresh, segments_before, segments_after: segments()? })
    }

    /// Runs and commits the merge that `plan` returns. Returns `false` if there is none.
    pub(crate) fn merge(
        &self,
        plan: impl Fn(Origin, &Manifest) -> Result<Option<MergeTask>>,
    ) -> Result<bool> {
        self.retrying(|table| {
            let head = table.head()?;
            let Some(task) = plan(table.origin(&head), &head)? else { return Ok(false) };
            let run_locally = || Ok(vec![table.run_merge_task(&task)?]);
            let result = table
                .run_tasks(
                    std::slice::from_ref(&task),
                    Work::Merge,
                    MergeResult::from_bytes,
                    run_locally,
                )?
                .pop();
            let Some(result) = result else { return Ok(false) };
            table.adopt(result.merged.iter().map(|segment| &segment.file))?;
            table.commit_merge(result).map(|_| true)
        })
    }

    /// Plans a merge of an index's `newest` segments, or of all with `None`. Returns `None` if a
    /// merge would gain nothing.
    pub fn plan_merge(&self, name: &str, newest: Option<usize>) -> Result<Option<MergeTask>> {
        let head = self.head()?;
        MergeTask::new(self.origin(&head), &head, name, newest)
    }

    /// Runs a planned merge, and writes the merged segments durably.
    pub fn run_merge_task(&self, task: &MergeTask) -> Result<MergeResult> {
        self.with_cleanup(|table| {
            let result = table.write_merged(&table.pinned(&task.origin)?, task)?;
            self.folder().sync(result.merged.iter().map(|segment| &segment.file)).map(|()| result)
        })
    }

    /// Writes the merged segments from `snapshot`, the version that `task` was planned on.
    pub(crate) fn write_merged(
        &self,
        snapshot: &Snapshot,
        task: &MergeTask,
    ) -> Result<MergeResult> {
        let manifest = snapshot.manifest();
        let index = snapshot.manifest().index(&task.name)?;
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
        let rows = RowList::new(rows).ok_or_else(|| {
            Error::invalid("a segment must hold fewer than 2^32 rows; merge fewer segments")
        })?;
        let allowance = self.database.memory().allowance();
        let budget = Budget::new(allowance.bytes());
        let keys = self.key_reader(manifest.schema(), &index.definition, budget)?;
        let engine_properties = manifest.engine_properties();
        let read = manifest.version();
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

        Ok(task.result(merged))
    }

    /// Commits a merge. The merged segments cover only the rows that their inputs still cover.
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
}
