//! Gives an aggregate such as `array_agg` the order of the subquery that it reads, as in PostgreSQL and DuckDB.
//!
//! DataFusion would spread the sorted rows over its threads, or not sort them at all.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{
    Aggregate, Expr, LogicalPlan, Projection, SortExpr, SubqueryAlias, col,
};

const ORDER_SENSITIVE: [&str; 5] =
    ["array_agg", "string_agg", "first_value", "last_value", "nth_value"];

fn lacks_an_order(call: &AggregateFunction) -> bool {
    ORDER_SENSITIVE.contains(&call.func.name())
        && call.params.order_by.is_empty()
        && !call.params.distinct
}

pub(crate) fn inherit_order(node: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Aggregate(aggregate) = &node else { return Ok(node) };
    let wants_order = |expr: &Expr| matches!(expr.clone().unalias(), Expr::AggregateFunction(call) if lacks_an_order(&call));
    if !aggregate.aggr_expr.iter().any(wants_order) {
        return Ok(node);
    }
    let Some((input, keys)) = with_sort_keys(&aggregate.input)? else { return Ok(node) };
    let ordered = |expr: &Expr| match expr.clone().unalias() {
        Expr::AggregateFunction(mut call) if lacks_an_order(&call) => {
            call.params.order_by = keys.clone();
            Expr::AggregateFunction(call).alias(expr.schema_name().to_string())
        }
        _ => expr.clone(),
    };
    let aggregates = aggregate.aggr_expr.iter().map(ordered).collect();
    Aggregate::try_new(Arc::new(input), aggregate.group_expr.clone(), aggregates)
        .map(LogicalPlan::Aggregate)
}

/// If the rows of `plan` are sorted: the same plan with its sort keys as its last columns, and the order by those.
fn with_sort_keys(plan: &LogicalPlan) -> Result<Option<(LogicalPlan, Vec<SortExpr>)>> {
    let project = |exprs: Vec<Expr>, input: LogicalPlan| {
        Projection::try_new(exprs, Arc::new(input)).map(LogicalPlan::Projection)
    };
    let (plan, keys) = match plan {
        LogicalPlan::Sort(sort) => {
            let name = |at: usize| format!("$key{at}");
            let columns = plan.schema().columns().into_iter().map(Expr::Column);
            let values =
                sort.expr.iter().enumerate().map(|(at, key)| key.expr.clone().alias(name(at)));
            let keys = sort
                .expr
                .iter()
                .enumerate()
                .map(|(at, key)| key.with_expr(col(Column::new_unqualified(name(at)))));
            (
                project(columns.chain(values).collect(), plan.clone())?,
                keys.collect::<Vec<SortExpr>>(),
            )
        }
        LogicalPlan::Projection(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Limit(_) => {
            let Some((input, keys)) = with_sort_keys(plan.inputs()[0])? else { return Ok(None) };
            let rebuilt = match plan {
                LogicalPlan::Projection(projection) => project(
                    projection
                        .expr
                        .iter()
                        .cloned()
                        .chain(keys.iter().map(|key| key.expr.clone()))
                        .collect(),
                    input,
                )?,
                LogicalPlan::SubqueryAlias(alias) => LogicalPlan::SubqueryAlias(
                    SubqueryAlias::try_new(Arc::new(input), alias.alias.clone())?,
                ),
                _ => plan.clone().map_children(|_| Ok(Transformed::yes(input.clone())))?.data,
            };
            (rebuilt, keys)
        }
        _ => return Ok(None),
    };
    let columns = plan.schema().columns();
    let last = &columns[columns.len() - keys.len()..];
    let keys = keys
        .iter()
        .zip(last)
        .map(|(key, column)| key.with_expr(Expr::Column(column.clone())))
        .collect();
    Ok(Some((plan, keys)))
}
