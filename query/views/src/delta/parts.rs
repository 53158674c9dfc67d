//! What is kept of each group, and how a change moves that.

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
use super::weighted::{Encoded, Physical, Weighted, evaluate, strictly};

/// One column of an aggregate's state. The first counts the group's rows.
pub(super) enum Part {
    Count(Physical),
    /// An exact sum, and the part that counts its terms.
    Sum(Physical, usize),
    Extreme {
        of: Physical,
        is_max: bool,
    },
    /// It is worked out from all of a group's rows, whenever one changes.
    Other,
}

/// A change, by the groups that it touches.
pub(super) struct Touched<'a> {
    pub(super) change: &'a Weighted,
    /// The group of each of its rows.
    pub(super) groups: Vec<usize>,
    /// Whether each group must be recomputed.
    pub(super) is_unknown: Vec<bool>,
}

/// The aggregates to keep, and each of `wanted` as an expression over those, which are named by [`name`].
pub(super) fn split(wanted: &[Expr], input: &DFSchema) -> (Vec<Expr>, Vec<Expr>) {
    let mut parts = vec![count(lit(1i64))];
    let mut keep = |part: Expr| {
        let at = parts.iter().position(|other| *other == part).unwrap_or(parts.len());
        parts.extend((at == parts.len()).then_some(part));
        Expr::Column(Column::new_unqualified(name(at)))
    };
    let is_integer = |expr: &Expr| expr.get_type(input).is_ok_and(|own| own.is_integer());
    let finish = |aggregate: Expr| match plain_call(&aggregate) {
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
    let finished = wanted
        .iter()
        .map(|aggregate| aggregate.clone().unalias_nested().data)
        .map(finish)
        .collect();
    (parts, finished)
}

pub(super) fn name(part: usize) -> String {
    format!("$part{part}")
}

/// The function and the argument of an aggregate that has one, and takes all rows in any order.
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

impl Part {
    /// The one that keeps `all[at]`, whose values have the type `output`.
    pub(super) fn new(
        all: &[Expr],
        at: usize,
        output: &DataType,
        input: &DFSchema,
        state: &SessionState,
    ) -> Result<Self> {
        let Some((function, argument)) = plain_call(&all[at]) else { return Ok(Self::Other) };
        let of = physical(argument, input, state)?;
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

    /// Its new value in each group, from the `old`, which is NULL in a new group. `earlier` are the new values of the parts before it.
    pub(super) fn advance(
        &self,
        old: &ArrayRef,
        earlier: &[ArrayRef],
        touched: &mut Touched<'_>,
    ) -> Result<ArrayRef> {
        let (rows, weights) = (&touched.change.rows, &touched.change.weights);
        let changes = || touched.groups.iter().copied().zip(weights.iter().copied());
        match self {
            Self::Count(of) => {
                let nulls = argument(of, rows)?.logical_nulls();
                let mut counts: Vec<i64> =
                    old.as_primitive::<Int64Type>().iter().map(Option::unwrap_or_default).collect();
                let counted = changes()
                    .enumerate()
                    .filter(|(row, _)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row)));
                counted.for_each(|(_, (group, weight))| counts[group] += weight);
                Ok(Arc::new(Int64Array::from(counts)))
            }
            Self::Sum(of, terms) => {
                // No sum of these can overflow 256 bits, so only the group's new total has to fit its type.
                let mut sums: Vec<i256> = numbers(old).into_iter().map(i256::from_i128).collect();
                let values = numbers(&strictly(&argument(of, rows)?, old.data_type())?);
                for (term, (group, weight)) in values.into_iter().zip(changes()) {
                    sums[group] += i256::from_i128(term) * i256::from(weight);
                }
                let sums =
                    sums.into_iter().zip(earlier[*terms].as_primitive::<Int64Type>().values());
                narrowed(sums.map(|(sum, terms)| (*terms > 0).then_some(sum)), old.data_type())
                    .ok_or_else(|| {
                        Error::invalid(format!("overflow: a sum does not fit {}", old.data_type()))
                    })
            }
            Self::Extreme { of, is_max } => {
                let values = concat(&[old, &cast(&argument(of, rows)?, old.data_type())?])?;
                extremes(&values, *is_max, touched)
            }
            Self::Other => {
                touched.is_unknown.fill(true);
                Ok(old.clone())
            }
        }
    }
}

/// `values` are each group's old extreme, and then the change's. A group that loses its extreme, and gains none as good, is unknown.
fn extremes(values: &ArrayRef, is_max: bool, touched: &mut Touched<'_>) -> Result<ArrayRef> {
    let (encoded, nulls) = (Encoded::keys(std::slice::from_ref(values))?, values.logical_nulls());
    let (is_valid, count) = (
        |row: &usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row)),
        touched.is_unknown.len(),
    );
    let reaches = |row: usize, other: usize| {
        if is_max {
            encoded.get(row) >= encoded.get(other)
        } else {
            encoded.get(row) <= encoded.get(other)
        }
    };
    let mut best: Vec<Option<usize>> =
        (0..count).map(|group| Some(group).filter(is_valid)).collect();
    let mut is_lost = vec![false; count];
    for (row, (group, weight)) in (count..)
        .zip(touched.groups.iter().zip(&touched.change.weights))
        .filter(|(row, _)| is_valid(row))
    {
        if *weight < 0 {
            is_lost[*group] |= reaches(row, *group);
        } else if best[*group].is_none_or(|best| reaches(row, best)) {
            best[*group] = Some(row);
        }
    }
    (0..count).for_each(|group| {
        touched.is_unknown[group] |= is_lost[group] && best[group] == Some(group)
    });
    Ok(take(values, &best.into_iter().map(|row| Some(row? as u32)).collect::<UInt32Array>(), None)?)
}

fn argument(of: &Physical, rows: &RecordBatch) -> Result<ArrayRef> {
    Ok(evaluate(std::slice::from_ref(of), rows)?.remove(0))
}

/// `sums` as values of an integer or decimal type, unless one does not fit.
fn narrowed(sums: impl Iterator<Item = Option<i256>>, data_type: &DataType) -> Option<ArrayRef> {
    let sums = sums.map(|sum| sum.map_or(Some(None), |sum| sum.to_i128().map(Some)));
    let sums = sums.collect::<Option<Decimal128Array>>()?;
    match data_type {
        DataType::Decimal128(digits, _) => {
            sums.validate_decimal_precision(*digits).ok()?;
            Some(Arc::new(sums.with_data_type(data_type.clone())))
        }
        integer => strictly(&sums.with_precision_and_scale(38, 0).ok()?, integer).ok(),
    }
}

/// NULL is 0.
fn numbers(values: &ArrayRef) -> Vec<i128> {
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
