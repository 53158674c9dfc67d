//! Encodes values as keys: byte strings that sort in the same order as the values. Indexes and
//! scans both compare keys, so they always agree.

use arrow::array::{
    AnyDictionaryArray, Array, AsArray, LargeBinaryArray, downcast_primitive_array,
};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::*;

use crate::error::{FilterError, Result};

/// The sign bit of a word.
pub(crate) const SIGN: u64 = 1 << 63;

/// The positive quiet NaN, which stands for every NaN.
const NAN_BITS: u64 = 0x7FF8 << 48;

/// The maximum precision of a decimal whose key fits in a word.
const WORD_DIGITS: u8 = 18;

/// The form of a type's keys. Keys of both shapes are ordered as byte strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyShape {
    /// Eight bytes, handled as one big-endian number.
    Word,
    /// Any number of bytes.
    Bytes,
}

impl KeyShape {
    /// Returns the shape of a type's keys, or `None` if the type has no order.
    pub fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        match data_type {
            Dictionary(_, values) => Self::of(values),
            Interval(IntervalUnit::MonthDayNano) => None,
            Decimal128(digits, _) | Decimal256(digits, _) if *digits > WORD_DIGITS => {
                Some(Self::Bytes)
            }
            Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView
            | FixedSizeBinary(_) => Some(Self::Bytes),
            other => (other.is_primitive() || *other == Boolean).then_some(Self::Word),
        }
    }
}

/// The keys of an array's values. The key of a NULL row is arbitrary.
#[derive(Clone, Debug)]
pub enum KeyValues {
    /// One word for each row.
    Words(Vec<u64>),
    /// One byte string for each row.
    Bytes(LargeBinaryArray),
    /// Dictionary-encoded byte strings. The entries may be duplicated, unused and in any order.
    Dictionary {
        /// The keys.
        entries: LargeBinaryArray,
        /// For each row, the index of its key in `entries`.
        indices: Vec<u32>,
    },
}

/// An array, encoded so that comparing keys compares values.
///
/// Among floats, −0.0 equals 0.0, and NaN is one value above all numbers.
#[derive(Clone, Debug)]
pub struct Keys {
    /// The keys.
    pub values: KeyValues,
    /// The validity of each row, or `None` if no row is NULL.
    pub nulls: Option<NullBuffer>,
}

/// Returns each row's index into the dictionary's values. The index of a NULL row is arbitrary, but in bounds.
fn indices(dictionary: &dyn AnyDictionaryArray) -> Vec<u32> {
    let last = dictionary.values().len() as u32 - 1;
    match dictionary.keys().as_primitive_opt::<Int32Type>() {
        Some(keys) => keys.values().iter().map(|key| last.min(*key as u32)).collect(),
        None => dictionary.normalized_keys().into_iter().map(|key| key as u32).collect(),
    }
}

impl Keys {
    /// The version of this encoding.
    pub const VERSION: u32 = 1;

    /// Encodes `array`. A dictionary of byte strings stays a dictionary.
    pub fn encode(array: &dyn Array) -> Result<Self> {
        let unordered = || FilterError::Unordered(array.data_type().clone());
        let values = match (
            KeyShape::of(array.data_type()).ok_or_else(unordered)?,
            array.as_any_dictionary_opt(),
        ) {
            (KeyShape::Word, None) => KeyValues::Words(words(array)?),
            (KeyShape::Bytes, None) => KeyValues::Bytes(byte_strings(array)?),
            (KeyShape::Bytes, Some(dictionary)) if !dictionary.values().is_empty() => {
                KeyValues::Dictionary {
                    entries: byte_strings(dictionary.values())?,
                    indices: indices(dictionary),
                }
            }
            (_, Some(dictionary)) => {
                return Self::encode(&cast(array, dictionary.values().data_type())?);
            }
        };
        Ok(Self { values, nulls: array.logical_nulls().filter(|nulls| nulls.null_count() > 0) })
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        match &self.values {
            KeyValues::Words(words) => words.len(),
            KeyValues::Bytes(strings) => strings.len(),
            KeyValues::Dictionary { indices, .. } => indices.len(),
        }
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the key of `row` as bytes, or `None` if the row is NULL.
    pub fn get(&self, row: usize) -> Option<Vec<u8>> {
        self.with_key(row, <[u8]>::to_vec)
    }

    /// Calls `visit` with the key of `row`, without allocating. Returns `None` if the row is NULL.
    #[inline]
    pub fn with_key<T>(&self, row: usize, visit: impl FnOnce(&[u8]) -> T) -> Option<T> {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| match &self.values {
            KeyValues::Words(words) => visit(&words[row].to_be_bytes()),
            KeyValues::Bytes(strings) => visit(strings.value(row)),
            KeyValues::Dictionary { entries, indices } => {
                visit(entries.value(indices[row] as usize))
            }
        })
    }
}

