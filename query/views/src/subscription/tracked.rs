//! Computes the delta of a query's rows from one snapshot to the next.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use fragmenta::{Result, Rows};
use fragmenta_format::{Definition, Lineage};

use crate::cache::RuleState;
use crate::delta::Delta;
use crate::incremental::{Applied, Increment};
use crate::planner::{LazyPlan, Planner};
use crate::rules::UnsavedResults;
use crate::snapshot::StatementSnapshot;
use crate::state::{Buffer, Codec, Index};

/// A query with the state of its rules at one snapshot. It does not hold the query's rows.
pub(super) struct TrackedQuery {
    pub(super) schema: SchemaRef,
    pub(super) codec: Codec,
    pub(super) reads_clock: bool,
    planner: Arc<dyn Planner>,
    definition: Arc<Definition>,
    snapshot: Arc<StatementSnapshot>,
    lineage: Lineage,
    /// `None` if the rows were computed without rules.
    state: Option<RuleState>,
}

impl TrackedQuery {
    /// Builds the state at `snapshot`. With `wants_rows`, also returns the query's rows there.
    pub(super) fn start(
        planner: Arc<dyn Planner>,
        definition: Arc<Definition>,
        snapshot: Arc<StatementSnapshot>,
        wants_rows: bool,
    ) -> Result<(Self, Option<Index>)> {
        let view = LazyPlan::new(&snapshot, &*planner, &definition);
        let (schema, reads_clock) = (view.plan()?.schema(), view.plan()?.reads_clock);
        let mut query = Self {
            codec: Codec::new(schema.fields(), &[])?,
            schema,
            reads_clock,
            planner: planner.clone(),
            definition: definition.clone(),
            lineage: snapshot.lineage(&definition)?,
            snapshot: snapshot.clone(),
            state: None,
        };
        let rules = view.rules()?.ok();
        if !wants_rows && rules.as_ref().is_none_or(|rules| rules.labels().next().is_none()) {
            query.state = rules.map(|dataflow| RuleState { dataflow, indexes: Vec::new() });
            return Ok((query, None));
        }
        let (rows, state) = view.build(None)?;
        query.state = state;
        let rows = wants_rows.then(|| query.sum([(rows, 1)])).transpose()?;
        Ok((query, rows))
    }

    /// Moves to `snapshot`, and returns the delta. Returns `None` if nothing that the query reads has changed.
    pub(super) fn advance(&mut self, snapshot: Arc<StatementSnapshot>) -> Result<Option<Index>> {
        let lineage = snapshot.lineage(&self.definition)?;
        if lineage == self.lineage && !self.reads_clock {
            return Ok(None);
        }
        let (planner, definition) = (self.planner.clone(), self.definition.clone());
        let view = LazyPlan::new(&snapshot, &*planner, &definition);
        let delta = match self.increment(&view, &lineage)? {
            Some(delta) => delta,
            None => {
                // Both sides take the results of functions from the state, so that a deleted row is the row that was sent.
                let (after, state) = view.build(self.state.as_ref())?;
                let earlier = |label: &str| self.state.as_ref()?.index(label);
                let before = planner
                    .plan(&self.snapshot, &definition, false)?
                    .build(&self.snapshot, &UnsavedResults::default(), earlier)?
                    .rows;
                self.state = state;
                self.sum([(before, -1), (after, 1)])?
            }
        };
        (self.snapshot, self.lineage) = (snapshot.clone(), lineage);
        Ok(Some(delta))
    }

    /// Applies the change rules, unless the state must be rebuilt.
    fn increment(&mut self, view: &LazyPlan<'_>, to: &Lineage) -> Result<Option<Index>> {
        let Some(RuleState { dataflow, indexes }) = &mut self.state else { return Ok(None) };
        let Ok(increment) = Increment::new(view, Some(dataflow.id), &self.lineage, to)? else {
            return Ok(None);
        };
        let Ok(Applied { rows, indexes: changed }) =
            increment.apply(indexes, self.snapshot.now(), &self.codec)?
        else {
            return Ok(None);
        };
        *indexes = changed
            .iter()
            .map(|index| index.merged(&view.snapshot.database))
            .collect::<Result<_>>()?;
        Ok(Some(rows))
    }

    /// Adds up some sets of rows, each with a weight.
    fn sum(&self, parts: impl IntoIterator<Item = (Rows<'static>, i64)>) -> Result<Index> {
        let sum = Buffer::new(&self.snapshot.database);
        for (rows, weight) in parts {
            for batch in rows {
                sum.push(self.codec.encode_delta(Delta::uniform(
                    &batch?,
                    self.schema.fields(),
                    weight,
                )?)?)?;
            }
        }
        Ok(Index::default().then(sum.finish()?))
    }
}
