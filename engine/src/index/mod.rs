//! Creating, refreshing and dropping indexes: plan, run, commit.

mod build;
mod commit;
mod merge;
mod scope;
mod segments;

use fragmenta_commit::Action;
use fragmenta_planner::Staleness;

pub use self::commit::IndexOutcome;
pub use self::merge::OptimizeOutcome;
use crate::{Entity, Error, IndexOptions, IndexPlan, IndexSpec, Result, Table, Version};

impl Table {
    /// Builds an index over every row of its partitions, and commits it.
    pub fn create_index(&self, name: &str, spec: IndexSpec) -> Result<IndexOutcome> {
        self.retrying(|table| table.build_and_commit(&table.plan_index(name, &spec)?))
    }

    /// Indexes the rows that an index does not cover, and reads nothing else. With no such row, it
    /// commits no version.
    pub fn refresh_index(&self, name: &str) -> Result<IndexOutcome> {
        self.refresh_index_with(name, &IndexOptions::new())
    }

    /// [`refresh_index`](Self::refresh_index), with options for its own segments. It inherits the others.
    /// An index that has no segment yet also takes those that hold for the whole of it, such as an analyzer.
    pub fn refresh_index_with(&self, name: &str, options: &IndexOptions) -> Result<IndexOutcome> {
        self.retrying(|table| table.build_and_commit(&table.plan_refresh(name, options)?))
    }

    /// Refreshes every computed column that this handle can compute, and then every index that has stale
    /// rows, each in commits of its own. It gives what that did to the indexes.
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

    /// Drops an index, and gives the version that this made.
    pub fn drop_index(&self, name: &str) -> Result<Version> {
        self.alter("drop_index", |_| Ok(vec![Action::DropIndex(name.to_owned())]))
    }

    /// The first step of [`create_index`](Self::create_index): pins the latest version, and splits the work.
    ///
    /// The three steps can be taken in different processes, since what passes between them serialises.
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

    /// The first step of [`refresh_index_with`](Self::refresh_index_with). See [`plan_index`](Self::plan_index).
    pub fn plan_refresh(&self, name: &str, options: &IndexOptions) -> Result<IndexPlan> {
        let head = self.head()?;
        IndexPlan::refresh(self.origin(&head), &head, name, options, self.workers().unwrap_or(1))
    }

    fn build_and_commit(&self, plan: &IndexPlan) -> Result<IndexOutcome> {
        self.commit_index(plan, self.run_index_plan(plan)?)
    }
}
