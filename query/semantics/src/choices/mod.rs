//! Keeps nested `CASE`, `COALESCE`, `nvl` and `nvl2` linear in their depth.
//!
//! DataFusion turns `COALESCE(a, b)` into a `CASE` that has `a` twice, and it visits the branches of a `CASE` twice
//! or more to find its type. Either doubles the work at each level. So only the innermost levels are left to
//! DataFusion, which can simplify them. The outer levels become functions that have each operand once, and that
//! evaluate it only for the rows that need it.

mod deep_case;
mod lazy;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{Case, Expr, ExprSchemable, LogicalPlan, lit, when};
use datafusion::optimizer::AnalyzerRule;

pub(crate) use self::deep_case::{DeepCase, MarkDeepCases};
use self::lazy::{Choice, First};
use crate::analyzer::map_expressions;

/// How many levels of choices within each other are left to DataFusion.
const NATIVE_LEVELS: usize = 3;

/// Replaces the outer levels. It runs after type coercion.
#[derive(Debug)]
pub(crate) struct FlattenChoices;

impl AnalyzerRule for FlattenChoices {
    fn name(&self) -> &str {
        "flatten_choices"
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
                let is_deep = is_choice(&expr) && levels(&expr) > NATIVE_LEVELS;
                if is_deep || DeepCase::is(&expr) { flatten(expr, schema) } else { Ok(expr) }
            })?;
            node.recompute_schema().map(Transformed::yes)
        })
        .data()
    }
}

/// Whether DataFusion may copy an operand of `expr`, or visit one more than once.
pub(crate) fn is_choice(expr: &Expr) -> bool {
    match expr {
        // DataFusion finds the type of a `CASE` of constants without a look at its conditions.
        Expr::Case(case) => {
            let results = case.when_then_expr.iter().map(|(_, result)| result);
            !results.chain(&case.else_expr).all(|result| result.as_literal().is_some())
        }
        Expr::ScalarFunction(call) => matches!(call.name(), "coalesce" | "nvl" | "nvl2"),
        _ => false,
    }
}

/// How many choices `expr` has within each other.
fn levels(expr: &Expr) -> usize {
    let mut inner = 0;
    let _ = expr.apply_children(|child| {
        inner = inner.max(levels(child));
        Ok(TreeNodeRecursion::Continue)
    });
    inner + usize::from(is_choice(expr))
}

fn flatten(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let data_type = expr.get_type(schema)?;
    let null = || Box::new(lit(ScalarValue::Null));
    let (selector, branches) = match expr {
        Expr::Case(Case { expr, when_then_expr, else_expr }) => {
            let (tests, mut branches): (Vec<_>, Vec<_>) = when_then_expr.into_iter().unzip();
            let number = |at: usize| Box::new(lit(at as i64));
            let numbered = tests.into_iter().enumerate().map(|(at, test)| (test, number(at)));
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
    let first = if selector.is_some() { First::Selector } else { First::Value };
    Ok(Choice::call(first, selector.map(Ok).into_iter().chain(branches).collect::<Result<_>>()?))
}
