//! Expresses every kind of join by inner joins, `DISTINCT` and subtraction.

use datafusion::common::{NullEquality, ScalarValue};
use datafusion::logical_expr::utils::{disjunction, split_conjunction};
use datafusion::logical_expr::{
    self as logical, Expr, JoinType, LogicalPlan, Operator, binary_expr, lit,
};
use fragmenta::Result;
use fragmenta_provider::from_datafusion;

use super::select::{Input, Select};
use super::slots::{as_slot, null, reference, slots_in};
use super::{Compiler, no_rule};
use crate::rules::{NodeId, Rule};

/// The two inputs of a join, and its condition over their slots.
#[derive(Clone)]
struct Sides {
    left: Select,
    right: Select,
    /// Pairs of a left and a right expression that must be equal by this operator.
    keys: Vec<(Expr, Operator, Expr)>,
    filter: Vec<Expr>,
}

impl Sides {
    fn swapped(self) -> Self {
        let keys =
            self.keys.into_iter().map(|(left, operator, right)| (right, operator, left)).collect();
        Self { left: self.right, right: self.left, keys, filter: self.filter }
    }

    fn inner(self) -> Select {
        let keys =
            self.keys.into_iter().map(|(left, operator, right)| binary_expr(left, operator, right));
        self.left.times(self.right).and(keys).and(self.filter)
    }

    /// Replaces the left side, which must be a single input, with `node`, which must have the same columns.
    fn with_left(&self, node: NodeId) -> Self {
        let mut sides = self.clone();
        sides.left.inputs[0].node = node;
        sides
    }
}

