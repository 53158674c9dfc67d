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
use crate::state::{Buffer, Codec, Index, Weighted};

/// A query with the state of its rules at one snapshot.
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
    /// The rows of a query without rules. Running such a query again might not give the rows that were sent.
    rows: Option<Index>,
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
            rows: None,
        };
        if let Ok(dataflow) = view.rules()?
            && !wants_rows
            && dataflow.labels().next().is_none()
        {
            query.state = Some(RuleState { dataflow, indexes: Vec::new() });
            return Ok((query, None));
        }
        let (rows, state) = view.build(None)?;
        let rows = (wants_rows || state.is_none()).then(|| query.sorted(rows)).transpose()?;
        query.rows = rows.as_ref().filter(|_| state.is_none()).map(|rows| rows.with_delta(None));
        query.state = state;
        Ok((query, rows.filter(|_| wants_rows)))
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
            None => self.rebuild(&view)?,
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

    /// Computes the query from scratch, and returns how its rows differ from the earlier ones.
    fn rebuild(&mut self, view: &LazyPlan<'_>) -> Result<Index> {
        // Both builds take the results of functions from the state, so that a deleted row is the row that was sent.
        let (after, state) = view.build(self.state.as_ref())?;
        let after = self.sorted(after)?;
        let before = match &self.rows {
            Some(rows) => rows.with_delta(None),
            None => {
                let plan = self.planner.plan(&self.snapshot, &self.definition, false)?;
                let earlier = |label: &str| self.state.as_ref()?.index(label);
                self.sorted(plan.build(&self.snapshot, &UnsavedResults::default(), earlier)?.rows)?
            }
        };
        let database = &self.snapshot.database;
        let difference = Buffer::new(database);
        for (rows, sign) in [(&before, -1), (&after, 1)] {
            for batch in rows.after().all(database)? {
                let mut signed = Weighted::default();
                batch?.iter().for_each(|(entry, weight)| signed.push(entry, sign * weight));
                difference.push(signed)?;
            }
        }
        let difference = Index::default().then(difference.finish()?);
        (self.rows, self.state) = (state.is_none().then_some(after), state);
        Ok(difference)
    }

    fn sorted(&self, rows: Rows<'static>) -> Result<Index> {
        let sorted = Buffer::new(&self.snapshot.database);
        for batch in rows {
            let delta = Delta::uniform(&batch?, self.schema.fields(), 1)?;
            sorted.push(self.codec.encode_delta(delta)?)?;
        }
        Ok(Index::default().then(sorted.finish()?))
    }
}
