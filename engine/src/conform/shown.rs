//! Formats cells for error messages.

use arrow::array::{Array, RecordBatch};
use arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::Result;

/// The number of characters that an error shows of a value.
const SHOWN_CHARS: usize = 200;

/// Formats one value. A value that Arrow cannot print, such as a timestamp beyond the calendar, is not an error.
pub(crate) fn show_value(values: &dyn Array, row: usize) -> Result<String> {
    let options = FormatOptions::new().with_null("NULL");
    let text = ArrayFormatter::try_new(values, &options)?.value(row).to_string();
    Ok(text.chars().take(SHOWN_CHARS).collect())
}

/// Formats one row of `batch` as ` where a = 1 and b = 2`. The text is empty if `batch` has no column.
pub(crate) fn show_row(batch: &RecordBatch, row: usize) -> Result<String> {
    let mut text = String::new();
    for (field, values) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let word = if text.is_empty() { "where" } else { "and" };
        text += &format!(" {word} {} = {}", field.name(), show_value(values, row)?);
    }
    Ok(text)
}
