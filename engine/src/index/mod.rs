//! Creating, refreshing and dropping indexes.
//!
//! An index is a list of immutable files called segments. Each segment has a coverage: the ids of
//! the rows for which its entries are current. A commit that updates a row's key removes the row
//! from that coverage, and an appended row is in no coverage. Reads use the index for covered rows
//! and scan the rest, so a stale index is slower but not wrong.
//!
//! A refresh indexes `live rows − coverage` in three steps. Creating an index is the same with an
//! empty coverage.
//!
//! 1. **Plan** ([`Table::plan_refresh`]). [`IndexPlan::refresh`] takes the latest manifest, finds
//!    the uncovered rows in the index's scope, and splits them into tasks. It reads no data.
//! 2. **Run** (`build.rs`). Each task reads the key columns of its rows as of the planned version,
//!    and passes them to the index method, which writes new segment files (`segments.rs`). Old
//!    segments are not rewritten, and no reader sees the new ones yet.
//! 3. **Commit** (`commit.rs`). One transaction adds all the new segments. Writers are not blocked
//!    during the first two steps, so `fragmenta-commit` limits each segment's coverage to the rows
//!    that still need it. A row whose key changed after the plan stays uncovered until the next
//!    refresh.
//!
//! Refreshes add segments, and `merge.rs` later combines them. `scope.rs` handles indexes that are
//! limited to some partitions.

mod build;
mod commit;
mod merge;
mod scope;
mod segments;

use fragmenta_commit::Action;
use fragmenta_format::{KeyKind, StoredRule};
use fragmenta_planner::Staleness;

pub use self::commit::IndexOutcome;
pub use self::merge::OptimizeOutcome;
use crate::{Entity, Error, IndexOptions, IndexPlan, IndexSpec, Result, Table, Version};

impl Table {
    /// Builds and commits an index over all rows, or over the partitions that `spec` names.
    pub fn create_index(&self, name: &str, spec: IndexSpec) -> Result<IndexOutcome> {
        self.retrying(|table| table.build_and_commit(&table.plan_index(name, &spec)?))
    }

    /// Indexes the rows that the index `name` does not cover, without reading any other rows.
    /// Commits nothing if the index is up to date.
    pub fn refresh_index(&self, name: &str) -> Result<IndexOutcome> {
        self.refresh_index_with(name, &IndexOptions::new())
    }

    /// Like [`refresh_index`](Self::refresh_index), with options for the new segments. Options that
    /// are not given come from the index's definition.
    ///
    /// Options that apply to the whole index, such as an analyzer, are accepted only while it has
    /// no segment.
    pub fn refresh_index_with(&self, name: &str, options: &IndexOptions) -> Result<IndexOutcome> {
        self.retrying(|table| table.build_and_commit(&table.plan_refresh(name, options)?))
    }

    /// Refreshes every computed column that this handle can compute, and then every stale index, in
    /// separate commits. Returns the outcome for each refreshed index.
    pub fn refresh(&self) -> Result<Vec<IndexOutcome>> {
        for column in Staleness::refreshable(&*self.head()?, &|generator| {
            self.database.can_compute(generator)
        }) {
            self.refresh_single_column(&column.name)?;
        }
        let head = self.snapshot()?;
        let stale =
            head.reader.indexes().iter().filter(|index| !index.stale(head.manifest()).is_empty());
        let outcomes = stale.map(|index| self.refresh_index(&index.index.definition.name));
        outcomes
            .filter(|outcome| {
                !matches!(outcome, Err(Error::NotFound { entity: Entity::Index, .. }))
            })
            .collect()
    }

    /// Drops an index, and returns the new version. A unique index takes its constraint with it.
    pub fn drop_index(&self, name: &str) -> Result<Version> {
        self.alter("drop_index", |head| {
            let key = head.manifest().schema().rules().constraint(name);
            match key.filter(|key| matches!(key.rule, StoredRule::Key(KeyKind::Index, _))) {
                Some(_) => head.without_constraint(name),
                None => Ok(vec![Action::DropIndex(name.to_owned())]),
            }
        })
    }

    /// Plans an index build on the latest version. This is the first step of
    /// [`create_index`](Self::create_index).
    ///
    /// The other steps are [`run_index_task`](Self::run_index_task) and
    /// [`commit_index`](Self::commit_index). Plans, tasks and results can be serialized, so each
    /// step can run in a different process.
    ///
    /// ```
    /// use fragmenta::arrow::array::record_batch;
    /// use fragmenta::{Database, IndexResult, IndexSpec, IndexTask};
    ///
    /// let table = Database::in_memory().create_table("t", record_batch!(("n", Int32, [1, 2]))?)?;
    /// let plan = table.plan_index("by_n", &IndexSpec::btree("n"))?;
    /// let mut results = Vec::new();
    /// for sent in plan.tasks.iter().map(IndexTask::to_bytes) {
    ///     let returned = table.run_index_task(&IndexTask::from_bytes(&sent)?)?.to_bytes();
    ///     results.push(IndexResult::from_bytes(&returned)?);
    /// }
    /// assert_eq!(table.commit_index(&plan, results)?.rows_indexed, 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn plan_index(&self, name: &str, spec: &IndexSpec) -> Result<IndexPlan> {
        let head = self.head()?;
        IndexPlan::create(self.origin(&head), &head, name, spec, self.workers().unwrap_or(1))
    }

    /// Plans an index refresh. This is the first step of
    /// [`refresh_index_with`](Self::refresh_index_with). See [`plan_index`](Self::plan_index) for
    /// the other steps.
    pub fn plan_refresh(&self, name: &str, options: &IndexOptions) -> Result<IndexPlan> {
        let head = self.head()?;
        IndexPlan::refresh(self.origin(&head), &head, name, options, self.workers().unwrap_or(1))
    }

    /// Runs the tasks of `plan` and commits their segments.
    fn build_and_commit(&self, plan: &IndexPlan) -> Result<IndexOutcome> {
        self.commit_index(plan, self.run_index_plan(plan)?)
    }
}
