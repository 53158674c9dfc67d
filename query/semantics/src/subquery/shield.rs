//! Hides the parts of a correlated `IN` subquery that do not depend on the outer row.
//!
//! DataFusion refuses a subquery in which one aggregate reads another that has no `GROUP BY`, even if the lower one is
//! not correlated. It does not look into a nested subquery, so that aggregate is wrapped as one while the rule runs.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::expr::InSubquery;
use datafusion::logical_expr::{Expr, LogicalPlan, Subquery};

/// Calls `decorrelate` on `plan`, with the uncorrelated aggregates in its subqueries hidden.
pub(crate) fn shielded(
    plan: LogicalPlan,
    decorrelate: impl FnOnce(LogicalPlan) -> Result<Transformed<LogicalPlan>>,
) -> Result<Transformed<LogicalPlan>> {
    let hidden = plan.map_expressions(|expr| expr.transform_up(hide_in))?;
    let result = decorrelate(hidden.data)?;
    if !hidden.transformed {
        return Ok(result);
    }
    result
        .map_data(|plan| plan.transform_up_with_subqueries(|node| node.map_children(reveal)).data())
}

fn hide_in(mut expr: Expr) -> Result<Transformed<Expr>> {
    let Expr::InSubquery(InSubquery { subquery, .. }) = &mut expr else {
        return Ok(Transformed::no(expr));
    };
    if subquery.subquery.all_out_ref_exprs().is_empty() {
        return Ok(Transformed::no(expr));
    }
    let hidden = LogicalPlan::clone(&subquery.subquery).transform_up(|node| {
        Ok(match is_uncorrelated_aggregate(&node) {
            true => {
                let (subquery, outer_ref_columns, spans) =
                    (Arc::new(node), Vec::new(), Default::default());
                Transformed::yes(LogicalPlan::Subquery(Subquery {
                    subquery,
                    outer_ref_columns,
                    spans,
                }))
            }
            false => Transformed::no(node),
        })
    })?;
    subquery.subquery = Arc::new(hidden.data);
    Ok(Transformed::new_transformed(expr, hidden.transformed))
}

fn reveal(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    Ok(match plan {
        LogicalPlan::Subquery(hidden) if is_uncorrelated_aggregate(&hidden.subquery) => {
            Transformed::yes(Arc::unwrap_or_clone(hidden.subquery))
        }
        other => Transformed::no(other),
    })
}

fn is_uncorrelated_aggregate(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty())
        && plan.all_out_ref_exprs().is_empty()
}
