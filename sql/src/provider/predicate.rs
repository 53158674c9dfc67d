//! From DataFusion's filters to the engine's predicates.
//!
//! A translation must mean exactly what DataFusion would have computed, NULLs included. What is not
//! known to, becomes a call back into DataFusion, which no index is searched for.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, Like, Operator, TryCast};
use datafusion::physical_expr::PhysicalExpr;
use fragmenta::{Column, Expression, Predicate, Value, col};

pub(super) fn depends_on_the_row_alone(filter: &Expr) -> bool {
    let reaches_out = |expr: &Expr| {
        use Expr::*;
        Ok(matches!(
            expr,
            ScalarSubquery(_)
                | InSubquery(_)
                | Exists(_)
                | SetComparison(_)
                | OuterReferenceColumn(..)
                | Placeholder(_)
        ))
    };
    !filter.is_volatile() && filter.exists(reaches_out).is_ok_and(|found| !found)
}

pub(super) struct Translator<'a> {
    pub(super) schema: &'a Schema,
    pub(super) state: &'a dyn Session,
}

impl Translator<'_> {
    pub(super) fn translate(&self, filter: &Expr) -> Result<Predicate> {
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
            _ => self.test(filter).map_or_else(|| self.call(filter), Ok),
        }
    }

    /// `filter` as a test of one column.
    fn test(&self, filter: &Expr) -> Option<Predicate> {
        let negated_if =
            |negated: bool, predicate: Predicate| if negated { !predicate } else { predicate };
        let is = |expr: &Expr, value: bool| {
            self.column(expr, &[]).map(|column| column.clone().eq(value).and(column.is_not_null()))
        };
        Some(match filter {
            Expr::Column(_) => self.column(filter, &[])?.eq(true),
            Expr::IsNull(inner) => self.column(inner, &[])?.is_null(),
            Expr::IsNotNull(inner) => self.column(inner, &[])?.is_not_null(),
            Expr::IsTrue(inner) => is(inner, true)?,
            Expr::IsFalse(inner) => is(inner, false)?,
            Expr::IsNotTrue(inner) => !is(inner, true)?,
            Expr::IsNotFalse(inner) => !is(inner, false)?,
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                self.compare(left, *op, right).or_else(|| self.compare(right, op.swap()?, left))?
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
                let values =
                    scalars.iter().map(|scalar| value(scalar)).collect::<Option<Vec<Value>>>()?;
                negated_if(list.negated, self.column(&list.expr, &scalars)?.is_in(values))
            }
            Expr::Like(
                like @ Like { case_insensitive: false, escape_char: None | Some('\\'), .. },
            ) => {
                let prefix = prefix_of(like.pattern.as_literal()?.try_as_str()??)?;
                negated_if(like.negated, self.column(&like.expr, &[])?.starts_with(prefix))
            }
            _ => return None,
        })
    }

    fn compare(&self, subject: &Expr, op: Operator, literal: &Expr) -> Option<Predicate> {
        let scalar = literal.as_literal()?;
        let (column, value) = (self.column(subject, &[scalar])?, value(scalar)?);
        let is_same = |column: Column, value: Value| {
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

    /// The column that `expr` is, under any cast that cannot change how it compares with `against`.
    fn column(&self, expr: &Expr, against: &[&ScalarValue]) -> Option<Column> {
        let (inner, to) = match expr {
            Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
                (expr.as_ref(), Some(field.data_type()))
            }
            other => (other, None),
        };
        let name = &inner.try_as_col()?.name;
        let from = self.schema.field_with_name(name).ok()?.data_type();
        to.is_none_or(|to| keeps_values(from, to, against)).then(|| col(name))
    }

    fn call(&self, filter: &Expr) -> Result<Predicate> {
        let names: BTreeSet<String> =
            filter.column_refs().into_iter().map(|column| column.name.clone()).collect();
        let positions = names
            .iter()
            .map(|name| self.schema.index_of(name))
            .collect::<Result<Vec<usize>, _>>()?;
        let physical = self.state.create_physical_expr(
            filter.clone(),
            &DFSchema::try_from(self.schema.project(&positions)?)?,
        )?;
        Ok(Predicate::call(Arc::new(Call {
            text: filter.human_display().to_string(),
            columns: names.into_iter().collect(),
            physical,
        })))
    }
}

/// The operands of a chain of one operator, found without recursion, since a chain may be long.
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

/// What a `LIKE` pattern of the form `prefix%` asks a string to start with.
fn prefix_of(pattern: &str) -> Option<String> {
    let (mut prefix, mut rest) = (String::new(), pattern.chars());
    loop {
        match rest.next()? {
            '%' => return rest.all(|more| more == '%').then_some(prefix),
            '_' => return None,
            '\\' => prefix.push(rest.next().filter(|escaped| matches!(escaped, '%' | '_' | '\\'))?),
            plain => prefix.push(plain),
        }
    }
}

/// The digits that a type has before and after the point, if it is an exact number.
fn digits(data_type: &DataType) -> Option<(i32, i32)> {
    use DataType::*;
    match data_type {
        Decimal32(all, after)
        | Decimal64(all, after)
        | Decimal128(all, after)
        | Decimal256(all, after) => Some((i32::from(*all) - i32::from(*after), i32::from(*after))),
        Int8 | UInt8 => Some((3, 0)),
        Int16 | UInt16 => Some((5, 0)),
        Int32 | UInt32 => Some((10, 0)),
        Int64 => Some((19, 0)),
        UInt64 => Some((20, 0)),
        _ => None,
    }
}

fn keeps_values(from: &DataType, to: &DataType, against: &[&ScalarValue]) -> bool {
    use DataType::*;
    let is_wider = from.primitive_width() < to.primitive_width();
    // Below 2^53 a float holds every integer, and rounding larger ones cannot carry them past it.
    let is_small = |scalar: &&ScalarValue| matches!(scalar, ScalarValue::Float64(float) if float.is_none_or(|float| float.abs() < 2f64.powi(53)));
    match (from, to) {
        _ if from == to => true,
        (Dictionary(_, from), _) => keeps_values(from, to, against),
        (_, Dictionary(_, to)) => keeps_values(from, to, against),
        (
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_),
            Binary | LargeBinary | BinaryView,
        )
        | (Date32, Date64 | Timestamp(_, None)) => true,
        (Timestamp(coarse, zone), Timestamp(fine, other)) => {
            coarse <= fine && zone.is_some() == other.is_some()
        }
        (_, Float64) if from.is_integer() => against.iter().all(is_small),
        _ if to.is_string() => from.is_string(),
        _ if to.is_floating() => from.is_floating() && is_wider,
        _ if to.is_integer() => {
            from.is_integer() && is_wider && (to.is_signed_integer() || from.is_unsigned_integer())
        }
        _ => {
            digits(from).zip(digits(to)).is_some_and(|(from, to)| from.0 <= to.0 && from.1 <= to.1)
        }
    }
}

/// A filter that DataFusion evaluates.
#[derive(Debug)]
struct Call {
    text: String,
    columns: Vec<String>,
    physical: Arc<dyn PhysicalExpr>,
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Expression for Call {
    fn columns(&self) -> Vec<String> {
        self.columns.clone()
    }

    fn evaluate(
        &self,
        input: &RecordBatch,
    ) -> Result<ArrayRef, Box<dyn std::error::Error + Send + Sync>> {
        let values =
            self.physical.evaluate(input).and_then(|values| values.into_array(input.num_rows()));
        Ok(values.map_err(crate::bridge::from_datafusion)?)
    }
}
