//! Filters that both the model and the engine can run.

use std::collections::BTreeSet;
use std::error::Error;
use std::fmt;
use std::sync::Arc;

use fragmenta::arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use fragmenta::{Geometry, Predicate, Value, col, point};
use fragmenta_filter::Expression;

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

/// A condition on a row. Each constant is an array of its column's type.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Filter {
    /// Compares a column with the one value of an array.
    Compare(String, Comparison, ArrayRef),
    /// Whether a column equals any value of an array.
    In(String, ArrayRef),
    /// Whether a column's text starts with a prefix.
    StartsWith(String, String),
    /// Whether a column's text contains a substring.
    Contains(String, String),
    /// Whether a column's text is `LIKE` a pattern. If the flag is set, case is ignored, as by `ILIKE`.
    Like(String, String, bool),
    /// Whether a column's list has any value of an array.
    HasAny(String, ArrayRef),
    /// Whether a column's list has every value of an array.
    HasAll(String, ArrayRef),
    /// Whether the point whose x and y are two numeric columns lies in the box `[min x, min y, max x, max y]`.
    InBox(String, String, [f64; 4]),
    /// Whether a column is NULL.
    IsNull(String),
    /// `NOT`
    Not(Box<Filter>),
    /// `AND`, which is true for an empty list.
    All(Vec<Filter>),
    /// `OR`, which is false for an empty list.
    Any(Vec<Filter>),
    /// A filter that is passed to the engine as a function call, so the engine cannot analyse it or use an index.
    Opaque(Box<Filter>),
}

impl Filter {
    /// Evaluates the filter on one row. `cell` returns the row's value for a column name. `None` means NULL.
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
            Self::Contains(column, needle) => Some(text(cell(column))?.contains(needle)),
            Self::Like(column, pattern, ignores_case) => {
                let letters = |text: &str| {
                    if *ignores_case { text.to_uppercase() } else { text.to_owned() }
                        .chars()
                        .collect::<Vec<char>>()
                };
                Some(is_like(&letters(text(cell(column))?), &letters(pattern)))
            }
            Self::HasAny(_, values) if values.is_empty() => Some(false),
            Self::HasAny(column, values) | Self::HasAll(column, values) => {
                let Cell::Parts(elements) = cell(column) else { return None };
                let has = |value: &Cell| {
                    elements.iter().any(|element| {
                        element == value
                            || element.compare(value).is_some_and(|order| order.is_eq())
                    })
                };
                let values = cells_of(values);
                Some(if matches!(self, Self::HasAny(..)) {
                    values.iter().any(has)
                } else {
                    values.iter().all(has)
                })
            }
            Self::InBox(x, y, [left, bottom, right, top]) => {
                let (x, y) = (number(cell(x))?, number(cell(y))?);
                Some((*left..=*right).contains(&x) && (*bottom..=*top).contains(&y))
            }
            Self::IsNull(column) => Some(*cell(column) == Cell::Null),
            Self::Not(inner) => inner.test(cell).map(|holds| !holds),
            Self::All(parts) => any(parts.iter().map(|part| part.test(cell).map(|holds| !holds)))
                .map(|fails| !fails),
            Self::Any(parts) => any(parts.iter().map(|part| part.test(cell))),
            Self::Opaque(inner) => inner.test(cell),
        }
    }

    /// Evaluates the filter on each row of a batch.
    ///
    /// # Panics
    /// If the batch lacks a column that the filter reads.
    pub fn test_each(&self, batch: &RecordBatch) -> Vec<Option<bool>> {
        let position =
            |name: &str| batch.schema_ref().index_of(name).expect("the batch has the column");
        rows_of(batch).iter().map(|row| self.test(&|name| &row[position(name)])).collect()
    }

    /// Converts the filter to the engine's predicate.
    pub fn to_predicate(&self) -> Predicate {
        let values = |array: &ArrayRef| {
            (0..array.len()).filter_map(|row| Value::at(array, row)).collect::<Vec<Value>>()
        };
        match self {
            Self::Compare(column, comparison, value) => {
                let column = col(column);
                let value = values(value).remove(0);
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
            Self::Contains(column, needle) => col(column).contains(needle),
            Self::Like(column, pattern, false) => col(column).like(pattern),
            Self::Like(column, pattern, true) => col(column).ilike(pattern),
            Self::HasAny(column, list) => col(column).has_any(values(list)),
            Self::HasAll(column, list) => col(column).has_all(values(list)),
            Self::InBox(x, y, [x1, y1, x2, y2]) => {
                point(x, y).intersects(Geometry::envelope(*x1, *y1, *x2, *y2))
            }
            Self::IsNull(column) => col(column).is_null(),
            Self::Not(inner) => !inner.to_predicate(),
            Self::All(parts) => Predicate::all(parts.iter().map(Self::to_predicate)),
            Self::Any(parts) => Predicate::any(parts.iter().map(Self::to_predicate)),
            Self::Opaque(inner) => Predicate::call(Arc::new(Filter::clone(inner))),
        }
    }
}

fn text(cell: &Cell) -> Option<&str> {
    if let Cell::Bytes(bytes) = cell { str::from_utf8(bytes).ok() } else { None }
}

fn number(cell: &Cell) -> Option<f64> {
    match cell {
        Cell::Float(bits) => Some(f64::from_bits(*bits)),
        Cell::Integer(integer) => Some(integer.to_i128()? as f64),
        _ => None,
    }
}

fn is_like(text: &[char], pattern: &[char]) -> bool {
    match pattern {
        [] => text.is_empty(),
        ['%', rest @ ..] => (0..=text.len()).any(|skipped| is_like(&text[skipped..], rest)),
        ['_', rest @ ..] => !text.is_empty() && is_like(&text[1..], rest),
        ['\\', letter, rest @ ..] | [letter, rest @ ..] => {
            text.first() == Some(letter) && is_like(&text[1..], rest)
        }
    }
}

/// `OR` in SQL's three-valued logic.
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
            | Self::Contains(column, _)
            | Self::Like(column, ..)
            | Self::HasAny(column, _)
            | Self::HasAll(column, _)
            | Self::IsNull(column) => vec![column.clone()],
            Self::InBox(x, y, _) => BTreeSet::from([x.clone(), y.clone()]).into_iter().collect(),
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
