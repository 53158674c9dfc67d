//! Aggregates of floats over a sliding window frame.
//!
//! DataFusion subtracts each value that leaves the frame. That is wrong for floats: an infinity or
//! a NaN cannot be subtracted, and a large value destroys the digits of the small ones. This module
//! never subtracts. It keeps the frame as a queue made of two stacks, and the stack of older rows
//! holds the aggregate's state for each of its suffixes.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, ExprSchemable, Signature,
    WindowFunctionDefinition,
};
use datafusion::physical_expr::PhysicalExpr;

/// The aggregates that never subtract a float, and so need no correction.
const EXACT: [&str; 6] = ["min", "max", "count", "array_agg", "median", "percentile_cont"];

pub(super) fn correct(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    if let Expr::WindowFunction(window) = &mut expr
        && let WindowFunctionDefinition::AggregateUDF(aggregate) = &mut window.fun
        && !window.params.window_frame.start_bound.is_unbounded()
        && !window.params.distinct
        && !EXACT.contains(&aggregate.name())
        && aggregate.inner().downcast_ref::<Sliding>().is_none()
        && let Some(first) = window.params.args.first()
        && first.get_type(schema)?.is_floating()
    {
        *aggregate = Arc::new(AggregateUDF::from(Sliding(aggregate.clone())));
    }
    Ok(expr)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sliding(Arc<AggregateUDF>);

impl AggregateUDFImpl for Sliding {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn return_field(&self, arguments: &[FieldRef]) -> Result<FieldRef> {
        self.0.return_field(arguments)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.0.state_fields(call)
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let factory = Factory {
            aggregate: self.0.clone(),
            result: call.return_field.clone(),
            schema: call.schema.clone(),
            arguments: call.exprs.to_vec(),
            fields: call.expr_fields.to_vec(),
        };
        Ok(Box::new(Frame {
            newer_total: factory.empty()?,
            factory,
            older: Vec::new(),
            newer: Vec::new(),
        }))
    }
}

/// Creates empty accumulators for the wrapped aggregate.
#[derive(Debug)]
struct Factory {
    aggregate: Arc<AggregateUDF>,
    result: FieldRef,
    schema: Schema,
    arguments: Vec<Arc<dyn PhysicalExpr>>,
    fields: Vec<FieldRef>,
}

impl Factory {
    fn empty(&self) -> Result<Box<dyn Accumulator>> {
        self.aggregate.accumulator(AccumulatorArgs {
            return_field: self.result.clone(),
            schema: &self.schema,
            ignore_nulls: false,
            order_bys: &[],
            is_reversed: false,
            name: self.aggregate.name(),
            is_distinct: false,
            exprs: &self.arguments,
            expr_fields: &self.fields,
        })
    }
}

#[derive(Debug)]
struct Frame {
    factory: Factory,
    /// For each older row, the aggregate state of that row and all later rows in this stack. The
    /// oldest row is last.
    older: Vec<Vec<ScalarValue>>,
    /// The batches added since `older` was last filled. `newer_total` is their aggregate.
    newer: Vec<Vec<ArrayRef>>,
    newer_total: Box<dyn Accumulator>,
}

impl Frame {
    fn move_newer_to_older(&mut self) -> Result<()> {
        let mut suffix = self.factory.empty()?;
        for batch in self.newer.drain(..).rev() {
            for row in (0..batch[0].len()).rev() {
                suffix.update_batch(
                    &batch.iter().map(|values| values.slice(row, 1)).collect::<Vec<ArrayRef>>(),
                )?;
                self.older.push(suffix.state()?);
            }
        }
        self.newer_total = self.factory.empty()?;
        Ok(())
    }

    fn total(&mut self) -> Result<Box<dyn Accumulator>> {
        let mut total = self.factory.empty()?;
        for state in self.older.last().into_iter().chain([&self.newer_total.state()?]) {
            total.merge_batch(
                &state.iter().map(ScalarValue::to_array).collect::<Result<Vec<ArrayRef>>>()?,
            )?;
        }
        Ok(total)
    }
}

impl Accumulator for Frame {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.newer.push(values.to_vec());
        self.newer_total.update_batch(values)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in 0..values[0].len() {
            if self.older.is_empty() {
                self.move_newer_to_older()?;
            }
            self.older.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.total()?.evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.total()?.state()
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        datafusion::common::internal_err!("the frame of a window is never merged")
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.older.len() * self.older.last().map_or(0, ScalarValue::size_of_vec)
    }
}
