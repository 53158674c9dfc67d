//! Converts the operands of a comparison, or the branches of a conditional, to a common type that
//! changes no value.
//!
//! This step runs before DataFusion's type coercion, and converts only the operands for which
//! DataFusion would choose a wrong type.

mod numbers;
mod plans;
mod ticks;
mod times;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator};
use datafusion::sql::sqlparser::ast::BinaryOperator;

pub(crate) use self::plans::unify_plan;
pub(crate) use self::ticks::{count_nanoseconds, nanoseconds};
use crate::conditionals::DeepCase;
use crate::convert::{Conversion, Mode, UUID};
use crate::logical_time;
use crate::numbers::literals;
use crate::zone::Zone;

/// Why operands need a common type.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// The operands are compared, so any type that preserves their order will do.
    Compare,
    /// Any of the operands may become the result, as in `COALESCE`.
    Choose,
}

/// An expression with its type.
struct Operand<'a> {
    expr: &'a mut Expr,
    field: FieldRef,
}

impl<'a> Operand<'a> {
    /// Returns `None` if the type of an expression cannot be found. DataFusion reports that error
    /// later.
    fn all(exprs: impl IntoIterator<Item = &'a mut Expr>, schema: &DFSchema) -> Option<Vec<Self>> {
        exprs
            .into_iter()
            .map(|expr| Some(Self { field: expr.to_field(schema).ok()?.1, expr }))
            .collect()
    }

    fn data_type(&self) -> &DataType {
        match self.field.data_type() {
            DataType::Dictionary(_, plain) => plain,
            plain => plain,
        }
    }

    /// Replaces the expression with the result of `change`, whose type is `data_type`.
    fn map(
        &mut self,
        data_type: DataType,
        change: impl FnOnce(Expr) -> Result<Expr>,
    ) -> Result<()> {
        *self.expr = change(std::mem::take(self.expr))?;
        self.field = self.field.as_ref().clone().with_data_type(data_type).into();
        Ok(())
    }

    fn convert(&mut self, target: DataType, mode: Mode, zone: &Zone) -> Result<()> {
        if *self.data_type() == target {
            return Ok(());
        }
        self.map(target.clone(), |expr| Conversion::new(target, mode, zone).of(expr))
    }
}

