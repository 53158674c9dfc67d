//! A placeholder function for a deeply nested `CASE`. It replaces the `CASE` in the syntax tree,
//! and is itself replaced once the types of the branches are known.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, internal_err, plan_datafusion_err, plan_err};
use datafusion::logical_expr::type_coercion::other::get_coerce_type_for_case_expression;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion::sql::sqlparser::ast::{self, VisitorMut};

use super::NATIVE_LEVELS;
use crate::ast::{call, number, take};

/// `deep_case(selector, result, …)`. The selector is the original `CASE` with each result replaced
/// by its index, so the selector's type is cheap to find.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct DeepCase(Signature);

impl DeepCase {
    pub(crate) const NAME: &str = "deep_case";

    pub(crate) fn function() -> Arc<ScalarUDF> {
        Arc::new(ScalarUDF::new_from_impl(Self(Signature::variadic_any(Volatility::Immutable))))
    }

    pub(super) fn is(expr: &Expr) -> bool {
        matches!(expr, Expr::ScalarFunction(call) if call.name() == Self::NAME)
    }
}

impl ScalarUDFImpl for DeepCase {
    fn name(&self) -> &str {
        Self::NAME
    }

    /// Names the output column after the original `CASE`.
    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let [Expr::Case(selector), results @ ..] = arguments else {
            return Ok(Self::NAME.to_owned());
        };
        let mut name = String::from("CASE ");
        name.extend(selector.expr.iter().map(|subject| format!("{} ", subject.schema_name())));
        for ((test, _), result) in selector.when_then_expr.iter().zip(results) {
            name += &format!("WHEN {} THEN {} ", test.schema_name(), result.schema_name());
        }
        let otherwise = results.get(selector.when_then_expr.len());
        name.extend(otherwise.map(|result| format!("ELSE {} ", result.schema_name())));
        Ok(name + "END")
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let [DataType::Int64, results @ ..] = arguments else {
            return plan_err!("write CASE instead of {}", Self::NAME);
        };
        let common =
            (!results.is_empty()).then(|| get_coerce_type_for_case_expression(results, None));
        common.flatten().ok_or_else(|| {
            let types = Vec::from_iter(results.iter().map(ToString::to_string));
            plan_datafusion_err!("the results of a CASE have no common type: {}", types.join(", "))
        })
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let types = Vec::from_iter(call.arg_fields.iter().map(|field| field.data_type().clone()));
        Ok(Arc::new(Field::new(Self::NAME, self.return_type(&types)?, true)))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("the analyzer replaces {}", Self::NAME)
    }
}

/// Replaces the outer levels of nested `CASE` expressions with [`DeepCase`] calls.
#[derive(Default)]
pub(crate) struct MarkDeepCases {
    /// For each `CASE` that encloses the current node, the deepest nesting found inside it so far.
    inner_levels: Vec<usize>,
}

impl VisitorMut for MarkDeepCases {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<()> {
        self.inner_levels.extend(matches!(expr, ast::Expr::Case { .. }).then_some(0));
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<()> {
        let ast::Expr::Case { conditions, else_result, .. } = expr else {
            return ControlFlow::Continue(());
        };
        let inner = self.inner_levels.pop().unwrap_or(0);
        if let Some(enclosing) = self.inner_levels.last_mut() {
            *enclosing = (inner + 1).max(*enclosing);
        }
        // A stored expression has already been rewritten, and its selectors must stay as they are.
        let is_selector =
            conditions.iter().enumerate().all(|(index, branch)| branch.result == number(index))
                && else_result.as_deref() == Some(&number(conditions.len()));
        if inner >= NATIVE_LEVELS && !is_selector {
            let numbered = conditions.iter_mut().enumerate();
            let mut results: Vec<ast::Expr> = numbered
                .map(|(index, branch)| std::mem::replace(&mut branch.result, number(index)))
                .collect();
            results.extend(else_result.replace(Box::new(number(results.len()))).map(|last| *last));
            *expr = call(DeepCase::NAME, std::iter::once(take(expr)).chain(results));
        }
        ControlFlow::Continue(())
    }
}
