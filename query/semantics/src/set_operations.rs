//! Makes `EXCEPT ALL` and `INTERSECT ALL` count duplicates.
//!
//! DataFusion plans them as an anti join and a semi join, in which one row on the right matches any
//! number of equal rows on the left. This rule numbers the copies of each row on both sides and
//! adds that number to the join keys, so that each copy matches at most one other.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::common::{Column, NullEquality, Result};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Distinct, Expr, ExprFunctionExt, Join, JoinType, LogicalPlan, LogicalPlanBuilder, Projection,
};
use datafusion::optimizer::AnalyzerRule;

use crate::expressions::columns_of;

const COPY_NUMBER_COLUMNS: [&str; 2] = ["$left_copy", "$right_copy"];

#[derive(Debug)]
pub(crate) struct CountDuplicates;

impl AnalyzerRule for CountDuplicates {
    fn name(&self) -> &str {
        "count_duplicates"
    }

    fn analyze(&self, plan: LogicalPlan, _config: &ConfigOptions) -> Result<LogicalPlan> {
        let rewrite = |node: LogicalPlan| match node {
            LogicalPlan::Join(join) if ignores_duplicates(&join) => {
                join_on_copy_numbers(join).map(Transformed::yes)
            }
            other => Ok(Transformed::no(other)),
        };
        plan.transform_up_with_subqueries(rewrite).data()
    }
}

/// Returns whether `join` implements `EXCEPT ALL` or `INTERSECT ALL` and is not yet rewritten.
/// Before the optimizer runs, only a set operation has a join in which NULL equals NULL.
fn ignores_duplicates(join: &Join) -> bool {
    matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && join.null_equality == NullEquality::NullEqualsNull
        && !matches!(*join.left, LogicalPlan::Distinct(Distinct::All(_)))
        && !join.left.schema().has_column_with_unqualified_name(COPY_NUMBER_COLUMNS[0])
}

fn join_on_copy_numbers(
    Join { left, right, mut on, join_type, join_constraint, schema, null_equality, .. }: Join,
) -> Result<LogicalPlan> {
    let side = |input: Arc<LogicalPlan>, name: &str| {
        let number = row_number().partition_by(columns_of(input.schema())).build()?.alias(name);
        LogicalPlanBuilder::from(input).window([number])?.build().map(Arc::new)
    };
    on.push(COPY_NUMBER_COLUMNS.map(|name| Expr::Column(Column::new_unqualified(name))).into());
    let join = Join::try_new(
        side(left, COPY_NUMBER_COLUMNS[0])?,
        side(right, COPY_NUMBER_COLUMNS[1])?,
        on,
        None,
        join_type,
        join_constraint,
        null_equality,
        false,
    )?;
    Projection::try_new(columns_of(&schema), Arc::new(LogicalPlan::Join(join)))
        .map(LogicalPlan::Projection)
}
