//! Rewrites a correlated aggregate whose link to the outer row is no equality, such as
//! `(SELECT count(*) FROM u WHERE u.b < t.b)`.
//!
//! DataFusion can decorrelate only equalities. So the subquery's rows are first joined with the
//! *domain*: the distinct values of the outer columns that it reads. The only link that remains is
//! an equality between the outer row and its entry in the domain.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result};
use datafusion::functions_aggregate::expr_fn::first_value;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Distinct, Expr, LogicalPlan, LogicalPlanBuilder, Operator,
    ScalarFunctionArgs, Subquery,
};

use crate::expressions::map_expressions;
use crate::kernel::{Kernel, call, on_arrays};

const DOMAIN: &str = "$domain";
const KEY: &str = "$key";

/// Rewrites the scalar subqueries in the expressions of `node`.
pub(crate) fn join_domains(node: LogicalPlan) -> Result<LogicalPlan> {
    let [outer] = node.inputs()[..] else { return Ok(node) };
    let mut has_subquery = false;
    node.apply_subqueries(|_| {
        has_subquery = true;
        Ok(TreeNodeRecursion::Stop)
    })?;
    if !has_subquery || !is_repeatable(outer)? {
        return Ok(node);
    }
    let outer = outer.clone();
    map_expressions(node, |expr, _| match expr {
        Expr::ScalarSubquery(subquery) if !subquery.outer_ref_columns.is_empty() => {
            let plan = join_below_aggregate(Arc::unwrap_or_clone(subquery.subquery), &outer)?;
            Ok(Expr::ScalarSubquery(Subquery { subquery: Arc::new(plan.data), ..subquery }))
        }
        other => Ok(other),
    })
}

/// Returns whether two runs of `plan` are sure to return the same rows. The domain is a second run.
pub(super) fn is_repeatable(plan: &LogicalPlan) -> Result<bool> {
    let may_vary = |node: &LogicalPlan| {
        use LogicalPlan::*;
        let is_exact = |field: &FieldRef| !field.data_type().is_floating();
        let is_fixed = match node {
            Aggregate(aggregate) => {
                let results = &node.schema().fields()[aggregate.group_expr_len()?..];
                let ignores_order = |call: &Expr| {
                    matches!(call.clone().unalias(), Expr::AggregateFunction(call)
                        if matches!(call.func.name(), "count" | "sum" | "avg" | "min" | "max"))
                };
                results.iter().all(is_exact) && aggregate.aggr_expr.iter().all(ignores_order)
            }
            Sort(sort) => sort.fetch.is_none(),
            Distinct(distinct) => matches!(distinct, self::Distinct::All(_)),
            TableScan(_) | Values(_) | EmptyRelation(_) | Filter(_) | Projection(_) | Join(_)
            | Union(_) | SubqueryAlias(_) => true,
            _ => false,
        };
        Ok(!is_fixed
            || node.contains_outer_reference()
            || node.expressions().iter().any(Expr::is_volatile))
    };
    Ok(!plan.exists(may_vary)?)
}

/// Descends to the subquery's aggregate, and joins the filtered rows below it with the domain.
fn join_below_aggregate(
    plan: LogicalPlan,
    outer: &LogicalPlan,
) -> Result<Transformed<LogicalPlan>> {
    fn join_rows(plan: LogicalPlan, outer: &LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        match plan {
            LogicalPlan::Projection(_) => plan.map_children(|input| join_rows(input, outer)),
            LogicalPlan::Filter(filter) if needs_domain(&filter.predicate, outer) => {
                join_domain(filter.input, filter.predicate, outer).map(Transformed::yes)
            }
            other => Ok(Transformed::no(other)),
        }
    }
    match &plan {
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) => {
            plan.map_children(|input| join_below_aggregate(input, outer))
        }
        LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => {
            plan.map_children(|input| join_rows(input, outer))
        }
        _ => Ok(Transformed::no(plan)),
    }
}

