//! Orders a tree of inner joins greedily: the two inputs whose join is expected to be smallest are joined first.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::{Column, JoinConstraint, JoinType, NullEquality, Result, internal_err};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Join, LogicalPlan};

use super::estimate::Estimate;

/// More inputs than this keep their order. The time to order them is cubic in their number.
const MAX_INPUTS: usize = 32;

/// A set of inputs, with a bit for each.
type Inputs = u32;

/// Adjacent inner joins, taken apart into their inputs and their conditions.
#[derive(Default)]
pub(super) struct InnerJoins<'a> {
    inputs: Vec<&'a LogicalPlan>,
    equalities: Vec<&'a (Expr, Expr)>,
    filters: Vec<&'a Expr>,
}

/// Some inputs that have been joined.
struct Joined {
    inputs: Inputs,
    plan: LogicalPlan,
    estimate: Estimate,
}

/// An equality, with the inputs that each of its sides reads.
type Equality<'a> = [(&'a Expr, Inputs); 2];

/// Returns `plan` as an inner join that may be moved, looking through a projection that only drops columns.
fn movable_join(plan: &LogicalPlan) -> Option<&Join> {
    match plan {
        LogicalPlan::Join(join) => {
            let is_plain = join.join_type == JoinType::Inner
                && join.null_equality == NullEquality::NullEqualsNothing;
            (is_plain && !plan.expressions().iter().any(Expr::is_volatile)).then_some(join)
        }
        LogicalPlan::Projection(list)
            if list.expr.iter().all(|expr| matches!(expr, Expr::Column(_))) =>
        {
            movable_join(&list.input)
        }
        _ => None,
    }
}

impl<'a> InnerJoins<'a> {
    /// Returns `None` unless `plan` is an inner join whose inputs can be put in any order.
    pub(super) fn starting_at(plan: &'a LogicalPlan) -> Option<Self> {
        movable_join(plan)?;
        let mut joins = Self::default();
        joins.add(plan);
        // Columns that a projection used to drop will now meet, so their names must differ.
        let columns =
            Vec::from_iter(joins.inputs.iter().flat_map(|input| input.schema().columns()));
        let bare: HashSet<&String> = columns
            .iter()
            .filter(|column| column.relation.is_none())
            .map(|column| &column.name)
            .collect();
        let is_unambiguous = HashSet::<&Column>::from_iter(&columns).len() == columns.len()
            && columns
                .iter()
                .all(|column| column.relation.is_none() || !bare.contains(&column.name));
        (is_unambiguous && joins.inputs.len() <= MAX_INPUTS).then_some(joins)
    }

    fn add(&mut self, plan: &'a LogicalPlan) {
        let Some(join) = movable_join(plan) else { return self.inputs.push(plan) };
        self.add(&join.left);
        self.add(&join.right);
        self.equalities.extend(&join.on);
        self.filters.extend(join.filter.iter().flat_map(split_conjunction));
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = &'a LogicalPlan> {
        self.inputs.iter().copied()
    }

    fn read_by(&self, expr: &Expr) -> Inputs {
        let columns = expr.column_refs();
        let is_read =
            |input: &LogicalPlan| columns.iter().any(|column| input.schema().has_column(column));
        self.inputs().enumerate().map(|(index, input)| Inputs::from(is_read(input)) << index).sum()
    }

    /// Joins `inputs`, which stand for [`inputs`](Self::inputs). Raises `largest_build` to the rows of each hash table.
    pub(super) fn ordered(
        &self,
        inputs: Vec<(LogicalPlan, Estimate)>,
        largest_build: &mut f64,
    ) -> Result<(LogicalPlan, Estimate)> {
        let single = |(index, (plan, estimate)): (usize, _)| Joined {
            inputs: Inputs::from(true) << index,
            plan,
            estimate,
        };
        let mut parts: Vec<Joined> = inputs.into_iter().enumerate().map(single).collect();
        let sides =
            |(left, right): &'a (Expr, Expr)| [left, right].map(|side| (side, self.read_by(side)));
        let mut equalities: Vec<Equality<'_>> =
            self.equalities.iter().copied().map(sides).collect();
        let mut filters =
            Vec::from_iter(self.filters.iter().map(|filter| (*filter, self.read_by(filter))));
        while let Some((first, second)) = best_pair(&parts, &equalities) {
            let (second, first) = (parts.remove(second), parts.remove(first));
            let (left, right) = if second.estimate.rows < first.estimate.rows {
                (second, first)
            } else {
                (first, second)
            };
            let inputs = left.inputs | right.inputs;
            let (mut on, mut rest) = (Vec::new(), Vec::new());
            for equality in
                equalities.extract_if(.., |[left, right]| (left.1 | right.1) & !inputs == 0)
            {
                match key_between(&equality, &left, &right) {
                    Some(key) => on.push(key),
                    None => rest.push(equality[0].0.clone().eq(equality[1].0.clone())),
                }
            }
            rest.extend(
                filters
                    .extract_if(.., |filter| filter.1 & !inputs == 0)
                    .map(|filter| filter.0.clone()),
            );
            *largest_build = largest_build.max(left.estimate.rows);
            let estimate = Estimate::of_join(
                &left.estimate,
                &right.estimate,
                &on,
                JoinType::Inner,
                !rest.is_empty(),
            );
            let join = Join::try_new(
                Arc::new(left.plan),
                Arc::new(right.plan),
                on,
                conjunction(rest),
                JoinType::Inner,
                JoinConstraint::On,
                NullEquality::NullEqualsNothing,
                false,
            )?;
            parts.push(Joined { inputs, plan: LogicalPlan::Join(join), estimate });
        }
        match parts.pop() {
            Some(all) if equalities.is_empty() && filters.is_empty() => {
                Ok((all.plan, all.estimate))
            }
            _ => internal_err!("a join lost a condition"),
        }
    }
}

/// Returns `equality` as a key of the join of `left` and `right`, if each of its sides reads one of them.
fn key_between([one, other]: &Equality<'_>, left: &Joined, right: &Joined) -> Option<(Expr, Expr)> {
    let reads = |side: &(&Expr, Inputs), part: &Joined| side.1 != 0 && side.1 & !part.inputs == 0;
    let mut orders = [(one, other), (other, one)].into_iter();
    let (first, second) =
        orders.find(|(first, second)| reads(first, left) && reads(second, right))?;
    Some((first.0.clone(), second.0.clone()))
}

/// Returns the positions, in ascending order, of the two parts to join next. A join without a key comes last.
fn best_pair(parts: &[Joined], equalities: &[Equality<'_>]) -> Option<(usize, usize)> {
    let cost = |(first, second): (usize, usize)| {
        let (left, right) = (&parts[first], &parts[second]);
        let on = Vec::from_iter(
            equalities.iter().filter_map(|equality| key_between(equality, left, right)),
        );
        (on.is_empty(), Estimate::matches(&left.estimate, &right.estimate, &on), (first, second))
    };
    let pairs = (0..parts.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
    let best =
        pairs.map(cost).min_by(|one, other| one.0.cmp(&other.0).then(one.1.total_cmp(&other.1)));
    best.map(|(_, _, pair)| pair)
}
