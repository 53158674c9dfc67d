//! Rewrites the lateral subqueries that DataFusion cannot run.
//!
//! In `LATERAL (… ORDER BY … LIMIT k)`, the [links](super::links) to the outer row are lifted above the limit. The limit
//! becomes a filter on `row_number()`, partitioned by the links' inner values. If a link is no equality, the subquery is
//! first joined with its [domain](super::domain). So is a subquery with `DISTINCT` or `GROUP BY` that has such a link.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    Distinct, Expr, ExprFunctionExt, ExprSchemable, FetchType, Limit, LogicalPlan,
    LogicalPlanBuilder, Projection, SkipType, Subquery, lit,
};

use super::domain::{Domain, is_repeatable, outer_columns};
use super::links::{equality, has_split_groups};
use crate::expressions::columns_of;
use crate::sorted_input::with_sort_keys;

const RANK: &str = "$rank";

/// Rewrites `node` if it is a join whose right side is such a lateral subquery.
pub(crate) fn rewrite_lateral(node: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Join(mut join) = node else { return Ok(node) };
    if let Some(right) = rewrite(&join.right, &join.left, false)? {
        join.right = Arc::new(right);
    }
    Ok(LogicalPlan::Join(join))
}

/// Descends to the limit or the grouping of a lateral subquery. Returns `None` if there is none, or it cannot be rewritten.
fn rewrite(
    plan: &LogicalPlan,
    outer: &LogicalPlan,
    is_inside: bool,
) -> Result<Option<LogicalPlan>> {
    let input = match plan {
        LogicalPlan::Subquery(subquery) if !is_inside => {
            let rewritten = rewrite(&subquery.subquery, outer, true)?;
            return Ok(rewritten.map(|plan| {
                LogicalPlan::Subquery(Subquery { subquery: Arc::new(plan), ..subquery.clone() })
            }));
        }
        LogicalPlan::Limit(limit) if is_inside => return rank(limit, outer),
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Projection(_) => plan.inputs()[0],
        LogicalPlan::Filter(_)
        | LogicalPlan::Aggregate(_)
        | LogicalPlan::Distinct(Distinct::All(_))
            if is_inside =>
        {
            plan.inputs()[0]
        }
        _ => return Ok(None),
    };
    let Some(input) = rewrite(input, outer, is_inside)? else {
        let needs_domain = is_inside && has_split_groups(plan);
        return if needs_domain { group_by_domain(plan, outer) } else { Ok(None) };
    };
    Ok(Some(plan.clone().map_children(|_| Ok(Transformed::yes(input.clone())))?.data))
}

/// Makes `groups`, an aggregate or a `DISTINCT`, group the rows of each outer row separately.
fn group_by_domain(groups: &LogicalPlan, outer: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let Some(Lifted { plan, links, .. }) = lift_by_domain(groups, outer)? else { return Ok(None) };
    let links = links.into_iter().map(|(name, outer)| Ok(named(&plan, &name)?.eq(outer)));
    let links = conjunction(links.collect::<Result<Vec<Expr>>>()?).unwrap_or(lit(true));
    let linked = LogicalPlanBuilder::from(plan).filter(links)?.build()?;
    project(linked, columns_of(groups.schema()), &[]).map(Some)
}

fn rank(limit: &Limit, outer: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
        (limit.get_skip_type()?, limit.get_fetch_type()?)
    else {
        return Ok(None);
    };
    if outer_references(&limit.input).is_empty() {
        return Ok(None);
    }
    let (sorted, order) = with_sort_keys(&limit.input)?
        .unwrap_or_else(|| (LogicalPlan::clone(&limit.input), Vec::new()));
    let mut lifted = lift(&sorted, None)?;
    if lifted.is_none() {
        lifted = lift_by_domain(&sorted, outer)?;
    }
    let Some(Lifted { plan, links, .. }) = lifted else { return Ok(None) };

    let inner = links.iter().map(|(name, _)| named(&plan, name)).collect::<Result<Vec<Expr>>>()?;
    let number = row_number().partition_by(inner.clone());
    // An empty order would give the window a `RANGE` frame, which needs a sort key.
    let number = if order.is_empty() { number } else { number.order_by(order) };
    let number = number.build()?.alias(RANK);
    let rank = Expr::Column(Column::new_unqualified(RANK));
    let last = fetch.map(|fetch| rank.clone().lt_eq(lit(skip.saturating_add(fetch) as u64)));
    let range = last.into_iter().chain((skip > 0).then(|| rank.gt(lit(skip as u64))));
    let links = inner.into_iter().zip(links).map(|(inner, (_, outer))| inner.eq(outer));
    let ranked = LogicalPlanBuilder::from(plan)
        .window([number])?
        .filter(conjunction(range.chain(links)).unwrap_or(lit(true)))?;
    project(ranked.build()?, columns_of(limit.input.schema()), &[]).map(Some)
}

/// Returns the references in `plan` to rows outside it. Those that a lateral join inside it resolves do not count.
fn outer_references(plan: &LogicalPlan) -> Vec<Expr> {
    let mut found = Vec::new();
    for input in plan.inputs().into_iter().rev() {
        found.retain(|expr| !matches!(expr, Expr::OuterReferenceColumn(_, column) if matches!(plan, LogicalPlan::Join(_)) && input.schema().has_column(column)));
        found.extend(outer_references(input));
    }
    let columns = plan.expressions().into_iter().flat_map(|expr| outer_columns(&expr));
    found.extend(columns.map(|(field, column)| Expr::OuterReferenceColumn(field, column)));
    found
}

