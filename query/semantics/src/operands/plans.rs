//! Unifies operands that come from different plans: the keys of a join, the columns of a union, and
//! a value that is compared with a subquery.

use std::sync::Arc;

use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection, Subquery, Union};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;

use super::{Operand, Purpose, unify};
use crate::zone::Zone;

/// A plan's output columns, as expressions that can be rewritten.
struct Outputs {
    plan: Arc<LogicalPlan>,
    input: Arc<LogicalPlan>,
    original: Vec<Expr>,
    exprs: Vec<Expr>,
}

impl Outputs {
    /// Uses the expressions of a projection directly, so that literals can be recognized.
    fn of(plan: &Arc<LogicalPlan>) -> Self {
        let (input, exprs): (_, Vec<Expr>) = match &**plan {
            LogicalPlan::Projection(projection) => {
                (&projection.input, projection.expr.iter().cloned().map(Expr::unalias).collect())
            }
            other => (plan, other.schema().columns().into_iter().map(Expr::Column).collect()),
        };
        Self { plan: plan.clone(), input: input.clone(), original: exprs.clone(), exprs }
    }

    fn operand(&mut self, position: usize) -> Result<Operand<'_>> {
        operand(&mut self.exprs[position], self.input.schema())
    }

    fn into_plan(self) -> Result<Arc<LogicalPlan>> {
        if self.exprs == self.original {
            return Ok(self.plan);
        }
        let named = |(expr, Column { relation, name, .. }): (Expr, Column)| {
            expr.alias_qualified(relation, name)
        };
        let exprs = self.exprs.into_iter().zip(self.plan.schema().columns()).map(named).collect();
        Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(exprs, self.input)?)))
    }
}

fn operand<'a>(expr: &'a mut Expr, schema: &DFSchema) -> Result<Operand<'a>> {
    Ok(Operand { field: expr.to_field(schema)?.1, expr })
}

pub(crate) fn unify_plan(node: LogicalPlan, zone: &Zone) -> Result<LogicalPlan> {
    match node {
        LogicalPlan::Join(mut join) => {
            for (left, right) in &mut join.on {
                unify(
                    &mut [operand(left, join.left.schema())?, operand(right, join.right.schema())?],
                    Purpose::Compare,
                    zone,
                )?;
            }
            Ok(LogicalPlan::Join(join))
        }
        LogicalPlan::Union(Union { inputs, schema }) => {
            let mut branches: Vec<Outputs> = inputs.iter().map(Outputs::of).collect();
            for position in 0..schema.fields().len() {
                let operands = branches.iter_mut().map(|branch| branch.operand(position));
                unify(&mut operands.collect::<Result<Vec<Operand<'_>>>>()?, Purpose::Choose, zone)?;
            }
            let inputs = branches.into_iter().map(Outputs::into_plan).collect::<Result<_>>()?;
            // The nodes above need the union's final types.
            TypeCoercionRewriter::coerce_union(Union { inputs, schema })
        }
        other => Ok(other),
    }
}

/// Unifies `value` with the subquery's column in `IN`, `ANY` or `ALL`. If `value` is a tuple,
/// unifies each element with the corresponding column.
pub(super) fn unify_with_subquery(
    value: &mut Expr,
    schema: &DFSchema,
    subquery: &mut Subquery,
    zone: &Zone,
) -> Result<()> {
    let mut outputs = Outputs::of(&subquery.subquery);
    let values = match value {
        Expr::ScalarFunction(tuple) if outputs.exprs.len() > 1 && tuple.name() == "struct" => {
            &mut tuple.args[..]
        }
        one => std::slice::from_mut(one),
    };
    if values.len() == outputs.exprs.len() {
        for (position, value) in values.iter_mut().enumerate() {
            unify(
                &mut [operand(value, schema)?, outputs.operand(position)?],
                Purpose::Compare,
                zone,
            )?;
        }
    }
    subquery.subquery = outputs.into_plan()?;
    Ok(())
}
