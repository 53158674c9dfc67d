//! The columns of an aggregate's state, and how a delta updates each of them.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Int64Array, RecordBatch, UInt32Array,
};
use datafusion::arrow::compute::{cast, concat, take};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Int64Type, UInt64Type, i256};
use datafusion::common::{Column, DFSchema};
use datafusion::execution::SessionState;
use datafusion::functions_aggregate::expr_fn::{count, sum};
use datafusion::logical_expr::{self as logical, Cast, Expr, ExprSchemable, lit};
use fragmenta::{Error, Result};

use super::node::physical;
use super::weighted::{Encoded, Physical, WeightedRows, cast_strictly, evaluate};

/// One column of an aggregate's state. The first accumulator is always the group's row count.
pub(super) enum Accumulator {
    /// The number of rows in which the expression is not NULL.
    Count(Physical),
    /// A sum of integers or decimals, and the index of the accumulator that counts its terms. The
    /// sum is NULL when that count is zero.
    Sum(Physical, usize),
    /// A `min` or `max`. The group must be recomputed if the delta deletes its extreme.
    Extreme { of: Physical, is_max: bool },
    /// Any other aggregate. The group is recomputed from all its rows whenever one changes.
    Other,
}

/// An input delta, with its rows assigned to groups.
pub(super) struct TouchedGroups<'a> {
    pub(super) delta: &'a WeightedRows,
    /// For each row of `delta`, the number of its group.
    pub(super) groups: Vec<usize>,
    /// For each group, whether it must be recomputed because the delta alone cannot update it.
    pub(super) must_recompute: Vec<bool>,
}

/// Splits the query's aggregate calls into the calls to store as accumulators, and one expression
/// per `wanted` call that computes its result from the columns named by [`name`].
pub(super) fn split(wanted: &[Expr], input: &DFSchema) -> (Vec<Expr>, Vec<Expr>) {
    let mut accumulators = vec![count(lit(1i64))];
    let mut keep = |accumulator: Expr| {
        let index = accumulators
            .iter()
            .position(|other| *other == accumulator)
            .unwrap_or(accumulators.len());
        accumulators.extend((index == accumulators.len()).then_some(accumulator));
        Expr::Column(Column::new_unqualified(name(index)))
    };
    let is_integer =
        |expr: &Expr| expr.get_type(input).is_ok_and(|data_type| data_type.is_integer());
    let result_of = |aggregate: Expr| match plain_call(&aggregate) {
        Some(("avg", Expr::Cast(Cast { expr, .. }))) if is_integer(expr) => {
            let term = logical::cast(*expr.clone(), DataType::Decimal128(20, 0));
            let (terms, total) = (keep(count(term.clone())), keep(sum(term)));
            logical::cast(total, DataType::Float64) / logical::cast(terms, DataType::Float64)
        }
        Some(("sum", term)) => {
            keep(count(term.clone()));
            keep(aggregate)
        }
        _ => keep(aggregate),
    };
    let results = wanted
        .iter()
        .map(|aggregate| aggregate.clone().unalias_nested().data)
        .map(result_of)
        .collect();
    (accumulators, results)
}

pub(super) fn name(accumulator: usize) -> String {
    format!("$part{accumulator}")
}

/// Returns the function name and the argument of a call that has one argument and no `DISTINCT`,
/// `FILTER` or `ORDER BY`.
fn plain_call(aggregate: &Expr) -> Option<(&str, &Expr)> {
    let Expr::AggregateFunction(call) = aggregate else { return None };
    let ([argument], false, None, []) = (
        &call.params.args[..],
        call.params.distinct,
        &call.params.filter,
        &call.params.order_by[..],
    ) else {
        return None;
    };
    Some((call.func.name(), argument))
}

impl Accumulator {
    /// Chooses the accumulator for the call `all[index]`, whose result has the type `output`.
    pub(super) fn new(
        all: &[Expr],
        index: usize,
        output: &DataType,
        input: &DFSchema,
        session: &SessionState,
    ) -> Result<Self> {
        let Some((function, argument)) = plain_call(&all[index]) else { return Ok(Self::Other) };
        let of = physical(argument, input, session)?;
        Ok(match (function, output) {
            ("count", _) => Self::Count(of),
            ("sum", DataType::Int64 | DataType::UInt64 | DataType::Decimal128(..)) => all
                .iter()
                .position(|other| *other == count(argument.clone()))
                .map_or(Self::Other, |terms| Self::Sum(of, terms)),
            ("min" | "max", _)
                if !output.is_floating()
                    && !output.is_nested()
                    && !matches!(output, DataType::Null | DataType::Interval(_)) =>
            {
                Self::Extreme { of, is_max: function == "max" }
            }
            _ => Self::Other,
        })
    }

