//! The normal form of a predicate, and its evaluation.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, FieldRef};

use crate::error::Result;
use crate::expression::evaluate;
use crate::query::coming_out;
use crate::{Expression, Operand, Query};

/// A test of one operand.
#[derive(Clone, Debug)]
pub struct Leaf {
    /// What is tested.
    pub operand: Operand,
    /// Its type.
    pub field: FieldRef,
    /// What it must pass.
    pub query: Query,
}

/// A predicate in normal form: `NOT` is pushed into the leaves, and a row either passes or fails.
///
/// Since nothing above a leaf negates, an index that gives too many rows for a leaf gives too many
/// for the whole, and never too few.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Condition {
    /// An operand passes a test.
    Leaf(Leaf),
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
            Self::Leaf(leaf) => leaf.operand.columns().into_iter().collect(),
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
            Self::Leaf(Leaf { operand, field, query }) => {
                query.evaluate(field, &operand.evaluate(rows)?)
            }
            Self::Call { expression, outcome } => {
                let values = evaluate(expression.as_ref(), &DataType::Boolean, rows)?;
                Ok(coming_out(*outcome, values.as_boolean().values(), &values))
            }
            Self::All(parts) => Self::where_each_is(true, parts, rows),
            Self::Any(parts) => Ok(!&Self::where_each_is(false, parts, rows)?),
        }
    }

    fn where_each_is(outcome: bool, parts: &[Self], rows: &RecordBatch) -> Result<BooleanBuffer> {
        let mut undecided = BooleanBuffer::new_set(rows.num_rows());
        for part in parts {
            let passing = match undecided.count_set_bits() {
                0 => break,
                count if count < rows.num_rows() && part.is_costly() => {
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

    /// Whether it is worth sparing it rows, or it may fail on some.
    pub(crate) fn is_costly(&self) -> bool {
        match self {
            Self::Leaf(Leaf { operand, query, .. }) => {
                operand.is_computed() || !matches!(query, Query::Keys(_) | Query::Labels(..))
            }
            Self::Call { .. } => true,
            Self::All(parts) | Self::Any(parts) => parts.iter().any(Self::is_costly),
        }
    }
}
