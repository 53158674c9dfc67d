//! Keeps the planning time of nested conditionals (`CASE`, `COALESCE`, `nvl` and `nvl2`) linear in
//! their depth.
//!
//! DataFusion rewrites `COALESCE(a, b)` as a `CASE` that contains `a` twice, and it visits the
//! branches of a `CASE` at least twice to find its type. Both double the work at each level of
//! nesting. So only the innermost levels are left to DataFusion, which can simplify them. Each
//! outer level becomes a function that contains each operand once, and evaluates it only for the
//! rows that need it.

mod deep_case;
mod lazy;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{Case, Expr, ExprSchemable, LogicalPlan, lit, when};
use datafusion::optimizer::AnalyzerRule;

pub(crate) use self::deep_case::{DeepCase, MarkDeepCases};
use self::lazy::{Choice, FirstArgument};
use crate::expressions::map_expressions;

/// The number of nested levels that are left to DataFusion, whose work doubles with each level.
const NATIVE_LEVELS: usize = 3;

/// Replaces the outer levels of nested conditionals with [`Choice`] calls. Runs after type
/// coercion.
#[derive(Debug)]
pub(crate) struct FlattenConditionals;

impl AnalyzerRule for FlattenConditionals {
    fn name(&self) -> &str {
        "flatten_conditionals"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(|node| {
            let stop_if_deep = |expr: &Expr| {
                let is_deep =
                    levels(expr) > NATIVE_LEVELS || expr.exists(|part| Ok(DeepCase::is(part)))?;
                Ok(if is_deep { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
            };
            if node.apply_expressions(stop_if_deep)? != TreeNodeRecursion::Stop {
                return Ok(Transformed::no(node));
            }
            let node = map_expressions(node, |expr, schema| {
                let is_deep = is_conditional(&expr) && levels(&expr) > NATIVE_LEVELS;
                if is_deep || DeepCase::is(&expr) { flatten(expr, schema) } else { Ok(expr) }
            })?;
            node.recompute_schema().map(Transformed::yes)
        })
        .data()
    }
}

/// Returns whether `expr` is a conditional whose operands DataFusion may copy or visit repeatedly.
pub(crate) fn is_conditional(expr: &Expr) -> bool {
    match expr {
        // If every result is a constant, DataFusion finds the type without visiting the conditions.
        Expr::Case(case) => {
            let results = case.when_then_expr.iter().map(|(_, result)| result);
            !results.chain(&case.else_expr).all(|result| result.as_literal().is_some())
        }
        Expr::ScalarFunction(call) => matches!(call.name(), "coalesce" | "nvl" | "nvl2"),
        _ => false,
    }
}

/// Returns the maximum nesting depth of conditionals in `expr`.
fn levels(expr: &Expr) -> usize {
    let mut inner = 0;
    let _ = expr.apply_children(|child| {
        inner = inner.max(levels(child));
        Ok(TreeNodeRecursion::Continue)
    });
    inner + usize::from(is_conditional(expr))
}

/// Rewrites one conditional as a [`Choice`].
fn flatten(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let data_type = expr.get_type(schema)?;
    let null = || Box::new(lit(ScalarValue::Null));
    let (selector, branches) = match expr {
        Expr::Case(Case { expr, when_then_expr, else_expr }) => {
            let (tests, mut branches): (Vec<_>, Vec<_>) = when_then_expr.into_iter().unzip();
            let number = |index: usize| Box::new(lit(index as i64));
            let numbered = tests.into_iter().enumerate().map(|(index, test)| (test, number(index)));
            let selector = Case::new(expr, numbered.collect(), Some(number(branches.len())));
            branches.push(else_expr.unwrap_or_else(null));
            (Some(Expr::Case(selector)), branches.into_iter().map(|branch| *branch).collect())
        }
        Expr::ScalarFunction(mut call) => match call.func.name() {
            DeepCase::NAME => (Some(call.args.remove(0)), call.args),
            "nvl2" => {
                let selector =
                    when(call.args.remove(0).is_not_null(), lit(0i64)).otherwise(lit(1i64))?;
                (Some(selector), call.args)
            }
            _ => (None, call.args),
        },
        other => return Ok(other),
    };
    let branches = branches.into_iter().map(|branch| branch.cast_to(&data_type, schema));
    let first = if selector.is_some() { FirstArgument::Selector } else { FirstArgument::Value };
    Ok(Choice::call(first, selector.map(Ok).into_iter().chain(branches).collect::<Result<_>>()?))
}
