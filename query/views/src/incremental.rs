//! The steps of an incremental refresh that materialized views and arrangements share.

use std::sync::Arc;

use fragmenta::{Error, ObjectId, Result, Timestamp};
use fragmenta_format::Lineage;

use crate::delta::Delta;
use crate::errors::is_query_error;
use crate::planner::LazyPlan;
use crate::rules::{Changes, Dataflow, Input, Refresh};
use crate::state::{Buffer, Codec, Index};

/// Why a view must be rebuilt, as a clause that follows "because". It never holds a value from a table, since a view's
/// history keeps it.
pub(crate) type Obstacle = String;

/// A refresh that can be incremental.
pub(crate) struct Increment<'a> {
    view: &'a LazyPlan<'a>,
    pub(crate) dataflow: Arc<Dataflow>,
    pub(crate) changes: Changes,
}

/// The effect of an [`Increment`].
pub(crate) struct Applied {
    /// The delta of the view's rows.
    pub(crate) rows: Index,
    /// The rules' indexes, each with its delta.
    pub(crate) indexes: Vec<Index>,
}

impl<'a> Increment<'a> {
    /// Finds the changes between the lineages `from` and `to`, without reading rows. `kept_rules` is the id of the rules
    /// that wrote the state at `from`.
    pub(crate) fn new(
        view: &'a LazyPlan<'a>,
        kept_rules: Option<ObjectId>,
        from: &Lineage,
        to: &Lineage,
    ) -> Result<Result<Self, Obstacle>> {
        let dataflow = match view.rules()? {
            Ok(dataflow) => dataflow,
            Err(reason) => return Ok(Err(reason.to_owned())),
        };
        let obstacle = match kept_rules {
            _ if !from.keys().eq(to.keys()) => {
                "the query's views, tags or SQL semantics have changed"
            }
            None => "its last refresh kept no state",
            Some(kept) if kept != dataflow.id => {
                "its change rules are not those of its last refresh"
            }
            Some(_) => {
                let found = Changes::new(&dataflow, &**view.snapshot, from).and_then(|changes| {
                    Ok((view.snapshot.has_stricter_nulls_than(from)?, changes))
                });
                match found {
                    Ok((true, _)) => "a column has become NOT NULL",
                    Ok((_, changes)) if changes.exceed_a_rebuild() => {
                        "so many rows have changed that a rebuild is faster"
                    }
                    Ok((_, changes)) => return Ok(Ok(Self { view, dataflow, changes })),
                    Err(error) if is_query_error(&error) => "a source's history was vacuumed",
                    Err(error) => return Err(error),
                }
            }
        };
        Ok(Err(obstacle.to_owned()))
    }

    /// Runs the rules on `indexes`, which are as of the time `then`. `codec` encodes the view's rows.
    pub(crate) fn apply(
        &self,
        indexes: &[Index],
        then: Timestamp,
        codec: &Codec,
    ) -> Result<Result<Applied, Obstacle>> {
        let snapshot = self.view.snapshot;
        let rows = Buffer::new(&snapshot.database);
        let input = Input::Changes { changes: &self.changes, then };
        let unsaved = &self.view.cache_entry().unsaved;
        let refresh =
            Refresh { dataflow: &self.dataflow, target: &**snapshot, input, indexes, unsaved };
        let applied = refresh.run(&|delta: Delta| rows.push(codec.encode_delta(delta)?));
        or_obstacle(applied.and_then(|indexes| {
            Ok(Applied { rows: Index::default().then(rows.finish()?), indexes })
        }))
    }
}

/// Turns an error that the data or the query can cause into a reason to rebuild. Every other error is returned, so
/// that a rebuild never hides a bug, damage or failed I/O.
pub(crate) fn or_obstacle<T>(step: Result<T>) -> Result<Result<T, Obstacle>> {
    let error = match step {
        Err(error) if is_query_error(&error) => error,
        step => return step.map(Ok),
    };
    tracing::debug!(%error, "a view's incremental step was given up");
    Ok(Err(match error {
        Error::MemoryLimit { .. } => "a part of the change did not fit the memory limit".to_owned(),
        _ => "the change rules failed on a changed row".to_owned(),
    }))
}
