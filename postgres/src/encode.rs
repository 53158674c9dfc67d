//! Writes the values of a column for a client.

use std::fmt::{Display, LowerExp};
use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeStringArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::*;
use arrow::json::writer::{EncoderOptions, make_encoder};
use uuid::Uuid;

use crate::error::{Failure, INTERNAL, Result};
use crate::time::{self, EPOCH_DAYS, EPOCH_MICROS, Zone, out_of_range};
use crate::{Column, Scalar, Type, numeric};

/// One column of a batch, converted to the layout that its PostgreSQL type is written from.
pub struct Cells {
    scalar: Scalar,
    is_binary: bool,
    /// The scalars, or the items of all the arrays.
    values: ArrayRef,
    /// For arrays, where the items of each are. Only the nulls of the array matter.
    arrays: Option<(OffsetBuffer<i64>, ArrayRef)>,
    zone: Zone,
    /// Whether a time has nanoseconds, which PostgreSQL's types do not.
    pub loses_nanoseconds: bool,
}

pub(crate) fn strict_cast(values: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

impl Cells {
    /// Prepares `values` to be written as `column`, with instants in `zone`.
    pub fn new(values: &ArrayRef, column: &Column, zone: &Zone) -> Result<Self> {
        let Type { scalar, is_array } = column.kind;
        let (mut values, mut arrays) = (values.clone(), None);
        if let DataType::Dictionary(_, plain) = values.data_type() {
            values = strict_cast(&values, plain)?;
        }
        if is_array {
            let item = match values.data_type() {
                DataType::List(item)
                | DataType::LargeList(item)
                | DataType::FixedSizeList(item, _)
                | DataType::ListView(item)
                | DataType::LargeListView(item) => item.clone(),
                other => Arc::new(Field::new_list_field(other.clone(), true)),
            };
            let lists = strict_cast(&values, &DataType::LargeList(item))?;
            let (_, offsets, items, _) = lists.as_list::<i64>().clone().into_parts();
            (values, arrays) = (items, Some((offsets, lists)));
        }
        let loses_nanoseconds = has_nanoseconds(&values)?;
        let values = layout(scalar, values)?;
        Ok(Self {
            scalar,
            is_binary: column.is_binary,
            values,
            arrays,
            zone: zone.clone(),
            loses_nanoseconds,
        })
    }

    /// Whether the value in `row` is NULL.
    pub fn is_null(&self, row: usize) -> bool {
        self.arrays.as_ref().map_or(&self.values, |(_, arrays)| arrays).is_null(row)
    }

    /// Appends the number of `columns`, and then each one's value after its length.
    pub fn write_row(columns: &[Self], row: usize, out: &mut Vec<u8>) -> Result<()> {
        out.extend((columns.len() as u16).to_be_bytes());
        columns
            .iter()
            .try_for_each(|cells| counted(cells.is_null(row), out, |out| cells.write(row, out)))
    }

    /// Appends a value that is not NULL.
    pub fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        let Some((offsets, _)) = &self.arrays else {
            return if self.is_binary { self.binary(row, out) } else { self.text(row, out) };
        };
        let mut items = offsets[row] as usize..offsets[row + 1] as usize;
        if self.is_binary {
            let has_null = items.clone().any(|item| self.values.is_null(item));
            let header = [
                i32::from(!items.is_empty()),
                has_null.into(),
                Type::from(self.scalar).oid() as i32,
            ];
            let bounds = (!items.is_empty()).then_some([items.len() as i32, 1]);
            out.extend(
                header.into_iter().chain(bounds.into_iter().flatten()).flat_map(i32::to_be_bytes),
            );
            return items.try_for_each(|item| {
                counted(self.values.is_null(item), out, |out| self.binary(item, out))
            });
        }
        out.push(b'{');
        let mut text = Vec::new();
        for item in items.clone() {
            out.extend((item > items.start).then_some(b','));
            if self.values.is_null(item) {
                out.extend(b"NULL");
            } else {
                text.clear();
                self.text(item, &mut text)?;
                write_item(&text, out);
            }
        }
        out.push(b'}');
        Ok(())
    }

    fn value<T: ArrowPrimitiveType>(&self, at: usize) -> T::Native {
        self.values.as_primitive::<T>().value(at)
    }

    fn integer(&self, at: usize) -> i128 {
        match self.values.as_primitive_opt::<UInt64Type>() {
            Some(unsigned) => unsigned.value(at).into(),
            None => self.value::<Int64Type>(at).into(),
        }
    }

    fn string(&self, at: usize) -> &str {
        self.values.as_string::<i64>().value(at)
    }

    fn bytes(&self, at: usize) -> &[u8] {
        self.values.as_binary::<i64>().value(at)
    }

    fn text(&self, at: usize, out: &mut Vec<u8>) -> Result<()> {
        let micros = || self.value::<Int64Type>(at);
        let written = match self.scalar {
            Scalar::Bool => {
                out.write_all(if self.values.as_boolean().value(at) { b"t" } else { b"f" })
            }
            Scalar::Int2 | Scalar::Int4 | Scalar::Int8 => write!(out, "{}", self.integer(at)),
            Scalar::Float4 => write!(out, "{}", float(self.value::<Float32Type>(at), 6)),
            Scalar::Float8 => write!(out, "{}", float(self.value::<Float64Type>(at), 15)),
            Scalar::Numeric | Scalar::Text | Scalar::Varchar | Scalar::Json => {
                out.write_all(self.string(at).as_bytes())
            }
            Scalar::Bytea => {
                out.extend(b"\\x");
                self.bytes(at).iter().try_for_each(|byte| write!(out, "{byte:02x}"))
            }
            Scalar::Uuid => write!(
                out,
                "{}",
                Uuid::from_slice(self.bytes(at)).map_err(|error| Failure::new(INTERNAL, error))?
            ),
            Scalar::Date => write!(out, "{}", time::date(self.value::<Date32Type>(at))?),
            Scalar::Time => write!(out, "{}", time::clock(micros().unsigned_abs())),
            Scalar::Timestamp => write!(out, "{}", time::timestamp(micros(), None)?),
            Scalar::TimestampTz => write!(out, "{}", time::timestamp(micros(), Some(&self.zone))?),
            Scalar::Interval => {
                write!(out, "{}", time::interval(self.value::<IntervalMonthDayNanoType>(at)))
            }
        };
        Ok(written?)
    }

    fn binary(&self, at: usize, out: &mut Vec<u8>) -> Result<()> {
        let too_large = |_| {
            Failure::new(
                "22003",
                format!("{} is out of range; cast it to a DECIMAL", self.integer(at)),
            )
        };
        match self.scalar {
            Scalar::Bool => out.push(self.values.as_boolean().value(at).into()),
            Scalar::Int2 => {
                out.extend(i16::try_from(self.integer(at)).map_err(too_large)?.to_be_bytes())
            }
            Scalar::Int4 => {
                out.extend(i32::try_from(self.integer(at)).map_err(too_large)?.to_be_bytes())
            }
            Scalar::Int8 | Scalar::Time => {
                out.extend(i64::try_from(self.integer(at)).map_err(too_large)?.to_be_bytes())
            }
            Scalar::Float4 => out.extend(self.value::<Float32Type>(at).to_be_bytes()),
            Scalar::Float8 => out.extend(self.value::<Float64Type>(at).to_be_bytes()),
            Scalar::Numeric => numeric::write_binary(self.string(at), out),
            Scalar::Text | Scalar::Varchar | Scalar::Json => out.extend(self.string(at).as_bytes()),
            Scalar::Bytea | Scalar::Uuid => out.extend(self.bytes(at)),
            Scalar::Date => out.extend(
                self.value::<Date32Type>(at)
                    .checked_sub(EPOCH_DAYS)
                    .ok_or_else(out_of_range)?
                    .to_be_bytes(),
            ),
            Scalar::Timestamp | Scalar::TimestampTz => out.extend(
                self.value::<Int64Type>(at)
                    .checked_sub(EPOCH_MICROS)
                    .ok_or_else(out_of_range)?
                    .to_be_bytes(),
            ),
            Scalar::Interval => {
                let interval = self.value::<IntervalMonthDayNanoType>(at);
                out.extend((interval.nanoseconds / 1000).to_be_bytes());
                out.extend([interval.days, interval.months].map(i32::to_be_bytes).as_flattened());
            }
        }
        Ok(())
    }
}

