//! A `sum` that fails if its type cannot hold the total.
//!
//! The running total wraps around on overflow, and a counter goes up or down with each wrap. The
//! total is exact if the counter ends at zero. So whether a sum fails never depends on the order of
//! the rows.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, PrimitiveArray,
};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{not, nullif, prep_null_mask_filter};
use datafusion::arrow::datatypes::*;
use datafusion::common::{Result, ScalarValue, not_impl_err};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF, Signature,
};
use datafusion::physical_expr::NullState;

use super::arithmetic::overflow;

/// Replaces DataFusion's `sum`, and delegates sums of floats to it.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct CheckedSum(Sum);

impl CheckedSum {
    pub(crate) fn function() -> Arc<AggregateUDF> {
        Arc::new(AggregateUDF::from(Self::default()))
    }
}

/// Calls the generic function `$make` for the Arrow type of a sum.
macro_rules! for_exact_type {
    ($data_type:expr, $make:ident($($argument:expr),*)) => {{
        use {DataType::*, IntervalUnit::*, TimeUnit::*};
        match $data_type {
            Int64 => Ok($make::<Int64Type>($($argument),*)),
            UInt64 => Ok($make::<UInt64Type>($($argument),*)),
            Decimal32(..) => Ok($make::<Decimal32Type>($($argument),*)),
            Decimal64(..) => Ok($make::<Decimal64Type>($($argument),*)),
            Decimal128(..) => Ok($make::<Decimal128Type>($($argument),*)),
            Decimal256(..) => Ok($make::<Decimal256Type>($($argument),*)),
            Duration(Second) => Ok($make::<DurationSecondType>($($argument),*)),
            Duration(Millisecond) => Ok($make::<DurationMillisecondType>($($argument),*)),
            Duration(Microsecond) => Ok($make::<DurationMicrosecondType>($($argument),*)),
            Duration(Nanosecond) => Ok($make::<DurationNanosecondType>($($argument),*)),
            Interval(YearMonth) => Ok($make::<IntervalYearMonthType>($($argument),*)),
            Interval(DayTime) => Ok($make::<IntervalDayTimeType>($($argument),*)),
            Interval(MonthDayNano) => Ok($make::<IntervalMonthDayNanoType>($($argument),*)),
            other => not_impl_err!("a sum of {other}"),
        }
    }};
}

impl AggregateUDFImpl for CheckedSum {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let has_wraps = !call.is_distinct && !call.return_type().is_floating();
        let wraps = Field::new(format_state_name(call.name, "wraps"), DataType::Int64, true);
        Ok(self.0.state_fields(call)?.into_iter().chain(has_wraps.then(|| wraps.into())).collect())
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        match call.return_field.data_type() {
            DataType::Float64 => self.0.accumulator(call),
            exact => for_exact_type!(exact, accumulator(exact.clone(), call.is_distinct)),
        }
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        !call.is_distinct
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        match call.return_field.data_type() {
            DataType::Float64 => self.0.create_groups_accumulator(call),
            exact => for_exact_type!(exact, groups_accumulator(exact.clone())),
        }
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

#[inline]
fn add<N: ArrowNativeTypeOp>(total: &mut N, wraps: &mut i64, value: N) {
    *total = total.add_checked(value).unwrap_or_else(|_| {
        *wraps += if value.is_lt(N::ZERO) { -1 } else { 1 };
        total.add_wrapping(value)
    });
}

fn subtract<N: ArrowNativeTypeOp>(total: &mut N, wraps: &mut i64, value: N) {
    *total = total.sub_checked(value).unwrap_or_else(|_| {
        *wraps -= if value.is_lt(N::ZERO) { -1 } else { 1 };
        total.sub_wrapping(value)
    });
}

fn array<T: ArrowPrimitiveType>(
    values: Vec<T::Native>,
    nulls: Option<NullBuffer>,
    data_type: &DataType,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(data_type.clone()))
}

/// Returns `totals`, or an overflow error if one has wrapped or exceeds the precision of its type.
fn exact(totals: ArrayRef, wraps: &[i64]) -> Result<ArrayRef> {
    match wraps.iter().all(|wraps| *wraps == 0) && super::arithmetic::fits_its_precision(&totals) {
        true => Ok(totals),
        false => Err(overflow("a sum", totals.data_type())),
    }
}

fn accumulator<T>(data_type: DataType, is_distinct: bool) -> Box<dyn Accumulator>
where
    T: ArrowPrimitiveType<Native: Eq + Hash> + std::fmt::Debug,
{
    let distinct = is_distinct.then(HashMap::new);
    Box::new(Total::<T> { data_type, total: T::Native::ZERO, wraps: 0, count: 0, distinct })
}

/// The sum of one group, or of a window's frame.
#[derive(Debug)]
struct Total<T: ArrowPrimitiveType> {
    data_type: DataType,
    total: T::Native,
    wraps: i64,
    /// The number of values that were added and not retracted.
    count: usize,
    /// With `DISTINCT`, the number of occurrences of each value.
    distinct: Option<HashMap<T::Native, usize>>,
}