fn needs_domain(predicate: &Expr, outer: &LogicalPlan) -> bool {
    let is_key = |column: &Expr, value: &Expr| {
        let column = if let Expr::Cast(cast) = column { &cast.expr } else { column };
        matches!(column, Expr::Column(_)) && !value.any_column_refs()
    };
    let is_supported = |test: &Expr| match test {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right })
            if is_key(left, right) || is_key(right, left) =>
        {
            true
        }
        other => !other.contains_outer(),
    };
    !split_conjunction(predicate).into_iter().all(is_supported)
        && outer_columns(predicate).iter().all(|(_, column)| outer.schema().has_column(column))
}

pub(super) fn outer_columns(predicate: &Expr) -> Vec<(FieldRef, Column)> {
    let mut found: Vec<(FieldRef, Column)> = Vec::new();
    let _ = predicate.exists(|expr| {
        if let Expr::OuterReferenceColumn(field, column) = expr
            && found.iter().all(|(_, known)| known != column)
        {
            found.push((field.clone(), column.clone()));
        }
        Ok(false)
    });
    found
}

fn join_domain(
    rows: Arc<LogicalPlan>,
    predicate: Expr,
    outer: &LogicalPlan,
) -> Result<LogicalPlan> {
    let domain = Domain(outer_columns(&predicate));
    let predicate = domain
        .replace_references(predicate, |name| Ok(Expr::Column(Column::new(Some(DOMAIN), name))))?;
    let link = Expr::Column(Column::new(Some(DOMAIN), KEY)).eq(domain.outer_key());
    domain
        .rows(outer)?
        .alias(DOMAIN)?
        .cross_join(Arc::unwrap_or_clone(rows))?
        .filter(predicate.and(link))?
        .build()
}

/// The outer columns that a subquery reads.
pub(super) struct Domain(pub(super) Vec<(FieldRef, Column)>);

impl Domain {
    /// Returns the distinct values of these columns in `outer`. The first column is a key that stands for all of them.
    pub(super) fn rows(&self, outer: &LogicalPlan) -> Result<LogicalPlanBuilder> {
        let values = Vec::from_iter(self.0.iter().map(|(_, column)| Expr::Column(column.clone())));
        let named = |(index, value): (usize, &Expr)| {
            first_value(value.clone(), Vec::new()).alias(format!("${index}"))
        };
        LogicalPlanBuilder::from(outer.clone()).aggregate(
            [call(RowKey, values.clone()).alias(KEY)],
            values.iter().enumerate().map(named),
        )
    }

    /// Returns the key of the outer row's entry in [`rows`](Self::rows).
    pub(super) fn outer_key(&self) -> Expr {
        call(
            RowKey,
            Vec::from_iter(
                self.0
                    .iter()
                    .cloned()
                    .map(|(field, column)| Expr::OuterReferenceColumn(field, column)),
            ),
        )
    }

    /// Replaces each outer column in `expr` with what `column` returns for its name in [`rows`](Self::rows).
    pub(super) fn replace_references(
        &self,
        expr: Expr,
        column: impl Fn(&str) -> Result<Expr>,
    ) -> Result<Expr> {
        let replace = |expr: Expr| {
            let Expr::OuterReferenceColumn(_, outer) = &expr else {
                return Ok(Transformed::no(expr));
            };
            let index = self.0.iter().take_while(|(_, known)| known != outer).count();
            column(&format!("${index}")).map(Transformed::yes)
        };
        expr.transform_up(replace).data()
    }
}

/// Encodes its arguments as bytes, which are equal only for identical values, and never NULL.
#[derive(Debug, PartialEq, Eq, Hash)]
struct RowKey;

impl Kernel for RowKey {
    fn name(&self) -> &str {
        "row_key"
    }

    fn result(&self, _: &[FieldRef]) -> Result<Field> {
        Ok(Field::new("", DataType::Binary, false))
    }

    fn invoke(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&call.args, |values| {
            let types = values.iter().map(|values| SortField::new(values.data_type().clone()));
            let rows = RowConverter::new(types.collect())?.convert_columns(values)?;
            Ok(Arc::new(rows.try_into_binary()?))
        })
    }

    fn is_strict(&self) -> bool {
        false
    }
}
