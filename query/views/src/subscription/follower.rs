//! Computes the delta of a query's rows from one snapshot to the next.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use fragmenta::{ObjectId, Result, Rows};
use fragmenta_format::{Definition, Lineage};

use crate::delta::Delta;
use crate::incremental::{Applied, Increment};
use crate::plan::Built;
use crate::planner::{LazyPlan, Planner};
use crate::snapshot::StatementSnapshot;
use crate::state::{Buffer, Codec, Index};

/// The state of a query's rules. It does not hold the query's rows.
pub(super) struct Follower {
    pub(super) schema: SchemaRef,
    pub(super) codec: Codec,
    pub(super) reads_clock: bool,
    planner: Arc<dyn Planner>,
    definition: Arc<Definition>,
    snapshot: Arc<StatementSnapshot>,
    lineage: Lineage,
    /// The identity of the rules and their indexes, unless the rows were computed without rules.
    state: Option<(ObjectId, Vec<Index>)>,
}

impl Follower {
    /// Also returns the rows at `snapshot`, if it `wants_rows`.
    pub(super) fn start(
        planner: Arc<dyn Planner>,
        definition: Arc<Definition>,
        snapshot: Arc<StatementSnapshot>,
        wants_rows: bool,
    ) -> Result<(Self, Option<Index>)> {
        let view = LazyPlan::new(&snapshot, &*planner, &definition);
        let (schema, reads_clock) = (view.plan()?.schema(), view.plan()?.reads_clock);
        let mut follower = Self {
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
            follower.state = rules.map(|rules| (rules.id, Vec::new()));
            return Ok((follower, None));
        }
        let rows = follower.build(&view)?;
        let rows = wants_rows.then(|| follower.sum([(rows, 1)])).transpose()?;
        Ok((follower, rows))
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
                let before = planner
                    .plan(&self.snapshot, &definition, false)?
                    .build(&self.snapshot, |_| None)?
                    .rows;
                let after = self.build(&view)?;
                self.sum([(before, -1), (after, 1)])?
            }
        };
        (self.snapshot, self.lineage) = (snapshot.clone(), lineage);
        Ok(Some(delta))
    }

    /// Applies the change rules, unless the state must be rebuilt.
    fn increment(&mut self, view: &LazyPlan<'_>, to: &Lineage) -> Result<Option<Index>> {
        let Some((rules, indexes)) = &mut self.state else { return Ok(None) };
        let Ok(increment) = Increment::new(view, Some(*rules), &self.lineage, to)? else {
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

    /// Computes the state from scratch, and returns the rows.
    fn build(&mut self, view: &LazyPlan<'_>) -> Result<Rows<'static>> {
        let Built { rows, indexes } = view.plan()?.build(view.snapshot, |_| None)?;
        self.state = view.rules()?.ok().map(|rules| rules.id).zip(indexes);
        Ok(rows)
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
