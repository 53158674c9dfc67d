//! The delta rule for `GROUP BY` and `DISTINCT`.
//!
//! An aggregate has a state: one row for each group, with its key and its [`Part`]s. What it gives is a
//! projection of that, so the row that a change takes away is always the one that it once gave.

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

use super::keys::Keys;
use super::node::{Node, Rule, all_physical};
use super::parts::{self, Part, Touched};
use super::run::Run;
use super::weighted::{Encoded, Physical, Weighted, evaluate, out_of_step, taken, typed};
use super::{holding, named_like, state_column};

pub(super) struct Aggregate {
    /// Which state is its own.
    number: usize,
    pub(super) groups: Vec<Expr>,
    compiled: Vec<Physical>,
    parts: Vec<Part>,
}

impl Aggregate {
    /// The projection, over the node that keeps the state.
    pub(super) fn node(
        whole: &logical::Aggregate,
        inputs: Vec<Node>,
        number: usize,
        state: &SessionState,
    ) -> Result<Node> {
        let (input, groups) = (whole.input.schema(), whole.group_expr.len());
        let (kept, finished) = parts::split(&whole.aggr_expr, input);
        let named =
            kept.iter().enumerate().map(|(at, part)| part.clone().alias(parts::name(at))).collect();
        let plan =
            logical::Aggregate::try_new(whole.input.clone(), whole.group_expr.clone(), named)
                .map_err(from_datafusion)?;
        let part = |at: usize| {
            Part::new(&kept, at, plan.schema.field(groups + at).data_type(), input, state)
        };
        let own = Self {
            number,
            groups: whole
                .group_expr
                .iter()
                .map(|group| group.clone().unalias_nested().data)
                .collect(),
            compiled: all_physical(&whole.group_expr, input, state)?,
            parts: (0..kept.len()).map(part).collect::<Result<_>>()?,
        };
        let below = Node::of(LogicalPlan::Aggregate(plan), inputs, Rule::Aggregate(own));

        let values: Vec<Expr> = (0..groups).map(|at| below.column(at)).chain(finished).collect();
        let rule = Rule::Map(all_physical(&values, below.plan.schema(), state)?);
        Ok(Node::of(
            named_like(&whole.schema, values, Arc::new(below.plan.clone()))?,
            vec![below],
            rule,
        ))
    }

    pub(super) fn change(&self, run: &mut Run<'_>, node: &Node) -> Result<Weighted> {
        let input = run.change(&node.inputs[0])?.consolidated()?;
        let change = if input.is_empty() {
            Weighted::none(&node.schema)
        } else {
            self.absorb(run, node, &input)?
        };
        run.states[self.number].1 = Some(change.clone());
        Ok(change)
    }

    pub(super) fn fetch(&self, run: &Run<'_>, node: &Node, keys: &Keys) -> Result<Weighted> {
        let change = run.states[self.number].1.as_ref().ok_or_else(|| {
            Error::internal("an aggregate's rows were asked for before its change")
        })?;
        Ok(Weighted::each(self.stored(run, node, keys)?.plus(change)?.consolidated()?.gained()?, 1))
    }

    /// The groups as they were: those with `keys`, and perhaps others.
    fn stored(&self, run: &Run<'_>, node: &Node, keys: &Keys) -> Result<Weighted> {
        let keys =
            keys.onto(node.plan.schema(), |at| (at < self.groups.len()).then(|| state_column(at)));
        run.gather(
            node,
            run.states[self.number].0.find(&keys, &run.view_plan.state)?.into_iter().map(Ok),
        )
    }

    fn absorb(&self, run: &Run<'_>, node: &Node, change: &Weighted) -> Result<Weighted> {
        let (width, values) = (self.groups.len(), evaluate(&self.compiled, &change.rows)?);
        let (encoded, mut numbers, mut firsts) =
            (Encoded::keys(&values)?, HashMap::default(), Vec::new());
        let mut group_of = |row: usize| {
            *numbers.entry(encoded.get(row)).or_insert_with(|| {
                firsts.push(row as u32);
                firsts.len() - 1
            })
        };
        let groups: Vec<usize> = (0..change.weights.len()).map(&mut group_of).collect();
        let mut touched = Touched { change, groups, is_unknown: vec![false; firsts.len()] };
        let (mut places, keys) = (vec![None; firsts.len()], taken(&values, &firsts.into())?);

        let stored = self.stored(
            run,
            node,
            &Keys { exprs: (0..width).map(|at| node.column(at)).collect(), values: keys.clone() },
        )?;
        let stored_keys = Encoded::keys(&stored.rows.columns()[..width])?;
        for row in 0..stored.weights.len() {
            if numbers
                .get(stored_keys.get(row))
                .is_some_and(|group| places[*group].replace(row as u32).is_some())
            {
                return Err(out_of_step());
            }
        }
        let old = stored.picked(places.iter().flatten().map(|row| (*row as usize, -1)))?;

        let mut parts: Vec<ArrayRef> = Vec::new();
        for (part, old) in self
            .parts
            .iter()
            .zip(taken(&stored.rows.columns()[width..], &UInt32Array::from(places))?)
        {
            parts.push(part.advance(&old, &parts, &mut touched)?);
        }
        let sizes = parts[0].as_primitive::<Int64Type>().values();
        if sizes.iter().any(|size| *size < 0) {
            return Err(out_of_step());
        }
        // With no key, there is one group even of no rows.
        let new =
            Weighted::each(typed(&node.schema, &[&keys[..], &parts].concat(), sizes.len())?, 1);
        let having = |is_unknown: bool| {
            new.retain(|group| {
                (sizes[group] > 0 || width == 0) && touched.is_unknown[group] == is_unknown
            })
        };
        old.plus(&having(false)?)?
            .plus(&self.recomputed(run, node, &having(true)?)?)?
            .consolidated()
    }

    /// Some groups, from all their rows.
    fn recomputed(&self, run: &Run<'_>, node: &Node, groups: &Weighted) -> Result<Weighted> {
        if groups.is_empty() {
            return Ok(groups.clone());
        }
        let keys = Keys {
            exprs: self.groups.clone(),
            values: groups.rows.columns()[..self.groups.len()].to_vec(),
        };
        let mut rows = Spool::new(run.view_plan.database.memory());
        rows.push(run.probe(&node.inputs[0], &keys)?.rows)?;
        let rows = holding(node.inputs[0].plan.schema(), Arc::new(rows))?;
        let plan = node
            .plan
            .clone()
            .map_children(|_| Ok(Transformed::yes(rows.clone())))
            .map_err(from_datafusion)?;
        run.gather(node, run.view_plan.execute(&plan.data)?)
    }
}
