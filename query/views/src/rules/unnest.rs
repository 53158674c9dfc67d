//! The change rule for `unnest`: each item gets the weight of its row.

use std::fmt::{self, Display};
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, Int64Array};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Int64Type, Schema, SchemaRef};
use datafusion::common::UnnestOptions;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::unnest::{ListUnnest, UnnestExec};
use fragmenta::Result;
use fragmenta_provider::from_datafusion;
use futures::executor::block_on_stream;

use super::list;
use crate::delta::{Delta, Sink, batch_of};
use crate::execute::SESSION;

#[derive(Debug, PartialEq)]
pub(crate) struct Unnest {
    /// The input's and the output's columns, each followed by a column of weights.
    input: SchemaRef,
    output: SchemaRef,
    lists: Vec<ListUnnest>,
    structs: Vec<usize>,
    options: UnnestOptions,
}

impl Unnest {
    pub(crate) fn new(
        plan: &logical_expr::Unnest,
        input: &[FieldRef],
        output: &[FieldRef],
    ) -> Self {
        let with_weights = |fields: &[FieldRef]| {
            let weights = Arc::new(Field::new("$weight", DataType::Int64, true));
            Arc::new(Schema::new([fields, &[weights]].concat()))
        };
        let lists = plan.list_type_columns.iter();
        Self {
            input: with_weights(input),
            output: with_weights(output),
            lists: lists
                .map(|(position, list)| ListUnnest {
                    index_in_input_schema: *position,
                    depth: list.depth,
                })
                .collect(),
            structs: plan.struct_type_columns.clone(),
            options: plan.options.clone(),
        }
    }

    pub(super) fn apply(
        &self,
        Delta { mut columns, weights }: Delta,
        emit: Sink<'_>,
    ) -> Result<()> {
        let rows = weights.len();
        columns.push(Arc::new(Int64Array::from(weights)));
        let batch = batch_of(&self.input, &columns, rows)?;
        let start = || {
            let input = MemorySourceConfig::try_new_exec(&[vec![batch]], self.input.clone(), None)?;
            UnnestExec::new(
                input,
                self.lists.clone(),
                self.structs.clone(),
                self.output.clone(),
                self.options.clone(),
            )?
            .execute(0, SESSION.task_ctx())
        };
        block_on_stream(start().map_err(from_datafusion)?).try_for_each(|items| {
            let mut items = items.map_err(from_datafusion)?;
            let weights = items
                .remove_column(items.num_columns() - 1)
                .as_primitive::<Int64Type>()
                .values()
                .to_vec();
            emit(Delta { columns: items.columns().to_vec(), weights })
        })
    }
}

impl Display for Unnest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lists = self
            .lists
            .iter()
            .map(|list| format!("${} to depth {}", list.index_in_input_schema, list.depth));
        write!(
            f,
            "Unnest({})",
            list(lists.chain(self.structs.iter().map(|position| format!("${position}"))))
        )
    }
}
