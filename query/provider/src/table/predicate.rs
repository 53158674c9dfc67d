//! Translates DataFusion's filters into the engine's predicates.
//!
//! A translation must return exactly what DataFusion would have, including for NULLs. A filter
//! without such a translation becomes a predicate that calls back into DataFusion, and that no
//! index can serve.

use std::sync::Arc;

use datafusion::arrow::array::Array;
use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use fragmenta::{Operand, Predicate, Snapshot, Value};
use fragmenta_semantics::tuple_parts;

use super::Operands;
use crate::formula::Compiled;

/// Whether `filter` is free of volatile functions, subqueries and outer references.
pub fn depends_on_the_row_alone(filter: &Expr) -> bool {
    let reads_other_data = |expr: &Expr| {
        use Expr::*;
        Ok(matches!(
            expr,
            ScalarSubquery(_)
                | InSubquery(_)
                | Exists(_)
                | SetComparison(_)
                | OuterReferenceColumn(..)
        ))
    };
    !filter.is_volatile() && filter.exists(reads_other_data).is_ok_and(|found| !found)
}

pub(super) struct Translator<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) operands: Operands<'a>,
    pub(super) state: &'a dyn Session,
}

impl Translator<'_> {
    pub(super) fn translate(&self, filter: &Expr) -> Result<Predicate> {
        if let Some(flag) = self
            .operands
            .exactly(filter)
            .filter(|flag| self.operands.type_of(flag) == Some(DataType::Boolean))
        {
            return Ok(flag.eq(true));
        }
        match filter {
            Expr::Alias(alias) => self.translate(&alias.expr),
            Expr::Not(inner) => Ok(!self.translate(inner)?),
            Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => {
                let parts = operands(filter, *op)
                    .into_iter()
                    .map(|part| self.translate(part))
                    .collect::<Result<Vec<Predicate>>>()?;
                Ok(if *op == Operator::And { Predicate::all(parts) } else { Predicate::any(parts) })
            }
            _ => match self.test(filter) {
                Some(test) => Ok(test),
                None => {
                    let compiled =
                        Compiled::new(filter, self.snapshot.schema_with_hidden(), self.state)?;
                    let call = Predicate::call(Arc::new(compiled));
                    let Some(parts) = tuple_parts(filter) else { return Ok(call) };
                    let lists = parts.filter_map(|(part, constants)| self.is_in(part, constants));
                    Ok(Predicate::all(lists.chain([call])))
                }
            },
        }
    }

    /// Translates `filter` if it is a test of a single operand.
    fn test(&self, filter: &Expr) -> Option<Predicate> {
        let is = |expr: &Expr, value: bool| {
            self.operands
                .compared(expr, &[])
                .map(|column| column.clone().eq(value).and(column.is_not_null()))
        };
        Some(match filter {
            Expr::IsNull(inner) => self.operands.compared(inner, &[])?.is_null(),
            Expr::IsNotNull(inner) => self.operands.compared(inner, &[])?.is_not_null(),
            Expr::IsTrue(inner) => is(inner, true)?,
            Expr::IsFalse(inner) => is(inner, false)?,
            Expr::IsNotTrue(inner) => !is(inner, true)?,
            Expr::IsNotFalse(inner) => !is(inner, false)?,
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let compared = self
                    .compare(left, *op, right)
                    .or_else(|| self.compare(right, op.swap()?, left));
                compared.or_else(|| self.matches(left, *op, right))?
            }
            Expr::Between(range) => {
                let (low, high) = (
                    self.compare(&range.expr, Operator::GtEq, &range.low)?,
                    self.compare(&range.expr, Operator::LtEq, &range.high)?,
                );
                negated_if(range.negated, low.and(high))
            }
            Expr::InList(list) => {
                let scalars = list
                    .list
                    .iter()
                    .map(Expr::as_literal)
                    .collect::<Option<Vec<&ScalarValue>>>()?;
                negated_if(list.negated, self.is_among(&list.expr, &scalars)?)
            }
            Expr::Like(like) => self.like(like)?,
            Expr::ScalarFunction(call) => self.function(call)?,
            _ => return None,
        })
    }

    fn is_among(&self, subject: &Expr, scalars: &[&ScalarValue]) -> Option<Predicate> {
        let operand = self.operands.compared(subject, scalars)?;
        Some(
            operand
                .is_in(scalars.iter().map(|scalar| value(scalar)).collect::<Option<Vec<Value>>>()?),
        )
    }

    fn is_in(&self, subject: &Expr, constants: &dyn Array) -> Option<Predicate> {
        let scalars =
            (0..constants.len()).map(|row| ScalarValue::try_from_array(constants, row).ok());
        self.is_among(subject, &Vec::from_iter(&scalars.collect::<Option<Vec<ScalarValue>>>()?))
    }

    fn compare(&self, subject: &Expr, op: Operator, literal: &Expr) -> Option<Predicate> {
        let scalar = literal.as_literal()?;
        let (column, value) = (self.operands.compared(subject, &[scalar])?, value(scalar)?);
        let is_same = |column: Operand, value: Value| {
            if scalar.is_null() {
                column.is_null()
            } else {
                column.clone().eq(value).and(column.is_not_null())
            }
        };
        Some(match op {
            Operator::Eq => column.eq(value),
            Operator::NotEq => column.ne(value),
            Operator::Lt => column.lt(value),
            Operator::LtEq => column.le(value),
            Operator::Gt => column.gt(value),
            Operator::GtEq => column.ge(value),
            Operator::IsNotDistinctFrom => is_same(column, value),
            Operator::IsDistinctFrom => !is_same(column, value),
            _ => return None,
        })
    }
}

/// Returns the operands of a chain of `operator`. Uses a loop, because a long chain could overflow
/// the stack.
fn operands(chain: &Expr, operator: Operator) -> Vec<&Expr> {
    let (mut pending, mut operands) = (vec![chain], Vec::new());
    while let Some(expr) = pending.pop() {
        match expr {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if *op == operator => {
                pending.extend([right.as_ref(), left.as_ref()])
            }
            other => operands.push(other),
        }
    }
    operands
}

fn value(scalar: &ScalarValue) -> Option<Value> {
    Value::at(&scalar.to_array().ok().filter(|array| !array.data_type().is_nested())?, 0)
}

pub(super) fn negated_if(is_negated: bool, predicate: Predicate) -> Predicate {
    if is_negated { !predicate } else { predicate }
}
