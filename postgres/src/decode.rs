//! Reads values in the forms that PostgreSQL and its clients send.

use std::str::FromStr;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::kernels::cast_utils::{parse_interval_month_day_nano, string_to_datetime};
use arrow::datatypes::*;
use chrono::{Timelike, Utc};
use uuid::Uuid;

use crate::encode::strict_cast;
use crate::error::{Failure, Result};
use crate::fields::Fields;
use crate::time::{EPOCH_DAYS, EPOCH_MICROS, Zone, out_of_range};
use crate::{Scalar, Type, numeric};

/// A value as it was sent, or NULL.
type Sent = Option<Vec<u8>>;

/// Reads one parameter. A number or a timestamp gets as many digits as it was written with.
pub fn parameter(kind: Type, is_binary: bool, value: Sent, zone: &Zone) -> Result<ArrayRef> {
    let is_nanos = |text: &[u8]| text[0] == b'.' && text[1..].iter().all(u8::is_ascii_digit);
    let has_nanos = matches!(kind.scalar, Scalar::Timestamp | Scalar::TimestampTz)
        && value.as_ref().is_some_and(|text| text.windows(8).any(is_nanos));
    let unit = if has_nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
    let values = decode(kind, is_binary, &[value], zone, unit)?;
    if kind.scalar != Scalar::Numeric {
        return Ok(values);
    }
    let numbers = if kind.is_array { values.as_list::<i32>().values() } else { &values };
    let digits = |number: &str| {
        let (mantissa, power) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let power = i64::from(power.parse::<i32>().unwrap_or(0));
        (
            whole.trim_start_matches(['-', '+', '0']).len() as i64 + power,
            fraction.len() as i64 - power,
        )
    };
    let all = numbers.as_string::<i32>().iter().flatten().map(digits);
    let (whole, scale) =
        all.fold((1, 0), |most, (whole, scale)| (whole.max(most.0), scale.max(most.1)));
    let decimal = match whole + scale {
        precision @ ..=38 => DataType::Decimal128(precision as u8, scale as i8),
        precision @ ..=76 => DataType::Decimal256(precision as u8, scale as i8),
        _ => return Err(Failure::new("22003", "a number has more than 76 digits")),
    };
    strict_cast(&values, &if kind.is_array { DataType::new_list(decimal, true) } else { decimal })
}

/// Reads values of one type. A `numeric` stays text, which the caller converts to its column's precision.
///
/// A timestamp in text is rounded to `unit`, which is microseconds or nanoseconds.
pub fn decode(
    kind: Type,
    is_binary: bool,
    values: &[Option<impl AsRef<[u8]>>],
    zone: &Zone,
    unit: TimeUnit,
) -> Result<ArrayRef> {
    let values = Vec::from_iter(values.iter().map(|value| value.as_ref().map(AsRef::as_ref)));
    let reader = Reader { kind, is_binary, zone, unit, values: &values };
    if !kind.is_array {
        return if is_binary { reader.binary() } else { reader.text() };
    }
    let arrays: Vec<_> = reader.each(|bytes| {
        if is_binary { binary_items(bytes, kind.scalar) } else { text_items(bytes) }
    })?;
    let offsets =
        OffsetBuffer::from_lengths(arrays.iter().map(|items| items.as_ref().map_or(0, Vec::len)));
    let nulls = NullBuffer::from_iter(arrays.iter().map(Option::is_some));
    let items = decode(
        kind.scalar.into(),
        is_binary,
        &Vec::from_iter(arrays.into_iter().flatten().flatten()),
        zone,
        unit,
    )?;
    let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(item, offsets, items, Some(nulls))?))
}

struct Reader<'a> {
    kind: Type,
    is_binary: bool,
    zone: &'a Zone,
    unit: TimeUnit,
    values: &'a [Option<&'a [u8]>],
}

