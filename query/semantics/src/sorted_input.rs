//! Makes an order-sensitive aggregate such as `array_agg` follow the `ORDER BY` of the subquery
//! that it reads, as in PostgreSQL and DuckDB.
//!
//! DataFusion would otherwise spread the sorted rows over its threads, or drop the sort.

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

/// If `plan` returns sorted rows, returns the same plan with its sort keys appended as columns, and
/// the sort order in terms of those columns.
pub(crate) fn with_sort_keys(plan: &LogicalPlan) -> Result<Option<(LogicalPlan, Vec<SortExpr>)>> {
    let project = |exprs: Vec<Expr>, input: LogicalPlan| {
        Projection::try_new(exprs, Arc::new(input)).map(LogicalPlan::Projection)
    };
    let (plan, keys) = match plan {
        LogicalPlan::Sort(sort) => {
            let name = |index: usize| format!("$key{index}");
            let columns = plan.schema().columns().into_iter().map(Expr::Column);
            let values = sort
                .expr
                .iter()
                .enumerate()
                .map(|(index, key)| key.expr.clone().alias(name(index)));
            let keys = sort
                .expr
                .iter()
                .enumerate()
                .map(|(index, key)| key.with_expr(col(Column::new_unqualified(name(index)))));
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