/// Casts `values` to the one Arrow type that [`Cells`] reads for `scalar`. Times become microseconds.
fn layout(scalar: Scalar, values: ArrayRef) -> Result<ArrayRef> {
    let micros = |unit: DataType| strict_cast(&strict_cast(&values, &unit)?, &DataType::Int64);
    let to = match (scalar, values.data_type()) {
        (Scalar::Json, nested) if nested.is_nested() => return json(&values),
        (Scalar::Time, _) => return micros(DataType::Time64(TimeUnit::Microsecond)),
        (Scalar::Timestamp | Scalar::TimestampTz, given) => {
            let zone = if let DataType::Timestamp(_, zone) = given { zone.clone() } else { None };
            return micros(DataType::Timestamp(TimeUnit::Microsecond, zone));
        }
        (Scalar::Int8, DataType::UInt64) => DataType::UInt64,
        (Scalar::Int2 | Scalar::Int4 | Scalar::Int8, _) => DataType::Int64,
        (Scalar::Bool, _) => DataType::Boolean,
        (Scalar::Float4, _) => DataType::Float32,
        (Scalar::Float8, _) => DataType::Float64,
        (Scalar::Numeric | Scalar::Text | Scalar::Varchar | Scalar::Json, _) => DataType::LargeUtf8,
        (Scalar::Bytea | Scalar::Uuid, _) => DataType::LargeBinary,
        (Scalar::Date, _) => DataType::Date32,
        (Scalar::Interval, _) => DataType::Interval(IntervalUnit::MonthDayNano),
    };
    strict_cast(&values, &to)
}

