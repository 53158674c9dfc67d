//! Enforces the length of a `VARCHAR(n)` column.

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use fragmenta_format::{FieldId, Schema};

use crate::{Error, Result};

/// The number of characters that an error shows of a value.
const SHOWN_CHARS: usize = 64;

/// Fails if one of `values` has more characters than the column `id` of `table` allows.
pub(crate) fn check_length(values: &ArrayRef, table: &Schema, id: FieldId) -> Result<()> {
    let Some((max, column)) = table.rules().max_lengths.get(&id).zip(table.by_id(id)) else {
        return Ok(());
    };
    let max = *max as usize;
    let texts = cast(values, &DataType::LargeUtf8)?;
    let mut texts = texts.as_string::<i64>().iter().flatten();
    match texts.find(|text| text.len() > max && text.chars().count() > max) {
        Some(text) => Err(Error::invalid(format!(
            "column '{}' holds at most {max} characters, and '{}' has {}",
            column.name(),
            String::from_iter(text.chars().take(SHOWN_CHARS)),
            text.chars().count()
        ))),
        None => Ok(()),
    }
}
