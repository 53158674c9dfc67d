//! UUID columns, which are 16 bytes under Arrow's extension type `arrow.uuid`.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, FixedSizeBinaryBuilder};
use arrow::datatypes::{DataType, Field};

use super::{ConversionError, Converted, strict_cast};

/// Returns whether `field` holds UUIDs: 16 bytes under Arrow's extension type `arrow.uuid`.
pub fn is_uuid(field: &Field) -> bool {
    *field.data_type() == DataType::FixedSizeBinary(16)
        && field.extension_type_name() == Some("arrow.uuid")
}

/// Parses each of `texts` as a UUID.
pub(super) fn parse(texts: &ArrayRef) -> Converted {
    let mut uuids = FixedSizeBinaryBuilder::with_capacity(texts.len(), 16);
    for text in strict_cast(texts, &DataType::LargeUtf8)?.as_string::<i64>() {
        match text.map(|text| (text, uuid::Uuid::try_parse(text))) {
            Some((_, Ok(uuid))) => uuids.append_value(uuid.as_bytes())?,
            Some((text, Err(_))) => {
                return Err(ConversionError(format!("of type UUID cannot hold '{text}'")));
            }
            None => uuids.append_null(),
        }
    }
    Ok(Arc::new(uuids.finish()))
}
