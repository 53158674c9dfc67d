//! The two analyzer rules that apply the corrections: one runs before DataFusion's type coercion,
//! and one after it.

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::AnalyzerRule;

use crate::expressions::map_expressions;
use crate::zone::Zone;
use crate::{
    convert, intervals, numbers, operands, order, patterns, quantified, sorted_input, subquery,
    tuple_set,
};

/// Converts operands for which DataFusion would choose a lossy common type, and rewrites the
/// correlated subqueries that it would reject or answer wrongly.
#[derive(Debug)]
pub(crate) struct BeforeCoercion;

impl AnalyzerRule for BeforeCoercion {
    fn name(&self) -> &str {
        "before_coercion"
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        let zone = Zone::of(options);
        plan.transform_up_with_subqueries(|node| {
            let node = map_expressions(node, |mut expr, schema| {
                operands::unify_expression(&mut expr, schema, &zone)?;
                subquery::correct(expr)
            })?;
            let node = subquery::rewrite_lateral(node)?;
            let node = subquery::join_domains(node)?;
            let node = sorted_input::inherit_order(node)?;
            operands::unify_plan(node, &zone)?.recompute_schema().map(Transformed::yes)
        })
        .data()
    }
}

/// Replaces each operator, cast and sort key that could produce a wrong result.
#[derive(Debug)]
pub(crate) struct AfterCoercion;

impl AnalyzerRule for AfterCoercion {
    fn name(&self) -> &str {
        "after_coercion"
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        let zone = Zone::of(options);
        plan.transform_up_with_subqueries(|node| {
            let aggregated = numbers::aggregated_floats(&node);
            let node = map_expressions(node, |expr, schema| {
                let expr = tuple_set::build(expr, schema)?;
                let expr = subquery::name_values(expr)?;
                let expr = convert::correct_cast(expr, schema, &zone)?;
                let expr = patterns::keep_backslashes(expr, schema)?;
                let expr = order::correct_expression(expr, schema)?;
                let expr = intervals::correct(expr, schema)?;
                // This step comes last, because it wraps calls that the steps above match on.
                numbers::correct(expr, schema, &aggregated)
            })?;
            order::correct_plan(quantified::simplify_filter(node))?
                .recompute_schema()
                .map(Transformed::yes)
        })
        .data()
    }
}
