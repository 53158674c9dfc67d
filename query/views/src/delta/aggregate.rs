//! The change rule for `GROUP BY` and `DISTINCT`.
//!
//! An aggregate is split into two nodes. The lower node outputs the aggregate's state: one row per
//! group, with the group key and its [`Accumulator`]s. The upper node is an ordinary projection
//! that computes the query's results from those, such as an average from a sum and a count.
//!
//! The delta of the state has, for each group that changed, its old row with the weight −1 and its
//! new row with the weight +1. The old row is read from the stored state, so it is exactly the row
//! that was output before.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, UInt32Array};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{self as logical, Expr, LogicalPlan};
use foldhash::HashMap;
use fragmenta::{Error, Result};
use fragmenta_memory::Spool;
use fragmenta_provider::from_datafusion;

use super::accumulators::{self, Accumulator, TouchedGroups};
use super::evaluation::Evaluation;
use super::keys::Keys;
use super::node::{Node, Rule, all_physical};
use super::weighted::{
    Encoded, Physical, WeightedRows, batch_of, evaluate, inconsistent_delta, take_rows,
};
use super::{named_like, scan_of, state_column};

pub(super) struct Aggregate {
    /// The index of this aggregate's state in [`Evaluation::states`].
    number: usize,
    /// The group key expressions. `compiled` holds their executable form.
    pub(super) groups: Vec<Expr>,
    compiled: Vec<Physical>,
    accumulators: Vec<Accumulator>,
}

impl Aggregate {
    /// Builds the two nodes for an aggregate, and returns the upper one.
    pub(super) fn node(
        original: &logical::Aggregate,
        inputs: Vec<Node>,
        number: usize,
        session: &SessionState,
    ) -> Result<Node> {
        let input = original.input.schema();
        let groups = original.group_expr.len();
        let (accumulated, results) = accumulators::split(&original.aggr_expr, input);
        let named = accumulated
            .iter()
            .enumerate()
            .map(|(index, accumulator)| accumulator.clone().alias(accumulators::name(index)))
            .collect();
        let plan =
            logical::Aggregate::try_new(original.input.clone(), original.group_expr.clone(), named)
                .map_err(from_datafusion)?;
        let accumulator = |index: usize| {
            Accumulator::new(
                &accumulated,
                index,
                plan.schema.field(groups + index).data_type(),
                input,
                session,
            )
        };
        let aggregate = Self {
            number,
            groups: original
                .group_expr
                .iter()
                .map(|group| group.clone().unalias_nested().data)
                .collect(),
            compiled: all_physical(&original.group_expr, input, session)?,
            accumulators: (0..accumulated.len()).map(accumulator).collect::<Result<_>>()?,
        };
        let state_node = Node::of(LogicalPlan::Aggregate(plan), inputs, Rule::Aggregate(aggregate));

        let values: Vec<Expr> =
            (0..groups).map(|index| state_node.column(index)).chain(results).collect();
        let rule = Rule::Map(all_physical(&values, state_node.plan.schema(), session)?);
        Ok(Node::of(
            named_like(&original.schema, values, Arc::new(state_node.plan.clone()))?,
            vec![state_node],
            rule,
        ))
    }

    /// Returns the delta of the state, and records it for later probes and for the caller to store.
    pub(super) fn delta(
        &self,
        evaluation: &mut Evaluation<'_>,
        node: &Node,
    ) -> Result<WeightedRows> {
        let input = evaluation.delta(&node.inputs[0])?.consolidated()?;
        let delta = if input.is_empty() {
            WeightedRows::empty(&node.schema)
        } else {
            self.update_groups(evaluation, node, &input)?
        };
        evaluation.states[self.number].1 = Some(delta.clone());
        Ok(delta)
    }

    /// Returns the current groups that have one of `keys`, and possibly others: the stored groups
    /// plus the state's delta.
    pub(super) fn probe_superset(
        &self,
        evaluation: &Evaluation<'_>,
        node: &Node,
        keys: &Keys,
    ) -> Result<WeightedRows> {
        let delta = evaluation.states[self.number].1.as_ref().ok_or_else(|| {
            Error::internal("an aggregate was probed before its delta was computed")
        })?;
        Ok(WeightedRows::uniform(
            self.stored(evaluation, node, keys)?.plus(delta)?.consolidated()?.inserted_rows()?,
            1,
        ))
    }

