//! The constants in a predicate.

use std::fmt;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};

/// One value of any Arrow type, or NULL.
///
/// It need not have the type of the column that it is compared with. Numbers compare exactly with
/// numbers of any type, and text such as `"2013-01-01"` or `"7.25"` is read as the date, time,
/// timestamp or decimal that its column asks for.
#[derive(Clone, Debug)]
pub struct Value(ArrayRef);

impl Value {
    /// NULL, which is neither equal nor unequal to anything.
    fn null() -> Self {
        Self(Arc::new(NullArray::new(1)))
    }

    /// Returns the value in `row` of `array`, or `None` if `row` is out of bounds.
    pub fn at(array: &dyn Array, row: usize) -> Option<Self> {
        (row < array.len()).then(|| Self(array.slice(row, 1)))
    }

    pub(crate) fn array(&self) -> &ArrayRef {
        &self.0
    }

    pub(crate) fn is_null(&self) -> bool {
        self.0.logical_null_count() > 0
    }
}

macro_rules! value_from {
    ($($native:ty => $array:ty),* $(,)?) => {$(
        impl From<$native> for Value {
            fn from(value: $native) -> Self {
                Self(Arc::new(<$array>::from(vec![value])))
            }
        }
    )*};
}

value_from! {
    bool => BooleanArray, f32 => Float32Array, f64 => Float64Array,
    i8 => Int8Array, i16 => Int16Array, i32 => Int32Array, i64 => Int64Array,
    u8 => UInt8Array, u16 => UInt16Array, u32 => UInt32Array, u64 => UInt64Array,
    &str => StringArray, String => StringArray, &[u8] => BinaryArray,
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(Self::null, Into::into)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_null() {
            return f.write_str("NULL");
        }
        let data_type = self.0.data_type();
        let formatter = ArrayFormatter::try_new(&self.0, &FormatOptions::default());
        match formatter.and_then(|formatter| formatter.value(0).try_to_string()) {
            Ok(text) if data_type.is_numeric() || *data_type == DataType::Boolean => {
                f.write_str(&text)
            }
            Ok(text) => write!(f, "'{}'", text.replace('\'', "''")),
            Err(_) => write!(f, "a {data_type}"),
        }
    }
}
