//! Creating, refreshing and dropping indexes: plan, run, commit.

use arrow::array::RecordBatch;
use fragmenta_commit::{Action, BuiltSegments, Committed, Transaction};
use fragmenta_coverage::RowSet;
use fragmenta_format::{Change, IndexDefinition, Manifest};
use fragmenta_indexes::{Budget, KeySource};
use fragmenta_planner::{IndexTarget, Origin, Staleness, Work};
use fragmenta_scan::SegmentKeys;
use rayon::prelude::*;

use crate::monitor::Tracker;
use crate::segments::on_threads;
use crate::settings::LEAST_MEMORY;
use crate::{
    Entity, Error, IndexOptions, IndexPlan, IndexResult, IndexSpec, IndexTask, Result, Table,
    Version, Warning,
};

/// A build is parallel inside. Tasks also run side by side, while their rows stay below this.
const CONCURRENT_ROWS: u64 = 1 << 20;

/// What creating or refreshing an index committed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexOutcome {
    /// The index's name.
    pub name: String,
    /// The version that was made or, if there was nothing to do, the latest.
    pub version: Version,
    /// The fragments in which rows became covered.
    pub fragments_indexed: u64,
    /// The rows that became covered.
    pub rows_indexed: u64,
    /// The segments that were added.
    pub segments_added: u64,
    /// What was left out.
    pub warnings: Vec<Warning>,
}

impl IndexOutcome {
    fn new(name: &str, committed: Committed) -> Self {
        let added =
            committed.edit.iter().flat_map(|edit| &edit.changes).filter_map(
                |change| match change {
                    Change::AddSegment { segment, .. } => Some(segment.coverage.rows()),
                    _ => None,
                },
            );
        let added: Vec<&RowSet> = added.collect();
        let rows: RowSet = added.iter().copied().collect();
        Self {
            name: name.to_owned(),
            version: committed.version(),
            fragments_indexed: committed.manifest.fragments().locate(&rows).len() as u64,
            rows_indexed: rows.len(),
            segments_added: added.len() as u64,
            warnings: committed.warnings,
        }
    }
}

impl Table {
    /// Builds an index over every row of its partitions, and commits it.
    pub fn create_index(&self, name: &str, spec: IndexSpec) -> Result<IndexOutcome> {
        self.retrying(|table| table.execute(&table.plan_index(name, &spec)?))
    }

    /// Indexes the rows that an index does not cover, and reads nothing else. With no such row, it
    /// commits no version.
    pub fn refresh_index(&self, name: &str) -> Result<IndexOutcome> {
        self.refresh_index_with(name, &IndexOptions::new())
    }

    /// [`refresh_index`](Self::refresh_index), with options for its own segments. It inherits the others.
    /// An index that has no segment yet also takes those that hold for the whole of it, such as an analyzer.
    pub fn refresh_index_with(&self, name: &str, options: &IndexOptions) -> Result<IndexOutcome> {
        self.retrying(|table| table.execute(&table.plan_refresh(name, options)?))
    }