impl<'a> Reader<'a> {
    /// Converts each value that is not NULL with `read`, which returns `None` for a malformed one.
    fn each<T, A: FromIterator<Option<T>>>(
        &self,
        read: impl Fn(&'a [u8]) -> Option<T>,
    ) -> Result<A> {
        let name = || self.kind.sql_name(-1);
        let malformed = |bytes: &[u8]| match str::from_utf8(bytes) {
            _ if self.is_binary => {
                Failure::new("22P03", format!("a binary value is not of type {}", name()))
            }
            Ok(text)
                if text.trim().parse::<i128>().is_ok()
                    && matches!(self.kind.scalar, Scalar::Int2 | Scalar::Int4 | Scalar::Int8) =>
            {
                Failure::new("22003", format!("{text} is out of range for type {}", name()))
            }
            Ok(text) => Failure::new(
                "22P02",
                format!("invalid input syntax for type {}: \"{text:.100}\"", name()),
            ),
            Err(_) => Failure::new("22021", "a value is not UTF-8"),
        };
        let convert = |bytes: &'a [u8]| read(bytes).ok_or_else(|| malformed(bytes));
        self.values.iter().map(|value| value.map(convert).transpose()).collect()
    }

    fn array<T, A: FromIterator<Option<T>> + Array + 'static>(
        &self,
        read: impl Fn(&'a [u8]) -> Option<T>,
    ) -> Result<ArrayRef> {
        Ok(Arc::new(self.each::<T, A>(read)?))
    }

    fn uuids(&self, read: impl Fn(&[u8]) -> Option<Uuid>) -> Result<ArrayRef> {
        let uuids: Vec<Option<Uuid>> = self.each(read)?;
        Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids.into_iter(), 16)?))
    }

    /// Reads timestamps from text. With a `zone`, they are instants, and one without an offset is in that zone.
    fn timestamps(&self, zone: Option<&Zone>) -> Result<ArrayRef> {
        let texts: Vec<Option<&str>> = self.each(trimmed)?;
        let count = |text: &str| {
            let time = match zone {
                Some(zone) => string_to_datetime(&zone.rules, text).map(|time| time.to_utc()),
                None => string_to_datetime(&Utc, without_zone(text)),
            };
            let time = time.map_err(|error| Failure { code: "22007", ..error.into() })?;
            match self.unit {
                TimeUnit::Nanosecond => time.timestamp_nanos_opt().ok_or_else(out_of_range),
                _ => Ok(time.timestamp_micros() + i64::from(time.nanosecond() % 1000 >= 500)),
            }
        };
        let counts = texts.into_iter().map(|text| text.map(count).transpose());
        let to = DataType::Timestamp(self.unit, zone.map(|zone| zone.name.clone()));
        strict_cast(&counts.collect::<Result<Int64Array>>()?, &to)
    }

    fn text(&self) -> Result<ArrayRef> {
        fn parsed<T: FromStr>(bytes: &[u8]) -> Option<T> {
            trimmed(bytes)?.parse().ok()
        }
        // Rust parses a number that is too large as infinite, so only the words for infinity may give that.
        let is_spelled_out = |bytes: &[u8]| !bytes.iter().any(u8::is_ascii_digit);
        let temporal = |to: DataType| {
            let texts: StringArray = self.each(|bytes| trimmed(bytes).map(without_zone))?;
            strict_cast(&texts, &to).map_err(|failure| Failure { code: "22007", ..failure })
        };
        match self.kind.scalar {
            Scalar::Bool => self.array::<_, BooleanArray>(|bytes| {
                match trimmed(bytes)?.to_lowercase().as_str() {
                    "t" | "true" | "y" | "yes" | "on" | "1" => Some(true),
                    "f" | "false" | "n" | "no" | "off" | "0" => Some(false),
                    _ => None,
                }
            }),
            Scalar::Int2 => self.array::<i16, Int16Array>(parsed),
            Scalar::Int4 => self.array::<i32, Int32Array>(parsed),
            Scalar::Int8 => self.array::<i64, Int64Array>(parsed),
            Scalar::Float4 => self.array::<_, Float32Array>(|bytes| {
                parsed(bytes).filter(|number: &f32| number.is_finite() || is_spelled_out(bytes))
            }),
            Scalar::Float8 => self.array::<_, Float64Array>(|bytes| {
                parsed(bytes).filter(|number: &f64| number.is_finite() || is_spelled_out(bytes))
            }),
            Scalar::Numeric => {
                self.array::<_, StringArray>(|bytes| parsed::<f64>(bytes).and(trimmed(bytes)))
            }
            Scalar::Text | Scalar::Varchar | Scalar::Json => {
                self.array::<_, StringArray>(|bytes| str::from_utf8(bytes).ok())
            }
            Scalar::Bytea => self.array::<_, BinaryArray>(bytea),
            Scalar::Uuid => self.uuids(|bytes| Uuid::try_parse_ascii(bytes.trim_ascii()).ok()),
            Scalar::Date => temporal(DataType::Date32),
            Scalar::Time => temporal(DataType::Time64(TimeUnit::Nanosecond)),
            Scalar::Timestamp => self.timestamps(None),
            Scalar::TimestampTz => self.timestamps(Some(self.zone)),
            Scalar::Interval => {
                self.array::<_, IntervalMonthDayNanoArray>(|bytes| interval(trimmed(bytes)?))
            }
        }
    }

    fn binary(&self) -> Result<ArrayRef> {
        let int32 = |bytes: &[u8]| Some(i32::from_be_bytes(bytes.try_into().ok()?));
        let int64 = |bytes: &[u8]| Some(i64::from_be_bytes(bytes.try_into().ok()?));
        // The extremes are PostgreSQL's infinities, which Arrow does not have.
        let instant =
            |bytes: &[u8]| int64(bytes).filter(|time| *time > i64::MIN)?.checked_add(EPOCH_MICROS);
        match self.kind.scalar {
            Scalar::Bool => {
                self.array::<_, BooleanArray>(|bytes| (bytes.len() == 1).then(|| bytes[0] != 0))
            }
            Scalar::Int2 => self
                .array::<_, Int16Array>(|bytes| Some(i16::from_be_bytes(bytes.try_into().ok()?))),
            Scalar::Int4 => self.array::<_, Int32Array>(int32),
            // An `oid` has 4 bytes.
            Scalar::Int8 => self.array::<_, Int64Array>(|bytes| {
                int64(bytes).or(int32(bytes).map(|oid| (oid as u32).into()))
            }),
            Scalar::Float4 => self
                .array::<_, Float32Array>(|bytes| Some(f32::from_be_bytes(bytes.try_into().ok()?))),
            Scalar::Float8 => self
                .array::<_, Float64Array>(|bytes| Some(f64::from_be_bytes(bytes.try_into().ok()?))),
            Scalar::Numeric => self.array::<_, StringArray>(numeric::read_binary),
            Scalar::Text | Scalar::Varchar | Scalar::Json => self.text(),
            Scalar::Bytea => self.array::<_, BinaryArray>(Some),
            Scalar::Uuid => self.uuids(|bytes| Uuid::from_slice(bytes).ok()),
            Scalar::Date => self.array::<_, Date32Array>(|bytes| {
                int32(bytes).filter(|day| *day > i32::MIN)?.checked_add(EPOCH_DAYS)
            }),
            Scalar::Time => self.array::<_, Time64MicrosecondArray>(|bytes| {
                int64(bytes).filter(|time| (0..86_400_000_000).contains(time))
            }),
            Scalar::Timestamp => self.array::<_, TimestampMicrosecondArray>(instant),
            Scalar::TimestampTz => Ok(Arc::new(
                self.each::<_, TimestampMicrosecondArray>(instant)?
                    .with_timezone(self.zone.name.clone()),
            )),
            Scalar::Interval => self.array::<_, IntervalMonthDayNanoArray>(|bytes| {
                let mut fields = Fields::new(bytes);
                let (micros, days, months) =
                    (fields.int64().ok()?, fields.int32().ok()?, fields.int32().ok()?);
                (fields.remaining() == 0).then_some(IntervalMonthDayNano::new(
                    months,
                    days,
                    micros.checked_mul(1000)?,
                ))
            }),
        }
    }
}

