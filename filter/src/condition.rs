//! The normal form of a predicate, and its evaluation.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, FieldRef};

use crate::error::Result;
use crate::expression::evaluate;
use crate::query::with_outcome;
use crate::{Expression, Operand, Query};

/// A test of one operand.
#[derive(Clone, Debug)]
pub struct Leaf {
    /// The value that is tested.
    pub operand: Operand,
    /// The operand's type.
    pub field: FieldRef,
    /// The test that the value must pass.
    pub query: Query,
}

/// A predicate in normal form: `NOT` is pushed into the leaves, and each row either passes or
/// fails.
///
/// No node above a leaf negates. So if an index returns a superset of the rows for a leaf, the
/// result is a superset for the whole condition, and no matching row is lost.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Condition {
    /// An operand passes a test.
    Leaf(Leaf),
    /// A boolean expression evaluates to `outcome`.
    Call {
        /// The expression.
        expression: Arc<dyn Expression>,
        /// The value that passes.
        outcome: bool,
    },
    /// Every part holds.
    All(Vec<Condition>),
    /// At least one part holds.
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

    /// The parts that must all hold, in the order in which they are evaluated.
    pub fn conjuncts(&self) -> &[Self] {
        if let Self::All(parts) = self { parts } else { std::slice::from_ref(self) }
    }

    /// Returns a bit for each of `rows`, which is set if the row passes.
    ///
    /// An expression is evaluated only on the rows that the earlier parts left undecided, so `x <>
    /// 0 AND 1 / x > 1` never divides by zero.
    pub fn evaluate(&self, rows: &RecordBatch) -> Result<BooleanBuffer> {
        match self {
            Self::Leaf(Leaf { operand, field, query }) => {
                query.evaluate(field, &operand.evaluate(rows)?)
            }
            Self::Call { expression, outcome } => {
                let values = evaluate(expression.as_ref(), &DataType::Boolean, rows)?;
                Ok(with_outcome(*outcome, values.as_boolean().values(), &values))
            }
            Self::All(parts) => Self::where_each_is(true, parts, rows),
            Self::Any(parts) => Ok(!&Self::where_each_is(false, parts, rows)?),
        }
    }

    /// Returns the rows for which every one of `parts` evaluates to `outcome`.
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

    /// Whether the condition is slow or can fail, and so should be evaluated only on undecided
    /// rows.
    pub fn is_costly(&self) -> bool {
        match self {
            Self::Leaf(Leaf { operand, query, .. }) => {
                operand.is_computed() || !matches!(query, Query::Keys(_) | Query::Labels(..))
            }
            Self::Call { .. } => true,
            Self::All(parts) | Self::Any(parts) => parts.iter().any(Self::is_costly),
        }
    }
}
