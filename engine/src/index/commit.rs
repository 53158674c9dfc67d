//! The last step of an index build or refresh: adding the new segments to the table.

use fragmenta_commit::{Action, BuiltSegments, Committed, Transaction};
use fragmenta_coverage::RowSet;
use fragmenta_format::{Change, IndexDefinition};
use fragmenta_planner::IndexTarget;

use crate::{Error, IndexPlan, IndexResult, Result, Table, Version, Warning};

/// What creating or refreshing an index committed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexOutcome {
    /// The name of the index.
    pub name: String,
    /// The version that the commit created, or the latest version if there was nothing to do.
    pub version: Version,
    /// The number of fragments that hold the newly covered rows.
    pub fragments_indexed: u64,
    /// The number of newly covered rows.
    pub rows_indexed: u64,
    /// The number of segments added.
    pub segments_added: u64,
    /// Warnings about work that the commit had to leave out.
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
    /// Commits the segments in `results` atomically. Each segment covers only those of its rows
    /// that still need indexing.
    ///
    /// The rows of a task without a result stay uncovered, and a duplicate result is ignored.
    /// Once a plan has created a version, committing it again changes nothing, and reports that version.
    pub fn commit_index(
        &self,
        plan: &IndexPlan,
        results: impl IntoIterator<Item = IndexResult>,
    ) -> Result<IndexOutcome> {
        self.commit_index_after(Vec::new(), plan, results)
    }

    /// Like [`commit_index`](Self::commit_index), but runs the actions `first` at the start of the
    /// same commit.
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
        // Tasks have disjoint rows, so two results with the same first row come from one task.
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
                // This empty action conflicts if the index was dropped concurrently, so the
                // replacement cannot bring it back.
                let exists =
                    Action::AddSegments { index, name: name.clone(), segments: Vec::new() };
                let definition = definition.into();
                (
                    "refresh_index",
                    vec![exists, Action::CreateIndex { definition, replace: true, segments }],
                )
            }
            _ => return Err(Error::unsupported("this kind of index plan")),
        };
        let actions = first.into_iter().chain(actions).collect();
        let transaction =
            Transaction::new(plan.origin.transaction, plan.origin.version, operation, actions);
        Ok(IndexOutcome::new(name, self.commit_transaction(&transaction)?))
    }
}
