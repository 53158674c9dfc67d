//! Gives each call of a registered function a rule of its own, which keeps its results.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::ScalarFunction;
use fragmenta::Result;
use fragmenta_provider::{RegisteredFunction, from_datafusion, to_datafusion};

use super::Compiler;
use super::select::Input;
use super::slots::{Slot, reference, slots_in, substitute};
use crate::rules::{Memo, Rule, list};
use crate::state::Codec;

pub(super) fn calls_a_function(expr: &Expr) -> bool {
    expr.exists(|part| Ok(RegisteredFunction::called_by(part).is_some())).unwrap_or_default()
}

impl Compiler<'_> {
    /// Adds a column to `input` for each call in `expr`, and returns `expr` over those columns. `results` maps each call
    /// that already has a column to its slot.
    ///
    /// A conditional with a call inside counts as one call, so that the function gets only the rows that reach it.
    pub(super) fn make_calls(
        &mut self,
        input: &mut Input,
        expr: &Expr,
        results: &mut Vec<(Expr, Slot)>,
    ) -> Result<Expr> {
        if !calls_a_function(expr) {
            return Ok(expr.clone());
        }
        let mut replace = |part: Expr| {
            let slot = match (results.iter().find(|(call, _)| *call == part), &part) {
                (Some((_, slot)), _) => *slot,
                (None, Expr::ScalarFunction(call))
                    if RegisteredFunction::called_by(&part).is_some() =>
                {
                    let arguments =
                        call.args.iter().map(|argument| self.make_calls(input, argument, results));
                    let arguments = arguments.collect::<Result<Vec<Expr>>>()?;
                    let with = |args: &[Expr]| {
                        Ok(Expr::ScalarFunction(ScalarFunction::new_udf(
                            call.func.clone(),
                            args.to_vec(),
                        )))
                    };
                    self.memoize(input, &arguments, with)?
                }
                (None, _) if part.short_circuits() && calls_a_function(&part) => {
                    let read = Input { node: input.node, slots: slots_in([&part]) };
                    let arguments = Vec::from_iter(read.slots.iter().copied().map(reference));
                    self.memoize(input, &arguments, |args| {
                        substitute(&part, |slot| args[read.position(slot)].clone())
                    })?
                }
                _ => return Ok(Transformed::no(part)),
            };
            results.push((part, slot));
            Ok(Transformed::new(reference(slot), true, TreeNodeRecursion::Jump))
        };
        expr.clone()
            .transform_down(|part| replace(part).map_err(to_datafusion))
            .data()
            .map_err(from_datafusion)
    }

    /// Adds a column to `input` with the memoized value of `call(arguments)`, and returns its slot.
    fn memoize(
        &mut self,
        input: &mut Input,
        arguments: &[Expr],
        call: impl FnOnce(&[Expr]) -> Result<Expr>,
    ) -> Result<Slot> {
        let columns = Vec::from_iter(
            arguments.iter().cloned().chain(input.slots.iter().copied().map(reference)),
        );
        let rows = self.map(input, &columns)?;
        let mut fields = self.nodes[rows].fields.clone();
        let given = Input { node: rows, slots: self.slots.allocate(&fields[..arguments.len()]) };
        let call = call(&Vec::from_iter(given.slots.iter().copied().map(reference)))?;
        let result = [self.slots.field_of(&call)?];

        let mut functions = Vec::new();
        // The visitor cannot fail.
        let _ = call.apply(|part| {
            functions.extend(RegisteredFunction::called_by(part).map(ToString::to_string));
            Ok(TreeNodeRecursion::Continue)
        });
        let call = self.slots.scalar(&call, |slot| given.position(slot), self.session)?;
        let types = list(fields[..arguments.len()].iter().map(|field| field.data_type()));
        let memo = Memo {
            arguments: arguments.len(),
            label: format!("results of {call} on {types}, by {}", list(functions)),
            call,
            input: Codec::new(&fields, &[])?,
            result: Codec::new(&result, &[])?,
        };
        fields.extend(result.clone());
        let slot = self.slots.allocate(&result)[0];
        input.node = self.add(Rule::Memo(memo), vec![rows], fields)?;
        input.slots = [given.slots, std::mem::take(&mut input.slots), vec![slot]].concat();
        Ok(slot)
    }
}
