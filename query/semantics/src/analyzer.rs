//! The two passes over a plan, one on each side of DataFusion's type coercion.

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;

use crate::zone::Zone;
use crate::{
    convert, numbers, operands, order, patterns, quantified, sorted_input, subquery, tuple_set,
};

/// Settles the types that DataFusion would choose badly, and reshapes the subqueries that it would refuse.
#[derive(Debug)]
pub(crate) struct BeforeCoercion;

impl AnalyzerRule for BeforeCoercion {
    fn name(&self) -> &str {
        "common_types"
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        let zone = Zone::of(options);
        plan.transform_up_with_subqueries(|node| {
            let node = map_expressions(node, |mut expr, schema| {
                operands::unify_expression(&mut expr, schema, &zone)?;
                subquery::correct(expr)
            })?;
            operands::unify_plan(sorted_input::inherit_order(node)?, &zone)?
                .recompute_schema()
                .map(Transformed::yes)
        })
        .data()
    }
}

/// Replaces each operator, cast and sort key that could give a wrong value.
#[derive(Debug)]
pub(crate) struct AfterCoercion;

impl AnalyzerRule for AfterCoercion {
    fn name(&self) -> &str {
        "checked_operations"
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        let zone = Zone::of(options);
        plan.transform_up_with_subqueries(|node| {
            let aggregated = numbers::aggregated_floats(&node);
            let node = map_expressions(node, |expr, schema| {
                let expr = tuple_set::build(expr, schema)?;
                let expr = convert::correct_cast(subquery::name_values(expr)?, schema, &zone)?;
                let expr =
                    order::correct_expression(patterns::keep_backslashes(expr, schema)?, schema)?;
                // This comes last, because it wraps calls that the others look for.
                numbers::correct(expr, schema, &aggregated)
            })?;
            order::correct_plan(quantified::simplify_filter(node))?
                .recompute_schema()
                .map(Transformed::yes)
        })
        .data()
    }
}

/// Rewrites every expression of one node from its leaves up. The node's columns keep their names.
pub(crate) fn map_expressions(
    node: LogicalPlan,
    rewrite: impl Fn(Expr, &DFSchema) -> Result<Expr>,
) -> Result<LogicalPlan> {
    let schema = match &node {
        LogicalPlan::TableScan(scan) if !scan.filters.is_empty() => {
            DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())?
        }
        other => merge_schema(&other.inputs()),
    };
    let names = NamePreserver::new(&node);
    let rewrite_named = |expr: Expr| {
        if let Expr::Literal(..) = expr {
            return Ok(Transformed::no(expr));
        }
        let name = names.save(&expr);
        let rewritten = expr.transform_up(|part| rewrite(part, &schema).map(Transformed::yes))?;
        Ok(rewritten.update_data(|expr| name.restore(expr)))
    };
    node.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(rewrite_named),
        other => rewrite_named(other),
    })
    .data()
}
