//! Decodes keys back into Arrow values.

use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, BinaryArray, BooleanArray, Float64Array, make_array, new_null_array,
};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, IntervalUnit};

use crate::KeyShape;
use crate::error::{FilterError, Result};
use crate::key::SIGN;

/// Decodes `keys` into an array of `data_type`. `None` becomes NULL, and the key of −0.0 becomes
/// 0.0.
pub fn values_of(keys: &[Option<Vec<u8>>], data_type: &DataType) -> Result<ArrayRef> {
    let shape = KeyShape::of(data_type).ok_or_else(|| FilterError::Unordered(data_type.clone()))?;
    let word = |key: &Option<Vec<u8>>| Some(u64::from_be_bytes(key.as_deref()?.try_into().ok()?));
    let words = || keys.iter().map(word);
    let values: ArrayRef = match (data_type, data_type.primitive_width()) {
        _ if keys.iter().all(Option::is_none) => new_null_array(data_type, keys.len()),
        (DataType::Dictionary(_, plain), _) => values_of(keys, plain)?,
        (DataType::Boolean, _) => {
            Arc::new(words().map(|word| Some(word? != 0)).collect::<BooleanArray>())
        }
        _ if data_type.is_floating() => {
            let float =
                |word: u64| f64::from_bits(if word & SIGN == 0 { !word } else { word ^ SIGN });
            Arc::new(words().map(|word| word.map(float)).collect::<Float64Array>())
        }
        (_, Some(width)) => {
            let native = |key: &Option<Vec<u8>>| {
                let mut bytes = match (shape, key) {
                    (KeyShape::Bytes, Some(key)) => wide_integer(key),
                    _ => integer(word(key).unwrap_or_default(), data_type),
                };
                let is_negative = bytes.last().is_some_and(|high| *high >= 0x80);
                bytes.resize(width, if is_negative { 0xFF } else { 0 });
                bytes
            };
            let data = ArrayData::builder(data_type.clone())
                .len(keys.len())
                .nulls(Some(keys.iter().map(Option::is_some).collect::<NullBuffer>()))
                .add_buffer(Buffer::from_slice_ref(
                    keys.iter().flat_map(native).collect::<Vec<u8>>(),
                ));
            make_array(data.build()?)
        }
        (_, None) => Arc::new(keys.iter().map(Option::as_deref).collect::<BinaryArray>()),
    };
    Ok(cast(&values, data_type)?)
}

/// Returns the little-endian bytes of the integer whose key is `word`.
fn integer(word: u64, data_type: &DataType) -> Vec<u8> {
    let bits = match data_type {
        DataType::Interval(IntervalUnit::DayTime) => (word ^ SIGN ^ 1 << 31).rotate_left(32),
        _ if data_type.is_unsigned_integer() => word,
        _ => word ^ SIGN,
    };
    bits.to_le_bytes().to_vec()
}

/// Returns the little-endian bytes of a decimal whose key is wider than a word.
fn wide_integer(key: &[u8]) -> Vec<u8> {
    let mut bytes: Vec<u8> = key.iter().rev().copied().collect();
    bytes.last_mut().into_iter().for_each(|high| *high ^= 0x80);
    bytes
}
