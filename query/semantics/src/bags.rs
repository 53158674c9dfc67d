//! Makes `EXCEPT ALL` and `INTERSECT ALL` count duplicates.
//!
//! DataFusion plans them as an anti join and a semi join, in which one row on the right answers for any number
//! on the left. Here equal rows are numbered on both sides, and that number joins too.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::common::{Column, DFSchema, NullEquality, Result};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Distinct, Expr, ExprFunctionExt, Join, JoinType, LogicalPlan, LogicalPlanBuilder, Projection,
};
use datafusion::optimizer::AnalyzerRule;

const NUMBERS: [&str; 2] = ["$left_copy", "$right_copy"];

#[derive(Debug)]
pub(crate) struct CountDuplicates;

impl AnalyzerRule for CountDuplicates {
    fn name(&self) -> &str {
        "count_duplicates"
    }

    fn analyze(&self, plan: LogicalPlan, _config: &ConfigOptions) -> Result<LogicalPlan> {
        let rewrite = |node: LogicalPlan| match node {
            LogicalPlan::Join(join) if miscounts(&join) => numbered(join).map(Transformed::yes),
            other => Ok(Transformed::no(other)),
        };
        plan.transform_up_with_subqueries(rewrite).data()
    }
}

/// Before the optimizer has run, only a set operation has a join in which NULL equals NULL.
fn miscounts(join: &Join) -> bool {
    matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && join.null_equality == NullEquality::NullEqualsNull
        && !matches!(*join.left, LogicalPlan::Distinct(Distinct::All(_)))
        && !join.left.schema().has_column_with_unqualified_name(NUMBERS[0])
}

fn numbered(
    Join { left, right, mut on, join_type, join_constraint, schema, null_equality, .. }: Join,
) -> Result<LogicalPlan> {
    let columns =
        |schema: &DFSchema| schema.columns().into_iter().map(Expr::Column).collect::<Vec<Expr>>();
    let side = |input: Arc<LogicalPlan>, name: &str| {
        let number = row_number().partition_by(columns(input.schema())).build()?.alias(name);
        LogicalPlanBuilder::from(input).window([number])?.build().map(Arc::new)
    };
    on.push(NUMBERS.map(|name| Expr::Column(Column::new_unqualified(name))).into());
    let join = Join::try_new(
        side(left, NUMBERS[0])?,
        side(right, NUMBERS[1])?,
        on,
        None,
        join_type,
        join_constraint,
        null_equality,
        false,
    )?;
    Projection::try_new(columns(&schema), Arc::new(LogicalPlan::Join(join)))
        .map(LogicalPlan::Projection)
}
