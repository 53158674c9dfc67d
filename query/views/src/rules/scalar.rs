//! An expression over the columns of a rule's input.

use std::fmt::{self, Display};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::physical_expr::PhysicalExpr;
use fragmenta::Result;
use fragmenta_provider::from_datafusion;

use crate::delta::{batch_of, cast_strictly};

#[derive(Debug)]
pub(crate) struct Scalar {
    /// The expression, in which the input's column at the position n is called `$n`.
    expr: Expr,
    /// The positions of the columns that the expression reads.
    pub(crate) reads: Vec<usize>,
    /// Those columns.
    schema: SchemaRef,
    pub(crate) field: FieldRef,
    /// `None` if the expression is a plain column.
    physical: Option<Arc<dyn PhysicalExpr>>,
}

impl Scalar {
    /// Compiles `expr`, which reads the input's columns at the positions `reads`. `schema` has those columns.
    pub(crate) fn new(
        expr: Expr,
        reads: Vec<usize>,
        schema: DFSchema,
        session: &SessionState,
    ) -> Result<Self> {
        let (_, field) = expr.to_field(&schema).map_err(from_datafusion)?;
        let physical = expr
            .try_as_col()
            .is_none()
            .then(|| session.create_physical_expr(expr.clone(), &schema));
        let physical = physical.transpose().map_err(from_datafusion)?;
        Ok(Self { expr, reads, schema: schema.inner().clone(), field, physical })
    }

    /// Evaluates the expression on `rows` rows. `column` returns the input's column at a position.
    pub(crate) fn evaluate_with(
        &self,
        column: impl Fn(usize) -> ArrayRef,
        rows: usize,
    ) -> Result<ArrayRef> {
        let Some(physical) = &self.physical else { return Ok(column(self.reads[0])) };
        let batch =
            batch_of(&self.schema, &Vec::from_iter(self.reads.iter().copied().map(column)), rows)?;
        let values = physical.evaluate(&batch).and_then(|values| values.into_array(rows));
        cast_strictly(&values.map_err(from_datafusion)?, self.field.data_type())
    }

    pub(crate) fn evaluate(&self, columns: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        self.evaluate_with(|position| columns[position].clone(), rows)
    }

    /// Like [`evaluate_with`](Self::evaluate_with), for a condition.
    pub(crate) fn test(
        &self,
        column: impl Fn(usize) -> ArrayRef,
        rows: usize,
    ) -> Result<BooleanArray> {
        Ok(cast_strictly(&self.evaluate_with(column, rows)?, &DataType::Boolean)?
            .as_boolean()
            .clone())
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.expr == other.expr
    }
}

impl Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.expr.fmt(f)
    }
}