fn trimmed(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().map(str::trim)
}

/// Removes a time zone from the end of a date or a time. PostgreSQL ignores it, and the JDBC driver always sends one.
///
/// Any other ending, such as `+00 BC`, stays, so that the parser refuses it.
fn without_zone(text: &str) -> &str {
    let after_date = text.find([' ', ':', 'T']).map_or(text.len(), |separator| separator + 1);
    let starts_zone = |letter: char| letter.is_ascii_alphabetic() || matches!(letter, '+' | '-');
    let Some(start) = text[after_date..].find(starts_zone) else { return text };
    let (local, zone) = text.split_at(after_date + start);
    let is_offset = zone[1..].bytes().all(|byte| byte.is_ascii_digit() || byte == b':')
        && zone.starts_with(['+', '-', 'Z', 'z']);
    if is_offset || Zone::named(zone).is_ok() { local.trim_end() } else { text }
}

/// Reads an interval such as `1 year 2 mons -3 days 04:05:06.7`.
fn interval(text: &str) -> Option<IntervalMonthDayNano> {
    let spelled =
        |word: &str| match Vec::from_iter(word.trim_start_matches(['+', '-']).split(':'))[..] {
            [hours, minutes, ref seconds @ ..] if seconds.len() < 2 => {
                let (sign, seconds) =
                    (if word.starts_with('-') { "-" } else { "" }, seconds.first().unwrap_or(&"0"));
                format!("{sign}{hours} hours {sign}{minutes} minutes {sign}{seconds} seconds")
            }
            _ => word.trim_start_matches('+').to_owned(),
        };
    let words = Vec::from_iter(text.split_whitespace().map(spelled));
    parse_interval_month_day_nano(&words.join(" ")).ok()
}

