//! Keeps number literals exact.
//!
//! DataFusion reads `7.25` as a float, which is right beside floats and loses digits beside decimals.
//! Here a literal stays a float only if printing that float gives its digits back, and it takes the
//! kind of number that it meets, by way of those digits.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Cast, Expr, ExprSchemable, LogicalPlan, TryCast, cast, lit, try_cast,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::sql::sqlparser::ast;

const DECIMAL128_DIGITS: usize = 38;
const DECIMAL256_DIGITS: usize = 76;

/// The precision and scale of the narrowest decimal for `digits`, such as `-12.5`.
fn shape(digits: &str) -> Option<(usize, usize)> {
    let unsigned = digits.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let precision = (whole.trim_start_matches('0').len() + fraction.len()).max(1);
    let is_plain = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    (is_plain && precision <= DECIMAL256_DIGITS).then_some((precision, fraction.len()))
}

/// Turns a literal that neither an integer nor a float can hold into a decimal.
pub(crate) fn keep_exact(expr: &mut ast::Expr) {
    let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) = expr
    else {
        return;
    };
    let trimmed = |digits: &str| {
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        format!("{}.{}", whole.trim_start_matches('0'), fraction.trim_end_matches('0'))
    };
    let survives = digits.parse::<u64>().is_ok()
        || digits.parse::<f64>().is_ok_and(|float| trimmed(&float.to_string()) == trimmed(digits));
    if let Some((precision, scale)) = shape(digits).filter(|_| !survives) {
        let data_type = ast::DataType::Decimal(ast::ExactNumberInfo::PrecisionAndScale(
            precision as u64,
            scale as i64,
        ));
        let text = Box::new(ast::Expr::value(ast::Value::SingleQuotedString(digits.clone())));
        *expr = ast::Expr::Cast { kind: ast::CastKind::Cast, expr: text, data_type, format: None };
    }
}

/// The digits of a literal that is a float, or that [`keep_exact`] made a decimal.
fn digits_of(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Literal(ScalarValue::Float64(Some(float)), _) => Some(float.to_string()),
        Expr::Negative(inner) => digits_of(inner)
            .map(|digits| digits.strip_prefix('-').map_or(format!("-{digits}"), str::to_owned)),
        Expr::Cast(Cast { expr, field }) => match expr.as_ref() {
            Expr::Literal(ScalarValue::Utf8(Some(digits)), _)
                if decimal_for(digits).as_ref() == Some(field.data_type()) =>
            {
                Some(digits.clone())
            }
            _ => None,
        },
        _ => None,
    }
}

fn decimal_for(digits: &str) -> Option<DataType> {
    shape(digits).map(|(precision, scale)| match precision {
        ..=DECIMAL128_DIGITS => DataType::Decimal128(precision as u8, scale as i8),
        _ => DataType::Decimal256(precision as u8, scale as i8),
    })
}

/// Gives a literal the kind of number that it meets.
fn adapt(literal: &mut Expr, met: &DataType) {
    let Some(digits) = digits_of(literal) else { return };
    match (decimal_for(&digits), digits.parse::<f64>()) {
        (Some(decimal), _) if met.is_decimal() => *literal = cast(lit(digits), decimal),
        (_, Ok(float)) if met.is_floating() => *literal = lit(float),
        _ => {}
    }
}

#[derive(Debug)]
pub(crate) struct ExactLiterals;

/// Operators come here, while the query is planned, because their operands decide their type.
impl ExprPlanner for ExactLiterals {
    fn plan_binary_op(
        &self,
        mut expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let RawBinaryExpr { left, right, .. } = &mut expr;
        let (literal, other) = match (digits_of(left), digits_of(right)) {
            (None, None) => return Ok(PlannerResult::Original(expr)),
            (Some(_), None) => (left, right),
            (Some(_), Some(_)) if matches!(left, Expr::Literal(..)) => (left, right),
            _ => (right, left),
        };
        other.get_type(schema).iter().for_each(|met| adapt(literal, met));
        Ok(PlannerResult::Original(expr))
    }
}

impl AnalyzerRule for ExactLiterals {
    fn name(&self) -> &str {
        "exact_literals"
    }

    fn analyze(&self, plan: LogicalPlan, _config: &ConfigOptions) -> Result<LogicalPlan> {
        let rewrite_node = |node: LogicalPlan| {
            let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
            node.map_expressions(|expr| {
                let name = names.save(&expr);
                Ok(expr
                    .transform_up(|expr| Ok(rewrite(expr, &schema)))?
                    .update_data(|expr| name.restore(expr)))
            })
        };
        plan.transform_up_with_subqueries(rewrite_node).data()
    }
}

/// Changes no expression's type.
fn rewrite(mut expr: Expr, schema: &DFSchema) -> Transformed<Expr> {
    let is_try = matches!(expr, Expr::TryCast(_));
    let (subject, literals): (&Expr, Vec<&mut Expr>) = match &mut expr {
        Expr::InList(list) => (&list.expr, list.list.iter_mut().collect()),
        Expr::Between(between) => (&between.expr, vec![&mut between.low, &mut between.high]),
        Expr::Cast(Cast { expr: inner, field }) | Expr::TryCast(TryCast { expr: inner, field }) => {
            // Arrow multiplies a float by a power of ten, which makes up digits. Its text has just the ones meant.
            if field.data_type().is_decimal()
                && inner.get_type(schema).is_ok_and(|from| from == DataType::Float64)
            {
                **inner =
                    (if is_try { try_cast } else { cast })(std::mem::take(inner), DataType::Utf8);
            } else if field.data_type().is_floating() {
                adapt(inner, field.data_type());
            }
            return Transformed::yes(expr);
        }
        _ => return Transformed::no(expr),
    };
    if let Ok(met) = subject.get_type(schema) {
        literals.into_iter().for_each(|literal| adapt(literal, &met));
    }
    Transformed::yes(expr)
}
