//! Which type some text is. When in doubt it stays text, which loses nothing.

use std::sync::Arc;

use arrow::compute::kernels::cast_utils::{Parser, string_to_datetime};
use arrow::datatypes::{DataType, Date32Type, Field, FieldRef, Fields, TimeUnit};

/// What stands for a missing value in a column that is not text.
const MISSING: [&str; 8] = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "\\N"];

/// A float holds every whole number of this many digits.
const FLOAT_DIGITS: usize = 15;

/// Stands, until [`settle`], for whole numbers that a float would round. No real type has no digits.
const LONG_INTEGER: DataType = DataType::Decimal128(0, 0);

pub(super) fn is_missing(text: &str) -> bool {
    MISSING.contains(&text)
}

/// The narrowest type of one value of a CSV file, or `Null` if it is missing.
pub(super) fn type_of_text(text: &str) -> DataType {
    match text.trim() {
        text if is_missing(text) => DataType::Null,
        "NaN" | "nan" | "inf" | "-inf" | "Inf" | "-Inf" | "Infinity" | "-Infinity" => {
            DataType::Float64
        }
        text if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => {
            DataType::Boolean
        }
        text => type_of_number(text).or_else(|| type_of_time(text)).unwrap_or(DataType::Utf8),
    }
}

/// `None` for what only looks like a number: a code with a leading zero or a plus, or one with too many digits.
pub(super) fn type_of_number(text: &str) -> Option<DataType> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let whole = unsigned.bytes().take_while(u8::is_ascii_digit).count();
    if (whole > 1 && unsigned.starts_with('0')) || (whole == 0 && !unsigned.starts_with('.')) {
        return None;
    }
    match (whole == unsigned.len(), whole <= FLOAT_DIGITS) {
        (true, true) => Some(DataType::Int64),
        (true, false) => text.parse::<i64>().is_ok().then_some(LONG_INTEGER),
        (false, is_short) => {
            (is_short && text.parse::<f64>().is_ok_and(f64::is_finite)).then_some(DataType::Float64)
        }
    }
}

/// Only ISO 8601, in which day and month cannot be mistaken for each other.
pub(super) fn type_of_time(text: &str) -> Option<DataType> {
    let (date, time) = text
        .split_at_checked(10)
        .filter(|(date, _)| date.as_bytes()[4] == b'-' && date.as_bytes()[7] == b'-')?;
    Date32Type::parse(date)?;
    if time.is_empty() {
        return Some(DataType::Date32);
    }
    string_to_datetime(&"+00:00".parse::<arrow::array::timezone::Tz>().ok()?, text).ok()?;
    let unit = if fraction_digits(time) > 6 { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
    let has_zone =
        !time.bytes().skip(1).all(|byte| byte.is_ascii_digit() || matches!(byte, b':' | b'.'));
    Some(DataType::Timestamp(unit, has_zone.then(|| "+00:00".into())))
}

/// How many digits after the point matter.
pub(super) fn fraction_digits(text: &str) -> usize {
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    fraction[..fraction.bytes().take_while(u8::is_ascii_digit).count()].trim_end_matches('0').len()
}

/// The narrowest type that holds the values of both.
pub(super) fn merge(a: &DataType, b: &DataType) -> DataType {
    use DataType::*;
    match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Int64, wider @ (Float64 | &LONG_INTEGER)) | (wider @ (Float64 | &LONG_INTEGER), Int64) => {
            wider.clone()
        }
        (Date32, time @ Timestamp(_, None)) | (time @ Timestamp(_, None), Date32) => time.clone(),
        (Timestamp(a, zone), Timestamp(b, other)) if zone == other => {
            Timestamp(*a.max(b), zone.clone())
        }
        (List(a), List(b)) => DataType::new_list(merge(a.data_type(), b.data_type()), true),
        (Struct(a), Struct(b)) => Struct(merge_fields(a, b)),
        _ if a.is_signed_integer() && b.is_signed_integer() => Int64,
        _ if a.is_floating() && b.is_floating() => Float64,
        _ => Utf8,
    }
}

/// The fields of `a`, and then those that only `b` has.
pub(super) fn merge_fields(a: &Fields, b: &Fields) -> Fields {
    let merged = a.iter().map(|own| match b.find(own.name()) {
        Some((_, other)) if other.data_type() != own.data_type() => {
            with_type(own, merge(own.data_type(), other.data_type()))
        }
        _ => own.clone(),
    });
    merged.chain(b.iter().filter(|other| a.find(other.name()).is_none()).cloned()).collect()
}

/// The type to store, once every value has been seen.
pub(super) fn settle(guess: &DataType) -> DataType {
    match guess {
        &LONG_INTEGER => DataType::Int64,
        DataType::List(item) => DataType::List(with_type(item, settle(item.data_type()))),
        DataType::Struct(fields) if !fields.is_empty() => DataType::Struct(
            fields.iter().map(|field| with_type(field, settle(field.data_type()))).collect(),
        ),
        DataType::Null | DataType::Struct(_) => DataType::Utf8,
        other => other.clone(),
    }
}

fn with_type(field: &Field, data_type: DataType) -> FieldRef {
    Arc::new(field.clone().with_data_type(data_type))
}
