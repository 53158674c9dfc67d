//! The values that keys are drawn from.
//!
//! A domain is an array of distinct values of one type, written out in ascending order. The model refers to a value by
//! its position in the domain, its *rank*, and so compares values without any of the code under test. Domains are small,
//! so that equal keys are common. They hold the awkward values: the ends of each range, NaN, the empty string, and
//! long strings that differ only at the end.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, BinaryArray, BooleanArray, Float64Array, StringArray, make_array,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, IntervalUnit, TimeUnit, i256};

/// Returns a domain for each kind of type that has an order.
pub(crate) fn all() -> Vec<ArrayRef> {
    use DataType::*;
    let dictionary = |values: DataType| Dictionary(Box::new(Int32), Box::new(values));
    let integer_types = [
        Int8,
        Int16,
        Int32,
        Int64,
        UInt8,
        UInt16,
        UInt32,
        UInt64,
        Decimal32(9, 2),
        Decimal64(18, 0),
        Decimal128(12, 3),
        Decimal128(38, 10),
        Decimal256(10, 1),
        Decimal256(76, 5),
        Date32,
        Date64,
        Time32(TimeUnit::Second),
        Time64(TimeUnit::Nanosecond),
        Duration(TimeUnit::Millisecond),
        Timestamp(TimeUnit::Second, None),
        Timestamp(TimeUnit::Microsecond, Some("Europe/Paris".into())),
        Interval(IntervalUnit::YearMonth),
    ];
    let floats = Float64Array::from(vec![
        f64::NEG_INFINITY,
        -65504.0,
        -1.5,
        -0.5,
        0.0,
        0.25,
        1.0,
        3.0,
        f64::INFINITY,
        f64::NAN,
    ]);
    let fixed =
        BinaryArray::from_iter_values([[0, 0], [0, 1], [0, 0xFF], [1, 0], [0xFF, 0], [0xFF, 0xFF]]);
    let others: [(ArrayRef, Vec<DataType>); 5] = [
        (Arc::new(BooleanArray::from(vec![false, true])), vec![Boolean]),
        (Arc::new(floats), vec![Float16, Float32, Float64]),
        (Arc::new(StringArray::from(texts())), vec![Utf8, LargeUtf8, Utf8View, dictionary(Utf8)]),
        (Arc::new(byte_strings()), vec![LargeBinary, BinaryView, Binary, dictionary(Binary)]),
        (Arc::new(fixed), vec![FixedSizeBinary(2)]),
    ];
    let others = others.iter().flat_map(|(values, types)| {
        types
            .iter()
            .map(move |data_type| cast(values, data_type).expect("the type holds the values"))
    });
    integer_types.iter().map(integers).chain(others).collect()
}

/// The values of every text domain, in ascending order.
pub(crate) fn texts() -> Vec<String> {
    let endings =
        ["", "\0", " ab", "%", "B", "abc", "abcd", "é", "Éab", "東", "東京", "\u{10FFFF}"];
    let texts =
        [0, 7, 70].into_iter().flat_map(|length| endings.map(|ending| "a".repeat(length) + ending));
    texts.collect::<BTreeSet<String>>().into_iter().collect()
}

fn byte_strings() -> BinaryArray {
    let starts = [vec![], vec![1; 8], vec![1; 70], vec![0xFF; 70]];
    let endings: [&[u8]; 5] = [&[], &[0], &[0, 0], &[1], &[0xFF]];
    let strings = starts.iter().flat_map(|start| endings.map(|ending| [start, ending].concat()));
    BinaryArray::from_iter_values(strings.collect::<BTreeSet<Vec<u8>>>())
}

/// The domain of a type that is stored as an integer.
fn integers(data_type: &DataType) -> ArrayRef {
    use DataType::*;
    let width = data_type.primitive_width().expect("the type has a fixed width");
    let is_unsigned = data_type.is_unsigned_integer();
    let max = match data_type {
        Decimal32(digits, _)
        | Decimal64(digits, _)
        | Decimal128(digits, _)
        | Decimal256(digits, _) => i256::from(10).wrapping_pow((*digits).into()),
        _ => i256::from(2).wrapping_pow(width as u32 * 8 - u32::from(!is_unsigned)),
    } - i256::ONE;
    let min = if data_type.is_decimal() { -max } else { -max - i256::ONE };
    let values = [min].into_iter().chain((-3..7).map(i256::from)).chain([max / i256::from(3), max]);
    let values: Vec<i256> = values.filter(|value| !(is_unsigned && value.is_negative())).collect();
    let bytes: Vec<u8> =
        values.iter().flat_map(|value| value.to_le_bytes()[..width].to_vec()).collect();
    let data = ArrayData::builder(data_type.clone()).len(values.len()).add_buffer(bytes.into());
    make_array(data.align_buffers(true).build().expect("the buffer fits the type"))
}
