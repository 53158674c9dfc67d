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
pub(crate) use self::times::clock_times;
use crate::kernel::{Kernel, call, on_arrays};
use crate::numbers::literals;
use crate::zone::Zone;

/// What a conversion does with a value that its target cannot hold exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Mode {
    /// `CAST`: cuts a fraction, and fails on a value that is out of range.
    Cast,
    /// `TRY_CAST`: like `CAST`, with NULL in the place of a failure.
    Try,
    /// A write to a column: rounds a fraction, and fails rather than drop a struct's field or a time's offset.
    Assign,
    /// Fails rather than lose a digit of a time.
    Exact,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Conversion {
    /// With [`Mode::Assign`], this is the column, and errors name it.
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

    /// `value`, converted. A literal is converted at once.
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

/// `value` as a statement writes it to `column`, in a session with these options.
///
/// It is converted as by `CAST`, but a fraction is rounded, and a struct may have no field that the column lacks.
/// An error names the column and the value.
pub fn assign(mut value: Expr, column: &FieldRef, options: &ConfigOptions) -> Result<Expr> {
    if column.data_type().is_floating() {
        literals::adapt(&mut value, column.data_type());
    }
    Conversion::to_field(column.clone(), Mode::Assign, &Zone::of(options)).of(value)
}

/// Replaces a cast that Arrow would get wrong. Any other stays, since the optimizer can reason about it.
pub(crate) fn correct_cast(expr: Expr, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
    let (value, target, mode) = match &expr {
        Expr::Cast(Cast { expr, field }) => (expr, field, Mode::Cast),
        Expr::TryCast(TryCast { expr, field }) => (expr, field, Mode::Try),
        _ => return Ok(expr),
    };
    // A long literal is a decimal, from which Arrow does not always find the nearest float.
    let is_literal_float = target.data_type().is_floating() && literals::is_literal(value);
    // The optimizer would take a `TRY_CAST` off a column that is compared, and with it the NULLs that it gives.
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