/// Reads `\x` and hex digits, or else bytes in which a backslash starts three octal digits or another backslash.
fn bytea(text: &[u8]) -> Option<Vec<u8>> {
    let number = |digits: &[u8], radix| {
        digits
            .iter()
            .try_fold(0, |sum, digit| Some(sum * radix + char::from(*digit).to_digit(radix)?))?
            .try_into()
            .ok()
    };
    if let Some(hex) = text.strip_prefix(b"\\x") {
        return hex.chunks(2).map(|pair| number(pair, 16).filter(|_| pair.len() == 2)).collect();
    }
    let (mut rest, mut bytes) = (text, Vec::new());
    while !rest.is_empty() {
        let (byte, width) = match rest {
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', ..] => (number(rest.get(1..4)?, 8)?, 4),
            _ => (rest[0], 1),
        };
        bytes.push(byte);
        rest = &rest[width..];
    }
    Some(bytes)
}

/// Splits `{1,NULL,"a b"}`. It also takes square brackets, in which vectors are often written.
fn text_items(text: &[u8]) -> Option<Vec<Sent>> {
    let ([b'{', inner @ .., b'}'] | [b'[', inner @ .., b']']) = text.trim_ascii() else {
        return None;
    };
    let (mut rest, mut items) = (inner.trim_ascii(), Vec::new());
    while !rest.is_empty() {
        let is_quoted = rest.starts_with(b"\"");
        let (mut item, mut at, mut has_escape) = (Vec::new(), usize::from(is_quoted), false);
        loop {
            match (rest.get(at), is_quoted) {
                (None | Some(b','), false) | (Some(b'"'), true) => break,
                (None, true) | (Some(b'{' | b'}' | b'"'), false) => return None,
                (Some(b'\\'), _) => (at, has_escape) = (at + 1, true),
                _ => {}
            }
            item.push(*rest.get(at)?);
            at += 1;
        }
        items.push(match item.trim_ascii_end() {
            _ if is_quoted || has_escape => Some(item),
            [] => return None,
            word => (!word.eq_ignore_ascii_case(b"NULL")).then(|| word.to_vec()),
        });
        rest = match rest[at + usize::from(is_quoted)..].trim_ascii_start() {
            [] => &[],
            [b',', more @ ..] if !more.is_empty() => more.trim_ascii_start(),
            _ => return None,
        };
    }
    Some(items)
}

fn binary_items(bytes: &[u8], scalar: Scalar) -> Option<Vec<Sent>> {
    let mut fields = Fields::new(bytes);
    let [dimensions, _has_null, oid] = [(); 3].map(|()| fields.int32().ok());
    let is_text = |scalar| matches!(scalar, Scalar::Text | Scalar::Varchar);
    Type::with_oid(oid? as u32)
        .filter(|item| item.scalar == scalar || (is_text(item.scalar) && is_text(scalar)))?;
    let count = match dimensions? {
        0 => 0,
        1 => fields.int32().ok().zip(fields.int32().ok())?.0,
        _ => return None,
    };
    let items =
        (0..count).map(|_| Some(fields.value().ok()?.map(<[u8]>::to_vec))).collect::<Option<_>>();
    items.filter(|_| fields.remaining() == 0)
}
