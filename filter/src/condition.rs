//! The normal form of a predicate, and its evaluation.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;

use crate::error::{FilterError, Result};
use crate::{Expression, KeySet};

/// A predicate in normal form: `NOT` is pushed into the leaves, and a row either passes or fails.
///
/// Since nothing above a leaf negates, an index that gives too many rows for a leaf gives too many
/// for the whole, and never too few.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Condition {
    /// The column's key is in the set.
    Keys {
        /// The column's name.
        column: String,
        /// The keys that pass.
        keys: KeySet,
    },
    /// A boolean expression comes out so.
    Call {
        /// The expression.
        expression: Arc<dyn Expression>,
        /// The value that passes.
        outcome: bool,
    },
    /// Every part holds.
    All(Vec<Condition>),
    /// Some part holds.
    Any(Vec<Condition>),
}

impl Condition {
    /// The names of the columns that [`evaluate`](Self::evaluate) needs.
    pub fn columns(&self) -> BTreeSet<String> {
        match self {
            Self::Keys { column, .. } => [column.clone()].into(),
            Self::Call { expression, .. } => expression.columns().into_iter().collect(),
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::columns).collect(),
        }
    }

    /// Which of `rows` pass.
    ///
    /// A call sees only the rows that the parts before it left undecided, so that in
    /// `x <> 0 AND 1 / x > 1` nothing is divided by zero.
    pub fn evaluate(&self, rows: &RecordBatch) -> Result<BooleanBuffer> {
        match self {
            Self::Keys { column, keys } => keys.evaluate(rows.column(position(rows, column)?)),
            Self::Call { expression, outcome } => call(expression.as_ref(), *outcome, rows),
            Self::All(parts) => Self::where_each_is(true, parts, rows),
            Self::Any(parts) => Ok(!&Self::where_each_is(false, parts, rows)?),
        }
    }

    fn where_each_is(outcome: bool, parts: &[Self], rows: &RecordBatch) -> Result<BooleanBuffer> {
        let mut undecided = BooleanBuffer::new_set(rows.num_rows());
        for part in parts {
            let passing = match undecided.count_set_bits() {
                0 => break,
                count if count < rows.num_rows() && part.has_call() => {
                    part.evaluate_where(&undecided, rows)?
                }
                _ => part.evaluate(rows)?,
            };
            undecided = &undecided & &if outcome { passing } else { !&passing };
        }
        Ok(undecided)
    }

    fn evaluate_where(&self, mask: &BooleanBuffer, rows: &RecordBatch) -> Result<BooleanBuffer> {
        let chosen = filter_record_batch(rows, &BooleanArray::new(mask.clone(), None))?;
        let mut passing = BooleanBufferBuilder::new(mask.len());
        passing.append_n(mask.len(), false);
        mask.set_indices()
            .zip(&self.evaluate(&chosen)?)
            .for_each(|(row, passes)| passing.set_bit(row, passes));
        Ok(passing.finish())
    }

    fn has_call(&self) -> bool {
        match self {
            Self::Keys { .. } => false,
            Self::Call { .. } => true,
            Self::All(parts) | Self::Any(parts) => parts.iter().any(Self::has_call),
        }
    }
}

fn position(rows: &RecordBatch, column: &str) -> Result<usize> {
    let found = rows.schema_ref().fields().find(column);
    found
        .map(|(position, _)| position)
        .ok_or_else(|| FilterError::UnknownColumn { column: column.to_owned() })
}

fn call(expression: &dyn Expression, outcome: bool, rows: &RecordBatch) -> Result<BooleanBuffer> {
    let failed = |source| FilterError::Expression { expression: expression.to_string(), source };
    let inputs = expression
        .columns()
        .iter()
        .map(|name| position(rows, name))
        .collect::<Result<Vec<usize>>>()?;
    let result = expression.evaluate(&rows.project(&inputs)?).map_err(failed)?;
    let Some(result) = result.as_boolean_opt().filter(|result| result.len() == rows.num_rows())
    else {
        let (count, data_type, wanted) = (result.len(), result.data_type(), rows.num_rows());
        return Err(failed(
            format!("it gave {count} values of type {data_type}, not {wanted} booleans").into(),
        ));
    };
    let passing = if outcome { result.values().clone() } else { !result.values() };
    Ok(result.nulls().map_or(passing.clone(), |valid| &passing & valid.inner()))
}
