//! Separates a query from the values in its filters.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Query, Select, Statement, TableFactor, UnaryOperator, Value, Visitor,
    VisitorMut,
};
use fragmenta_semantics::walk::{walk, walk_mut};

use super::{Parsed, Unbound};
use crate::parameters::Values;

/// A query with more expressions and tables than this has no shape. Copying and hashing it would cost too much.
const MAX_NODES: usize = 500;

/// A query in which each value that a `WHERE` clause compares a column with has become a placeholder.
#[derive(Clone, Debug)]
pub(crate) struct Shape {
    pub(crate) query: Arc<Query>,
    /// The values of `$1`, `$2` and so on. Equal values share a placeholder, so the optimizer still sees that they are
    /// equal.
    pub(crate) values: Vec<ScalarValue>,
}

impl Shape {
    /// Returns `None` unless `parsed` is a small query that reads tables only by their names.
    pub(crate) fn of(parsed: &Parsed) -> Option<Self> {
        let none = Values::default();
        let (parsed, parameters) = match parsed {
            Parsed::WithValues(parsed, values) => (&**parsed, values),
            other => (other, &none),
        };
        let Parsed::DataFusion(statement) = parsed else { return None };
        let DataFusionStatement::Statement(statement) = &**statement else { return None };
        let Statement::Query(query) = &**statement else { return None };
        (parsed.is_a_read() && walk(query, &mut Plain { nodes: 0 }).is_continue()).then_some(())?;
        let (mut query, mut extraction) =
            (Query::clone(query), Extraction { parameters, values: Vec::new() });
        let _ = walk_mut(&mut query, &mut extraction);
        Some(Self { query: Arc::new(query), values: extraction.values })
    }

    /// Returns the shape of `statement` with the values `given`, without parsing it each time. Returns `None` unless each
    /// placeholder is one of the shape's values.
    pub(crate) fn with_values(statement: &Unbound, given: &[ScalarValue]) -> Option<Self> {
        let template =
            statement.shape.get_or_init(|| Self::with_markers(statement, given.len())).as_ref()?;
        let value = |value: &ScalarValue| match value {
            ScalarValue::UInt32(Some(position)) => given.get(*position as usize).cloned(),
            literal => Some(literal.clone()),
        };
        Some(Self {
            query: template.query.clone(),
            values: template.values.iter().map(value).collect::<Option<_>>()?,
        })
    }

    /// Returns the shape in which each placeholder's value is its position, in a type that no literal has.
    fn with_markers(statement: &Unbound, count: usize) -> Option<Self> {
        let markers = Vec::from_iter((0..count as u32).map(ScalarValue::from));
        let shape = Self::of(&statement.bind(markers.clone()).ok()?)?;
        (markers.iter().all(|marker| shape.values.contains(marker))
            && !Values::appear_in(&shape.query))
        .then_some(shape)
    }
}

/// Stops at the first thing that keeps a query from having a shape.
struct Plain {
    nodes: usize,
}

impl Plain {
    fn count_if(&mut self, is_plain: bool) -> ControlFlow<()> {
        self.nodes += 1;
        if is_plain && self.nodes <= MAX_NODES {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    }
}

impl Visitor for Plain {
    type Break = ();

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.count_if(true)
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        self.count_if(matches!(
            factor,
            TableFactor::Table { args: None, version: None, sample: None, .. }
                | TableFactor::Derived { sample: None, .. }
                | TableFactor::NestedJoin { .. }
        ))
    }
}

/// Returns the value of a literal number or string.
pub(crate) fn literal(expr: &Expr) -> Option<ScalarValue> {
    match expr {
        Expr::Value(value) => match &value.value {
            Value::SingleQuotedString(text) => Some(text.as_str().into()),
            Value::Number(digits, _) if digits.contains('.') => {
                Some(digits.parse::<f64>().ok()?.into())
            }
            Value::Number(digits, _) => Some(digits.parse::<i64>().ok()?.into()),
            _ => None,
        },
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => literal(expr)?.arithmetic_negate().ok(),
        _ => None,
    }
}

struct Extraction<'a> {
    parameters: &'a Values,
    values: Vec<ScalarValue>,
}

impl Extraction<'_> {
    fn extract_from(&mut self, condition: &mut Expr) {
        use BinaryOperator::*;
        let is_column =
            |expr: &Expr| matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
        match condition {
            Expr::Nested(inner) | Expr::UnaryOp { op: UnaryOperator::Not, expr: inner } => {
                self.extract_from(inner)
            }
            Expr::BinaryOp { left, op: And | Or, right } => {
                [left, right].into_iter().for_each(|part| self.extract_from(part))
            }
            Expr::BinaryOp { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq, right } => {
                if is_column(left) {
                    self.extract(right);
                } else if is_column(right) {
                    self.extract(left);
                }
            }
            Expr::Between { expr, low, high, .. } if is_column(expr) => {
                [low, high].into_iter().for_each(|end| self.extract(end))
            }
            Expr::InList { expr, list, .. } if is_column(expr) => {
                list.iter_mut().for_each(|item| self.extract(item))
            }
            _ => {}
        }
    }

    fn extract(&mut self, expr: &mut Expr) {
        let Some(value) = literal(expr).or_else(|| self.parameters.value_of(expr)) else { return };
        let position = self.values.iter().take_while(|known| **known != value).count();
        self.values.extend((position == self.values.len()).then_some(value));
        *expr = Expr::value(Value::Placeholder(format!("${}", position + 1)));
    }
}

impl VisitorMut for Extraction<'_> {
    type Break = ();

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        select.selection.iter_mut().for_each(|condition| self.extract_from(condition));
        ControlFlow::Continue(())
    }
}
