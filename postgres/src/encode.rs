//! Writes the values of a column for a client.

use std::fmt::{Display, LowerExp};
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::*;
use uuid::Uuid;

use crate::error::{Failure, INTERNAL, Result};
use crate::time::{self, EPOCH_DAYS, EPOCH_MICROS, Zone, out_of_range};
use crate::{Column, Scalar, Type, json, numeric};

/// One column of a batch, converted to the layout that its PostgreSQL type is written from.
pub struct Cells {
    scalar: Scalar,
    is_binary: bool,
    /// The scalars, or the items of all the arrays.
    values: ArrayRef,
    /// For a column of arrays: each array's range of `values`, and the original column, which says which arrays are NULL.
    arrays: Option<(OffsetBuffer<i64>, ArrayRef)>,
    zone: Zone,
    /// Whether times and timestamps count nanoseconds. Otherwise they count microseconds.
    is_in_nanos: bool,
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
        let unit = time::unit_of(values.data_type());
        let values = normalized(scalar, values, unit)?;
        Ok(Self {
            scalar,
            is_binary: column.is_binary,
            values,
            arrays,
            zone: zone.clone(),
            is_in_nanos: unit == TimeUnit::Nanosecond && scalar != Scalar::Json,
        })
    }

    /// Whether the value in `row` is NULL.
    pub fn is_null(&self, row: usize) -> bool {
        self.arrays.as_ref().map_or(&self.values, |(_, arrays)| arrays).is_null(row)
    }

    /// Fails if the value in `row` has nanoseconds. Its text has them all, but a driver may misread more than six
    /// digits. Writing it in binary always fails.
    pub fn check_microseconds(&self, row: usize) -> Result<()> {
        if !(self.is_in_nanos || self.scalar == Scalar::Interval) || self.is_null(row) {
            return Ok(());
        }
        let items = match &self.arrays {
            Some((offsets, _)) => offsets[row] as usize..offsets[row + 1] as usize,
            None => row..row + 1,
        };
        items.filter(|at| self.values.is_valid(*at)).try_for_each(|at| {
            let nanos = match self.scalar {
                Scalar::Interval => self.value::<IntervalMonthDayNanoType>(at).nanoseconds,
                _ => self.value::<Int64Type>(at),
            };
            exact_micros(nanos).map(drop)
        })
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

    /// Splits a time or a timestamp into seconds and nanoseconds.
    fn seconds(&self, at: usize) -> (i64, u32) {
        let (per_second, to_nanos) =
            if self.is_in_nanos { (1_000_000_000, 1) } else { (1_000_000, 1000) };
        let time = self.value::<Int64Type>(at);
        (time.div_euclid(per_second), time.rem_euclid(per_second) as u32 * to_nanos)
    }

    fn micros(&self, at: usize) -> Result<i64> {
        let time = self.value::<Int64Type>(at);
        if self.is_in_nanos { exact_micros(time) } else { Ok(time) }
    }

    fn text(&self, at: usize, out: &mut Vec<u8>) -> Result<()> {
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
            Scalar::Time => {
                let (seconds, nanos) = self.seconds(at);
                write!(out, "{}", time::clock(Duration::new(seconds.unsigned_abs(), nanos)))
            }
            Scalar::Timestamp | Scalar::TimestampTz => {
                let (seconds, nanos) = self.seconds(at);
                let zone = (self.scalar == Scalar::TimestampTz).then_some(&self.zone);
                write!(out, "{}", time::timestamp(seconds, nanos, zone)?)
            }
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
            Scalar::Int8 => {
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
            Scalar::Time => out.extend(self.micros(at)?.to_be_bytes()),
            Scalar::Timestamp | Scalar::TimestampTz => out.extend(
                self.micros(at)?.checked_sub(EPOCH_MICROS).ok_or_else(out_of_range)?.to_be_bytes(),
            ),
            Scalar::Interval => {
                let interval = self.value::<IntervalMonthDayNanoType>(at);
                out.extend(exact_micros(interval.nanoseconds)?.to_be_bytes());
                out.extend([interval.days, interval.months].map(i32::to_be_bytes).as_flattened());
            }
        }
        Ok(())
    }
}

/// Casts `values` to the one Arrow type that [`Cells`] reads for `scalar`. Times become integers in `unit`.
fn normalized(scalar: Scalar, values: ArrayRef, unit: TimeUnit) -> Result<ArrayRef> {
    let integers = |to: DataType| strict_cast(&strict_cast(&values, &to)?, &DataType::Int64);
    let to = match (scalar, values.data_type()) {
        (Scalar::Json, nested) if nested.is_nested() => return json::encode(&values),
        (Scalar::Time, _) => return integers(DataType::Time64(unit)),
        (Scalar::Timestamp | Scalar::TimestampTz, given) => {
            let zone = if let DataType::Timestamp(_, zone) = given { zone.clone() } else { None };
            return integers(DataType::Timestamp(unit, zone));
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

/// Converts nanoseconds to microseconds. Fails if that would change the value.
fn exact_micros(nanos: i64) -> Result<i64> {
    match nanos % 1000 {
        0 => Ok(nanos / 1000),
        _ => Err(Failure::new(
            "22008",
            "a value has nanoseconds, and PostgreSQL's types have only microseconds. \
             Cast it to TEXT to get every digit, or cast a timestamp to TIMESTAMP(6) to round it",
        )),
    }
}

/// Appends the value that `write` encodes, after its length. A NULL has the length −1.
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
