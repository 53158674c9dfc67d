//! The values in requests and replies that JSON has no type for: bytes, names, and the parameters of statements.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::compute::concat;
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field};
use base64::prelude::{BASE64_STANDARD, Engine};
use fragmenta::conform::convert;
use fragmenta::{Error, Monitor, Predicate, Result, Snapshot, TableName, Warning};
use fragmenta_sql::Parameters;
use fragmenta_sql::datafusion::logical_expr::binary::type_union_resolution;
use serde::Deserialize;

pub(crate) fn base64(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(bytes)
}

pub(crate) fn texts(warnings: &[Warning]) -> Vec<String> {
    warnings.iter().map(ToString::to_string).collect()
}

/// A `byte[]`.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Bytes(pub(crate) Vec<u8>);

impl TryFrom<String> for Bytes {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD.decode(text).map(Self)
    }
}

/// An `org.fragmenta.TableName`.
#[derive(Deserialize)]
pub(crate) struct Name {
    namespace: String,
    table: String,
}

impl From<Name> for TableName {
    fn from(name: Name) -> Self {
        Self::new(name.namespace, name.table)
    }
}

/// An `org.fragmenta.Sql`: text, and the values of its placeholders.
#[derive(Deserialize)]
pub(crate) struct Sql {
    pub(crate) text: String,
    values: Vec<Parameter>,
}

impl Sql {
    pub(crate) fn parameters(&self) -> Result<Parameters> {
        self.values.iter().map(Parameter::array).collect::<Result<_>>().map(Parameters::positional)
    }

    pub(crate) fn predicate(&self, snapshot: &Snapshot, monitor: &Monitor) -> Result<Predicate> {
        fragmenta_sql::predicate_with(snapshot, &self.text, &self.parameters()?, monitor)
    }
}

/// Floats come as their bits, because JSON has no NaN.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Parameter {
    Null,
    Boolean(bool),
    Long(i64),
    Float(i32),
    Double(i64),
    Decimal { digits: String, scale: i8 },
    Text(String),
    Bytes(Bytes),
    Date(i32),
    Time(i64),
    Timestamp { seconds: i64, nanos: i64, is_instant: bool },
    List(Vec<Parameter>),
}

impl Parameter {
    /// Returns an array that holds just this value.
    fn array(&self) -> Result<ArrayRef> {
        Ok(match self {
            Self::Null => Arc::new(NullArray::new(1)),
            Self::Boolean(flag) => Arc::new(BooleanArray::from(vec![*flag])),
            Self::Long(number) => Arc::new(Int64Array::from(vec![*number])),
            Self::Float(bits) => Arc::new(Float32Array::from(vec![f32::from_bits(*bits as u32)])),
            Self::Double(bits) => Arc::new(Float64Array::from(vec![f64::from_bits(*bits as u64)])),
            Self::Decimal { digits, scale } => decimal(digits, *scale)?,
            Self::Text(text) => Arc::new(StringArray::from(vec![text.as_str()])),
            Self::Bytes(bytes) => Arc::new(BinaryArray::from(vec![&bytes.0[..]])),
            Self::Date(days) => Arc::new(Date32Array::from(vec![*days])),
            Self::Time(nanos) => Arc::new(Time64NanosecondArray::from(vec![*nanos])),
            Self::Timestamp { seconds, nanos, is_instant } => {
                timestamp(*seconds, *nanos, *is_instant)?
            }
            Self::List(items) => list(items)?,
        })
    }
}

fn decimal(digits: &str, scale: i8) -> Result<ArrayRef> {
    let precision = digits.trim_start_matches('-').len().max(scale.max(0) as usize);
    let value =
        digits.parse::<i128>().ok().filter(|_| precision <= DECIMAL128_MAX_PRECISION.into());
    let value =
        value.ok_or_else(|| Error::invalid("a decimal parameter has more than 38 digits"))?;
    Ok(Arc::new(
        Decimal128Array::from(vec![value]).with_precision_and_scale(precision as u8, scale)?,
    ))
}

/// Uses microseconds, which reach further, unless the value needs nanoseconds.
fn timestamp(seconds: i64, nanos: i64, is_instant: bool) -> Result<ArrayRef> {
    let zone = is_instant.then_some("UTC");
    let in_units = |nanos_per_unit: i128| {
        i64::try_from((i128::from(seconds) * 1_000_000_000 + i128::from(nanos)) / nanos_per_unit)
            .map_err(|_| Error::invalid("a timestamp parameter is out of range"))
    };
    Ok(match nanos % 1000 {
        0 => {
            Arc::new(TimestampMicrosecondArray::from(vec![in_units(1000)?]).with_timezone_opt(zone))
        }
        _ => Arc::new(TimestampNanosecondArray::from(vec![in_units(1)?]).with_timezone_opt(zone)),
    })
}

fn list(items: &[Parameter]) -> Result<ArrayRef> {
    let items = items.iter().map(Parameter::array).collect::<Result<Vec<_>>>()?;
    let mut types = Vec::from_iter(items.iter().map(|item| item.data_type().clone()));
    types.retain(|one| *one != DataType::Null);
    types.dedup();
    let common =
        if types.is_empty() { Some(DataType::Null) } else { type_union_resolution(&types) };
    let common =
        common.ok_or_else(|| Error::invalid("a list parameter has values of several types"))?;
    let element = Field::new_list_field(common, true);
    let mut typed = items.iter().map(|item| convert(item, &element)).collect::<Result<Vec<_>>>()?;
    typed.push(new_empty_array(element.data_type()));
    let values = concat(&Vec::from_iter(typed.iter().map(AsRef::as_ref)))?;
    let offsets = OffsetBuffer::from_lengths([values.len()]);
    Ok(Arc::new(ListArray::try_new(element.into(), offsets, values, None)?))
}