/// Returns the smallest word whose eight big-endian bytes are at least `bound`, if there is one.
pub fn word_at_or_after(bound: &[u8]) -> Option<u64> {
    let mut word = [0; 8];
    let shared = bound.len().min(8);
    word[..shared].copy_from_slice(&bound[..shared]);
    u64::from_be_bytes(word).checked_add(u64::from(bound.len() > 8))
}

pub(crate) fn signed_word(value: i64) -> u64 {
    value as u64 ^ SIGN
}

pub(crate) fn float_word(value: f64) -> u64 {
    let bits = if value.is_nan() { NAN_BITS } else { (value + 0.0).to_bits() };
    if bits & SIGN == 0 { bits | SIGN } else { !bits }
}

/// Turns a big-endian two's-complement number into a key, by flipping its sign bit.
pub(crate) fn signed_bytes<const N: usize>(mut bytes: [u8; N]) -> [u8; N] {
    bytes[0] ^= 0x80;
    bytes
}

/// A native value whose key is a word.
trait Word {
    fn word(self) -> u64;
}

macro_rules! word {
    ($($($native:ty),+ => |$value:ident| $word:expr;)*) => {$($(
        impl Word for $native {
            fn word(self) -> u64 {
                let $value = self;
                $word
            }
        }
    )+)*};
}

word! {
    u8, u16, u32, u64 => |value| value as u64;
    i8, i16, i32, i64, i128 => |value| signed_word(value as i64);
    i256 => |value| value.as_i128().word();
    f32, f64 => |value| float_word(value as f64);
    half::f16 => |value| float_word(value.to_f64());
    IntervalDayTime => |value| signed_word(i64::from(value.days) << 32) | u64::from(value.milliseconds as u32 ^ 1 << 31);
}

fn words(array: &dyn Array) -> Result<Vec<u64>> {
    macro_rules! encode {
        ($($data_type:pat => $arrow:ty),* $(,)?) => {
            match array.data_type() {
                DataType::Boolean => Ok(array.as_boolean().values().iter().map(u64::from).collect()),
                $($data_type => Ok(array.as_primitive::<$arrow>().values().iter().map(|value| value.word()).collect()),)*
                other => signed_words(array).ok_or_else(|| FilterError::Unordered(other.clone())),
            }
        };
    }
    encode! {
        DataType::UInt8 => UInt8Type,
        DataType::UInt16 => UInt16Type,
        DataType::UInt32 => UInt32Type,
        DataType::UInt64 => UInt64Type,
        DataType::Float16 => Float16Type,
        DataType::Float32 => Float32Type,
        DataType::Float64 => Float64Type,
        DataType::Decimal256(..) => Decimal256Type,
        DataType::Interval(IntervalUnit::DayTime) => IntervalDayTimeType,
    }
}

/// Encodes any type that is represented as a signed integer, such as a date or a timestamp.
fn signed_words(array: &dyn Array) -> Option<Vec<u64>> {
    fn encode<T: ArrowNativeType + Word>(values: &Buffer) -> Vec<u64> {
        values.typed_data::<T>().iter().map(|value| value.word()).collect()
    }
    let values: &Buffer =
        downcast_primitive_array!(array => array.values().inner(), _ => return None);
    match array.data_type().primitive_width()? {
        1 => Some(encode::<i8>(values)),
        2 => Some(encode::<i16>(values)),
        4 => Some(encode::<i32>(values)),
        8 => Some(encode::<i64>(values)),
        _ => Some(encode::<i128>(values)),
    }
}

fn byte_strings(array: &dyn Array) -> Result<LargeBinaryArray> {
    fn fixed<const N: usize>(keys: impl ExactSizeIterator<Item = [u8; N]>) -> LargeBinaryArray {
        let offsets = OffsetBuffer::from_repeated_length(N, keys.len());
        LargeBinaryArray::new(
            offsets,
            keys.flat_map(signed_bytes).collect::<Vec<u8>>().into(),
            None,
        )
    }
    Ok(match array.data_type() {
        DataType::Decimal128(..) => {
            fixed(array.as_primitive::<Decimal128Type>().values().iter().map(|v| v.to_be_bytes()))
        }
        DataType::Decimal256(..) => {
            fixed(array.as_primitive::<Decimal256Type>().values().iter().map(|v| v.to_be_bytes()))
        }
        _ => cast(array, &DataType::LargeBinary)?.as_binary::<i64>().clone(),
    })
}
