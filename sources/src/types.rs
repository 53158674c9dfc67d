//! The column that each upstream type becomes, and the conversion of its values from text.

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, TimeUnit};
use bytes::Bytes;
use fragmenta::conform::convert;
use fragmenta::{Error, Result};
use fragmenta_postgres::{Scalar, Type, Zone, decode};
use serde::{Deserialize, Serialize};

/// The digits after the point of a `numeric` that declares none. A product of two such numbers still fits a decimal.
const FREE_SCALE: i8 = 30;

/// A column of an upstream table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Column {
    pub(crate) name: String,
    /// The declared type.
    pub(crate) declared: u32,
    /// The type of a value or of an array's item, under any domains.
    base: u32,
    modifier: i32,
    is_array: bool,
    /// Whether rows that are older than the column have a value in it, which the log does not show.
    pub(crate) is_prefilled: bool,
    /// Whether the user asked for the values as text.
    #[serde(default)]
    pub(crate) is_text: bool,
}

impl Column {
    fn kind(&self) -> Type {
        let scalar = Type::with_oid(self.base).filter(|kind| !kind.is_array && !self.is_text);
        // A table cannot store an interval.
        let scalar = scalar.filter(|kind| kind.scalar != Scalar::Interval);
        Type {
            scalar: scalar.map_or(Scalar::Text, |kind| kind.scalar),
            is_array: self.is_array && !self.is_text,
        }
    }

    /// Whether a filter finds exactly the rows that have a given value.
    pub(crate) fn can_be_probed(&self) -> bool {
        let Type { scalar, is_array } = self.kind();
        !is_array && !matches!(scalar, Scalar::Float4 | Scalar::Float8 | Scalar::Json)
    }

    /// The precision and the scale of a `numeric`.
    fn digits(&self) -> (u8, i8) {
        match ((self.modifier - 4) >> 16, (self.modifier - 4) & 0xFFFF) {
            (precision @ 1..=76, scale) if scale <= precision => (precision as u8, scale as i8),
            _ => (76, FREE_SCALE),
        }
    }

    /// Returns the subsource's column. It allows NULL, since the log would not show a dropped `NOT NULL`.
    pub(crate) fn field(&self) -> Field {
        let Type { scalar, is_array } = self.kind();
        let data_type = match scalar {
            Scalar::Bool => DataType::Boolean,
            Scalar::Bytea => DataType::Binary,
            Scalar::Int2 => DataType::Int16,
            Scalar::Int4 => DataType::Int32,
            Scalar::Int8 => DataType::Int64,
            Scalar::Float4 => DataType::Float32,
            Scalar::Float8 => DataType::Float64,
            Scalar::Numeric => match self.digits() {
                (precision @ ..=38, scale) => DataType::Decimal128(precision, scale),
                (precision, scale) => DataType::Decimal256(precision, scale),
            },
            Scalar::Text | Scalar::Varchar | Scalar::Json | Scalar::Interval => DataType::Utf8,
            Scalar::Uuid => DataType::FixedSizeBinary(16),
            Scalar::Date => DataType::Date32,
            Scalar::Time => DataType::Time64(TimeUnit::Microsecond),
            Scalar::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Scalar::TimestampTz => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        };
        let extension = (scalar == Scalar::Uuid)
            .then(|| ("ARROW:extension:name".to_owned(), "arrow.uuid".to_owned()));
        let item = Field::new_list_field(data_type, true)
            .with_metadata(std::collections::HashMap::from_iter(extension));
        if is_array { Field::new_list(&self.name, item, true) } else { item.with_name(&self.name) }
    }

    /// Converts values from PostgreSQL's text. Fails on one that the column cannot hold exactly.
    pub(crate) fn decode(&self, values: &[Option<&Bytes>]) -> Result<ArrayRef> {
        self.parse(values).map_err(|cause| {
            Error::invalid(format!("column '{}' has a value that its type here cannot hold ({cause}). TEXT COLUMNS follows a column as text", self.name))
        })
    }

    fn parse(&self, values: &[Option<&Bytes>]) -> Result<ArrayRef> {
        let (kind, field) = (self.kind(), self.field());
        let parsed = Zone::named("UTC")
            .and_then(|zone| decode(kind, false, values, &zone, TimeUnit::Microsecond))
            .map_err(|failure| Error::invalid(failure.message))?;
        if kind.scalar != Scalar::Numeric {
            return convert(&parsed, &field);
        }
        let numbers = if kind.is_array { parsed.as_list::<i32>().values() } else { &parsed };
        let scale = self.digits().1 as usize;
        let is_too_fine = |number: &&str| {
            number
                .split_once('.')
                .is_some_and(|(_, fraction)| fraction.trim_end_matches('0').len() > scale)
        };
        match numbers.as_string::<i32>().iter().flatten().find(is_too_fine) {
            Some(number) => Err(Error::invalid(format!(
                "{number:.100} has over {scale} digits after the point"
            ))),
            None => Ok(cast_with_options(
                &parsed,
                field.data_type(),
                &CastOptions { safe: false, ..CastOptions::default() },
            )?),
        }
    }
}
