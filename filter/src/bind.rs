//! From a predicate to its normal form.

use std::cmp::Ordering;

use arrow::datatypes::{Field, Schema};

use crate::error::{FilterError, Result};
use crate::place::{Place, decoded};
use crate::predicate::{Node, Test};
use crate::{Condition, KeyRange, KeySet, Predicate, Value};

impl Predicate {
    /// Checks the predicate against `schema`, and gives its normal form.
    pub fn bind(&self, schema: &Schema) -> Result<Condition> {
        bind(&self.0, true, schema)
    }
}

/// The rows for which `node` comes out as `outcome`. Those for which it is NULL are in neither.
fn bind(node: &Node, outcome: bool, schema: &Schema) -> Result<Condition> {
    let field = |name: &str| {
        schema
            .field_with_name(name)
            .map_err(|_| FilterError::UnknownColumn { column: name.to_owned() })
    };
    Ok(match node {
        Node::Not(inner) => bind(inner, !outcome, schema)?,
        Node::Test(column, test) => {
            Condition::Keys { column: column.clone(), keys: keys(test, outcome, field(column)?)? }
        }
        Node::Call(expression) => {
            expression.columns().iter().try_for_each(|name| field(name).map(drop))?;
            Condition::Call { expression: expression.clone(), outcome }
        }
        Node::And(parts) | Node::Or(parts) => {
            let parts =
                parts.iter().map(|part| bind(part, outcome, schema)).collect::<Result<_>>()?;
            join(parts, matches!(node, Node::And(_)) == outcome)
        }
    })
}

/// Joins conditions, so that each column has one leaf, and those leaves come first.
fn join(parts: Vec<Condition>, is_all: bool) -> Condition {
    let mut columns: Vec<(String, Vec<KeySet>)> = Vec::new();
    let mut others = Vec::new();
    let flat = parts.into_iter().flat_map(|part| match part {
        Condition::All(inner) if is_all => inner,
        Condition::Any(inner) if !is_all => inner,
        other => vec![other],
    });
    for part in flat {
        match part {
            Condition::Keys { column, keys } => {
                match columns.iter_mut().find(|(name, _)| *name == column) {
                    Some((_, sets)) => sets.push(keys),
                    None => columns.push((column, vec![keys])),
                }
            }
            other => others.push(other),
        }
    }
    let merge = if is_all { KeySet::intersection } else { KeySet::union };
    let leaves =
        columns.into_iter().map(|(column, sets)| Condition::Keys { column, keys: merge(sets) });
    let mut parts: Vec<Condition> = leaves.chain(others).collect();
    match parts.len() {
        1 => parts.remove(0),
        _ if is_all => Condition::All(parts),
        _ => Condition::Any(parts),
    }
}

fn keys(test: &Test, outcome: bool, field: &Field) -> Result<KeySet> {
    let passing = match test {
        Test::IsNull if outcome => return Ok(KeySet::new([], true)),
        Test::IsNull => KeySet::default(),
        Test::Is(_, value) | Test::IsNot(_, value) if value.is_null() => {
            return Ok(KeySet::default());
        }
        Test::Is(order, value) => KeySet::new(range(*order, value, field)?, false),
        Test::IsNot(order, value) => {
            KeySet::new(range(*order, value, field)?, false).complement(false)
        }
        Test::In(values) if values.is_empty() && !outcome => {
            return Ok(KeySet::default().complement(true));
        }
        Test::In(values) => {
            let points = values
                .iter()
                .filter(|value| !value.is_null())
                .map(|value| range(Ordering::Equal, value, field));
            let points = points.collect::<Result<Vec<Option<KeyRange>>>>()?;
            if points.len() < values.len() && !outcome {
                return Ok(KeySet::default());
            }
            KeySet::new(points.into_iter().flatten(), false)
        }
        Test::StartsWith(prefix) if decoded(field.data_type()).is_string() => {
            // No text holds the byte 0xFF.
            let end = [prefix.as_bytes(), &[0xFF]].concat();
            KeySet::new([KeyRange { start: prefix.as_bytes().to_vec(), end: Some(end) }], false)
        }
        Test::StartsWith(prefix) => return Err(incomparable(field, &prefix.as_str().into())),
    };
    Ok(if outcome { passing } else { passing.complement(false) })
}

/// The keys that order so against `value`.
fn range(order: Ordering, value: &Value, field: &Field) -> Result<Option<KeyRange>> {
    let Place { at, after } =
        Place::of(value, field.data_type()).ok_or_else(|| incomparable(field, value))?;
    let (start, end) = match order {
        Ordering::Less => (Some(Vec::new()), at),
        Ordering::Equal => (at, after),
        Ordering::Greater => (after, None),
    };
    Ok(start.map(|start| KeyRange { start, end }))
}

fn incomparable(field: &Field, value: &Value) -> FilterError {
    let (column, data_type) = (field.name().clone(), field.data_type().clone());
    FilterError::Incomparable { column, data_type, value: value.to_string() }
}
