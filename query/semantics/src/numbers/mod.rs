//! Corrections for numbers: exact literals, arithmetic and sums that fail on overflow, and one
//! canonical NaN.

mod arithmetic;
mod calendar;
pub(crate) mod literals;
mod nan;
mod short_decimals;
mod sliding;
mod sum;

use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::Expr;

pub(crate) use self::nan::{NormalizeNans, aggregated_floats, normalize_nans};
pub(crate) use self::sum::CheckedSum;

/// Corrects one operation whose operands have their final types. `aggregated` is from [`aggregated_floats`].
pub(crate) fn correct(expr: Expr, schema: &DFSchema, aggregated: &[Column]) -> Result<Expr> {
    let expr = nan::correct(expr, schema, aggregated)?;
    sliding::correct(arithmetic::checked(expr, schema)?, schema)
}
