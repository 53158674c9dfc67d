//! Runs a lateral search. The vectors of each batch are searched for together.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt64Array,
};
use datafusion::arrow::compute::{cast, take_arrays};
use datafusion::arrow::datatypes::{DataType, Float32Type, Int64Type, SchemaRef};
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use fragmenta::Error;
use futures::{StreamExt, TryStreamExt, stream};

use super::{SearchProvider, Source};
use crate::bridge::blocking;
use crate::errors::{from_datafusion, to_datafusion};

#[derive(Clone, Debug)]
pub(crate) struct LateralSearchExec {
    input: Arc<dyn ExecutionPlan>,
    vector: Arc<dyn PhysicalExpr>,
    pub(super) search: SearchProvider,
    /// Whether a row without hits is kept, with NULLs.
    is_outer: bool,
    properties: Arc<PlanProperties>,
}

impl LateralSearchExec {
    pub(crate) fn new(
        input: Arc<dyn ExecutionPlan>,
        vector: Arc<dyn PhysicalExpr>,
        search: SearchProvider,
        is_outer: bool,
        schema: SchemaRef,
    ) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            input.pipeline_behavior(),
            input.boundedness(),
        );
        Self { input, vector, search, is_outer, properties: Arc::new(properties) }
    }

    /// Returns `rows` joined with their hits. It blocks.
    fn join(&self, rows: &RecordBatch) -> fragmenta::Result<RecordBatch> {
        let values =
            self.vector.evaluate(rows).and_then(|values| values.into_array(rows.num_rows()));
        let vectors = vectors_of(&values.map_err(from_datafusion)?)?;
        let has_vector = Vec::from_iter(vectors.iter().map(Option::is_some));
        let hits = self.search.hits_for(vectors.into_iter().flatten().collect())?;
        let mut queries =
            hits.column(0).as_primitive::<Int64Type>().values().iter().zip(0..).peekable();

        let (mut left, mut right) = (Vec::new(), Vec::new());
        let mut asked = 0;
        for (row, has_vector) in (0..).zip(has_vector) {
            asked += i64::from(has_vector);
            while let Some((_, hit)) = queries.next_if(|(query, _)| **query < asked) {
                left.push(row);
                right.push(Some(hit));
            }
            if self.is_outer && left.last() != Some(&row) {
                left.push(row);
                right.push(None);
            }
        }
        let options = RecordBatchOptions::new().with_row_count(Some(left.len()));
        let mut columns = take_arrays(rows.columns(), &UInt64Array::from(left), None)?;
        columns.extend(take_arrays(&hits.columns()[1..], &UInt64Array::from(right), None)?);
        Ok(RecordBatch::try_new_with_options(self.schema(), columns, &options)?)
    }
}

/// Returns each row's vector, or `None` if its list is NULL or empty, or has a NULL.
pub(super) fn vectors_of(values: &ArrayRef) -> fragmenta::Result<Vec<Option<Vec<f32>>>> {
    let given = values.data_type();
    let lists = cast(values, &DataType::new_list(DataType::Float32, true)).ok();
    let lists = lists.filter(|_| given.is_nested() || given.is_null()).ok_or_else(|| {
        Error::invalid(format!(
            "'vector' of vector_search must be an array of numbers, not {given}"
        ))
    })?;
    let vector = |list: Option<ArrayRef>| {
        let list = list.filter(|list| !list.is_empty() && list.null_count() == 0)?;
        Some(list.as_primitive::<Float32Type>().values().to_vec())
    };
    Ok(lists.as_list::<i32>().iter().map(vector).collect())
}

impl DisplayAs for LateralSearchExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plan = self.search.explain().unwrap_or_else(|error| error.to_string());
        write!(f, "{}: vector={}, {plan}", self.name(), self.vector)
    }
}

impl ExecutionPlan for LateralSearchExec {
    fn name(&self) -> &str {
        "FragmentaLateralSearch"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    /// The engine spreads each batch over its own threads.
    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        visit(&self.vector)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (vector, search) = (self.vector.clone(), self.search.clone());
        Ok(Arc::new(Self::new(children.remove(0), vector, search, self.is_outer, self.schema())))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let step = context.session_config().batch_size().div_ceil(self.search.count.max(1));
        let slices = move |rows: RecordBatch| {
            let starts = (0..rows.num_rows()).step_by(step);
            stream::iter(
                starts.map(move |start| rows.slice(start, step.min(rows.num_rows() - start))),
            )
            .map(Ok)
        };
        let node = Arc::new(self.clone());
        let join = move |rows: RecordBatch| {
            let node = node.clone();
            async move { blocking(move || node.join(&rows)).await.map_err(to_datafusion) }
        };
        let joined =
            self.input.execute(partition, context)?.map_ok(slices).try_flatten().and_then(join);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), joined)))
    }
}
