//! From a predicate to its normal form.

use std::cmp::Ordering;

use arrow::datatypes::{DataType, Field, Schema};

use crate::error::{FilterError, Result};
use crate::expression::column_index;
use crate::place::Place;
use crate::predicate::{Node, Test};
use crate::{
    Analyzer, Condition, Geometries, KeyRange, KeySet, Labels, Leaf, Lists, Operand, Pattern,
    Predicate, Query, Value, Words, is_text,
};

impl Predicate {
    /// Checks the predicate against `schema`, and gives its normal form.
    pub fn bind(&self, schema: &Schema) -> Result<Condition> {
        self.bind_with(schema, &|_| Analyzer::default())
    }

    /// [`bind`](Self::bind), where `analyzer` says what an operand's words are read by.
    pub fn bind_with(
        &self,
        schema: &Schema,
        analyzer: &dyn Fn(&Operand) -> Analyzer,
    ) -> Result<Condition> {
        bind(&self.0, true, schema, analyzer)
    }
}

/// The rows for which `node` comes out as `outcome`. Those for which it is NULL are in neither.
fn bind(
    node: &Node,
    outcome: bool,
    schema: &Schema,
    analyzer: &dyn Fn(&Operand) -> Analyzer,
) -> Result<Condition> {
    Ok(match node {
        Node::Not(inner) => bind(inner, !outcome, schema, analyzer)?,
        Node::Test(operand, test) => {
            let field = operand.resolve(schema)?;
            let query = query(test, outcome, &field, || analyzer(operand))?;
            Condition::Leaf(Leaf { operand: operand.clone(), field, query })
        }
        Node::Call(expression) => {
            expression
                .columns()
                .iter()
                .try_for_each(|name| column_index(schema, name).map(drop))?;
            Condition::Call { expression: expression.clone(), outcome }
        }
        Node::And(parts) | Node::Or(parts) => {
            let parts = parts
                .iter()
                .map(|part| bind(part, outcome, schema, analyzer))
                .collect::<Result<_>>()?;
            Condition::join(parts, matches!(node, Node::And(_)) == outcome)
        }
    })
}

fn query(
    test: &Test,
    outcome: bool,
    field: &Field,
    analyzer: impl Fn() -> Analyzer,
) -> Result<Query> {
    let own = Target { field, data_type: field.data_type() };
    let keys =
        |passing: KeySet| Query::Keys(if outcome { passing } else { passing.complement(false) });
    let (nothing, everything) = (Query::Keys(KeySet::default()), Query::Keys(KeySet::all()));
    let require = |fits: bool, wanted: &'static str| {
        fits.then_some(()).ok_or_else(|| FilterError::wrong_type(field, wanted))
    };
    let text = |pattern: Result<Pattern>| {
        require(is_text(own.data_type), "text")
            .and(pattern)
            .map(|pattern| Query::Text(pattern, outcome))
    };
    let elements = || {
        let data_type = Lists::element_type(own.data_type)
            .ok_or_else(|| FilterError::wrong_type(field, "a list of plain values"));
        data_type.map(|data_type| Target { field, data_type })
    };
    Ok(match test {
        Test::IsNull if outcome => Query::Keys(KeySet::new([], true)),
        Test::IsNull => keys(KeySet::default()),
        Test::Is(_, value) | Test::IsNot(_, value) if value.is_null() => nothing,
        Test::Is(order, value) => keys(KeySet::new(own.range(*order, value)?, false)),
        Test::IsNot(order, value) => {
            keys(KeySet::new(own.range(*order, value)?, false).complement(false))
        }
        Test::In(values) | Test::HasAny(values) if values.is_empty() => {
            if outcome {
                nothing
            } else {
                everything
            }
        }
        Test::In(values) => match own.points(values)? {
            points if points.has_null() && !outcome => nothing,
            points => keys(KeySet::new(points.ranges().to_vec(), false)),
        },
        Test::StartsWith(prefix) => {
            require(is_text(own.data_type), "text")?;
            // No text holds the byte 0xFF.
            let end = [prefix.as_bytes(), &[0xFF]].concat();
            keys(KeySet::new(
                [KeyRange { start: prefix.as_bytes().to_vec(), end: Some(end) }],
                false,
            ))
        }
        Test::HasAny(values) => Query::Labels(Labels(vec![elements()?.points(values)?]), outcome),
        Test::HasAll(values) => {
            let elements = elements()?;
            let sets = values.chunks(1).map(|value| elements.points(value));
            Query::Labels(Labels(sets.collect::<Result<_>>()?), outcome)
        }
        Test::Contains(needle) => text(Ok(Pattern::substring(needle)))?,
        Test::Like { pattern, ignores_case } => text(Pattern::like(pattern, *ignores_case))?,
        Test::Matches(source) => text(Pattern::regex(source))?,
        Test::Words(words, slop) => {
            require(is_text(own.data_type), "text")?;
            Query::Words(Words::new(words, *slop, analyzer())?, outcome)
        }
        Test::Shape(region) => {
            require(Geometries::fit(field), "a geometry")?;
            Query::Shape(region.clone(), outcome)
        }
    })
}

/// What values are compared with: those of a field, or their elements.
struct Target<'a> {
    field: &'a Field,
    data_type: &'a DataType,
}

impl Target<'_> {
    /// The keys that order so against `value`.
    fn range(&self, order: Ordering, value: &Value) -> Result<Option<KeyRange>> {
        let Place { at, after } =
            Place::of(value, self.data_type).ok_or_else(|| FilterError::Incomparable {
                column: self.field.name().clone(),
                data_type: self.field.data_type().clone(),
                value: value.to_string(),
            })?;
        let (start, end) = match order {
            Ordering::Less => (Some(Vec::new()), at),
            Ordering::Equal => (at, after),
            Ordering::Greater => (after, None),
        };
        Ok(start.map(|start| KeyRange { start, end }))
    }

    /// The keys of `values`, and NULL if it is among them.
    fn points(&self, values: &[Value]) -> Result<KeySet> {
        let points = values
            .iter()
            .filter(|value| !value.is_null())
            .map(|value| self.range(Ordering::Equal, value));
        let points = points.collect::<Result<Vec<Option<KeyRange>>>>()?;
        Ok(KeySet::new(points.into_iter().flatten(), values.iter().any(Value::is_null)))
    }
}
