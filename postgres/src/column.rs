//! Describes the columns of a result to a client.

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};

use crate::error::{Failure, Result};
use crate::{Type, time};

/// Starts the part of a column's name that a client does not see.
pub const HIDDEN_SUFFIX: char = '\0';

/// A column of a result, as the client is told about it.
#[derive(Clone, Debug)]
pub struct Column {
    /// The name.
    pub name: String,
    /// The type.
    pub kind: Type,
    /// The precision and the scale of a number, as PostgreSQL encodes them, or else −1.
    pub modifier: i32,
    /// The unit that [`decode`](crate::decode) needs in order to keep every digit of a timestamp for this column.
    pub unit: TimeUnit,
    /// Whether its values are sent in binary.
    pub is_binary: bool,
}

impl Column {
    /// Describes `field`, with values in text.
    pub fn of(field: &Field) -> Self {
        let modifier = match field.data_type() {
            DataType::Decimal128(precision, scale @ 0..)
            | DataType::Decimal256(precision, scale @ 0..) => {
                (i32::from(*precision) << 16 | i32::from(*scale)) + 4
            }
            _ => -1,
        };
        Self {
            name: field.name().split(HIDDEN_SUFFIX).next().unwrap_or_default().to_owned(),
            kind: Type::of(field),
            modifier,
            unit: time::unit_of(field.data_type()),
            is_binary: false,
        }
    }

    /// Describes each field of `schema`.
    pub fn all_of(schema: &Schema) -> Vec<Self> {
        schema.fields().iter().map(|field| Self::of(field)).collect()
    }
}

/// Returns whether each of `count` values is binary. A client gives no format, one for all, or one for each.
pub fn formats(given: &[bool], count: usize) -> Result<Vec<bool>> {
    match given {
        [] | [_] => Ok(vec![given == [true]; count]),
        _ if given.len() == count => Ok(given.to_vec()),
        _ => {
            Err(Failure::mismatch(format!("{} formats were given for {count} values", given.len())))
        }
    }
}
