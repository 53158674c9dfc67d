//! Chooses a numeric type that holds numbers from a text file without losing a digit.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType};

/// Every number with at most this many significant digits survives a round trip through a double.
pub(super) const SAFE_DIGITS: usize = 15;

/// This many significant digits distinguish any two doubles, so programs often print doubles with exactly this many.
const DISTINCT_DIGITS: usize = 17;

/// The properties of one number, or of all numbers in a column, that decide its type.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Digits {
    /// The number of digits before the point.
    whole: usize,
    /// The number of digits after the point, without trailing zeros.
    pub(super) scale: usize,
    /// Whether there is no point and no exponent.
    pub(super) is_integer: bool,
    /// Whether the nearest double prints as the same number.
    is_double: bool,
    /// Whether a program could have printed the number from a double, with more digits than needed.
    may_be_double: bool,
    /// Whether an exponent, NaN or an infinity shows that a program printed floats.
    is_scientific: bool,
}

impl Digits {
    /// NaN and the infinities.
    pub(super) const NOT_FINITE: Self = Self {
        whole: usize::MAX,
        scale: 0,
        is_integer: false,
        is_double: true,
        may_be_double: true,
        is_scientific: true,
    };

    /// Analyses `text`. Returns `None` unless it is a number in the range of a double.
    pub(super) fn of(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        // Most numbers are short integers.
        if let [b'1'..=b'9', rest @ ..] = unsigned.as_bytes()
            && rest.len() < SAFE_DIGITS
            && rest.iter().all(u8::is_ascii_digit)
        {
            return Some(Self {
                whole: unsigned.len(),
                scale: 0,
                is_integer: true,
                is_double: true,
                may_be_double: true,
                is_scientific: false,
            });
        }
        let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, Some(exponent.parse::<i16>().ok()?)),
            None => (unsigned, None),
        };
        let (before, after) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = || before.bytes().chain(after.bytes());
        if all().next().is_none() || !all().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let leading = all().take_while(|byte| *byte == b'0').count();
        let trailing = all().rev().take_while(|byte| *byte == b'0').count();
        let count = (before.len() + after.len()).saturating_sub(leading + trailing);
        // The position of the point, counted from the first significant digit.
        let point = before.len() as isize - leading as isize + isize::from(exponent.unwrap_or(0));
        let point = if count == 0 { 0 } else { point };

        let (mut is_double, mut may_be_double) = (true, true);
        if count > SAFE_DIGITS || point.abs() > 300 {
            let nearest = unsigned
                .parse::<f64>()
                .ok()
                .filter(|nearest| nearest.is_finite() && *nearest != 0.0)?;
            let is_printed = |printed: String| {
                let digits =
                    printed.bytes().take_while(|byte| *byte != b'e').filter(u8::is_ascii_digit);
                digits.eq(all().skip(leading).take(count))
            };
            is_double = is_printed(format!("{nearest:e}"));
            may_be_double = is_double
                || count == DISTINCT_DIGITS
                || (count < 1000 && is_printed(format!("{nearest:.*e}", count - 1)));
        }
        Some(Self {
            whole: point.max(0) as usize,
            scale: (count as isize - point).max(0) as usize,
            is_integer: before.len() == unsigned.len(),
            is_double,
            may_be_double,
            is_scientific: exponent.is_some(),
        })
    }

    /// Combines the requirements of two sets of numbers.
    pub(super) fn merge(self, other: Self) -> Self {
        Self {
            whole: self.whole.max(other.whole),
            scale: self.scale.max(other.scale),
            is_integer: self.is_integer && other.is_integer,
            is_double: self.is_double && other.is_double,
            may_be_double: self.may_be_double && other.may_be_double,
            is_scientific: self.is_scientific || other.is_scientific,
        }
    }

    /// Returns the type to store. A decimal gets its maximum precision, to leave room for larger numbers in later files.
    pub(super) fn data_type(self) -> DataType {
        let fits = |precision: u8| self.whole.saturating_add(self.scale) <= precision.into();
        match self.scale as i8 {
            _ if self.is_integer => DataType::Int64,
            _ if self.is_double || (self.is_scientific && self.may_be_double) => DataType::Float64,
            scale if fits(DECIMAL128_MAX_PRECISION) => {
                DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale)
            }
            scale if fits(DECIMAL256_MAX_PRECISION) => {
                DataType::Decimal256(DECIMAL256_MAX_PRECISION, scale)
            }
            _ => DataType::Utf8,
        }
    }
}

/// Whether `text` is a whole number, such as an id, that a double would round to a different number.
pub(super) fn is_rounded_integer(text: &str) -> bool {
    let digits = text.trim_start_matches(['-', '+']);
    digits.len() > SAFE_DIGITS
        && Digits::of(digits).is_some_and(|number| number.is_integer && !number.is_double)
        && digits.parse::<f64>().is_ok_and(|nearest| format!("{nearest:.0}") != digits)
}