impl<T: ArrowPrimitiveType> Total<T> {
    fn as_array(&self) -> ArrayRef {
        array::<T>(vec![self.total], Some(NullBuffer::from(vec![self.count > 0])), &self.data_type)
    }
}

impl<T: ArrowPrimitiveType<Native: Eq + Hash> + std::fmt::Debug> Accumulator for Total<T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let values = values[0].as_primitive::<T>();
        let (mut total, mut wraps) = (self.total, self.wraps);
        match &mut self.distinct {
            Some(seen) => {
                for value in values.iter().flatten() {
                    if *seen.entry(value).and_modify(|count| *count += 1).or_insert(1) == 1 {
                        add(&mut total, &mut wraps, value);
                    }
                }
            }
            None if values.null_count() == 0 => {
                values.values().iter().for_each(|value| add(&mut total, &mut wraps, *value))
            }
            None => values.iter().flatten().for_each(|value| add(&mut total, &mut wraps, value)),
        }
        (self.total, self.wraps) = (total, wraps);
        self.count += values.len() - values.null_count();
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<T>().iter().flatten() {
            self.count -= 1;
            if let Some(seen) = &mut self.distinct {
                if *seen.entry(value).and_modify(|count| *count -= 1).or_default() > 0 {
                    continue;
                }
                seen.remove(&value);
            }
            subtract(&mut self.total, &mut self.wraps, value);
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(match &self.distinct {
            Some(seen) => {
                let values = array::<T>(seen.keys().copied().collect(), None, &self.data_type);
                vec![
                    datafusion::common::utils::SingleRowListArrayBuilder::new(values)
                        .build_list_scalar(),
                ]
            }
            None => vec![ScalarValue::try_from_array(&self.as_array(), 0)?, self.wraps.into()],
        })
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        if self.distinct.is_some() {
            return states[0]
                .as_list::<i32>()
                .iter()
                .flatten()
                .try_for_each(|values| self.update_batch(&[values]));
        }
        self.wraps += states[1].as_primitive::<Int64Type>().iter().flatten().sum::<i64>();
        self.update_batch(states)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&exact(self.as_array(), &[self.wraps])?, 0)
    }

    fn size(&self) -> usize {
        let distinct = self.distinct.as_ref().map_or(0, HashMap::capacity);
        size_of_val(self) + distinct * size_of::<(T::Native, usize)>()
    }
}

fn groups_accumulator<T: ArrowPrimitiveType + Send>(
    data_type: DataType,
) -> Box<dyn GroupsAccumulator> {
    Box::new(Totals::<T> {
        data_type,
        totals: Vec::new(),
        wraps: Vec::new(),
        nulls: NullState::new(),
    })
}

/// The sums of many groups.
struct Totals<T: ArrowPrimitiveType> {
    data_type: DataType,
    totals: Vec<T::Native>,
    wraps: Vec<i64>,
    nulls: NullState,
}

impl<T: ArrowPrimitiveType> Totals<T> {
    fn take(&mut self, groups: EmitTo) -> (ArrayRef, Vec<i64>) {
        let totals = array::<T>(
            groups.take_needed(&mut self.totals),
            self.nulls.build(groups),
            &self.data_type,
        );
        (totals, groups.take_needed(&mut self.wraps))
    }
}

impl<T: ArrowPrimitiveType + Send> GroupsAccumulator for Totals<T> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.totals.resize(group_count, T::Native::ZERO);
        self.wraps.resize(group_count, 0);
        let (totals, wraps) = (&mut self.totals[..group_count], &mut self.wraps[..group_count]);
        self.nulls.accumulate(
            groups,
            values[0].as_primitive::<T>(),
            filter,
            group_count,
            |group, value| {
                add(&mut totals[group], &mut wraps[group], value);
            },
        );
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.update_batch(states, groups, None, group_count)?;
        for (group, wraps) in groups.iter().zip(states[1].as_primitive::<Int64Type>()) {
            self.wraps[*group] += wraps.unwrap_or_default();
        }
        Ok(())
    }

    fn evaluate(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        let (totals, wraps) = self.take(groups);
        exact(totals, &wraps)
    }

    fn state(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        let (totals, wraps) = self.take(groups);
        Ok(vec![totals, Arc::new(Int64Array::from(wraps))])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let mut totals: ArrayRef =
            Arc::new(values[0].as_primitive::<T>().clone().with_data_type(self.data_type.clone()));
        if let Some(filter) = filter {
            let passing = if filter.null_count() > 0 {
                prep_null_mask_filter(filter)
            } else {
                filter.clone()
            };
            totals = nullif(&totals, &not(&passing)?)?;
        }
        Ok(vec![totals, Arc::new(Int64Array::from(vec![0; values[0].len()]))])
    }

    fn size(&self) -> usize {
        self.totals.capacity() * size_of::<T::Native>()
            + self.wraps.capacity() * size_of::<i64>()
            + self.nulls.size()
    }
}
