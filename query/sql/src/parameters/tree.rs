//! Replaces the placeholders in a syntax tree with their values.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::arrow::array::{Array as _, ArrayRef};
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{
    Array, BinaryOperator, Distinct, Expr, GroupByExpr, OrderByExpr, Select, SelectItem, Statement,
    TypedString, Value, ValueWithSpan, VisitorMut,
};
use datafusion::sql::sqlparser::tokenizer::{Span, Token};
use fragmenta::{Error, Result};
use fragmenta_provider::from_datafusion;
use fragmenta_semantics::syntax::ident;
use fragmenta_semantics::walk::has_expression;

use super::Values;

/// A visitor that substitutes values. It must run before the tree is normalized, so that the values get the same
/// corrections as literals.
#[derive(Default)]
pub(crate) struct Substitution {
    /// Each placeholder's value, and its expression once it has one.
    given: HashMap<String, (ScalarValue, Option<Expr>)>,
    /// The number of placeholders that are not yet replaced.
    pending: usize,
    values: Values,
}

impl Substitution {
    /// Records the value of the placeholder `token`, which is at `position` among the statement's placeholders. A `?`
    /// is renamed to its number, because a visitor does not meet placeholders in the order of the text.
    pub(crate) fn expect(&mut self, token: &mut Token, position: usize, value: ScalarValue) {
        if let Token::Placeholder(name) = token {
            if name == "?" {
                *name = format!("${}", position + 1);
            }
            self.given.insert(name.clone(), (value, None));
            self.pending += 1;
        }
    }

    /// Returns the values that the tree needs in order to be planned. Fails if a placeholder was not replaced.
    pub(crate) fn finish(self) -> Result<Values> {
        match self.pending {
            0 => Ok(self.values),
            _ => Err(Error::invalid("a parameter can stand only where an expression can")),
        }
    }

    fn count_replacement(&mut self) {
        self.pending = self.pending.saturating_sub(1);
    }

    /// Writes a list out as an array. `x = ANY (array)` then becomes `x IN (…)`, which an index serves.
    fn expand_list(&mut self, list: &mut Expr) -> Result<()> {
        let value = placeholder(list).and_then(|name| self.given.get(name));
        let Some(items) = value.and_then(|(value, _)| items_of(value)) else { return Ok(()) };
        let item = |position| {
            let item = ScalarValue::try_from_array(&items, position).map_err(from_datafusion)?;
            Ok(self.values.expression(&item))
        };
        let elem = (0..items.len()).map(item).collect::<Result<Vec<Expr>>>()?;
        *list = Expr::Array(Array { elem, named: false });
        self.count_replacement();
        Ok(())
    }
}

impl VisitorMut for Substitution {
    type Break = Error;

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<Error> {
        let returning = match statement {
            Statement::Insert(insert) => &mut insert.returning,
            Statement::Update(update) => &mut update.returning,
            Statement::Delete(delete) => &mut delete.returning,
            _ => return ControlFlow::Continue(()),
        };
        returning.iter_mut().flatten().for_each(name_as_written);
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        select.projection.iter_mut().for_each(name_as_written);
        if let Some(Distinct::On(keys)) = &select.distinct {
            keys.iter().try_for_each(|key| refuse_as_key(key, "DISTINCT ON"))?;
        }
        match &select.group_by {
            GroupByExpr::Expressions(keys, _) => {
                keys.iter().try_for_each(|key| refuse_as_key(key, "GROUP BY"))
            }
            GroupByExpr::All(_) => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_order_by_expr(&mut self, key: &mut OrderByExpr) -> ControlFlow<Error> {
        refuse_as_key(&key.expr, "ORDER BY")
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        match expr {
            Expr::AnyOp { compare_op: BinaryOperator::Eq, right, .. }
            | Expr::AllOp { compare_op: BinaryOperator::NotEq, right, .. } => {
                self.expand_list(right).map_or_else(ControlFlow::Break, ControlFlow::Continue)
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        match expr {
            Expr::Value(ValueWithSpan { value: Value::Placeholder(name), .. }) => {
                if let Some((value, known)) = self.given.get_mut(name) {
                    *expr = known.get_or_insert_with(|| self.values.expression(value)).clone();
                    self.count_replacement();
                }
            }
            // As in `DATE $1`.
            Expr::TypedString(typed) => {
                if let Value::Placeholder(name) = &typed.value.value
                    && let Some((ScalarValue::Utf8(Some(text)), _)) = self.given.get(name)
                {
                    typed.value.value = Value::SingleQuotedString(text.clone());
                    self.count_replacement();
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// Returns the name of the placeholder that `expr` is, if it is one.
pub(crate) fn placeholder(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(ValueWithSpan { value: Value::Placeholder(name), .. }) => Some(name),
        Expr::Nested(inner) => placeholder(inner),
        _ => None,
    }
}

/// Returns the text of `expr`, if it is a string literal that the statement's author wrote, or a concatenation of those.
/// Only such text may be parsed as SQL.
///
/// A parameter's value also becomes a literal, but one without a location in the statement.
pub(crate) fn written_text(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Value(literal) if literal.span != Span::empty() => {
            literal.value.clone().into_string()
        }
        Expr::Nested(inner) => written_text(inner),
        Expr::BinaryOp { left, op: BinaryOperator::StringConcat, right } => {
            Some(written_text(left)? + &written_text(right)?)
        }
        _ => None,
    }
}

fn items_of(list: &ScalarValue) -> Option<ArrayRef> {
    match list {
        _ if list.is_null() => None,
        ScalarValue::List(list) => Some(list.value(0)),
        ScalarValue::LargeList(list) => Some(list.value(0)),
        ScalarValue::FixedSizeList(list) => Some(list.value(0)),
        _ => None,
    }
}

/// Names a column that has a parameter by its SQL. Its default name would contain the value, and so vary between runs.
fn name_as_written(item: &mut SelectItem) {
    let is_parameter = |part: &Expr| match part {
        Expr::Value(value) | Expr::TypedString(TypedString { value, .. }) => {
            matches!(value.value, Value::Placeholder(_))
        }
        _ => false,
    };
    if let SelectItem::UnnamedExpr(expr) = item
        && has_expression(&*expr, is_parameter)
    {
        *item = SelectItem::ExprWithAlias { alias: ident(&expr.to_string()), expr: expr.clone() };
    }
}

/// Refuses a parameter as a whole key, where a number would be taken for a column's position.
fn refuse_as_key(key: &Expr, clause: &str) -> ControlFlow<Error> {
    match placeholder(key) {
        Some(name) => ControlFlow::Break(Error::invalid(format!(
            "the parameter {name} cannot be a key of {clause}: it is a value, and cannot choose a column"
        ))),
        None => ControlFlow::Continue(()),
    }
}
