//! Rewrites the correlated subqueries that DataFusion rejects or answers wrongly.
//!
//! DataFusion runs a correlated scalar subquery as a join, which it can do only if the subquery
//! ends in an aggregate. So a subquery without an aggregate is rewritten to collect its values in a
//! list, from which the outer query takes the only element. A key with several rows is then an
//! error only if an outer row looks it up.
//!
//! An aggregate without `GROUP BY` returns one row even for an empty input. DataFusion handles this
//! in a scalar subquery, but not under `EXISTS`, `IN`, `ANY` or `ALL`. So those are rewritten as
//! tests of a scalar subquery.

mod domain;
mod lateral;
mod links;
mod shield;

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, exec_err, internal_err, not_impl_err};
use datafusion::functions_aggregate::expr_fn::{array_agg, first_value};
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::{
    ColumnarValue, Distinct, Expr, ExprFunctionExt, FetchType, LogicalPlan, LogicalPlanBuilder,
    Operator, Projection, ScalarFunctionArgs, SkipType, Subquery, binary_expr, lit, when,
};

pub(crate) use self::domain::join_domains;
pub(crate) use self::lateral::rewrite_lateral;
pub(crate) use self::links::KeepGroupsWhole;
pub(crate) use self::shield::shielded;
use crate::kernel::{Kernel, call, on_arrays};

const VALUE: &str = "$value";

pub(crate) fn correct(expr: Expr) -> Result<Expr> {
    let (subquery, test) = match &expr {
        Expr::Exists(Exists { subquery, negated }) => {
            (subquery, Test::Exists { is_negated: *negated })
        }
        Expr::InSubquery(InSubquery { expr, subquery, negated: false }) => {
            (subquery, Test::Compare(expr, Operator::Eq, SetQuantifier::Any))
        }
        Expr::InSubquery(InSubquery { expr, subquery, negated: true }) => {
            (subquery, Test::Compare(expr, Operator::NotEq, SetQuantifier::All))
        }
        Expr::SetComparison(SetComparison { expr, subquery, op, quantifier }) => {
            (subquery, Test::Compare(expr, *op, *quantifier))
        }
        _ => return single_row(expr),
    };
    if subquery.outer_ref_columns.is_empty() || !has_no_groups(&subquery.subquery) {
        return Ok(expr);
    }
    let scalar = |value: Expr, rows: &LogicalPlan| -> Result<Expr> {
        let plan = LogicalPlanBuilder::from(rows.clone())
            .project([value.unalias().alias(VALUE)])?
            .build()?;
        Ok(Expr::ScalarSubquery(Subquery { subquery: Arc::new(plan), ..subquery.clone() }))
    };
    // `HAVING` may remove the row. DataFusion handles that in only one subquery per statement, so
    // the condition is selected as a value instead.
    let (value, exists, rows) = match &*subquery.subquery {
        LogicalPlan::Projection(list) => match &*list.input {
            LogicalPlan::Filter(having) if matches!(*having.input, LogicalPlan::Aggregate(_)) => {
                (list.expr[0].clone(), having.predicate.clone(), &*having.input)
            }
            rows => (list.expr[0].clone(), lit(true), rows),
        },
        rows => (Expr::Column(rows.schema().columns().remove(0)), lit(true), rows),
    };
    let exists = scalar(exists, rows)?.is_true();
    match test {
        Test::Exists { is_negated } => Ok(if is_negated { !exists } else { exists }),
        Test::Compare(subject, operator, quantifier)
            if subquery.subquery.schema().fields().len() == 1 =>
        {
            when(exists, binary_expr(subject.clone(), operator, scalar(value, rows)?))
                .otherwise(lit(quantifier == SetQuantifier::All))
        }
        Test::Compare(..) => not_impl_err!("comparing a tuple with a correlated aggregate"),
    }
}

/// Gives each computed column of a correlated subquery a unique name.
///
/// DataFusion gives `CAST(k AS …)` the same name as `k`, and would then join on the cast instead of
/// the column.
pub(crate) fn name_values(mut expr: Expr) -> Result<Expr> {
    if let Expr::ScalarSubquery(subquery)
    | Expr::InSubquery(InSubquery { subquery, .. })
    | Expr::SetComparison(SetComparison { subquery, .. })
    | Expr::Exists(Exists { subquery, .. }) = &mut expr
        && !subquery.outer_ref_columns.is_empty()
        && let LogicalPlan::Projection(list) = &*subquery.subquery
    {
        let named = |(index, value): (usize, &Expr)| match value {
            Expr::Column(_) => value.clone(),
            _ => value.clone().unalias().alias(format!("{VALUE}{index}")),
        };
        let values = list.expr.iter().enumerate().map(named).collect();
        subquery.subquery =
            Arc::new(LogicalPlan::Projection(Projection::try_new(values, list.input.clone())?));
    }
    Ok(expr)
}

