//! Plans an `UNNEST` in `FROM` whose lists come from the preceding tables.

use datafusion::arrow::datatypes::DataType as ArrowType;
use datafusion::common::{
    Column, NullHandling, Result, TableReference, UnnestOptions, not_impl_err, plan_err,
};
use datafusion::functions::core::expr_fn::greatest;
use datafusion::functions_nested::expr_fn::{array_length, gen_series};
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::{ExprSchemable, LogicalPlanBuilder, cast, lit};
use datafusion::sql::sqlparser::ast::*;

use super::from::Scope;
use crate::ast::normalized;
use crate::joins::{UNNEST, row_by_row, unnest_parts};
use crate::walk::has_expression;

/// Returns whether `factor` is an `UNNEST` that this module must plan. DataFusion can plan an
/// `UNNEST` of constants itself, with any kind of join.
pub(super) fn reads_columns(factor: &TableFactor) -> bool {
    let is_column = |expr: &Expr| matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
    unnest_parts(factor).is_some_and(|(_, is_numbered, _)| {
        is_numbered
            || matches!(factor, TableFactor::Function { .. })
            || has_expression(factor, is_column)
    })
}

/// Repeats each row of `left` for each element of its lists.
pub(super) fn join(
    left: Scope,
    join: Join,
    context: &mut dyn RelationPlannerContext,
) -> Result<Scope> {
    let Some((is_outer, condition)) = row_by_row(&join.join_operator) else {
        return not_impl_err!(
            "UNNEST of a column in any join but a comma, CROSS JOIN, JOIN … ON, or LEFT JOIN … ON true"
        );
    };
    let empty_lists =
        if is_outer { NullHandling::PreserveAndExpandEmpty } else { NullHandling::Drop };
    let (written, is_numbered, alias) = unnest_parts(&join.relation).unwrap_or_default();
    let schema = left.plan.schema();
    let mut lists = written
        .into_iter()
        .map(|list| context.sql_to_expr(list.clone(), schema))
        .collect::<Result<Vec<_>>>()?;
    for list in &lists {
        let data_type = list.get_type(schema)?;
        if !matches!(
            data_type,
            ArrowType::List(_) | ArrowType::LargeList(_) | ArrowType::FixedSizeList(..)
        ) {
            return plan_err!("UNNEST in FROM takes lists, and {list} is of type {data_type}");
        }
    }

    // As in PostgreSQL, an alias without a column list also names the only column.
    let table = alias.map_or(UNNEST.to_owned(), |alias| normalized(&alias.name));
    let mut names: Vec<String> = (0..lists.len())
        .map(
            |index| if lists.len() == 1 { table.clone() } else { format!("{UNNEST}{}", index + 1) },
        )
        .collect();
    if is_numbered {
        let longest = greatest(
            lists.iter().map(|list| cast(array_length(list.clone()), ArrowType::Int64)).collect(),
        );
        lists.push(gen_series(lit(1i64), longest, lit(1i64)));
        names.push("ordinality".to_owned());
    }
    let given = alias.map_or(&[][..], |alias| &alias.columns);
    if given.len() > names.len() {
        return plan_err!(
            "{table} names {} columns, and UNNEST gives {}",
            given.len(),
            names.len()
        );
    }
    names.iter_mut().zip(given).for_each(|(name, given)| *name = normalized(&given.name));

    // DataFusion drops the table qualifier of an unnested column, so unnest under temporary names
    // and qualify the columns afterwards.
    let unnested: Vec<Column> =
        names.iter().map(|name| Column::new_unqualified(format!("$unnested {name}"))).collect();
    let passed_on = || schema.columns().into_iter().map(datafusion::logical_expr::Expr::Column);
    let lists = lists.into_iter().zip(&unnested).map(|(list, column)| list.alias(&column.name));
    let elements = unnested.iter().zip(&names).map(|(column, name)| {
        datafusion::logical_expr::Expr::Column(column.clone())
            .alias_qualified(Some(TableReference::bare(table.clone())), name)
    });
    let mut plan = LogicalPlanBuilder::from(left.plan.clone())
        .project(passed_on().chain(lists))?
        .unnest_columns_with_options(
            unnested.clone(),
            UnnestOptions::new().with_null_handling(empty_lists),
        )?
        .project(passed_on().chain(elements))?;
    if let Some(condition) = condition {
        let condition = context.sql_to_expr(condition.clone(), plan.schema())?;
        plan = plan.filter(condition)?;
    }
    Ok(left.extend(plan.build()?))
}
