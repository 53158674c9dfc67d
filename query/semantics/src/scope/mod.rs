//! Plans the `SELECT`s whose meaning depends on the columns of their tables.
//!
//! DataFusion's name resolution cannot express the merged column of `USING`, a repeated name in a
//! select list, or an `UNNEST` of a column. Its only suitable hook is the planner for a relation in
//! `FROM`. So [`mark_scopes`] first wraps such a `SELECT` as a marked subquery. [`PlanScopes`] then
//! plans its `FROM` clause, rewrites the other clauses using the columns found there, and hands the
//! result back to DataFusion.

mod cast_names;
mod from;
mod lateral_call;
mod marks;
mod names;
mod order_by;
mod planned;
mod sample;
mod select_list;
mod unnest;
mod whole_rows;

use datafusion::common::{Result, internal_err, plan_err};
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::sql::sqlparser::ast::*;

pub(crate) use self::cast_names::shown_cast;
use self::from::Scope;
pub use self::lateral_call::LateralCall;
pub(crate) use self::lateral_call::PushBelowCalls;
pub use self::marks::mark_scopes;
use self::planned::Planned;

use crate::limits::{COLUMNS, past_limit};

/// Where `*` puts the columns that `USING` or `NATURAL` merges.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MergedColumns {
    /// Before all others, as in standard SQL.
    First,
    /// At their position in the table whose name sorts first. Views stored in format 1 use this
    /// order.
    InPlace,
}

/// The relation planner that handles marked subqueries, [`Planned`] placeholders and `TABLESAMPLE`.
#[derive(Debug)]
pub(crate) struct PlanScopes;

impl RelationPlanner for PlanScopes {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let planned = |plan, alias| {
            Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias))))
        };
        if let Some(plan) = Planned::find(&relation) {
            return planned(plan, None);
        }
        if let Some(sample) = sample::take_from(&mut relation) {
            return planned(sample::plan(context.plan(relation)?, *sample)?, None);
        }
        match (marks::read(&relation), relation) {
            (Some(merged), TableFactor::Derived { subquery, .. }) => {
                planned(plan_select(*subquery, merged, context)?, None)
            }
            (_, other) => Ok(RelationPlanning::Original(Box::new(other))),
        }
    }
}

fn plan_select(
    mut query: Query,
    merged: MergedColumns,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let SetExpr::Select(select) = &mut *query.body else {
        return internal_err!("only a SELECT is marked");
    };
    let from = std::mem::take(&mut select.from);
    let has_tables = !from.is_empty();
    let rows_of = whole_rows::replace(select, &mut query.order_by);
    let mut scope = Scope::plan(from, merged, &rows_of, context)?;
    select_list::rewrite(&mut query, &mut scope)?;

    let input = Planned::new(scope.plan.clone());
    if has_tables && let SetExpr::Select(select) = &mut *query.body {
        select.from = vec![TableWithJoins { relation: input.factor(), joins: Vec::new() }];
    }
    let plan = context.plan(TableFactor::Derived {
        lateral: false,
        subquery: Box::new(query),
        alias: None,
        sample: None,
    })?;
    // Each `*` repeats every column, so nested `SELECT *, *` would double the columns at each
    // level.
    if plan.schema().fields().len() > COLUMNS.max(scope.plan.schema().fields().len()) {
        return plan_err!("{}", past_limit(COLUMNS, "columns"));
    }
    names::restore(plan, &scope)
}
