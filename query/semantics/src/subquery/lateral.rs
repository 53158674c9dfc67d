//! Rewrites `LATERAL (… ORDER BY … LIMIT k)`, the first rows for each outer row, which DataFusion cannot run.
//!
//! The links to the outer row are lifted above the limit, which becomes a filter on `row_number()`, partitioned by the
//! links' inner values. If a link is no equality, the subquery is first joined with its [domain](super::domain).

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    BinaryExpr, Distinct, Expr, ExprFunctionExt, ExprSchemable, FetchType, Limit, LogicalPlan,
    LogicalPlanBuilder, Operator, Projection, SkipType, Subquery, lit,
};

use super::domain::{Domain, is_repeatable, outer_columns};
use crate::sorted_input::with_sort_keys;

const RANK: &str = "$rank";

/// Rewrites `node` if it is a join whose right side is a lateral subquery with a limit.
pub(crate) fn rank_lateral_rows(node: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Join(mut join) = node else { return Ok(node) };
    if let Some(right) = rewrite(&join.right, &join.left, false)? {
        join.right = Arc::new(right);
    }
    Ok(LogicalPlan::Join(join))
}

/// Descends to the limit of a lateral subquery. Returns `None` if there is none, or it cannot be rewritten.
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
        LogicalPlan::Filter(_) | LogicalPlan::Aggregate(_) if is_inside => plan.inputs()[0],
        _ => return Ok(None),
    };
    let Some(input) = rewrite(input, outer, is_inside)? else { return Ok(None) };
    Ok(Some(plan.clone().map_children(|_| Ok(Transformed::yes(input.clone())))?.data))
}

fn rank(limit: &Limit, outer: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
        (limit.get_skip_type()?, limit.get_fetch_type()?)
    else {
        return Ok(None);
    };
    let Some(domain) =
        conjunction(outer_references(&limit.input)).map(|all| Domain(outer_columns(&all)))
    else {
        return Ok(None);
    };
    let (sorted, order) = with_sort_keys(&limit.input)?
        .unwrap_or_else(|| (LogicalPlan::clone(&limit.input), Vec::new()));
    let mut lifted = lift(&sorted, None)?;
    if lifted.is_none()
        && domain.0.iter().all(|(_, column)| outer.schema().has_column(column))
        && is_repeatable(outer)?
    {
        lifted = lift(&sorted, Some((&domain, outer)))?;
    }
    let Some(Lifted { plan, links, .. }) = lifted else { return Ok(None) };

    let inner = links.iter().map(|(name, _)| named(&plan, name)).collect::<Result<Vec<Expr>>>()?;
    let number = row_number().partition_by(inner.clone()).order_by(order).build()?.alias(RANK);
    let rank = Expr::Column(Column::new_unqualified(RANK));
    let last = fetch.map(|fetch| rank.clone().lt_eq(lit(skip.saturating_add(fetch) as u64)));
    let range = last.into_iter().chain((skip > 0).then(|| rank.gt(lit(skip as u64))));
    let links = inner.into_iter().zip(links).map(|(inner, (_, outer))| inner.eq(outer));
    let ranked = LogicalPlanBuilder::from(plan)
        .window([number])?
        .filter(conjunction(range.chain(links)).unwrap_or(lit(true)))?;
    project(ranked.build()?, columns(&limit.input), &[]).map(Some)
}

/// Returns the references in `plan` to rows outside it. Those that a lateral join inside it resolves do not count.
fn outer_references(plan: &LogicalPlan) -> Vec<Expr> {
    let mut found = Vec::new();
    for input in plan.inputs().into_iter().rev() {
        found.retain(|expr| !matches!(expr, Expr::OuterReferenceColumn(_, column) if matches!(plan, LogicalPlan::Join(_)) && input.schema().has_column(column)));
        found.extend(outer_references(input));
    }
    let own = plan.expressions().into_iter().flat_map(|expr| outer_columns(&expr));
    found.extend(own.map(|(field, column)| Expr::OuterReferenceColumn(field, column)));
    found
}

/// A plan without references to the outer row.
struct Lifted {
    plan: LogicalPlan,
    /// The names of the columns that were added to the plan's own.
    added: Vec<String>,
    /// The added columns that must equal an expression over the outer row.
    links: Vec<(String, Expr)>,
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
        input = project(input.clone(), [columns(&input), values].concat(), &[])?;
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
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else {
        return None;
    };
    let (inner, outer) = if left.contains_outer() { (right, left) } else { (left, right) };
    let types = [inner.get_type(rows.schema()).ok()?, outer.get_type(rows.schema()).ok()?];
    let is_link = outer.contains_outer() && !outer.any_column_refs() && !inner.contains_outer();
    (is_link && (types[0] == types[1] || types.iter().all(|data_type| data_type.is_integer())))
        .then_some((inner, outer))
}

fn named(plan: &LogicalPlan, name: &str) -> Result<Expr> {
    Ok(Expr::Column(plan.schema().qualified_field_with_unqualified_name(name)?.into()))
}

fn columns(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

fn project(input: LogicalPlan, exprs: Vec<Expr>, more: &[Expr]) -> Result<LogicalPlan> {
    Projection::try_new([&exprs, more].concat(), Arc::new(input)).map(LogicalPlan::Projection)
}
