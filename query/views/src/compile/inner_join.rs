//! Turns the inputs and conditions of a [`Select`] into a delta join, and chooses the indexes that it probes.

use std::collections::BTreeSet;

use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use fragmenta::Result;

use super::select::{Input, Select};
use super::slots::{Slot, reference, slots_in};
use super::{Compiler, is_ordered};
use crate::rules::{Comparison, Join, JoinIndex, Rule};

/// An expression over one input of the join, with that input's position.
type Member = (usize, Expr);

/// The join's variables. A variable is an equivalence class: expressions over different inputs that are equal in every
/// row of the result.
#[derive(Default)]
struct Variables {
    members: Vec<Vec<Member>>,
    /// The members that are not NULL in any row of the result.
    not_null: Vec<Member>,
}

impl Variables {
    /// Returns the variable of `member`, and adds one if it has none.
    fn of(&mut self, member: &Member) -> usize {
        self.members.iter().position(|members| members.contains(member)).unwrap_or_else(|| {
            self.members.push(vec![member.clone()]);
            self.members.len() - 1
        })
    }

    /// Merges the variables of both members, unless the result would have two members of one input. Returns whether the
    /// members now share a variable.
    fn unite(&mut self, pair: &[Member; 2]) -> bool {
        let (kept, other) = (self.of(&pair[0]), self.of(&pair[1]));
        let is_apart = self.members[other].iter().all(|(input, _)| !self.has(kept, *input));
        if is_apart {
            let moved = std::mem::take(&mut self.members[other]);
            self.members[kept].extend(moved);
        }
        is_apart || kept == other
    }

    fn has(&self, variable: usize, input: usize) -> bool {
        self.members[variable].iter().any(|(other, _)| *other == input)
    }

    /// Returns the variables of `input`, each with its expression there.
    fn of_input(&self, input: usize) -> impl Iterator<Item = (usize, &Expr)> {
        let members = self.members.iter().enumerate();
        members.filter_map(move |(variable, members)| {
            Some((variable, &members.iter().find(|(other, _)| *other == input)?.1))
        })
    }

    /// Returns whether a chain of variables leads from one of the inputs to the other.
    fn connects(&self, from: usize, to: usize) -> bool {
        let mut reached = vec![from];
        let mut next = 0;
        while let Some(input) = reached.get(next).copied() {
            let others = self.of_input(input).flat_map(|(variable, _)| &self.members[variable]);
            let new = BTreeSet::from_iter(
                others.map(|(other, _)| *other).filter(|other| !reached.contains(other)),
            );
            reached.extend(new);
            next += 1;
        }
        reached.contains(&to)
    }
}

