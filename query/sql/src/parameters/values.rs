//! Carries the values of parameters from a statement's syntax to its plan.
//!
//! SQL has no literal for most Arrow values, such as a NaN with a payload or a timestamp with a named zone. Such a value
//! is written as the call `$parameter(n)`, and is kept in a function that only its own statement knows. The planner turns
//! each call into a literal, so every later step, such as the choice of an index, sees no difference from a literal.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result as DataFusionResult, ScalarValue, internal_err};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawScalarExpr};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::tokenizer::Token;
use fragmenta::{Error, Result};
use fragmenta_provider::from_datafusion;
use fragmenta_semantics::syntax::call;

const FUNCTION: &str = "$parameter";

/// The values that the calls of `$parameter` in one statement stand for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Values(Vec<ScalarValue>);

impl Values {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Keeps `value`, and returns the argument of its call.
    fn add(&mut self, value: &ScalarValue) -> String {
        self.0.push(value.clone());
        (self.0.len() - 1).to_string()
    }

    /// Returns an expression for exactly `value`. It is a literal if there is one of the value's type.
    pub(super) fn expression(&mut self, value: &ScalarValue) -> ast::Expr {
        let number = |digits: String| ast::Expr::value(ast::Value::Number(digits, false));
        match value {
            ScalarValue::Null => ast::Expr::value(ast::Value::Null),
            ScalarValue::Boolean(Some(flag)) => ast::Expr::value(ast::Value::Boolean(*flag)),
            ScalarValue::Int64(Some(whole @ 0..)) => number(whole.to_string()),
            ScalarValue::Utf8(Some(text)) => {
                ast::Expr::value(ast::Value::SingleQuotedString(text.clone()))
            }
            other => call(FUNCTION, [number(self.add(other))]),
        }
    }

    /// Returns whether `query` calls `$parameter`.
    pub(crate) fn appear_in(query: &ast::Query) -> bool {
        query.to_string().contains(FUNCTION)
    }

    /// Returns the value that `expr` stands for, if it is a call of `$parameter`.
    pub(crate) fn value_of(&self, expr: &ast::Expr) -> Option<ScalarValue> {
        let is_call = |position: &usize| {
            *expr
                == call(
                    FUNCTION,
                    [ast::Expr::value(ast::Value::Number(position.to_string(), false))],
                )
        };
        matches!(expr, ast::Expr::Function(_)).then_some(())?;
        (0..self.0.len()).find(is_call).map(|position| self.0[position].clone())
    }

    /// Like [`expression`](Self::expression), as tokens. An integer is never a literal here, because `ORDER BY` would
    /// take it for a position.
    pub(crate) fn tokens(&mut self, value: &ScalarValue) -> Vec<Token> {
        match value {
            ScalarValue::Null => vec![Token::make_keyword("NULL")],
            ScalarValue::Utf8(Some(text)) => vec![Token::SingleQuotedString(text.clone())],
            other => vec![
                Token::make_word(FUNCTION, None),
                Token::LParen,
                Token::Number(self.add(other), false),
                Token::RParen,
            ],
        }
    }

    /// Makes `state` plan the calls of `$parameter` as these values.
    pub(crate) fn register(self, state: &mut SessionState) -> Result<()> {
        let function = Lookup(self, Signature::any(1, Volatility::Immutable));
        state.register_udf(Arc::new(ScalarUDF::from(function))).map_err(from_datafusion)?;
        state.register_expr_planner(Arc::new(PlanValues)).map_err(from_datafusion)
    }
}

/// Returns `value` as one token, for a place where the grammar takes no expression, such as an option or `AS OF`.
pub(crate) fn literal_token(placeholder: &str, value: &ScalarValue) -> Result<Token> {
    let data_type = value.data_type();
    let has_text = !data_type.is_nested() && !value.is_null();
    match has_text.then(|| value.cast_to(&DataType::Utf8)) {
        Some(Ok(ScalarValue::Utf8(Some(digits)))) if data_type.is_numeric() => {
            Ok(Token::Number(digits, false))
        }
        Some(Ok(ScalarValue::Utf8(Some(text)))) => Ok(Token::SingleQuotedString(text)),
        _ => Err(Error::invalid(format!(
            "the parameter {placeholder} must be text, a number, a boolean or a time here, and not NULL"
        ))),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Lookup(Values, Signature);

impl ScalarUDFImpl for Lookup {
    fn name(&self) -> &str {
        FUNCTION
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, _: &[DataType]) -> DataFusionResult<DataType> {
        datafusion::common::plan_err!("{FUNCTION} is not a function that SQL can call")
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> DataFusionResult<ColumnarValue> {
        internal_err!("a parameter was not replaced by its value")
    }
}

#[derive(Debug)]
struct PlanValues;

impl ExprPlanner for PlanValues {
    fn plan_scalar(
        &self,
        call: RawScalarExpr,
        _: &DFSchema,
    ) -> DataFusionResult<PlannerResult<RawScalarExpr>> {
        if let Some(Lookup(values, _)) = call.func.inner().downcast_ref::<Lookup>()
            && let [Expr::Literal(ScalarValue::Int64(Some(position)), _)] = &call.args[..]
            && let Some(value) = usize::try_from(*position).ok().and_then(|at| values.0.get(at))
        {
            return Ok(PlannerResult::Planned(Expr::Literal(value.clone(), None)));
        }
        Ok(PlannerResult::Original(call))
    }
}
