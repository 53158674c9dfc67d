//! Binds a [`Predicate`] to a schema, which checks its types and produces a [`Condition`].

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
    /// Checks the predicate against `schema`, and returns its normal form.
    pub fn bind(&self, schema: &Schema) -> Result<Condition> {
        self.bind_with(schema, &|_| Analyzer::default())
    }

    /// Like [`bind`](Self::bind), but `analyzer` supplies the analyzer for each operand's full-text
    /// tests.
    pub fn bind_with(
        &self,
        schema: &Schema,
        analyzer: &dyn Fn(&Operand) -> Analyzer,
    ) -> Result<Condition> {
        bind(&self.0, true, schema, analyzer)
    }
}

/// Returns the condition that passes the rows for which `node` evaluates to `outcome`. A row for
/// which `node` is NULL passes for neither outcome.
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

/// Returns the query that passes the values of `field` for which `test` evaluates to `outcome`.
fn query(
    test: &Test,
    outcome: bool,
    field: &Field,
    analyzer: impl Fn() -> Analyzer,
) -> Result<Query> {
    let target = Target { field, data_type: field.data_type() };
    let keys =
        |passing: KeySet| Query::Keys(if outcome { passing } else { passing.complement(false) });
    let nothing = Query::Keys(KeySet::default());
    let everything = Query::Keys(KeySet::all());
    let require = |fits: bool, wanted: &'static str| {
        fits.then_some(()).ok_or_else(|| FilterError::wrong_type(field, wanted))
    };
    let text = |pattern: Result<Pattern>| {
        require(is_text(target.data_type), "text")
            .and(pattern)
            .map(|pattern| Query::Text(pattern, outcome))
    };
    let elements = || {
        let data_type = Lists::element_type(target.data_type)
            .ok_or_else(|| FilterError::wrong_type(field, "a list of plain values"));
        data_type.map(|data_type| Target { field, data_type })
    };
    Ok(match test {
        Test::IsNull if outcome => Query::Keys(KeySet::new([], true)),
        Test::IsNull => keys(KeySet::default()),
        Test::Is(_, value) | Test::IsNot(_, value) if value.is_null() => nothing,
        Test::Is(order, value) => keys(KeySet::new(target.range(*order, value)?, false)),
        Test::IsNot(order, value) => {
            keys(KeySet::new(target.range(*order, value)?, false).complement(false))
        }
        Test::In(values) | Test::HasAny(values) if values.is_empty() => {
            if outcome {
                nothing
            } else {
                everything
            }
        }
        Test::In(values) => match target.points(values)? {
            points if points.has_null() && !outcome => nothing,
            points => keys(KeySet::new(points.ranges().to_vec(), false)),
        },
        Test::StartsWith(prefix) => {
            require(is_text(target.data_type), "text")?;
            // UTF-8 never contains the byte 0xFF, so this bound is above every text with the
            // prefix.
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
            require(is_text(target.data_type), "text")?;
            Query::Words(Words::new(words, *slop, analyzer())?, outcome)
        }
        Test::Shape(region) => {
            require(Geometries::fit(field), "a geometry")?;
            Query::Shape(region.clone(), outcome)
        }
    })
}

/// The left side of a comparison: a field's values, or the elements of its lists.
struct Target<'a> {
    field: &'a Field,
    data_type: &'a DataType,
}

impl Target<'_> {
    /// Returns the range of keys that are less than, equal to or greater than `value`, as `order`
    /// says.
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

    /// Returns the set of the keys of `values`, which includes NULL if any value is NULL.
    fn points(&self, values: &[Value]) -> Result<KeySet> {
        let points = values
            .iter()
            .filter(|value| !value.is_null())
            .map(|value| self.range(Ordering::Equal, value));
        let points = points.collect::<Result<Vec<Option<KeyRange>>>>()?;
        Ok(KeySet::new(points.into_iter().flatten(), values.iter().any(Value::is_null)))
    }
}
