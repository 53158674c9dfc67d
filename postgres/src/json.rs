//! Writes structs, maps and nested lists as JSON.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeStringArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use arrow::error::ArrowError;
use arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};

use crate::error::Result;

/// Returns each of `values` as JSON text.
pub(crate) fn encode(values: &ArrayRef) -> Result<ArrayRef> {
    let field = Arc::new(Field::new("", values.data_type().clone(), true));
    let options = EncoderOptions::default()
        .with_explicit_nulls(true)
        .with_encoder_factory(Arc::new(NonFiniteFloats));
    let mut encoder = make_encoder(&field, values, &options)?;
    let text = |row: usize| {
        let mut text = Vec::new();
        (!encoder.is_null(row)).then(|| encoder.encode(row, &mut text))?;
        String::from_utf8(text).ok()
    };
    Ok(Arc::new(LargeStringArray::from_iter((0..values.len()).map(text))))
}

/// Writes NaN and the infinities as strings, as PostgreSQL's `to_json` does. Arrow would write `null`.
#[derive(Debug)]
struct NonFiniteFloats;

impl EncoderFactory for NonFiniteFloats {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        values: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        if !values.data_type().is_floating() {
            return Ok(None);
        }
        let numbers = cast(values, &DataType::Float64)?;
        if numbers.as_primitive::<Float64Type>().values().iter().all(|number| number.is_finite()) {
            return Ok(None);
        }
        let texts = FloatTexts(cast(values, &DataType::Utf8)?.as_string().clone());
        Ok(Some(NullableEncoder::new(Box::new(texts), values.nulls().cloned())))
    }
}

struct FloatTexts(StringArray);

impl Encoder for FloatTexts {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let json = match self.0.value(row) {
            "NaN" => r#""NaN""#,
            "inf" => r#""Infinity""#,
            "-inf" => r#""-Infinity""#,
            number => number,
        };
        out.extend(json.as_bytes());
    }
}
