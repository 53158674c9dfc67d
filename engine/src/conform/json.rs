//! Checks the values of a `JSON` column.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field};
use jiter::Jiter;

use super::{ConversionError, strict_cast};

/// Fails if `column` has the type `JSON`, and one of `values` is not JSON.
pub(super) fn check(values: &ArrayRef, column: &Field) -> Result<(), ConversionError> {
    if column.extension_type_name() != Some("arrow.json") {
        return Ok(());
    }
    strict_cast(values, &DataType::LargeUtf8)?.as_string::<i64>().iter().flatten().try_for_each(
        |text| {
            let mut reader = Jiter::new(text.as_bytes());
            reader.next_skip().and_then(|()| reader.finish()).map_err(|cause| {
                ConversionError(format!("of type JSON cannot hold '{text:.60}': {cause}"))
            })
        },
    )
}
