//! Converts values of types that are not nested.
//!
//! Each conversion returns NULL for a value that it cannot convert. Unless the mode is `Try`, the
//! first such value is then reported in an error.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, FixedSizeBinaryArray, StringArray,
};
use datafusion::arrow::compute::{can_cast_types, cast, nullif};
use datafusion::arrow::datatypes::*;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::util::display::array_value_to_string;
use uuid::Uuid;

use super::nested::{Converted, reason};
use super::{Mode, times};
use crate::numbers::normalize_nans;
use crate::zone::Zone;

/// The Arrow type of a UUID. Aggregates and most functions drop the extension metadata, so any
/// 16-byte binary counts as a UUID. This is unambiguous, because Arrow has no cast of its own
/// between this type and text.
pub(crate) const UUID: DataType = DataType::FixedSizeBinary(16);

pub(super) fn differs_from_arrow(source: &DataType, target: &DataType, zone: &Zone) -> bool {
    // Text casts are listed because they can fail: the optimizer may move a cast ahead of the
    // condition that guards it, but it leaves a function in place.
    (source.is_string() && (*target == UUID || target.is_numeric() || target.is_temporal()))
        || (*source == UUID && target.is_string())
        || (source.is_floating() && target.is_decimal())
        || narrows_to_a_float(source, target)
        || times::is_duration_to_interval(source, target)
        || times::differs_from_arrow(source, target, zone)
}

/// Returns whether `target` is a float type whose range excludes some values of `source`.
fn narrows_to_a_float(source: &DataType, target: &DataType) -> bool {
    match target {
        DataType::Float16 => source.is_numeric() && source != target,
        DataType::Float32 => matches!(source, DataType::Float64 | DataType::Decimal256(..)),
        _ => false,
    }
}

pub(super) fn convert(values: &ArrayRef, target: &DataType, mode: Mode, zone: &Zone) -> Converted {
    let source = values.data_type();
    let converted = match () {
        _ if source.is_string() && *target == UUID => parse_uuids(values),
        _ if *source == UUID && target.is_string() => cast(&print_uuids(values), target),
        _ if !can_cast_types(source, target) => {
            return Err(format!("{source} cannot be converted to {target}"));
        }
        // Arrow multiplies the float by a power of ten, which adds spurious digits. Converting
        // through text keeps only the float's shortest representation.
        _ if source.is_floating() && target.is_decimal() => {
            cast(values, &DataType::Utf8).and_then(|text| cast(&text, target))
        }
        _ if target.is_floating() && (source.is_string() || narrows_to_a_float(source, target)) => {
            to_floats(values, target)
        }
        _ if times::is_duration_to_interval(source, target) => times::to_intervals(values),
        _ if source.is_string() && matches!(target, DataType::Date32 | DataType::Date64) => {
            times::parse_dates(values, target)
        }
        _ if target.is_integer() && mode == Mode::Assign => {
            rounded(values).and_then(|whole| cast(&whole, target))
        }
        _ if matches!(source, DataType::Timestamp(..))
            || matches!(target, DataType::Timestamp(..)) =>
        {
            times::convert(values, target, mode, zone)
        }
        _ => cast(values, target),
    }
    .map_err(reason)?;
    if mode == Mode::Try || converted.logical_null_count() == values.logical_null_count() {
        return Ok(converted);
    }
    let row = (0..values.len())
        .find(|row| values.is_valid(*row) && converted.is_null(*row))
        .unwrap_or_default();
    let value = array_value_to_string(values, row).map_err(reason)?;
    let name = if *target == UUID { "UUID".to_owned() } else { target.to_string() };
    Err(match source.is_string() {
        true => {
            format!("cannot cast the text '{value}' to {name}{}", times::advice(&value, target))
        }
        false if mode == Mode::Exact => format!(
            "overflow: {name}, the common type of these times, cannot hold {value}; cast them to one type"
        ),
        false => format!("overflow: {name} cannot hold {value}"),
    })
}

/// Converts to a float type. A finite number that is out of range becomes NULL, where Arrow would
/// return an infinity.
fn to_floats(values: &ArrayRef, target: &DataType) -> Result<ArrayRef, ArrowError> {
    let floats = normalize_nans(cast(values, target)?);
    let infinities = |values: &ArrayRef| -> Result<BooleanArray, ArrowError> {
        Ok(BooleanArray::from_unary(
            cast(values, &DataType::Float64)?.as_primitive::<Float64Type>(),
            f64::is_infinite,
        ))
    };
    let is_infinite = infinities(&floats)?;
    if is_infinite.true_count() == 0 {
        return Ok(floats);
    }
    let was_infinite = match values.data_type().is_string() {
        true => {
            BooleanArray::from_unary(cast(values, &DataType::Utf8)?.as_string::<i32>(), |text| {
                text.contains(['i', 'I'])
            })
        }
        false => infinities(values)?,
    };
    nullif(&floats, &BooleanArray::new(is_infinite.values() & &!was_infinite.values(), None))
}

/// Rounds to whole numbers, with halves rounded away from zero.
fn rounded(values: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    Ok(match values.data_type() {
        float if float.is_floating() => Arc::new(
            cast(values, &DataType::Float64)?
                .as_primitive::<Float64Type>()
                .unary::<_, Float64Type>(f64::round),
        ),
        decimal if decimal.is_decimal() => {
            cast(values, &DataType::Decimal128(DECIMAL128_MAX_PRECISION, 0))?
        }
        _ => values.clone(),
    })
}

fn parse_uuids(values: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let texts = cast(values, &DataType::Utf8)?;
    let parsed = texts
        .as_string::<i32>()
        .iter()
        .map(|text| Uuid::try_parse(text?).ok().map(Uuid::into_bytes));
    Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(parsed, 16)?))
}

fn print_uuids(values: &ArrayRef) -> StringArray {
    values
        .as_fixed_size_binary()
        .iter()
        .map(|bytes| Some(Uuid::from_slice(bytes?).ok()?.to_string()))
        .collect()
}
