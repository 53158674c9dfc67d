//! An input of a maintained query whose rows can be looked up in an arrangement.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, TableType};
use datafusion::physical_plan::ExecutionPlan;
use fragmenta_provider::nullable;

use super::keys::Keys;

/// A table whose rows are held in key order.
pub(crate) trait KeyedTable: TableProvider {
    /// Returns the columns of `schema` in the rows with `keys`, or `None` if its order does not serve those keys.
    fn find(
        &self,
        keys: &Keys,
        schema: &SchemaRef,
        state: &SessionState,
    ) -> fragmenta::Result<Option<Vec<RecordBatch>>>;
}

/// A table or a view that a maintained query was given arrangements of. Its change comes from its plan, and its
/// rows from those, if they can be had.
#[derive(Clone, Debug)]
pub(crate) struct Reused {
    plan: Arc<LogicalPlan>,
    arranged: Option<Arc<dyn KeyedTable>>,
}

impl Reused {
    pub(crate) fn new(plan: LogicalPlan, arranged: Option<Arc<dyn KeyedTable>>) -> Self {
        Self { plan: Arc::new(plan), arranged }
    }

    pub(crate) fn plan(&self, projection: Option<&[usize]>) -> Result<LogicalPlan> {
        let Some(projection) = projection else { return Ok(LogicalPlan::clone(&self.plan)) };
        let columns = projection
            .iter()
            .map(|at| Expr::Column(self.plan.schema().qualified_field(*at).into()));
        Projection::try_new(columns.collect(), self.plan.clone()).map(LogicalPlan::Projection)
    }

    /// The columns of `schema` in the rows with `keys`, unless no arrangement is keyed for that. It blocks.
    pub(crate) fn find(
        &self,
        keys: &Keys,
        schema: &SchemaRef,
        state: &SessionState,
    ) -> fragmenta::Result<Option<Vec<RecordBatch>>> {
        self.arranged.as_ref().map_or(Ok(None), |arranged| arranged.find(keys, schema, state))
    }
}

#[async_trait]
impl TableProvider for Reused {
    fn schema(&self) -> SchemaRef {
        nullable(self.plan.schema().as_arrow())
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match &self.arranged {
            Some(arranged) => arranged.scan(state, projection, &[], limit).await,
            None => state.create_physical_plan(&self.plan(projection)?).await,
        }
    }
}
