//! Distinguishes aggregates, window functions and group keys that differ only in their casts.
//!
//! DataFusion identifies these expressions by name, and omits casts from names. So it would reject
//! a query that has both `sum(x)` and `sum(CAST(x AS DOUBLE))`. In such a `SELECT`, each cast is
//! wrapped in a function that includes the cast in its name.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Result;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr as PlanExpr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};
use datafusion::sql::sqlparser::ast::*;

use super::from::Scope;
use super::select_list::{output_name, position};
use crate::ast::{call, function_name, is_aggregate, normalized, take};
use crate::walk::{visit_expressions, visit_expressions_mut};

const SHOWN_CAST: &str = "shown_cast";

/// Returns whether two aggregates, window functions or group keys differ in their casts but would
/// share a name. Without a `scope`, the answer may be a false positive.
pub(super) fn clash(select: &Select, order_by: &Option<OrderBy>, scope: Option<&Scope>) -> bool {
    let mut values = group_keys(select);
    let mut collect = |expr: &Expr| {
        if let Expr::Function(function) = expr
            && (function.over.is_some() || is_aggregate(&function_name(function)))
        {
            values.push(expr.clone());
        }
        ControlFlow::<()>::Continue(())
    };
    let _ = visit_expressions(&select.projection, &mut collect);
    let _ = visit_expressions(&select.having, &mut collect);
    let _ = visit_expressions(&select.qualify, &mut collect);
    let _ = visit_expressions(order_by, &mut collect);

    let mut casts_by_name = HashMap::new();
    values.len() > 1
        && values.into_iter().any(|value| {
            let casts = casts_in(&value);
            let name = output_name(&SelectItem::UnnamedExpr(value), scope);
            *casts_by_name.entry(name).or_insert_with(|| casts.clone()) != casts
        })
}

/// Wraps every cast outside `WHERE` in [`shown_cast`], so that it appears in its expression's name.
pub(super) fn show(select: &mut Select, order_by: &mut Option<OrderBy>) {
    let wrap = |expr: &mut Expr| {
        if let Expr::Cast { .. } = expr {
            *expr = call(SHOWN_CAST, [take(expr)]);
        }
        ControlFlow::<()>::Continue(())
    };
    let filter = select.selection.take();
    let _ = visit_expressions_mut(select, wrap);
    let _ = visit_expressions_mut(order_by, wrap);
    select.selection = filter;
}

/// Returns the `GROUP BY` keys, with positions and aliases replaced by the selected expressions.
fn group_keys(select: &Select) -> Vec<Expr> {
    let is_key = |index: usize, alias: Option<&Ident>, key: &Expr| {
        position(key) == Some(index + 1)
            || matches!(key, Expr::Identifier(name) if alias.map(normalized) == Some(normalized(name)))
    };
    let selected = select.projection.iter().enumerate().filter_map(|(index, item)| match item {
        SelectItem::UnnamedExpr(value) => Some((index, None, value)),
        SelectItem::ExprWithAlias { expr, alias } => Some((index, Some(alias), expr)),
        _ => None,
    });
    let GroupByExpr::Expressions(groups, _) = &select.group_by else {
        return selected.map(|(_, _, value)| value.clone()).collect();
    };
    let keys = groups.iter().flat_map(|group| match group {
        Expr::Rollup(sets) | Expr::Cube(sets) | Expr::GroupingSets(sets) => {
            sets.iter().flatten().collect()
        }
        key => vec![key],
    });
    keys.map(|key| {
        selected
            .clone()
            .find(|(index, alias, _)| is_key(*index, *alias, key))
            .map_or(key, |found| found.2)
            .clone()
    })
    .collect()
}

/// Returns, for each cast in `value`, its position in the expression, its target type, and whether
/// it is a `CAST` rather than a `TRY_CAST`.
fn casts_in(value: &Expr) -> Vec<(usize, String, bool)> {
    let (mut casts, mut place) = (Vec::new(), 0);
    let _ = visit_expressions(value, |part| {
        match part {
            Expr::Cast { kind, data_type, .. } => casts.push((
                place,
                data_type.to_string(),
                matches!(kind, CastKind::Cast | CastKind::DoubleColon),
            )),
            Expr::Nested(_) => {}
            _ => place += 1,
        }
        ControlFlow::<()>::Continue(())
    });
    casts
}

/// Returns an identity function whose column name is the full text of its argument, casts included.
pub(crate) fn shown_cast() -> ScalarUDF {
    ShownCast(Signature::any(1, Volatility::Immutable)).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ShownCast(Signature);

impl ScalarUDFImpl for ShownCast {
    fn name(&self) -> &str {
        SHOWN_CAST
    }

    fn schema_name(&self, arguments: &[PlanExpr]) -> Result<String> {
        Ok(arguments.iter().map(PlanExpr::to_string).collect())
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(call.arg_fields[0].clone())
    }

    fn simplify(
        &self,
        mut arguments: Vec<PlanExpr>,
        _: &SimplifyContext,
    ) -> Result<ExprSimplifyResult> {
        Ok(ExprSimplifyResult::Simplified(arguments.remove(0)))
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(call.args.remove(0))
    }
}