/// A plan without references to the outer row.
struct Lifted {
    plan: LogicalPlan,
    /// The names of the columns that were added to the original plan's output.
    added: Vec<String>,
    /// The added columns that must equal an expression over the outer row.
    links: Vec<(String, Expr)>,
}

/// Calls [`lift`] with the domain of the outer columns that `plan` reads, if `outer` can supply that domain.
fn lift_by_domain(plan: &LogicalPlan, outer: &LogicalPlan) -> Result<Option<Lifted>> {
    let Some(references) = conjunction(outer_references(plan)) else { return Ok(None) };
    let domain = Domain(outer_columns(&references));
    let has_columns = domain.0.iter().all(|(_, column)| outer.schema().has_column(column));
    if has_columns && is_repeatable(outer)? { lift(plan, Some((&domain, outer))) } else { Ok(None) }
}

/// Removes the outer references from `plan`, by way of a domain over the outer rows if that is given. Returns `None`
/// if that is not possible.
fn lift(plan: &LogicalPlan, domain: Option<(&Domain, &LogicalPlan)>) -> Result<Option<Lifted>> {
    if outer_references(plan).is_empty() {
        let Some((domain, outer)) = domain else {
            return Ok(Some(Lifted { plan: plan.clone(), added: Vec::new(), links: Vec::new() }));
        };
        let rows = domain.rows(outer)?;
        let added = Vec::from_iter(rows.schema().fields().iter().map(|field| field.name().clone()));
        let links = vec![(added[0].clone(), domain.outer_key())];
        return Ok(Some(Lifted {
            plan: LogicalPlanBuilder::from(plan.clone()).cross_join(rows.build()?)?.build()?,
            added,
            links,
        }));
    }
    let [input] = plan.inputs()[..] else { return Ok(None) };
    let Some(Lifted { plan: mut input, mut added, mut links }) = lift(input, domain)? else {
        return Ok(None);
    };
    let mut exprs = plan.expressions();
    if let Some((domain, _)) = domain {
        exprs = exprs
            .into_iter()
            .map(|expr| domain.replace_references(expr, |name| named(&input, name)))
            .collect::<Result<_>>()?;
    } else if let LogicalPlan::Filter(filter) = plan {
        let (mut rest, mut values) = (Vec::new(), Vec::new());
        for condition in split_conjunction(&filter.predicate) {
            match as_link(condition, &input) {
                Some((inner, outer)) => {
                    let name = format!("$link{}", links.len());
                    values.push(inner.clone().alias(&name));
                    added.push(name.clone());
                    links.push((name, outer.clone()));
                }
                None => rest.push(condition.clone()),
            }
        }
        exprs = vec![conjunction(rest).unwrap_or(lit(true))];
        input = project(input.clone(), [columns_of(input.schema()), values].concat(), &[])?;
    }
    if exprs.iter().any(Expr::contains_outer) {
        return Ok(None);
    }
    let carried = added.iter().map(|name| named(&input, name)).collect::<Result<Vec<Expr>>>()?;
    let rows = LogicalPlanBuilder::from(input);
    let plan = match plan {
        LogicalPlan::Filter(_) => rows.filter(exprs.remove(0))?.build()?,
        LogicalPlan::Projection(_) => {
            let same_names = exprs.into_iter().zip(plan.schema().iter()).map(
                |(expr, (table, field))| match expr.try_as_col() {
                    Some(column) if column.name == *field.name() => expr,
                    _ => expr.unalias().alias_qualified(table.cloned(), field.name()),
                },
            );
            project(rows.build()?, same_names.collect(), &carried)?
        }
        LogicalPlan::Aggregate(aggregate)
            if !plan.contains_outer_reference()
                && !matches!(aggregate.group_expr.first(), None | Some(Expr::GroupingSet(_))) =>
        {
            rows.aggregate(
                [&aggregate.group_expr[..], &carried].concat(),
                aggregate.aggr_expr.clone(),
            )?
            .build()?
        }
        LogicalPlan::SubqueryAlias(alias) => rows.alias(alias.alias.clone())?.build()?,
        LogicalPlan::Distinct(Distinct::All(_)) => rows.distinct()?.build()?,
        LogicalPlan::Sort(sort) if sort.fetch.is_none() => rows.build()?,
        _ => return Ok(None),
    };
    Ok(Some(Lifted { plan, added, links }))
}

/// If `condition` equates an expression over `rows` with one over the outer row, returns both.
///
/// Their types must be the same, or integers. Otherwise two inner values might equal one outer value.
fn as_link<'a>(condition: &'a Expr, rows: &LogicalPlan) -> Option<(&'a Expr, &'a Expr)> {
    let (inner, outer) = equality(condition)?;
    let types = [inner.get_type(rows.schema()).ok()?, outer.get_type(rows.schema()).ok()?];
    (types[0] == types[1] || types.iter().all(|data_type| data_type.is_integer()))
        .then_some((inner, outer))
}

fn named(plan: &LogicalPlan, name: &str) -> Result<Expr> {
    Ok(Expr::Column(plan.schema().qualified_field_with_unqualified_name(name)?.into()))
}

fn project(input: LogicalPlan, exprs: Vec<Expr>, more: &[Expr]) -> Result<LogicalPlan> {
    Projection::try_new([&exprs, more].concat(), Arc::new(input)).map(LogicalPlan::Projection)
}
