//! Translates DataFusion's expressions into the engine's operands.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::common::config::ConfigOptions;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Cast, Expr};
use datafusion::sql::sqlparser::ast;
use fragmenta::{Operand, Result, Snapshot, col, point};
use fragmenta_filter::Formula;
use fragmenta_semantics::without_order_key;

use super::casts::keeps_values;
use crate::formula;
use crate::settings::has_default_semantics;
use crate::spatial::Function;

/// Recognizes the expressions that the engine can use as operands: a table's columns, their fields,
/// and the formulas that its indexes are keyed by.
pub struct Operands<'a> {
    schema: &'a Schema,
    formulas: Vec<(Formula, Expr)>,
}

impl<'a> Operands<'a> {
    /// Formulas are recognized only if `options` give them their stored meaning.
    pub(crate) fn new(snapshot: &'a Snapshot, options: &ConfigOptions) -> Self {
        let schema = snapshot.schema_with_hidden();
        let formulas = snapshot.formulas().into_iter().filter(|_| has_default_semantics(options));
        let planned =
            |formula: Formula| formula::plan(&formula, schema).ok().map(|expr| (formula, expr));
        Self { schema, formulas: formulas.filter_map(planned).collect() }
    }

    /// Converts an index key that a user wrote to an operand. If an existing index has an
    /// equivalent key, returns that key, however it was spelled.
    pub fn key(snapshot: &Snapshot, written: ast::Expr) -> Result<Operand> {
        let (formula, expr) = formula::store(written, snapshot.schema())?;
        let operands = Operands::new(snapshot, &ConfigOptions::new());
        let known = operands.point(&expr).or_else(|| operands.exactly(&expr));
        Ok(known.unwrap_or_else(|| Operand::Computed(formula.clone(), Arc::new(formula))))
    }

    /// Returns the operand for `expr`, if it is a column, a field of a column, or an indexed
    /// formula.
    pub(crate) fn exactly(&self, expr: &Expr) -> Option<Operand> {
        match expr {
            Expr::Alias(alias) => self.exactly(&alias.expr),
            Expr::Column(column) => Some(col(&column.name)),
            _ => self.field(expr).or_else(|| self.formula(expr)),
        }
    }

    fn field(&self, expr: &Expr) -> Option<Operand> {
        let Expr::ScalarFunction(ScalarFunction { func, args }) = expr else { return None };
        let (parent, names) = args.split_first().filter(|_| func.name() == "get_field")?;
        let field = names.iter().try_fold(self.exactly(parent)?, |parent, name| {
            Some(parent.field(name.as_literal()?.try_as_str()??))
        })?;
        self.type_of(&field).map(|_| field)
    }

    fn formula(&self, expr: &Expr) -> Option<Operand> {
        let bare = (!self.formulas.is_empty()).then(|| unnormalize_col(expr.clone()))?;
        let (formula, planned) = self.formulas.iter().find(|(_, planned)| *planned == bare)?;
        Some(Operand::Computed(
            formula.clone(),
            Arc::new(formula::compile(planned, self.schema).ok()?),
        ))
    }

    /// Like [`exactly`](Self::exactly), but also looks through a cast that cannot change how the
    /// value compares with `against`.
    pub(super) fn compared(&self, expr: &Expr, against: &[&ScalarValue]) -> Option<Operand> {
        let expr = without_order_key(expr);
        self.exactly(expr).or_else(|| {
            let (inner, to) = cast_in(expr)?;
            self.exactly(inner).filter(|inner| {
                self.type_of(inner).is_some_and(|from| keeps_values(&from, to, against))
            })
        })
    }

    /// Returns the operand for `st_point(x, y)`. Casts of the coordinates are dropped, because the
    /// engine converts them to floats itself.
    pub(super) fn point(&self, expr: &Expr) -> Option<Operand> {
        let Expr::ScalarFunction(ScalarFunction { func, args }) = expr else { return None };
        let coordinate = |expr: &Expr| {
            let number = cast_in(expr).and_then(|(inner, _)| self.exactly(inner));
            number
                .filter(|number| {
                    self.type_of(number).is_some_and(|data_type| data_type.is_numeric())
                })
                .or_else(|| self.exactly(expr))
        };
        match (Function::of(func)?, &args[..]) {
            (Function::Point, [x, y]) => Some(point(coordinate(x)?, coordinate(y)?)),
            _ => None,
        }
    }

    pub(super) fn type_of(&self, operand: &Operand) -> Option<DataType> {
        operand.resolve(self.schema).ok().map(|field| field.data_type().clone())
    }
}

fn cast_in(expr: &Expr) -> Option<(&Expr, &DataType)> {
    match expr {
        Expr::Cast(Cast { expr, field }) => Some((expr, field.data_type())),
        _ => None,
    }
}
