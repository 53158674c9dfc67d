//! Locates a constant among the keys of a column's type.
//!
//! The constant may have another type, so it may fall between two keys or beyond all of them, as
//! 2.5 and 10³⁰ do among 64-bit integers. It is never rounded to an integer, decimal or time key,
//! so the comparison keeps its meaning.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::*;

use crate::key::{float_word, signed_bytes, signed_word};
use crate::{KeyShape, Keys, Value};

/// The place of a value in the order of keys.
///
/// Keys below `at` are less than the value, and keys from `after` on are greater. The two bounds
/// are equal if no key equals the value. `None` is a bound above every key.
pub(crate) struct Place {
    pub(crate) at: Option<Vec<u8>>,
    pub(crate) after: Option<Vec<u8>>,
}

impl Place {
    fn on(key: Vec<u8>) -> Self {
        let successor = [&key[..], &[0]].concat();
        Self { at: Some(key), after: Some(successor) }
    }

    fn before(key: Vec<u8>) -> Self {
        Self { at: Some(key.clone()), after: Some(key) }
    }

    fn beyond(is_negative: bool) -> Self {
        if is_negative { Self::before(Vec::new()) } else { Self { at: None, after: None } }
    }

    /// Returns the place of `value`, which must not be NULL, or `None` if it cannot be compared
    /// with the type `column`.
    pub(crate) fn of(value: &Value, column: &DataType) -> Option<Self> {
        let column = decoded(column);
        let value = match value.array().data_type() {
            DataType::Dictionary(_, values) => convert(value.array(), decoded(values))?,
            _ => value.array().clone(),
        };
        let given = value.data_type();
        if given == column || (is_string_of_bytes(given) && is_string_of_bytes(column)) {
            return Keys::encode(&value).ok()?.get(0).map(Self::on);
        }
        if column.is_floating() && given.is_numeric() {
            // Convert through text, because a cast from a decimal does not always return the
            // nearest float.
            let source =
                if given.is_floating() { value } else { convert(&value, &DataType::Utf8)? };
            return Some(Self::on(float_word(float(&source)?).to_be_bytes().to_vec()));
        }
        let unit = Unit::of(column)?;
        match float(&value).filter(|_| given.is_floating() && unit.measure == Measure::Number) {
            Some(float) if !float.is_finite() => Some(Self::beyond(float.is_sign_negative())),
            Some(float) => Quantity::of_float(float)?.place(unit, column),
            None if given.is_string() => Quantity::of_text(&value, column)?.place(unit, column),
            None => Quantity::of(&value)?.place(unit, column),
        }
    }
}

/// What a type measures. Only types with the same measure can be compared.
#[derive(Clone, Copy, PartialEq)]
enum Measure {
    Number,
    Instant,
    TimeOfDay,
    Duration,
}

/// The smallest step of an exact type: `factor` × 10^`exponent`, in seconds for the time types.
#[derive(Clone, Copy)]
struct Unit {
    measure: Measure,
    factor: i64,
    exponent: i32,
}

impl Unit {
    fn number(exponent: i32) -> Self {
        Self { measure: Measure::Number, factor: 1, exponent }
    }

    fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        let time = |measure: Measure, unit: &TimeUnit| {
            let exponent = match unit {
                TimeUnit::Second => 0,
                TimeUnit::Millisecond => -3,
                TimeUnit::Microsecond => -6,
                TimeUnit::Nanosecond => -9,
            };
            Self { measure, factor: 1, exponent }
        };
        Some(match data_type {
            Decimal32(_, scale)
            | Decimal64(_, scale)
            | Decimal128(_, scale)
            | Decimal256(_, scale) => Self::number(-i32::from(*scale)),
            Date32 => Self { measure: Measure::Instant, factor: 86_400, exponent: 0 },
            Date64 => time(Measure::Instant, &TimeUnit::Millisecond),
            Timestamp(unit, _) => time(Measure::Instant, unit),
            Time32(unit) | Time64(unit) => time(Measure::TimeOfDay, unit),
            Duration(unit) => time(Measure::Duration, unit),
            other => return other.is_integer().then(|| Self::number(0)),
        })
    }
}

/// An exact number or time, as a count of steps of a unit.
struct Quantity {
    steps: i256,
    unit: Unit,
}

impl Quantity {
    fn of(value: &ArrayRef) -> Option<Self> {
        use DataType::*;
        let unit = Unit::of(value.data_type())?;
        let steps = match value.data_type() {
            Decimal32(..) => value.as_primitive::<Decimal32Type>().value(0).into(),
            Decimal64(..) => value.as_primitive::<Decimal64Type>().value(0).into(),
            Decimal128(..) => i256::from_i128(value.as_primitive::<Decimal128Type>().value(0)),
            Decimal256(..) => value.as_primitive::<Decimal256Type>().value(0),
            UInt64 => i256::from_i128(value.as_primitive::<UInt64Type>().value(0).into()),
            _ => convert(value, &Int64)?.as_primitive::<Int64Type>().value(0).into(),
        };
        Some(Self { steps, unit })
    }