impl Compiler<'_> {
    pub(super) fn join(&mut self, join: &logical::Join) -> Result<Select> {
        use JoinType::*;
        let sides = self.sides(join)?;
        let sides = if matches!(join.join_type, RightSemi | RightAnti | RightMark) {
            sides.swapped()
        } else {
            sides
        };
        let node = match join.join_type {
            Inner => return Ok(sides.inner()),
            LeftSemi | RightSemi => return self.semi(sides),
            Left | Right | Full => self.outer(sides, join.join_type)?,
            LeftAnti | RightAnti => {
                let unmatched = self.anti(&sides)?;
                let unmatched = self.surely_unmatched(&sides, unmatched, join)?;
                self.padded(&[], &sides.left, unmatched, &[])?
            }
            LeftMark | RightMark => {
                let (matched, unmatched) = (self.matched(&sides)?, self.anti(&sides)?);
                let surely_unmatched = self.surely_unmatched(&sides, unmatched, join)?;
                let mut parts = vec![(matched, Some(true)), (surely_unmatched, Some(false))];
                if join.null_aware {
                    parts.push((self.subtract(unmatched, surely_unmatched)?, None));
                }
                let marked = parts.into_iter().map(|(rows, mark)| {
                    self.padded(&[], &sides.left, rows, &[lit(ScalarValue::Boolean(mark))])
                });
                let marked = marked.collect::<Result<_>>()?;
                self.add_over(Rule::Union, marked)?
            }
        };
        Ok(self.select(node))
    }

    /// Lowers both inputs of `join`, and binds its condition. A side whose rows are used twice becomes a single input.
    fn sides(&mut self, join: &logical::Join) -> Result<Sides> {
        use JoinType::*;
        let is_shared = match join.join_type {
            Inner => [false, false],
            LeftSemi => [join.filter.is_some(), false],
            RightSemi => [false, join.filter.is_some()],
            _ => [true, true],
        };
        let (left, left_keys) = self.side(
            &join.left,
            Vec::from_iter(join.on.iter().map(|(key, _)| key)),
            is_shared[0],
        )?;
        let (right, right_keys) = self.side(
            &join.right,
            Vec::from_iter(join.on.iter().map(|(_, key)| key)),
            is_shared[1],
        )?;
        let operator = match join.null_equality {
            NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
            NullEquality::NullEqualsNothing => Operator::Eq,
        };
        let keys = left_keys
            .into_iter()
            .zip(right_keys)
            .map(|(left, right)| (left, operator, right))
            .collect();
        let mut sides = Sides { left, right, keys, filter: Vec::new() };
        if let Some(filter) = &join.filter {
            let schema = join.left.schema().join(join.right.schema()).map_err(from_datafusion)?;
            let mut pairs = sides.left.clone().times(sides.right.clone());
            let inputs = pairs.inputs.len();
            sides.filter = self.bind_all(&mut pairs, split_conjunction(filter), &schema)?;
            // The filter's scalar subqueries become inputs of the side whose unmatched rows are dropped. In a full join,
            // that is the right side at first.
            let other = if matches!(join.join_type, Right | RightSemi | RightAnti | RightMark) {
                &mut sides.left
            } else {
                &mut sides.right
            };
            other.inputs.extend(pairs.inputs.drain(inputs..));
        }
        Ok(sides)
    }

    /// Returns the rows of `plan` and its `keys`, each of which is over a single input.
    fn side(
        &mut self,
        plan: &LogicalPlan,
        keys: Vec<&Expr>,
        is_shared: bool,
    ) -> Result<(Select, Vec<Expr>)> {
        let mut rows = self.lower(plan, false)?;
        let keys = self.bind_all(&mut rows, keys, plan.schema())?;
        if !is_shared && keys.iter().all(|key| rows.input_of(key).is_some()) {
            return Ok((rows, keys));
        }
        let exprs = [rows.columns.clone(), keys].concat();
        let (shared, mut columns) = self.share(rows, &exprs)?;
        let keys = columns.split_off(plan.schema().fields().len());
        Ok((shared.with_columns(columns), keys))
    }

    /// Returns the left rows that have a match.
    fn semi(&mut self, sides: Sides) -> Result<Select> {
        let left = sides.left.clone();
        if sides.filter.is_empty() {
            let keys = sides.keys.iter().map(|(_, _, key)| self.slots.comparable(key.clone()));
            let keys = self.close_with(sides.right, &keys.collect::<Result<Vec<Expr>>>()?)?;
            let keys = self.distinct(keys)?;
            let right = self.select(keys);
            let keys = sides
                .keys
                .into_iter()
                .zip(right.columns.clone())
                .map(|((left, operator, _), right)| (left, operator, right));
            return Ok(Sides {
                left: left.clone(),
                right,
                keys: keys.collect(),
                filter: Vec::new(),
            }
            .inner()
            .with_columns(left.columns));
        }
        // Whether a left row has a match depends only on the columns that the condition reads. So find the distinct
        // values of those columns that have a match, and join the left rows with them.
        let mut read = slots_in(sides.keys.iter().map(|(key, _, _)| key).chain(&sides.filter));
        read.retain(|slot| left.input_of(&reference(*slot)).is_some());
        let pairs =
            self.close_with(sides.inner(), &Vec::from_iter(read.iter().copied().map(reference)))?;
        let matching = self.distinct(pairs)?;
        let matching = self.select(matching);
        let mut rows = left.clone().times(matching.clone()).with_columns(left.columns);
        rows.identical.extend(read.into_iter().zip(matching.columns.iter().filter_map(as_slot)));
        Ok(rows)
    }

    /// Returns the left rows that have a match, with every column of the left side's single input.
    fn matched(&mut self, sides: &Sides) -> Result<NodeId> {
        let whole = sides.left.inputs[0].clone().into_select().columns;
        let matched = self.semi(sides.clone())?;
        self.close_with(matched, &whole)
    }

    /// Returns the left rows that have no match, with every column of the left side's single input.
    fn anti(&mut self, sides: &Sides) -> Result<NodeId> {
        let matched = self.matched(sides)?;
        self.subtract(sides.left.inputs[0].node, matched)
    }

    /// For `NOT IN`, returns those of the `unmatched` left rows whose comparison with every right row is false, and not
    /// unknown. For any other join, it returns all of them.
    fn surely_unmatched(
        &mut self,
        sides: &Sides,
        unmatched: NodeId,
        join: &logical::Join,
    ) -> Result<NodeId> {
        if !join.null_aware {
            return Ok(unmatched);
        }
        let Some((values, scope)) = sides.keys.split_at_checked(join.null_aware_value_keys.max(1))
        else {
            return Err(no_rule("this form of NOT IN"));
        };
        let mut unknown = Sides { keys: scope.to_vec(), ..sides.with_left(unmatched) };
        // A single value is unknown whenever either side is NULL. Tuples must also agree in their other values.
        let may_be_equal = |(left, _, right): &(Expr, Operator, Expr)| {
            left.clone().eq(right.clone()).is_not_false()
        };
        unknown.filter.extend(values.iter().filter(|_| values.len() > 1).map(may_be_equal));

        let right = unknown
            .right
            .clone()
            .and(disjunction(values.iter().map(|(_, _, value)| value.clone().is_null())));
        let rest = self.anti(&Sides { right, ..unknown.clone() })?;
        let left = unknown.with_left(rest).left;
        let whole = left.inputs[0].clone().into_select().columns;
        let with_null = self.close_with(
            left.and(disjunction(values.iter().map(|(value, _, _)| value.clone().is_null()))),
            &whole,
        )?;
        let with_null = self.matched(&unknown.with_left(with_null))?;
        self.subtract(rest, with_null)
    }

    fn outer(&mut self, sides: Sides, join_type: JoinType) -> Result<NodeId> {
        let nulls = |rows: &Select| {
            rows.columns
                .iter()
                .map(|column| null(&self.slots.field_of(column)?))
                .collect::<Result<Vec<Expr>>>()
        };
        let (left_nulls, right_nulls) = (nulls(&sides.left)?, nulls(&sides.right)?);
        let mut parts = vec![self.close(sides.clone().inner())?];
        if join_type != JoinType::Right {
            let unmatched = self.anti(&sides)?;
            parts.push(self.padded(&[], &sides.left, unmatched, &right_nulls)?);
        }
        if join_type != JoinType::Left {
            let mut sides = sides.swapped();
            let subqueries = sides.left.inputs.split_off(1);
            sides.right.inputs.extend(subqueries);
            let unmatched = self.anti(&sides)?;
            parts.push(self.padded(&left_nulls, &sides.left, unmatched, &[])?);
        }
        self.add_over(Rule::Union, parts)
    }

    /// Returns the rows of `node` with the columns `before`, those of `side`, and `after`. `node` must have the columns
    /// of the side's single input.
    fn padded(
        &mut self,
        before: &[Expr],
        side: &Select,
        node: NodeId,
        after: &[Expr],
    ) -> Result<NodeId> {
        self.map(
            &Input { node, slots: side.inputs[0].slots.clone() },
            &[before, &side.columns, after].concat(),
        )
    }
}