fn unify(operands: &mut [Operand<'_>], purpose: Purpose, zone: &Zone) -> Result<()> {
    convert_texts_to_uuids(operands)?;
    let mut nested =
        operands.iter().map(Operand::data_type).filter(|data_type| data_type.is_nested());
    if let Some(first) = nested.next()
        && let Some(other) = nested.find(|other| !have_the_same_fields(first, other))
    {
        return plan_err!(
            "{first} and {other} have different fields; cast one to the other's type"
        );
    }
    numbers::unify(operands, purpose)?;
    times::unify(operands, purpose, zone)
}

/// If any operand is a UUID, converts the text operands to UUIDs.
fn convert_texts_to_uuids(operands: &mut [Operand<'_>]) -> Result<()> {
    if operands.iter().all(|operand| *operand.data_type() != UUID) {
        return Ok(());
    }
    let mut texts = operands.iter_mut().filter(|operand| operand.data_type().is_string());
    texts.try_for_each(|text| text.convert(UUID, Mode::Cast, &Zone::utc()))
}

/// Returns whether two types have the same struct fields at every level. DataFusion pairs struct
/// fields by position but casts them by name, which would drop the fields whose names differ.
fn have_the_same_fields(one: &DataType, other: &DataType) -> bool {
    use DataType::*;
    match (one, other) {
        (Struct(one), Struct(other)) => {
            one.len() == other.len()
                && one.iter().all(|field| {
                    other.find(field.name()).is_some_and(|(_, counterpart)| {
                        have_the_same_fields(field.data_type(), counterpart.data_type())
                    })
                })
        }
        (
            List(one) | LargeList(one) | FixedSizeList(one, _),
            List(other) | LargeList(other) | FixedSizeList(other, _),
        ) => have_the_same_fields(one.data_type(), other.data_type()),
        _ => true,
    }
}

fn is_comparison(operator: Operator) -> bool {
    use Operator::*;
    matches!(operator, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}

/// Unifies the direct operands of `expr`. Does not descend into them.
pub(crate) fn unify_expression(expr: &mut Expr, schema: &DFSchema, zone: &Zone) -> Result<()> {
    let unify_all = |mut exprs: Vec<&mut Expr>, purpose: Purpose| {
        if purpose == Purpose::Compare {
            logical_time::compare_with_numbers(&mut exprs, schema);
        }
        Operand::all(exprs, schema)
            .map_or(Ok(()), |mut operands| unify(&mut operands, purpose, zone))
    };
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(*op) => {
            unify_all(vec![left, right], Purpose::Compare)
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Plus | Operator::Minus, right }) => {
            Operand::all([&mut **left, &mut **right], schema)
                .map_or(Ok(()), |mut operands| times::prepare_arithmetic(&mut operands, zone))
        }
        Expr::InList(list) => unify_all(
            std::iter::once(&mut *list.expr).chain(&mut list.list).collect(),
            Purpose::Compare,
        ),
        Expr::Between(range) => {
            unify_all(vec![&mut range.expr, &mut range.low, &mut range.high], Purpose::Compare)
        }
        Expr::Case(case) => {
            let (tests, results): (Vec<&mut Expr>, Vec<&mut Expr>) = case
                .when_then_expr
                .iter_mut()
                .map(|(test, result)| (&mut **test, &mut **result))
                .unzip();
            if let Some(subject) = &mut case.expr {
                unify_all(
                    std::iter::once(&mut **subject).chain(tests).collect(),
                    Purpose::Compare,
                )?;
            }
            unify_all(
                results.into_iter().chain(case.else_expr.as_deref_mut()).collect(),
                Purpose::Choose,
            )
        }
        // The default of `lag` and `lead` takes the type of the first argument. DataFusion would
        // truncate a fraction, so round it here.
        Expr::WindowFunction(window) if matches!(window.fun.name(), "lag" | "lead") => {
            if let [value, _, default @ Expr::Literal(..)] = &mut window.params.args[..]
                && let Ok((_, field)) = value.to_field(schema)
                && !field.data_type().is_null()
            {
                *default =
                    Conversion::to_field(field, Mode::Assign, zone).of(std::mem::take(default))?;
            }
            Ok(())
        }
        Expr::InSubquery(test) => {
            plans::unify_with_subquery(&mut test.expr, schema, &mut test.subquery, zone)
        }
        Expr::SetComparison(test) => {
            plans::unify_with_subquery(&mut test.expr, schema, &mut test.subquery, zone)
        }
        Expr::ScalarFunction(call) => match call.func.name() {
            "coalesce" | "nvl" | "greatest" | "least" | "make_array" => {
                unify_all(call.args.iter_mut().collect(), Purpose::Choose)
            }
            "nvl2" | DeepCase::NAME => {
                unify_all(call.args.iter_mut().skip(1).collect(), Purpose::Choose)
            }
            "nullif" => {
                Operand::all(&mut call.args, schema).map_or(Ok(()), |mut operands| {
                    numbers::unify(&mut operands, Purpose::Compare)
                })?;
                unify_all(call.args.iter_mut().collect(), Purpose::Choose)
            }
            _ => {
                numbers::adapt_to_list(call, schema);
                times::prepare_call(call, schema, zone)
            }
        },
        _ => Ok(()),
    }
}

/// Adjusts the operands of binary operators during SQL planning. The analyzer would be too late for
/// these, because the planner already derives the operator's type and validity from its operands.
#[derive(Debug)]
pub(crate) struct PlanOperands;

impl ExprPlanner for PlanOperands {
    fn plan_binary_op(
        &self,
        mut expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::*;
        let RawBinaryExpr { op, left, right } = &mut expr;
        let is_arithmetic = matches!(op, Plus | Minus | Multiply | Divide | Modulo);
        if (is_arithmetic
            || matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship | StringConcat))
            && let Some(mut operands) = Operand::all([left, right], schema)
        {
            if is_arithmetic {
                // Put the literal to adapt first. If both are literals, a double adapts to a long
                // decimal.
                let is_double = |operand: &Operand<'_>| operand.data_type().is_floating();
                if !literals::is_literal(operands[0].expr)
                    || (literals::is_literal(operands[1].expr) && !is_double(&operands[0]))
                {
                    operands.swap(0, 1);
                }
                let other_type = operands[1].data_type().clone();
                literals::adapt(operands[0].expr, &other_type);
                times::plan_arithmetic(&mut operands)?;
            } else if *op != StringConcat {
                convert_texts_to_uuids(&mut operands)?;
            } else if operands.iter().any(|operand| operand.data_type().is_string()) {
                let mut uuids = operands.iter_mut().filter(|operand| *operand.data_type() == UUID);
                uuids
                    .try_for_each(|uuid| uuid.convert(DataType::Utf8, Mode::Cast, &Zone::utc()))?;
            }
        }
        Ok(PlannerResult::Original(expr))
    }
}
