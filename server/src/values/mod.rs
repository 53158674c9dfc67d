//! Converts between Arrow's values and PostgreSQL's, in text and in binary.

mod decode;
mod encode;
mod numeric;
mod time;
mod types;

use datafusion::arrow::datatypes::{DataType, Field, Schema};

pub(crate) use self::decode::{decode, parameter};
pub(crate) use self::encode::Cells;
pub(crate) use self::time::Zone;
pub(crate) use self::types::{Scalar, Type};
use crate::error::{Failure, Result};
use crate::names;

/// A column of a result, as the client is told about it.
#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub(crate) name: String,
    pub(crate) kind: Type,
    /// The precision and the scale of a number, as PostgreSQL encodes them, or else −1.
    pub(crate) modifier: i32,
    pub(crate) is_binary: bool,
}

impl Column {
    pub(crate) fn of(field: &Field) -> Self {
        let modifier = match field.data_type() {
            DataType::Decimal128(precision, scale @ 0..)
            | DataType::Decimal256(precision, scale @ 0..) => {
                (i32::from(*precision) << 16 | i32::from(*scale)) + 4
            }
            _ => -1,
        };
        Self {
            name: names::shown(field.name()).to_owned(),
            kind: Type::of(field),
            modifier,
            is_binary: false,
        }
    }

    pub(crate) fn all_of(schema: &Schema) -> Vec<Self> {
        schema.fields().iter().map(|field| Self::of(field)).collect()
    }
}

/// Returns whether each of `count` values is binary. A client gives no format, one for all, or one for each.
pub(crate) fn formats(given: &[bool], count: usize) -> Result<Vec<bool>> {
    match given {
        [] | [_] => Ok(vec![given == [true]; count]),
        _ if given.len() == count => Ok(given.to_vec()),
        _ => {
            Err(Failure::mismatch(format!("{} formats were given for {count} values", given.len())))
        }
    }
}
