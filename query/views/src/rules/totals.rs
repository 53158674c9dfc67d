//! The running totals of an aggregate's groups. Adding a row with a negative weight removes it again.

use std::fmt::{self, Display};
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Decimal256Array, Float64Array, Int64Array, new_null_array,
};
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, FieldRef, Float64Type, Int64Type, UInt64Type, i256,
};
use fragmenta::{Error, Result};

use super::exact_sum::ExactSum;
use crate::delta::cast_strictly;
use crate::state::{Codec, read_integer, write_integer};

/// One aggregate function over one column, whose NULLs it ignores.
#[derive(Debug)]
pub(crate) enum Accumulator {
    Count,
    /// A sum of 64-bit integers, or of decimals with this scale. For an average, it is divided by the count.
    Sum {
        scale: i8,
        is_average: bool,
    },
    FloatSum {
        is_average: bool,
    },
    /// The value of the group's only row that has one. A top k of one row turns this into `min` or `max`.
    OnlyValue(Codec),
}

/// The state of one accumulator for one group.
#[derive(Clone, Debug)]
pub(super) struct Total {
    /// The number of values.
    pub(super) count: i64,
    sum: Sum,
}

#[derive(Clone, Debug)]
enum Sum {
    None,
    /// It cannot overflow, so only the final result has to fit its type.
    Exact(i256),
    Float(Box<ExactSum>),
    /// Each encoded value, with its weight.
    Values(Vec<(Vec<u8>, i64)>),
}

impl Accumulator {
    /// Returns the accumulator for `sum` or `avg` of `input`, unless that type has none.
    pub(crate) fn of_sum(input: &DataType, is_average: bool) -> Option<Self> {
        match input {
            DataType::Int64 | DataType::UInt64 if !is_average => {
                Some(Self::Sum { scale: 0, is_average })
            }
            DataType::Decimal128(_, scale) if *scale >= 0 => {
                Some(Self::Sum { scale: *scale, is_average })
            }
            DataType::Float64 => Some(Self::FloatSum { is_average }),
            _ => None,
        }
    }

    pub(crate) fn only_value(field: &FieldRef) -> Result<Self> {
        Codec::new(std::slice::from_ref(field), &[]).map(Self::OnlyValue)
    }

    pub(super) fn zero(&self) -> Total {
        let sum = match self {
            Self::Count => Sum::None,
            Self::Sum { .. } => Sum::Exact(i256::ZERO),
            Self::FloatSum { .. } => Sum::Float(Box::default()),
            Self::OnlyValue(_) => Sum::Values(Vec::new()),
        };
        Total { count: 0, sum }
    }

    /// Adds each of `values`, with its weight, to the total of its group.
    pub(super) fn add(
        &self,
        totals: &mut [Total],
        groups: &[u32],
        values: &ArrayRef,
        weights: &[i64],
    ) -> Result<()> {
        let nulls = values.logical_nulls();
        let rows =
            (0..values.len()).filter(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row)));
        let integers: &dyn Fn(usize) -> i128 = match values.data_type() {
            DataType::Int64 => &|row| values.as_primitive::<Int64Type>().value(row).into(),
            DataType::UInt64 => &|row| values.as_primitive::<UInt64Type>().value(row).into(),
            _ => &|row| values.as_primitive::<Decimal128Type>().value(row),
        };
        let floats =
            values.as_primitive_opt::<Float64Type>().map_or(&[][..], |floats| floats.values());
        let encoded = match self {
            Self::OnlyValue(codec) => {
                codec.encode(0, std::slice::from_ref(values), values.len())?
            }
            _ => Default::default(),
        };
        for row in rows {
            let (total, weight) = (&mut totals[groups[row] as usize], weights[row]);
            total.count =
                total.count.checked_add(weight).ok_or_else(|| overflow(&DataType::Int64))?;
            match &mut total.sum {
                Sum::None => {}
                Sum::Exact(sum) => add_exactly(sum, i256::from_i128(integers(row)), weight),
                Sum::Float(sum) => sum.add(floats[row], weight),
                Sum::Values(all) => add_value(all, encoded.get(row), weight),
            }
        }
        Ok(())
    }

    /// Returns the function's result for each of `totals`, as `data_type`.
    pub(super) fn results(&self, totals: &[Total], data_type: &DataType) -> Result<ArrayRef> {
        let sums =
            totals.iter().map(|total| (total.count > 0).then_some((&total.sum, total.count)));
        match self {
            Self::Count => {
                Ok(Arc::new(Int64Array::from_iter_values(totals.iter().map(|total| total.count))))
            }
            Self::Sum { scale, is_average } => {
                let (digits, result_scale) = match data_type {
                    DataType::Decimal128(digits, scale) | DataType::Decimal256(digits, scale) => {
                        (*digits, *scale)
                    }
                    _ => (20, 0),
                };
                let factor = i256::from(10).wrapping_pow((result_scale - scale).max(0) as u32);
                let result = |sum| match sum {
                    Some((&Sum::Exact(sum), count)) if *is_average => {
                        Some(sum * factor / i256::from(count))
                    }
                    Some((&Sum::Exact(sum), _)) => Some(sum * factor),
                    _ => None,
                };
                let results = Decimal256Array::from_iter(sums.map(result))
                    .with_precision_and_scale(digits, result_scale)?;
                results.validate_decimal_precision(digits).map_err(|_| overflow(data_type))?;
                cast_strictly(&(Arc::new(results) as ArrayRef), data_type)
                    .map_err(|_| overflow(data_type))
            }
            Self::FloatSum { is_average } => {
                Ok(Arc::new(Float64Array::from_iter(sums.map(|sum| match sum {
                    Some((Sum::Float(sum), count)) => {
                        Some(sum.value() / if *is_average { count as f64 } else { 1.0 })
                    }
                    _ => None,
                }))))
            }
            Self::OnlyValue(codec) => {
                let null = codec.encode(0, &[new_null_array(data_type, 1)], 1)?;
                let mut values = Vec::from_iter(sums.map(|sum| match sum {
                    Some((Sum::Values(all), _)) if !all.is_empty() => &all[0].0[..],
                    _ => null.get(0),
                }));
                cast_strictly(&codec.decode(0, &mut values)?[0], data_type)
            }
        }
    }
}

