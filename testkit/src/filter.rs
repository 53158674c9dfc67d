//! Filters that both the model and the engine can run.

use std::collections::BTreeSet;
use std::error::Error;
use std::fmt;
use std::sync::Arc;

use fragmenta::arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use fragmenta::{Expression, Predicate, Value, col};

use crate::{Cell, cells_of, rows_of};

/// SQL's six comparisons.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// `=`
    Eq,
    /// `<>`
    Ne,
    /// `<`
    Lt,
    /// `<=`
    Le,
    /// `>`
    Gt,
    /// `>=`
    Ge,
}

/// A test of a row. Each constant is an array of its column's type.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Filter {
    /// Compares a column with the one value of an array.
    Compare(String, Comparison, ArrayRef),
    /// Whether a column equals any value of an array.
    In(String, ArrayRef),
    /// Whether a column's text starts so.
    StartsWith(String, String),
    /// Whether a column is NULL.
    IsNull(String),
    /// `NOT`
    Not(Box<Filter>),
    /// `AND`. Of nothing, it is true.
    All(Vec<Filter>),
    /// `OR`. Of nothing, it is false.
    Any(Vec<Filter>),
    /// A filter that the engine gets as a call, which it cannot see into.
    Opaque(Box<Filter>),
}

impl Filter {
    /// The outcome for one row, in which `cell` gives each column's value. `None` is NULL.
    pub fn test<'a>(&self, cell: &impl Fn(&str) -> &'a Cell) -> Option<bool> {
        match self {
            Self::Compare(column, comparison, value) => {
                cell(column).compare(&cells_of(value)[0]).map(|order| match comparison {
                    Comparison::Eq => order.is_eq(),
                    Comparison::Ne => order.is_ne(),
                    Comparison::Lt => order.is_lt(),
                    Comparison::Le => order.is_le(),
                    Comparison::Gt => order.is_gt(),
                    Comparison::Ge => order.is_ge(),
                })
            }
            Self::In(column, values) => {
                any(cells_of(values).iter().map(|value| Some(cell(column).compare(value)?.is_eq())))
            }
            Self::StartsWith(column, prefix) => match cell(column) {
                Cell::Bytes(text) => Some(text.starts_with(prefix.as_bytes())),
                _ => None,
            },
            Self::IsNull(column) => Some(*cell(column) == Cell::Null),
            Self::Not(inner) => inner.test(cell).map(|holds| !holds),
            Self::All(parts) => any(parts.iter().map(|part| part.test(cell).map(|holds| !holds)))
                .map(|fails| !fails),
            Self::Any(parts) => any(parts.iter().map(|part| part.test(cell))),
            Self::Opaque(inner) => inner.test(cell),
        }
    }

    /// The outcome for each row of a batch.
    ///
    /// # Panics
    /// If the batch lacks one of its columns.
    pub fn test_each(&self, batch: &RecordBatch) -> Vec<Option<bool>> {
        let position =
            |name: &str| batch.schema_ref().index_of(name).expect("the batch has the column");
        rows_of(batch).iter().map(|row| self.test(&|name| &row[position(name)])).collect()
    }

    /// The same filter, for the engine.
    pub fn to_predicate(&self) -> Predicate {
        let values = |array: &ArrayRef| {
            (0..array.len()).filter_map(|row| Value::at(array, row)).collect::<Vec<Value>>()
        };
        match self {
            Self::Compare(column, comparison, value) => {
                let (column, value) = (col(column), values(value).remove(0));
                match comparison {
                    Comparison::Eq => column.eq(value),
                    Comparison::Ne => column.ne(value),
                    Comparison::Lt => column.lt(value),
                    Comparison::Le => column.le(value),
                    Comparison::Gt => column.gt(value),
                    Comparison::Ge => column.ge(value),
                }
            }
            Self::In(column, list) => col(column).is_in(values(list)),
            Self::StartsWith(column, prefix) => col(column).starts_with(prefix),
            Self::IsNull(column) => col(column).is_null(),
            Self::Not(inner) => !inner.to_predicate(),
            Self::All(parts) => Predicate::all(parts.iter().map(Self::to_predicate)),
            Self::Any(parts) => Predicate::any(parts.iter().map(Self::to_predicate)),
            Self::Opaque(inner) => Predicate::call(Arc::new(Filter::clone(inner))),
        }
    }
}

/// `OR`, in three values.
fn any(outcomes: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let outcomes: Vec<Option<bool>> = outcomes.collect();
    if outcomes.contains(&Some(true)) {
        Some(true)
    } else {
        (!outcomes.contains(&None)).then_some(false)
    }
}

impl Expression for Filter {
    fn columns(&self) -> Vec<String> {
        match self {
            Self::Compare(column, ..)
            | Self::In(column, _)
            | Self::StartsWith(column, _)
            | Self::IsNull(column) => vec![column.clone()],
            Self::Not(inner) | Self::Opaque(inner) => inner.columns(),
            Self::All(parts) | Self::Any(parts) => parts
                .iter()
                .flat_map(Self::columns)
                .collect::<BTreeSet<String>>()
                .into_iter()
                .collect(),
        }
    }

    fn evaluate(&self, input: &RecordBatch) -> Result<ArrayRef, Box<dyn Error + Send + Sync>> {
        Ok(Arc::new(BooleanArray::from(self.test_each(input))))
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_predicate().fmt(f)
    }
}
