//! The type conversion that every write applies, for importers and clients that must apply the same
//! rules.
//!
//! Columns and struct fields are matched by name, and a value is converted only if nothing is lost.

mod json;
mod length;
mod nested;
mod numbers;
mod portable;
mod shown;
mod times;
mod uuid;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array, new_null_array};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type, Schema as ArrowSchema};
use arrow::error::ArrowError;
use arrow::util::display::array_value_to_string;
use fragmenta_format::{FieldId, Schema, limits};

pub(crate) use self::length::check_length;
pub use self::portable::portable;
pub(crate) use self::shown::{show_row, show_value};
pub use self::uuid::is_uuid;
use crate::{Error, Result};

/// Returns the column of `table` for each column of `given`, in the order of `given`.
pub(crate) fn match_columns(
    given: &ArrowSchema,
    table: &Schema,
) -> Result<Vec<(FieldId, FieldRef)>> {
    let mut matched: Vec<(FieldId, FieldRef)> = Vec::with_capacity(given.fields().len());
    for (position, field) in given.fields().iter().enumerate() {
        let in_place = table
            .ids()
            .get(position)
            .zip(table.arrow().fields().get(position))
            .filter(|(_, column)| column.name() == field.name());
        let (id, column) =
            in_place.map_or_else(|| table.field(field.name()), |(id, column)| Ok((*id, column)))?;
        if matched.iter().any(|(other, _)| *other == id) {
            return Err(Error::invalid(format!("column '{}' is given twice", column.name())));
        }
        matched.push((id, column.clone()));
    }
    Ok(matched)
}

/// Converts `batch` to exactly the columns of `table`. Missing columns are filled with NULL.
pub(crate) fn conform(batch: &RecordBatch, table: &Schema) -> Result<RecordBatch> {
    let matched = match_columns(batch.schema_ref(), table)?;
    let column = |(id, field): (FieldId, &FieldRef)| match matched
        .iter()
        .position(|(other, _)| *other == id)
    {
        Some(position) => {
            let values = convert(batch.column(position), field)?;
            check_length(&values, table, id).map(|()| values)
        }
        None => convert(&new_null_array(field.data_type(), batch.num_rows()), field),
    };
    Ok(RecordBatch::try_new(
        table.arrow().clone(),
        table.columns().map(column).collect::<Result<_>>()?,
    )?)
}

/// Converts `values` to the type of `column`, as a write does.
///
/// The conversion changes a value's representation but never its meaning: `2.0` fits an integer
/// column, `2.5` does not, and a number never becomes text. The one exception is that a float is
/// rounded to a narrower float. Struct fields are matched by name, and a UUID column accepts text.
/// `docs/python.md` lists the rules.
///
/// The error names the column and the first value that does not fit.
pub fn convert(values: &ArrayRef, column: &Field) -> Result<ArrayRef> {
    let type_error = |reason: &str| Error::invalid(format!("column '{}' {reason}", column.name()));
    let converted = to_field(values, column)
        .and_then(|values| json::check(&values, column).map(|()| values))
        .map_err(|ConversionError(reason)| type_error(&reason))?;
    if !column.is_nullable() && converted.logical_null_count() > 0 {
        return Err(type_error("cannot be NULL"));
    }
    if has_a_huge_value(&converted) {
        let max_gib = limits::VALUE_BYTES >> 30;
        return Err(type_error(&format!(
            "has a value that is longer than the limit of {max_gib} GiB"
        )));
    }
    Ok(converted)
}

fn has_a_huge_value(values: &dyn Array) -> bool {
    if values.get_buffer_memory_size() <= limits::VALUE_BYTES {
        return false;
    }
    if !values.data_type().is_string() && !is_bytes(values.data_type()) {
        let data = values.to_data();
        return data.child_data().iter().any(|child| has_a_huge_value(&make_array(child.clone())));
    }
    arrow::compute::kernels::length::length(values)
        .and_then(|lengths| cast(&lengths, &DataType::Int64))
        .is_ok_and(|lengths| {
            lengths
                .as_primitive::<Int64Type>()
                .iter()
                .flatten()
                .any(|bytes| bytes as usize > limits::VALUE_BYTES)
        })
}

/// Why values do not fit a column. The text completes a sentence that starts with the column's
/// name.
struct ConversionError(String);

type Converted = Result<ArrayRef, ConversionError>;

impl ConversionError {
    fn of_type(from: &DataType, to: &DataType) -> Self {
        Self(format!("of type {to} cannot hold values of type {from}"))
    }

    fn of_value(values: &dyn Array, row: usize, to: &DataType) -> Self {
        array_value_to_string(values, row)
            .map_or_else(Self::from, |value| Self(format!("of type {to} cannot hold {value}")))
    }
}

impl From<ArrowError> for ConversionError {
    fn from(cause: ArrowError) -> Self {
        Self(format!("cannot hold these values: {cause}"))
    }
}

/// Converts `values` to the type of `field`. The caller must check that `field` allows their NULLs.
fn to_field(values: &ArrayRef, field: &Field) -> Converted {
    use DataType::*;
    let from = values.data_type();
    let to = field.data_type();
    match (from, to) {
        _ if from == to => Ok(values.clone()),
        _ if values.logical_null_count() == values.len() && !values.is_empty() || *from == Null => {
            Ok(new_null_array(to, values.len()))
        }
        (Dictionary(_, plain), _) => to_field(&strict_cast(values, plain)?, field),
        (RunEndEncoded(_, plain), _) => to_field(&strict_cast(values, plain.data_type())?, field),
        (_, Dictionary(_, plain)) => {
            let plain = field.clone().with_data_type(plain.as_ref().clone());
            strict_cast(&to_field(values, &plain)?, to)
        }
        (Struct(_), Struct(fields)) => nested::to_struct(values.as_struct(), fields),
        _ if from.is_nested() && to.is_nested() => nested::to_list_or_map(values, to),
        _ if from.is_string() && is_uuid(field) => uuid::parse(values),
        // Arrow cannot cast directly between every pair of binary types.
        (FixedSizeBinary(_), _) | (BinaryView, FixedSizeBinary(_)) if is_bytes(to) => {
            strict_cast(&strict_cast(values, &LargeBinary)?, to)
        }
        _ if from.is_string() && to.is_string() || is_bytes(from) && is_bytes(to) => {
            strict_cast(values, to)
        }
        _ if from.is_numeric() && to.is_numeric() => numbers::convert(values, to),
        _ if from.is_temporal() && to.is_temporal() => times::convert(values, to),
        _ => Err(ConversionError::of_type(from, to)),
    }
}

fn is_bytes(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Binary | LargeBinary | BinaryView | FixedSizeBinary(_))
}

/// Casts with Arrow, but fails where Arrow's default cast would return NULL.
fn strict_cast(values: &dyn Array, to: &DataType) -> Converted {
    Ok(cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}
