//! Corrections for patterns: `LIKE` with any escape character, and regular expressions that match a
//! backslash.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, Result, exec_err, plan_err};
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs, binary_expr, lit,
};

use crate::kernel::{Kernel, on_arrays, strict_result};

/// `like_escape(pattern, escape)` rewrites a pattern to use a backslash as its escape character,
/// which is the only one that DataFusion accepts.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct LikeEscape;

impl LikeEscape {
    pub(crate) const NAME: &str = "like_escape";
}

impl Kernel for LikeEscape {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn result(&self, arguments: &[FieldRef]) -> Result<Field> {
        match arguments.len() {
            2 => Ok(strict_result(DataType::Utf8, arguments)),
            _ => plan_err!("{} takes a pattern and an escape character", Self::NAME),
        }
    }

    fn invoke(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&call.args, |arguments| {
            let (patterns, escapes) =
                (cast(&arguments[0], &DataType::Utf8)?, cast(&arguments[1], &DataType::Utf8)?);
            let rows = patterns.as_string::<i32>().iter().zip(escapes.as_string::<i32>());
            let translated =
                rows.map(|(pattern, escape)| pattern.zip(escape).map(with_backslash).transpose());
            Ok(Arc::new(translated.collect::<Result<StringArray>>()?))
        })
    }
}

/// Rewrites one pattern. An empty `escape` means that the pattern has no escape character.
fn with_backslash((pattern, escape): (&str, &str)) -> Result<String> {
    if escape.chars().count() > 1 {
        return exec_err!("ESCAPE takes one character, not '{escape}'");
    }
    let mut letters = pattern.chars();
    let mut translated = String::new();
    while let Some(letter) = letters.next() {
        let is_escape = escape.starts_with(letter);
        let Some(letter) = (if is_escape { letters.next() } else { Some(letter) }) else {
            return exec_err!("the LIKE pattern '{pattern}' ends with its escape character");
        };
        if letter == '\\' || (is_escape && matches!(letter, '%' | '_')) {
            translated.push('\\');
        }
        translated.push(letter);
    }
    Ok(translated)
}

/// A regular expression group that matches the empty string. DataFusion rewrites a plain-text
/// regular expression as a `LIKE`, which misreads a backslash in the text as an escape. This prefix
/// prevents the rewrite.
const EMPTY_GROUP: &str = "()";

/// Prefixes [`EMPTY_GROUP`] to a regular expression that may match a backslash.
pub(crate) fn keep_backslashes(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    use Operator::*;
    let pattern = match &mut expr {
        Expr::BinaryExpr(BinaryExpr {
            op: RegexMatch | RegexIMatch | RegexNotMatch | RegexNotIMatch,
            right,
            ..
        }) => &mut **right,
        Expr::ScalarFunction(call) if call.name() == "regexp_like" => &mut call.args[1],
        _ => return Ok(expr),
    };
    let is_safe = match &*pattern {
        Expr::BinaryExpr(BinaryExpr { left, op: StringConcat, .. }) => {
            text_of(left) == Some(EMPTY_GROUP)
        }
        other => text_of(other).is_some_and(|text| {
            ![r"\\", r"\x", r"\u", r"\U"].iter().any(|escape| text.contains(escape))
        }),
    };
    let data_type = pattern.get_type(schema)?;
    if !is_safe && data_type.is_string() {
        *pattern = binary_expr(
            lit(EMPTY_GROUP).cast_to(&data_type, schema)?,
            StringConcat,
            std::mem::take(pattern),
        );
    }
    Ok(expr)
}

fn text_of(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Cast(cast) => text_of(&cast.expr),
        other => other.as_literal()?.try_as_str()?,
    }
}