enum Test<'a> {
    Exists { is_negated: bool },
    Compare(&'a Expr, Operator, SetQuantifier),
}

/// Returns whether the rows of `plan` come from an aggregate without `GROUP BY`.
fn has_no_groups(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Distinct(_) => has_no_groups(plan.inputs()[0]),
        _ => false,
    }
}

/// Rewrites a correlated scalar subquery so that it ends in an aggregate.
fn single_row(expr: Expr) -> Result<Expr> {
    let Expr::ScalarSubquery(subquery) = &expr else { return Ok(expr) };
    let plan = &*subquery.subquery;
    if subquery.outer_ref_columns.is_empty()
        || plan.schema().fields().len() != 1
        || is_aggregated(plan)
    {
        return Ok(expr);
    }
    let aggregated = |input: &LogicalPlan, aggregate: Expr| -> Result<Expr> {
        let rows =
            LogicalPlanBuilder::from(input.clone()).aggregate(Vec::<Expr>::new(), [aggregate])?;
        let value = Expr::Column(rows.schema().columns().remove(0));
        Ok(Expr::ScalarSubquery(Subquery {
            subquery: Arc::new(rows.project([value])?.build()?),
            ..subquery.clone()
        }))
    };
    let plan = below_renames(plan);
    let value = Expr::Column(plan.schema().columns().remove(0));
    match plan {
        LogicalPlan::Limit(limit)
            if matches!(
                (limit.get_skip_type()?, limit.get_fetch_type()?),
                (SkipType::Literal(0), FetchType::Literal(Some(1)))
            ) =>
        {
            // A projection above the sort drops the sort keys that are not selected.
            let (value, rows) = match &*limit.input {
                LogicalPlan::Projection(projection)
                    if matches!(*projection.input, LogicalPlan::Sort(_)) =>
                {
                    (projection.expr[0].clone().unalias(), &*projection.input)
                }
                other => (value, other),
            };
            match rows {
                LogicalPlan::Sort(sort) => {
                    aggregated(&sort.input, first_value(value, sort.expr.clone()))
                }
                unsorted => aggregated(unsorted, first_value(value, Vec::new())),
            }
        }
        LogicalPlan::Distinct(Distinct::All(rows)) => {
            Ok(call(OnlyValue, [aggregated(rows, array_agg(value).distinct().build()?)?]))
        }
        LogicalPlan::Projection(_) if plan.max_rows().is_none_or(|rows| rows > 1) => {
            Ok(call(OnlyValue, [aggregated(plan, array_agg(value))?]))
        }
        _ => Ok(expr),
    }
}

/// Skips the projections that only pass on the one column of a limit, as those around a marked `SELECT` do.
fn below_renames(plan: &LogicalPlan) -> &LogicalPlan {
    if let LogicalPlan::Projection(list) = plan
        && list.input.schema().fields().len() == 1
        && matches!(list.expr[0].clone().unalias(), Expr::Column(_))
        && let limit @ LogicalPlan::Limit(_) = below_renames(&list.input)
    {
        return limit;
    }
    plan
}

fn is_aggregated(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => is_aggregated(&projection.input),
        LogicalPlan::Filter(having) => matches!(*having.input, LogicalPlan::Aggregate(_)),
        other => matches!(other, LogicalPlan::Aggregate(_)),
    }
}

/// Returns the only element of a list, or NULL for an empty list. Fails for a longer list.
#[derive(Debug, PartialEq, Eq, Hash)]
struct OnlyValue;

impl Kernel for OnlyValue {
    fn name(&self) -> &str {
        "only_value"
    }

    fn result(&self, arguments: &[FieldRef]) -> Result<Field> {
        match arguments[0].data_type() {
            DataType::List(item) => Ok(Field::new("", item.data_type().clone(), true)),
            other => internal_err!("a subquery's values are in a list, not in {other}"),
        }
    }

    fn invoke(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&call.args, |arguments| {
            let lists = arguments[0].as_list::<i32>();
            let position = |row: usize| match lists.value_length(row) {
                _ if arguments[0].is_null(row) => Ok(None),
                0 => Ok(None),
                1 => Ok(Some(lists.value_offsets()[row] as u32)),
                rows => exec_err!(
                    "a scalar subquery returned more than one row ({rows} rows); add an aggregate or LIMIT 1"
                ),
            };
            let positions =
                (0..arguments[0].len()).map(position).collect::<Result<UInt32Array>>()?;
            Ok(take(lists.values(), &positions, None)?)
        })
    }
}