impl Compiler<'_> {
    /// Returns the join of the inputs of `rows` under its conditions, with the columns `needed`.
    pub(super) fn inner_join(&mut self, rows: &Select, needed: Vec<Slot>) -> Result<Input> {
        let member =
            |slot: Slot| (rows.input_of(&reference(slot)).unwrap_or_default(), reference(slot));
        let mut variables = Variables::default();
        for (one, other) in &rows.identical {
            variables.unite(&[member(*one), member(*other)]);
        }
        let mut unmet = Vec::new();
        for condition in &rows.conditions {
            match self.operands(rows, condition)? {
                Some((pair, Operator::Eq)) if variables.unite(&pair) => {
                    variables.not_null.extend(pair)
                }
                Some((pair, Operator::IsNotDistinctFrom)) if variables.unite(&pair) => {}
                operands => unmet.push((condition, operands)),
            }
        }
        let (mut comparisons, mut conditions) = (Vec::new(), Vec::new());
        for (condition, operands) in unmet {
            match operands {
                // A range probe is only for inputs that no equality connects.
                Some((pair, operator @ (Operator::Lt | Operator::LtEq)))
                    if is_ordered(self.slots.field_of(&pair[0].1)?.data_type())
                        && !variables.connects(pair[0].0, pair[1].0) =>
                {
                    let (low, high) = (variables.of(&pair[0]), variables.of(&pair[1]));
                    comparisons.push(Comparison { low, high, is_strict: operator == Operator::Lt });
                    variables.not_null.extend(pair);
                }
                _ => conditions.push(condition),
            }
        }
        let read = [needed.clone(), slots_in(conditions.iter().copied())].concat();
        let of_slots = Vec::from_iter(read.iter().map(|slot| variables.of(&member(*slot))));
        let variable_of =
            |slot: Slot| of_slots[read.iter().take_while(|other| **other != slot).count()];
        let conditions = conditions
            .into_iter()
            .map(|condition| self.slots.scalar(condition, variable_of, self.session));
        let conditions = conditions.collect::<Result<_>>()?;

        let (mut indexes, mut inputs) = (Vec::new(), Vec::new());
        for (position, input) in rows.inputs.iter().enumerate() {
            let (input_variables, exprs): (Vec<usize>, Vec<Expr>) = variables
                .of_input(position)
                .map(|(variable, expr)| (variable, expr.clone()))
                .unzip();
            let values = self.map(input, &exprs)?;
            let values = self.select(values);
            let column = |variable: &usize| {
                values.columns
                    [input_variables.iter().take_while(|other| *other != variable).count()]
                .clone()
            };
            let never_null = exprs
                .into_iter()
                .zip(&values.columns)
                .filter(|(expr, _)| variables.not_null.contains(&(position, expr.clone())));
            let matchable = values
                .clone()
                .and(conjunction(never_null.map(|(_, column)| column.clone().is_not_null())));
            let mut of_input = Vec::new();
            for (keys, order) in orders(position, rows.inputs.len(), &variables, &comparisons) {
                let ordered =
                    self.close_with(matchable.clone(), &Vec::from_iter(order.iter().map(column)))?;
                indexes.push(self.index(ordered, keys, &[])?);
                of_input.push(JoinIndex { position: indexes.len() - 1, variables: order });
            }
            inputs.push(of_input);
        }
        let output = of_slots[..needed.len()].to_vec();
        let join =
            Join { variables: variables.members.len(), inputs, comparisons, conditions, output };
        let fields = needed
            .iter()
            .map(|slot| self.slots.field_of(&reference(*slot)))
            .collect::<Result<_>>()?;
        Ok(Input { node: self.add(Rule::Join(join), indexes, fields)?, slots: needed })
    }

    /// If `condition` compares an expression over one input with one of the same type over another, returns both and the
    /// operator. `>` and `>=` are turned around.
    fn operands(&self, rows: &Select, condition: &Expr) -> Result<Option<([Member; 2], Operator)>> {
        use Operator::*;
        let (left, operator, right) = match condition {
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Eq | IsNotDistinctFrom | Lt | LtEq),
                right,
            }) => (left, *op, right),
            Expr::BinaryExpr(BinaryExpr { left, op: Gt, right }) => (right, Lt, left),
            Expr::BinaryExpr(BinaryExpr { left, op: GtEq, right }) => (right, LtEq, left),
            _ => return Ok(None),
        };
        let Some((one, other)) = rows.input_of(left).zip(rows.input_of(right)) else {
            return Ok(None);
        };
        if one == other
            || self.slots.field_of(left)?.data_type() != self.slots.field_of(right)?.data_type()
        {
            return Ok(None);
        }
        let (left, right) =
            (self.slots.comparable(*left.clone())?, self.slots.comparable(*right.clone())?);
        Ok(Some(([(one, left), (other, right)], operator)))
    }
}

/// Returns the indexes that `input` needs, each as its number of key columns and the order of the input's variables.
///
/// A lookup key is the set of variables that `input` shares with one other input, or a single variable in a comparison.
/// Each key must be a prefix of some index. Keys share an index if each is a subset of the next.
fn orders(
    input: usize,
    inputs: usize,
    variables: &Variables,
    comparisons: &[Comparison],
) -> Vec<(usize, Vec<usize>)> {
    let input_variables = Vec::from_iter(variables.of_input(input).map(|(variable, _)| variable));
    let shared_with = |other: usize| {
        Vec::from_iter(
            input_variables.iter().copied().filter(|variable| variables.has(*variable, other)),
        )
    };
    let compared = comparisons.iter().flat_map(|comparison| [comparison.low, comparison.high]);
    let compared = compared
        .filter(|variable| input_variables.contains(variable))
        .map(|variable| vec![variable]);
    let mut keys = Vec::from_iter(
        (0..inputs).filter(|other| *other != input).map(shared_with).chain(compared),
    );
    keys.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    keys.dedup();

    let mut orders: Vec<Vec<usize>> = vec![Vec::new()];
    let extend = |order: &mut Vec<usize>, more: &[usize]| {
        let new = Vec::from_iter(more.iter().copied().filter(|variable| !order.contains(variable)));
        order.extend(new);
    };
    for key in &keys {
        match orders.iter_mut().find(|order| order.iter().all(|variable| key.contains(variable))) {
            Some(order) => extend(order, key),
            None => orders.push(key.clone()),
        }
    }
    let complete = |mut order: Vec<usize>| {
        let key_columns = order.len();
        // The other keys come before the rest, so that a probe which knows them too reads less.
        keys.iter().chain([&input_variables]).for_each(|more| extend(&mut order, more));
        (key_columns, order)
    };
    orders.into_iter().map(complete).collect()
}