    /// Returns the groups of the old state that have one of `keys`, and possibly others.
    fn stored(
        &self,
        evaluation: &Evaluation<'_>,
        node: &Node,
        keys: &Keys,
    ) -> Result<WeightedRows> {
        let keys = keys.rewrite_for_input(node.plan.schema(), |index| {
            (index < self.groups.len()).then(|| state_column(index))
        });
        evaluation.gather(
            node,
            evaluation.states[self.number]
                .0
                .find(&keys, &evaluation.view_plan.session)?
                .into_iter()
                .map(Ok),
        )
    }

    /// Applies the input's `delta` to the groups that it touches, and returns the state's delta.
    fn update_groups(
        &self,
        evaluation: &Evaluation<'_>,
        node: &Node,
        delta: &WeightedRows,
    ) -> Result<WeightedRows> {
        // Number the distinct group keys in the delta.
        let key_columns = self.groups.len();
        let values = evaluate(&self.compiled, &delta.rows)?;
        let encoded = Encoded::keys(&values)?;
        let mut group_numbers = HashMap::default();
        let mut first_rows = Vec::new();
        let mut group_of = |row: usize| {
            *group_numbers.entry(encoded.get(row)).or_insert_with(|| {
                first_rows.push(row as u32);
                first_rows.len() - 1
            })
        };
        let groups: Vec<usize> = (0..delta.weights.len()).map(&mut group_of).collect();
        let mut touched =
            TouchedGroups { delta, groups, must_recompute: vec![false; first_rows.len()] };

        // Find each touched group's row in the old state. A new group has none.
        let mut stored_rows = vec![None; first_rows.len()];
        let keys = take_rows(&values, &first_rows.into())?;

        let stored = self.stored(
            evaluation,
            node,
            &Keys {
                exprs: (0..key_columns).map(|index| node.column(index)).collect(),
                values: keys.clone(),
            },
        )?;
        let stored_keys = Encoded::keys(&stored.rows.columns()[..key_columns])?;
        for row in 0..stored.weights.len() {
            if group_numbers
                .get(stored_keys.get(row))
                .is_some_and(|group| stored_rows[*group].replace(row as u32).is_some())
            {
                return Err(inconsistent_delta());
            }
        }
        let old = stored.select(stored_rows.iter().flatten().map(|row| (*row as usize, -1)))?;

        // Compute the new value of each accumulator.
        let mut accumulators: Vec<ArrayRef> = Vec::new();
        for (accumulator, old) in self
            .accumulators
            .iter()
            .zip(take_rows(&stored.rows.columns()[key_columns..], &UInt32Array::from(stored_rows))?)
        {
            accumulators.push(accumulator.advance(&old, &accumulators, &mut touched)?);
        }
        let sizes = accumulators[0].as_primitive::<Int64Type>().values();
        if sizes.iter().any(|size| *size < 0) {
            return Err(inconsistent_delta());
        }
        // An empty group disappears, except that an aggregate without `GROUP BY` always has one
        // row.
        let new = WeightedRows::uniform(
            batch_of(&node.schema, &[&keys[..], &accumulators].concat(), sizes.len())?,
            1,
        );
        let new_groups = |must_recompute: bool| {
            new.retain(|group| {
                (sizes[group] > 0 || key_columns == 0)
                    && touched.must_recompute[group] == must_recompute
            })
        };
        old.plus(&new_groups(false)?)?
            .plus(&self.recompute_groups(evaluation, node, &new_groups(true)?)?)?
            .consolidated()
    }

    /// Recomputes `groups` by probing the input for all their rows and aggregating those again.
    fn recompute_groups(
        &self,
        evaluation: &Evaluation<'_>,
        node: &Node,
        groups: &WeightedRows,
    ) -> Result<WeightedRows> {
        if groups.is_empty() {
            return Ok(groups.clone());
        }
        let keys = Keys {
            exprs: self.groups.clone(),
            values: groups.rows.columns()[..self.groups.len()].to_vec(),
        };
        let mut rows = Spool::new(evaluation.view_plan.database.memory());
        rows.push(evaluation.probe(&node.inputs[0], &keys)?.rows)?;
        let rows = scan_of(node.inputs[0].plan.schema(), Arc::new(rows))?;
        let plan = node
            .plan
            .clone()
            .map_children(|_| Ok(Transformed::yes(rows.clone())))
            .map_err(from_datafusion)?;
        evaluation.gather(node, evaluation.view_plan.execute(&plan.data)?)
    }
}