fn has_nanoseconds(values: &ArrayRef) -> Result<bool> {
    use DataType::*;
    Ok(match values.data_type() {
        Timestamp(TimeUnit::Nanosecond, _)
        | Time64(TimeUnit::Nanosecond)
        | Duration(TimeUnit::Nanosecond) => strict_cast(values, &Int64)?
            .as_primitive::<Int64Type>()
            .iter()
            .flatten()
            .any(|time| time % 1000 != 0),
        Interval(IntervalUnit::MonthDayNano) => values
            .as_primitive::<IntervalMonthDayNanoType>()
            .iter()
            .flatten()
            .any(|time| time.nanoseconds % 1000 != 0),
        _ => false,
    })
}

fn json(values: &ArrayRef) -> Result<ArrayRef> {
    let field = Arc::new(Field::new("", values.data_type().clone(), true));
    let options = EncoderOptions::default().with_explicit_nulls(true);
    let mut encoder = make_encoder(&field, values, &options)?;
    let text = |row: usize| {
        let mut text = Vec::new();
        (!encoder.is_null(row)).then(|| encoder.encode(row, &mut text))?;
        String::from_utf8(text).ok()
    };
    Ok(Arc::new(LargeStringArray::from_iter((0..values.len()).map(text))))
}

fn counted(
    is_null: bool,
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    out.extend((-1_i32).to_be_bytes());
    let start = out.len();
    if !is_null {
        write(out)?;
        let length = (out.len() - start) as i32;
        out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    }
    Ok(())
}

/// Appends an item of an array, in quotes if it needs them.
fn write_item(text: &[u8], out: &mut Vec<u8>) {
    let is_special = |byte: &u8| b"{},\"\\\x0b".contains(byte) || byte.is_ascii_whitespace();
    if !text.is_empty() && !text.eq_ignore_ascii_case(b"NULL") && !text.iter().any(is_special) {
        return out.extend(text);
    }
    out.push(b'"');
    for byte in text {
        out.extend(b"\"\\".contains(byte).then_some(b'\\').into_iter().chain([*byte]));
    }
    out.push(b'"');
}

/// Returns the shortest text that reads back as `number`. It has an exponent if that is below −4, or at least `digits`.
fn float(number: impl Display + LowerExp, digits: i32) -> String {
    let scientific = format!("{number:e}");
    match scientific
        .split_once('e')
        .and_then(|(mantissa, power)| Some((mantissa, power.parse::<i32>().ok()?)))
    {
        None => scientific.replace("inf", "Infinity"),
        Some((_, power)) if (-4..digits).contains(&power) => number.to_string(),
        Some((mantissa, power)) => format!("{mantissa}e{power:+03}"),
    }
}
