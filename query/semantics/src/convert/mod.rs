//! Casts, and the conversion of a value that a statement writes to a column.

mod nested;
mod scalars;
mod times;

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::{DFSchema, Result, ScalarValue, exec_datafusion_err};
use datafusion::logical_expr::{
    Cast, ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, TryCast,
};

pub(crate) use self::scalars::UUID;

use crate::json::{JSON, JsonFunction};
use crate::kernel::{Kernel, call, on_arrays};
use crate::numbers::literals;
use crate::zone::Zone;

/// How a conversion treats a value that the target type cannot hold exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Mode {
    /// `CAST`: truncates a fraction, and fails on a value that is out of range.
    Cast,
    /// `TRY_CAST`: like `CAST`, but returns NULL instead of failing.
    Try,
    /// A write to a column: rounds a fraction, and fails rather than drop a struct field or a
    /// timestamp's offset.
    Assign,
    /// An implicit conversion between time types: fails rather than lose precision.
    Exact,
}

/// A cast that this crate evaluates itself, instead of leaving it to Arrow.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Conversion {
    /// The target type. With [`Mode::Assign`] this is the column being written, which errors name.
    target: FieldRef,
    mode: Mode,
    zone: Zone,
}

impl Conversion {
    pub(crate) fn new(target: DataType, mode: Mode, zone: &Zone) -> Self {
        Self::to_field(Arc::new(Field::new("", target, true)), mode, zone)
    }

    pub(crate) fn to_field(target: FieldRef, mode: Mode, zone: &Zone) -> Self {
        Self { target, mode, zone: zone.clone() }
    }

    /// Returns an expression that converts `value`. A literal is converted immediately.
    pub(crate) fn of(self, value: Expr) -> Result<Expr> {
        let Expr::Literal(literal, _) = value else { return Ok(call(self, [value])) };
        let converted = self.convert(&literal.to_array()?)?;
        let metadata =
            Some(FieldMetadata::from(&*self.target)).filter(|metadata| !metadata.is_empty());
        Ok(Expr::Literal(ScalarValue::try_from_array(&converted, 0)?, metadata))
    }

    fn convert(&self, values: &ArrayRef) -> Result<ArrayRef> {
        nested::convert(values, self.target.data_type(), self.mode, &self.zone).map_err(|reason| {
            match self.mode {
                Mode::Assign => exec_datafusion_err!("column '{}': {reason}", self.target.name()),
                _ => exec_datafusion_err!("{reason}"),
            }
        })
    }
}

impl Kernel for Conversion {
    fn name(&self) -> &str {
        match self.mode {
            Mode::Cast | Mode::Exact => "cast",
            Mode::Try => "try_cast",
            Mode::Assign => "assign",
        }
    }

    fn result(&self, arguments: &[FieldRef]) -> Result<Field> {
        Ok(Field::clone(&self.target)
            .with_nullable(self.mode == Mode::Try || arguments[0].is_nullable()))
    }

    fn invoke(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&call.args, |values| self.convert(&values[0]))
    }
}

/// Returns an expression that converts `value` for a write to `column`.
///
/// The conversion is like `CAST`, except that a fraction is rounded, and a struct field that the
/// column lacks is an error. An error names the column and the value.
pub fn assign(mut value: Expr, column: &FieldRef, options: &ConfigOptions) -> Result<Expr> {
    if column.data_type().is_floating() {
        literals::adapt(&mut value, column.data_type());
    }
    Conversion::to_field(column.clone(), Mode::Assign, &Zone::of(options)).of(value)
}

/// Replaces a cast that Arrow would get wrong with a [`Conversion`]. Other casts are kept, because
/// the optimizer can reason about them.
pub(crate) fn correct_cast(expr: Expr, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
    let (value, target, mode) = match &expr {
        Expr::Cast(Cast { expr, field }) => (expr, field, Mode::Cast),
        Expr::TryCast(TryCast { expr, field }) => (expr, field, Mode::Try),
        _ => return Ok(expr),
    };
    if target.extension_type_name() == Some(JSON) {
        let function = if mode == Mode::Try { JsonFunction::TryCast } else { JsonFunction::Cast };
        return Ok(call(function, [(**value).clone()]));
    }
    // A long literal is a decimal, and Arrow does not always round a decimal to the nearest float.
    let is_literal_float = target.data_type().is_floating() && literals::is_literal(value);
    // `TRY_CAST` is always replaced. The optimizer would remove it from a column in a comparison,
    // and so lose the NULLs that it returns.
    if mode == Mode::Cast
        && !is_literal_float
        && !nested::differs_from_arrow(&value.get_type(schema)?, target.data_type(), zone)
    {
        return Ok(expr);
    }
    let mut value = (**value).clone();
    if is_literal_float {
        literals::adapt(&mut value, target.data_type());
    }
    Conversion::to_field(target.clone(), mode, zone).of(value)
}