    /// A fraction is taken as its shortest decimal form, so that `0.1` means exactly one tenth.
    fn of_float(float: f64) -> Option<Self> {
        if float.fract() == 0.0 && float.abs() < 1e38 {
            return Some(Self { steps: i256::from_i128(float as i128), unit: Unit::number(0) });
        }
        Self::of_decimal(&format!("{float:e}"))
    }

    fn of_decimal(text: &str) -> Option<Self> {
        let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let exponent =
            i32::from(exponent.parse::<i16>().ok()?) - i32::try_from(fraction.len()).ok()?;
        let is_plain = fraction.bytes().all(|byte| byte.is_ascii_digit());
        let steps = i256::from_string(&format!("{whole}{fraction}")).filter(|_| is_plain)?;
        Some(Self { steps, unit: Unit::number(exponent) })
    }

    fn of_text(text: &ArrayRef, column: &DataType) -> Option<Self> {
        use DataType::*;
        let instant = |zone: &Option<std::sync::Arc<str>>| {
            // Nanosecond timestamps end in the year 2262, so later times fall back to microseconds.
            let units = [TimeUnit::Nanosecond, TimeUnit::Microsecond];
            units.into_iter().find_map(|unit| convert(text, &Timestamp(unit, zone.clone())))
        };
        match column {
            Timestamp(_, zone) => Self::of(&instant(zone)?),
            Date32 | Date64 => Self::of(&instant(&None)?),
            Time32(_) | Time64(_) => Self::of(&convert(text, &Time64(TimeUnit::Nanosecond))?),
            _ if column.is_decimal() => {
                Self::of_decimal(convert(text, &Utf8)?.as_string::<i32>().value(0))
            }
            _ => None,
        }
    }

    fn place(self, unit: Unit, column: &DataType) -> Option<Place> {
        if self.unit.measure != unit.measure {
            return None;
        }
        let key = self
            .ceiling(unit)
            .and_then(|(steps, is_exact)| Some((key_of(steps, column)?, is_exact)));
        Some(match key {
            Some((key, true)) => Place::on(key),
            Some((key, false)) => Place::before(key),
            None => Place::beyond(self.steps.is_negative()),
        })
    }

    /// Converts the quantity to steps of `unit`, rounding up, and tells whether the conversion is
    /// exact. Returns `None` on overflow.
    fn ceiling(&self, unit: Unit) -> Option<(i256, bool)> {
        if self.steps == i256::ZERO {
            return Some((i256::ZERO, true));
        }
        let scaled = |factor: i64, exponent: i32| {
            i256::from(10).checked_pow(exponent.max(0) as u32)?.checked_mul(factor.into())
        };
        let shift = self.unit.exponent - unit.exponent;
        let dividend = self.steps.checked_mul(scaled(self.unit.factor, shift)?)?;
        let (quotient, remainder) = match scaled(unit.factor, -shift) {
            Some(divisor) => (dividend.checked_div(divisor)?, dividend.checked_rem(divisor)?),
            None => (i256::ZERO, dividend),
        };
        Some((
            quotient.checked_add(i64::from(remainder > i256::ZERO).into())?,
            remainder == i256::ZERO,
        ))
    }
}

/// Returns the key of `steps` steps of the exact type `column`, or `None` if that is out of range.
fn key_of(steps: i256, column: &DataType) -> Option<Vec<u8>> {
    Some(match (KeyShape::of(column)?, column) {
        (KeyShape::Bytes, DataType::Decimal256(..)) => signed_bytes(steps.to_be_bytes()).to_vec(),
        (KeyShape::Bytes, _) => signed_bytes(steps.to_i128()?.to_be_bytes()).to_vec(),
        _ if column.is_unsigned_integer() => {
            u64::try_from(steps.to_i128()?).ok()?.to_be_bytes().to_vec()
        }
        _ => signed_word(i64::try_from(steps.to_i128()?).ok()?).to_be_bytes().to_vec(),
    })
}

/// Returns the value type of a dictionary, and any other type unchanged.
pub(crate) fn decoded(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => decoded(values),
        other => other,
    }
}

fn is_string_of_bytes(data_type: &DataType) -> bool {
    KeyShape::of(data_type) == Some(KeyShape::Bytes) && !data_type.is_decimal()
}

fn convert(value: &ArrayRef, to: &DataType) -> Option<ArrayRef> {
    cast_with_options(value, to, &CastOptions { safe: false, ..CastOptions::default() }).ok()
}

fn float(value: &ArrayRef) -> Option<f64> {
    Some(convert(value, &DataType::Float64)?.as_primitive::<Float64Type>().value(0))
}