impl Total {
    /// Appends the total to `out`. Equal totals have equal bytes.
    pub(super) fn write(&self, out: &mut Vec<u8>) {
        write_integer(out, self.count.into());
        match &self.sum {
            Sum::None => {}
            Sum::Exact(sum) => {
                let low = sum.as_i128();
                write_integer(out, low);
                write_integer(out, sum.wrapping_sub(i256::from_i128(low)).to_parts().1);
            }
            Sum::Float(sum) => sum.write(out),
            Sum::Values(all) => {
                write_integer(out, all.len() as i128);
                for (value, weight) in all {
                    write_integer(out, value.len() as i128);
                    out.extend_from_slice(value);
                    write_integer(out, (*weight).into());
                }
            }
        }
    }

    /// Removes a total from the start of `input`, and adds it `weight` times.
    pub(super) fn add_written(&mut self, input: &mut &[u8], weight: i64) -> Option<()> {
        self.count = self.count.checked_add((read_integer(input)? as i64).checked_mul(weight)?)?;
        match &mut self.sum {
            Sum::None => {}
            Sum::Exact(sum) => {
                let (low, high) = (read_integer(input)?, read_integer(input)?);
                add_exactly(
                    sum,
                    i256::from_i128(low).wrapping_add(i256::from_parts(0, high)),
                    weight,
                );
            }
            Sum::Float(sum) => sum.add_written(input, weight)?,
            Sum::Values(all) => {
                for _ in 0..read_integer(input)? {
                    let len = read_integer(input)? as usize;
                    let value = input.split_off(..len)?;
                    add_value(all, value, read_integer(input)? as i64 * weight);
                }
            }
        }
        Some(())
    }
}

#[inline]
fn add_exactly(sum: &mut i256, term: i256, weight: i64) {
    *sum = match weight {
        1 => sum.wrapping_add(term),
        _ => sum.wrapping_add(term.wrapping_mul(i256::from(weight))),
    };
}

fn add_value(all: &mut Vec<(Vec<u8>, i64)>, value: &[u8], weight: i64) {
    match all.binary_search_by(|(other, _)| other[..].cmp(value)) {
        Ok(position) if all[position].1 == -weight => drop(all.remove(position)),
        Ok(position) => all[position].1 += weight,
        Err(position) => all.insert(position, (value.to_vec(), weight)),
    }
}

fn overflow(data_type: &DataType) -> Error {
    Error::invalid(format!("overflow: a sum does not fit {data_type}"))
}

impl Display for Accumulator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Count => "count",
            Self::Sum { is_average: true, .. } | Self::FloatSum { is_average: true } => "avg",
            Self::Sum { .. } | Self::FloatSum { .. } => "sum",
            Self::OnlyValue(_) => "only value",
        })
    }
}

/// Accumulators are compared only over the same input, which decides their types.
impl PartialEq for Accumulator {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}
