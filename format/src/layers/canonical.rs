//! Normalizes and validates values before they are stored.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::datatypes::*;
use arrow::error::ArrowError;
use half::f16;

/// Returns `array` with every NaN, at any depth, replaced by the positive quiet NaN, which sorts
/// above all numbers.
///
/// Fails on a decimal with more digits than its type allows, which Parquet would truncate.
pub fn canonical(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    match array.data_type() {
        DataType::Float16 => {
            Ok(with_one_nan::<Float16Type>(array, f16::is_nan, f16::from_bits(0x7e00)))
        }
        DataType::Float32 => {
            Ok(with_one_nan::<Float32Type>(array, f32::is_nan, f32::from_bits(0x7fc0 << 16)))
        }
        DataType::Float64 => {
            Ok(with_one_nan::<Float64Type>(array, f64::is_nan, f64::from_bits(0x7ff8 << 48)))
        }
        DataType::Decimal32(digits, _) => within::<Decimal32Type>(array, *digits),
        DataType::Decimal64(digits, _) => within::<Decimal64Type>(array, *digits),
        DataType::Decimal128(digits, _) => within::<Decimal128Type>(array, *digits),
        DataType::Decimal256(digits, _) => within::<Decimal256Type>(array, *digits),
        nested if nested.is_nested() => with_canonical_children(array),
        _ => Ok(array.clone()),
    }
}

fn with_one_nan<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    is_nan: impl Fn(T::Native) -> bool,
    nan: T::Native,
) -> ArrayRef {
    let floats = array.as_primitive::<T>();
    if floats.values().iter().fold(false, |found, value| found | is_nan(*value)) {
        Arc::new(floats.unary::<_, T>(|value| if is_nan(value) { nan } else { value }))
    } else {
        array.clone()
    }
}

fn within<T: DecimalType>(array: &ArrayRef, digits: u8) -> Result<ArrayRef, ArrowError> {
    array.as_primitive::<T>().validate_decimal_precision(digits).map(|()| array.clone())
}

fn with_canonical_children(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let data = array.to_data();
    let before: Vec<ArrayRef> = data.child_data().iter().cloned().map(make_array).collect();
    let after = before.iter().map(canonical).collect::<Result<Vec<ArrayRef>, _>>()?;
    if before.iter().zip(&after).all(|(before, after)| Arc::ptr_eq(before, after)) {
        return Ok(array.clone());
    }
    data.into_builder()
        .child_data(after.iter().map(Array::to_data).collect())
        .build()
        .map(make_array)
}