    /// Refreshes every computed column that this handle can compute, and then every index that has stale
    /// rows, each in commits of its own. It gives what that did to the indexes.
    pub fn refresh(&self) -> Result<Vec<IndexOutcome>> {
        for column in
            Staleness::refreshable(&*self.head()?, &|generator| self.database.knows(generator))
        {
            self.refresh_alone(&column.name)?;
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

    /// The second step: builds a task's segments, durably. No reader sees them yet, so running a task twice is harmless.
    pub fn run_index_task(&self, task: &IndexTask) -> Result<IndexResult> {
        self.check_origin(&task.origin)?;
        let progress = self.monitor().start("indexing", Some(task.row_count()));
        self.cleaning_up(|table| {
            let allowance = self.database.memory().allowance();
            let result = on_threads(task.max_threads, || {
                table.build(task, Budget::new(allowance.bytes()), &progress)
            })?;
            self.folder().sync(result.segments.iter().map(|segment| &segment.file))?;
            Ok(result)
        })
    }

    /// The last step: commits the segments at once, for those of their rows that still need them.
    ///
    /// The rows of a task that has no result stay uncovered, and a second result for one task is
    /// ignored. A plan commits once: doing it again changes nothing, and reports the first time.
    pub fn commit_index(
        &self,
        plan: &IndexPlan,
        results: impl IntoIterator<Item = IndexResult>,
    ) -> Result<IndexOutcome> {
        self.commit_index_after(Vec::new(), plan, results)
    }

    /// [`commit_index`](Self::commit_index), with some actions that come `first` in the same commit.
    pub(crate) fn commit_index_after(
        &self,
        first: Vec<Action>,
        plan: &IndexPlan,
        results: impl IntoIterator<Item = IndexResult>,
    ) -> Result<IndexOutcome> {
        self.check_origin(&plan.origin)?;
        let mut segments = Vec::new();
        for result in results {
            if result.origin != plan.origin {
                return Err(Error::invalid("an index task's result was built for another plan"));
            }
            segments.push(BuiltSegments::new(result.segments, result.sources));
        }
        let first_row =
            |built: &BuiltSegments| built.sources.first().and_then(|(_, rows)| rows.first());
        segments.sort_by_key(first_row);
        segments.dedup_by_key(|built| first_row(built));

        let name = &plan.definition.name;
        let (operation, actions) = match plan.target {
            IndexTarget::New { replace } => (
                "create_index",
                vec![Action::CreateIndex {
                    definition: plan.definition.clone(),
                    replace,
                    segments,
                }],
            ),
            IndexTarget::Existing(index) => {
                let widen = plan.widening.clone().map(|scope| Action::WidenIndex {
                    index,
                    name: name.clone(),
                    scope,
                });
                let add = Action::AddSegments { index, name: name.clone(), segments };
                ("refresh_index", widen.into_iter().chain([add]).collect())
            }
            IndexTarget::Redefined(index) => {
                let mut definition = IndexDefinition::clone(&plan.definition);
                if let Some(more) = &plan.widening {
                    definition.scope = definition.scope.with(more);
                }
                // Adding no segment conflicts if the index is gone, so the replacement cannot bring it back.
                let exists =
                    Action::AddSegments { index, name: name.clone(), segments: Vec::new() };
                let definition = definition.into();
                (
                    "refresh_index",
                    vec![exists, Action::CreateIndex { definition, replace: true, segments }],
                )
            }
            other => return Err(Error::unsupported(format!("a plan for {other:?}"))),
        };
        let actions = first.into_iter().chain(actions).collect();
        let transaction =
            Transaction::new(plan.origin.transaction, plan.origin.version, operation, actions);
        Ok(IndexOutcome::new(name, self.commit_transaction(&transaction)?))
    }

    pub(crate) fn origin(&self, head: &Manifest) -> Origin {
        Origin::new(self.id(), head, self.new_transaction_id())
    }

    pub(crate) fn check_origin(&self, origin: &Origin) -> Result<()> {
        if origin.table == self.id() {
            Ok(())
        } else {
            Err(Error::invalid(format!("the plan is not for table '{}'", self.name())))
        }
    }

    pub(crate) fn execute(&self, plan: &IndexPlan) -> Result<IndexOutcome> {
        self.commit_index(plan, self.run_index_plan(plan)?)
    }

    pub(crate) fn run_index_plan(&self, plan: &IndexPlan) -> Result<Vec<IndexResult>> {
        let read = |bytes: &[u8]| {
            let result = IndexResult::from_bytes(bytes)?;
            self.adopt(result.segments.iter().map(|segment| &segment.file)).map(|()| result)
        };
        self.results_of(&plan.tasks, Work::Index, read, || self.build_here(plan))
    }

    /// Its files are synced together with the commit, and not one by one.
    fn build_here(&self, plan: &IndexPlan) -> Result<Vec<IndexResult>> {
        let rows = || plan.tasks.iter().map(IndexTask::row_count);
        let progress = self.monitor().start("indexing", Some(rows().sum()));
        let allowance = self.database.memory().allowance();
        let at_once = (CONCURRENT_ROWS / rows().max().unwrap_or(1))
            .min(allowance.bytes() / LEAST_MEMORY)
            .max(1) as usize;
        let wave = |tasks: &[IndexTask]| -> Result<Vec<IndexResult>> {
            let budget = Budget::new(allowance.bytes() / tasks.len() as u64);
            tasks.par_iter().map(|task| self.build(task, budget, &progress)).collect()
        };
        let threads = plan.tasks.first().and_then(|task| task.max_threads);
        let waves: Vec<Vec<IndexResult>> =
            on_threads(threads, || plan.tasks.chunks(at_once).map(wave).collect())?;
        Ok(waves.into_iter().flatten().collect())
    }

    fn build(
        &self,
        task: &IndexTask,
        budget: Budget,
        progress: &Tracker<'_>,
    ) -> Result<IndexResult> {
        progress.advance(0)?;
        let reader = self.key_reader(&task.schema, &task.definition, budget)?;
        let keys = Tracked { keys: reader.of(&task.sources), progress };
        let segments = self.write_segments(
            &self.folder().at(task.location.as_deref())?,
            task.origin.version,
            &task.definition,
            &task.rows()?,
            budget,
            |method, job| method.build(&keys, job),
        );
        Ok(task.result(segments?))
    }
}

/// Keys that report each part as it is read.
struct Tracked<'a> {
    keys: SegmentKeys<'a>,
    progress: &'a Tracker<'a>,
}

impl KeySource for Tracked<'_> {
    fn lengths(&self) -> Vec<u32> {
        self.keys.lengths()
    }

    fn read(&self, part: usize) -> Result<RecordBatch> {
        let keys = self.keys.read(part)?;
        self.progress.advance(keys.num_rows()).map(|()| keys)
    }
}
