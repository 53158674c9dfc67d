//! A sum of floats without rounding, from which a term can be removed again.

use crate::state::{read_integer, write_integer};

const DIGIT_BITS: u32 = 32;
const DIGIT_MASK: i128 = (1 << DIGIT_BITS) - 1;

/// Every finite double is a whole multiple of 2 to this power.
const LEAST_EXPONENT: i32 = -1074;

/// The sum as a whole number of the least positive double, in base 2³². It is rounded only when it is read, so it does
/// not depend on the order of its terms.
#[derive(Clone, Debug, Default)]
pub(super) struct ExactSum {
    /// The place of the first of `digits`.
    lowest: usize,
    /// The digits, lowest first. They are far wider than the base, so that an addition need not carry.
    digits: Vec<i128>,
    /// How many terms are NaN, +∞ and −∞.
    special: [i64; 3],
}

impl ExactSum {
    /// Adds `term` `weight` times.
    #[inline]
    pub(super) fn add(&mut self, term: f64, weight: i64) {
        if !term.is_finite() {
            self.special[if term.is_nan() { 0 } else { 1 + usize::from(term < 0.0) }] += weight;
        } else if term != 0.0 {
            let (exponent, fraction) =
                (term.to_bits() >> 52 & 0x7FF, term.to_bits() & ((1 << 52) - 1));
            let (shift, mantissa) = if exponent == 0 {
                (0, fraction)
            } else {
                (exponent as u32 - 1, fraction | 1 << 52)
            };
            let bits = i128::from(mantissa) << (shift % DIGIT_BITS);
            let weight = i128::from(if term < 0.0 { -weight } else { weight });
            for (place, digit) in (0..).zip(self.digits_at((shift / DIGIT_BITS) as usize, 3)) {
                *digit += (bits >> (place * DIGIT_BITS) & DIGIT_MASK) * weight;
            }
        }
    }

    /// Returns `count` digits from the place `first` on, and adds those that are missing.
    fn digits_at(&mut self, first: usize, count: usize) -> &mut [i128] {
        if self.digits.is_empty() {
            self.lowest = first;
        } else if first < self.lowest {
            self.digits.splice(..0, std::iter::repeat_n(0, self.lowest - first));
            self.lowest = first;
        }
        let places = first - self.lowest..first - self.lowest + count;
        self.digits.resize(self.digits.len().max(places.end), 0);
        &mut self.digits[places]
    }

    /// Returns the sign, the place of the lowest digit that is not 0, and the magnitude's digits from there on.
    fn normalized(&self) -> (i128, usize, Vec<i128>) {
        let carried = |sign: i128| {
            let mut carry = 0;
            // Three more digits take any carry, so what remains is only its sign.
            let digits = Vec::from_iter(self.digits.iter().chain(&[0; 3]).map(|digit| {
                let sum = sign * digit + carry;
                carry = sum >> DIGIT_BITS;
                sum & DIGIT_MASK
            }));
            (carry == 0).then_some((sign, digits))
        };
        let (sign, mut digits) = carried(1).or_else(|| carried(-1)).unwrap_or_default();
        digits.truncate(digits.iter().rposition(|digit| *digit != 0).map_or(0, |last| last + 1));
        let zeros = digits.iter().take_while(|digit| **digit == 0).count();
        (sign, if digits.is_empty() { 0 } else { self.lowest + zeros }, digits.split_off(zeros))
    }

    /// Returns the double that is nearest to the sum.
    pub(super) fn value(&self) -> f64 {
        match self.special.map(|count| count > 0) {
            [true, _, _] | [_, true, true] => return f64::NAN,
            [_, true, _] => return f64::INFINITY,
            [_, _, true] => return f64::NEG_INFINITY,
            _ => {}
        }
        let (sign, lowest, digits) = self.normalized();
        // The top three digits have over 64 bits. Those below can only break a tie, so one bit stands for them.
        let dropped = digits.len().saturating_sub(3);
        let top = digits[dropped..].iter().rfold(0, |top, digit| top << DIGIT_BITS | digit)
            | i128::from(dropped > 0);
        let exponent = LEAST_EXPONENT + ((lowest + dropped) as u32 * DIGIT_BITS) as i32;
        let power = |exponent: i32| f64::from_bits(((exponent + 1023) as u64) << 52);
        (sign * top) as f64 * power(exponent / 2) * power(exponent - exponent / 2)
    }

    /// Appends the sum to `out`. Equal sums have equal bytes.
    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let (sign, lowest, digits) = self.normalized();
        let header =
            self.special.map(i128::from).into_iter().chain([lowest as i128, digits.len() as i128]);
        header
            .chain(digits.iter().map(|digit| sign * digit))
            .for_each(|number| write_integer(out, number));
    }

    /// Removes a sum from the start of `input`, and adds it `weight` times.
    pub(super) fn add_written(&mut self, input: &mut &[u8], weight: i64) -> Option<()> {
        for count in &mut self.special {
            *count += read_integer(input)? as i64 * weight;
        }
        let (lowest, count) =
            (u8::try_from(read_integer(input)?).ok()?, u8::try_from(read_integer(input)?).ok()?);
        if count > 0 {
            for digit in self.digits_at(lowest.into(), count.into()) {
                *digit += read_integer(input)? * i128::from(weight);
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use fragmenta_testkit::Random;

    use super::ExactSum;

    /// Whole numbers times one power of two have an exact sum in `i128`, which a cast rounds correctly.
    #[test]
    fn a_sum_is_rounded_once() {
        let mut random = Random::new(1);
        for _ in 0..2000 {
            let unit = 2f64.powi(random.below(1800) as i32 - 1000);
            let (mut sum, mut exact) = (ExactSum::default(), 0);
            for _ in 0..random.below(8) {
                let (term, weight) = (
                    (random.below(1 << 53) as i128) << random.below(60),
                    random.below(7) as i64 - 3,
                );
                let (mut part, mut written) = (ExactSum::default(), Vec::new());
                part.add(term as f64 * unit, 1);
                part.write(&mut written);
                sum.add_written(&mut &written[..], weight).unwrap();
                exact += term * i128::from(weight);
            }
            assert_eq!(sum.value(), exact as f64 * unit);
        }
    }
}
