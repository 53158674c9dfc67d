//! Embeds a query by the function of the column that it searches.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float32Type, Schema};

use super::values::Evaluator;
use crate::conform::convert;
use crate::{Error, Result, Snapshot};

impl Snapshot {
    /// Returns the vector that `column` would have in a row whose input is `text`. The column must be computed from one
    /// text column. So a query is embedded by the same model, and the same version of it, as the rows that it searches.
    pub fn embed(&self, column: &str, text: &str) -> Result<Vec<f32>> {
        let schema = self.manifest().schema();
        let refusal = |why: &str| {
            Error::invalid(format!("column '{column}' cannot be searched by text: {why}"))
        };
        let computed = self.manifest().computed_by_id(schema.field(column)?.0);
        let computed =
            computed.ok_or_else(|| refusal("no function computes it, so give a vector"))?;
        let input = match computed.generator.inputs() {
            [only] => schema.by_id(*only),
            _ => None,
        };
        let text: ArrayRef = Arc::new(StringArray::from(vec![text]));
        let inputs = input.and_then(|input| {
            RecordBatch::try_new(
                Arc::new(Schema::new([input.clone()])),
                vec![convert(&text, input).ok()?],
            )
            .ok()
        });
        let inputs = inputs
            .ok_or_else(|| refusal("it is not computed from one text column, so give a vector"))?;

        let evaluator = Evaluator::new(&self.table.database, schema, computed)?;
        let call = || evaluator.call(&inputs);
        let value = evaluator
            .function()
            .map_or_else(call, |function| function.with_retries(self.table.monitor(), call));
        let value = value.map_err(|error| match error {
            Error::InvalidInput { message } => refusal(&message),
            other => other,
        })?;
        let is_list = value.data_type().is_list() && value.is_valid(0);
        let vector = is_list
            .then(|| cast(&value, &DataType::new_list(DataType::Float32, true)).ok())
            .flatten();
        let vector = vector.and_then(|vector| {
            vector.as_list::<i32>().value(0).as_primitive::<Float32Type>().iter().collect()
        });
        vector.ok_or_else(|| refusal("its function gave no vector for the text"))
    }
}