    /// Returns the accumulator's new value for each touched group. `old` holds its previous values,
    /// with NULL for a new group. `earlier` holds the new values of the preceding accumulators.
    pub(super) fn advance(
        &self,
        old: &ArrayRef,
        earlier: &[ArrayRef],
        touched: &mut TouchedGroups<'_>,
    ) -> Result<ArrayRef> {
        let (rows, weights) = (&touched.delta.rows, &touched.delta.weights);
        let deltas = || touched.groups.iter().copied().zip(weights.iter().copied());
        match self {
            Self::Count(of) => {
                let nulls = argument(of, rows)?.logical_nulls();
                let mut counts: Vec<i64> =
                    old.as_primitive::<Int64Type>().iter().map(Option::unwrap_or_default).collect();
                let counted = deltas()
                    .enumerate()
                    .filter(|(row, _)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row)));
                counted.for_each(|(_, (group, weight))| counts[group] += weight);
                Ok(Arc::new(Int64Array::from(counts)))
            }
            Self::Sum(of, terms) => {
                // 256 bits cannot overflow here, so only the group's final total has to fit its
                // type.
                let mut sums: Vec<i256> = to_i128s(old).into_iter().map(i256::from_i128).collect();
                let values = to_i128s(&cast_strictly(&argument(of, rows)?, old.data_type())?);
                for (term, (group, weight)) in values.into_iter().zip(deltas()) {
                    sums[group] += i256::from_i128(term) * i256::from(weight);
                }
                let sums =
                    sums.into_iter().zip(earlier[*terms].as_primitive::<Int64Type>().values());
                narrow_sums(sums.map(|(sum, terms)| (*terms > 0).then_some(sum)), old.data_type())
                    .ok_or_else(|| {
                        Error::invalid(format!("overflow: a sum does not fit {}", old.data_type()))
                    })
            }
            Self::Extreme { of, is_max } => {
                let values = concat(&[old, &cast(&argument(of, rows)?, old.data_type())?])?;
                extremes(&values, *is_max, touched)
            }
            Self::Other => {
                touched.must_recompute.fill(true);
                Ok(old.clone())
            }
        }
    }
}

/// Returns each group's new `min` or `max`. `values` holds the groups' old extremes, followed by
/// the argument for each row of the delta. A group is marked for recomputation if the delta deletes
/// its extreme and inserts no value that equals or beats it.
fn extremes(values: &ArrayRef, is_max: bool, touched: &mut TouchedGroups<'_>) -> Result<ArrayRef> {
    let (encoded, nulls) = (Encoded::keys(std::slice::from_ref(values))?, values.logical_nulls());
    let is_valid = |row: &usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row));
    let count = touched.must_recompute.len();
    let equals_or_beats = |row: usize, other: usize| {
        if is_max {
            encoded.get(row) >= encoded.get(other)
        } else {
            encoded.get(row) <= encoded.get(other)
        }
    };
    let mut best: Vec<Option<usize>> =
        (0..count).map(|group| Some(group).filter(is_valid)).collect();
    let mut lost_extreme = vec![false; count];
    for (row, (group, weight)) in (count..)
        .zip(touched.groups.iter().zip(&touched.delta.weights))
        .filter(|(row, _)| is_valid(row))
    {
        if *weight < 0 {
            lost_extreme[*group] |= equals_or_beats(row, *group);
        } else if best[*group].is_none_or(|best| equals_or_beats(row, best)) {
            best[*group] = Some(row);
        }
    }
    (0..count).for_each(|group| {
        touched.must_recompute[group] |= lost_extreme[group] && best[group] == Some(group)
    });
    Ok(take(values, &best.into_iter().map(|row| Some(row? as u32)).collect::<UInt32Array>(), None)?)
}

fn argument(of: &Physical, rows: &RecordBatch) -> Result<ArrayRef> {
    Ok(evaluate(std::slice::from_ref(of), rows)?.remove(0))
}

/// Converts `sums` to an integer or decimal type. Returns `None` if one does not fit.
fn narrow_sums(sums: impl Iterator<Item = Option<i256>>, data_type: &DataType) -> Option<ArrayRef> {
    let sums = sums.map(|sum| sum.map_or(Some(None), |sum| sum.to_i128().map(Some)));
    let sums = sums.collect::<Option<Decimal128Array>>()?;
    match data_type {
        DataType::Decimal128(digits, _) => {
            sums.validate_decimal_precision(*digits).ok()?;
            Some(Arc::new(sums.with_data_type(data_type.clone())))
        }
        integer => cast_strictly(&sums.with_precision_and_scale(38, 0).ok()?, integer).ok(),
    }
}

/// Converts integers or decimals to `i128`, with NULL as 0.
fn to_i128s(values: &ArrayRef) -> Vec<i128> {
    match values.data_type() {
        DataType::Int64 => values
            .as_primitive::<Int64Type>()
            .iter()
            .map(|value| value.unwrap_or(0).into())
            .collect(),
        DataType::UInt64 => values
            .as_primitive::<UInt64Type>()
            .iter()
            .map(|value| value.unwrap_or(0).into())
            .collect(),
        _ => {
            values.as_primitive::<Decimal128Type>().iter().map(Option::unwrap_or_default).collect()
        }
    }
}
