//! Lets a view's query use the existing arrangements of a table or view that it reads.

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
pub(crate) trait ArrangedTable: TableProvider {
    /// Returns the columns of `schema` for the rows that have one of `keys`, and possibly others.
    /// Returns `None` if no arrangement is ordered by those keys.
    fn find(
        &self,
        keys: &Keys,
        schema: &SchemaRef,
        session: &SessionState,
    ) -> fragmenta::Result<Option<Vec<RecordBatch>>>;
}

/// A table or view that a maintained query reads, and that has arrangements. Its delta is computed
/// from `plan`. Scans and probes read the arrangements instead, when those are available.
#[derive(Clone, Debug)]
pub(crate) struct Reused {
    plan: Arc<LogicalPlan>,
    arranged: Option<Arc<dyn ArrangedTable>>,
}

impl Reused {
    pub(crate) fn new(plan: LogicalPlan, arranged: Option<Arc<dyn ArrangedTable>>) -> Self {
        Self { plan: Arc::new(plan), arranged }
    }

    pub(crate) fn plan(&self, projection: Option<&[usize]>) -> Result<LogicalPlan> {
        let Some(projection) = projection else { return Ok(LogicalPlan::clone(&self.plan)) };
        let columns = projection
            .iter()
            .map(|index| Expr::Column(self.plan.schema().qualified_field(*index).into()));
        Projection::try_new(columns.collect(), self.plan.clone()).map(LogicalPlan::Projection)
    }

    /// Probes the arrangements, as [`KeyedTable::find`] does. Returns `None` if there are none.
    pub(crate) fn find(
        &self,
        keys: &Keys,
        schema: &SchemaRef,
        session: &SessionState,
    ) -> fragmenta::Result<Option<Vec<RecordBatch>>> {
        self.arranged.as_ref().map_or(Ok(None), |arranged| arranged.find(keys, schema, session))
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
        session: &dyn Session,
        projection: Option<&[usize]>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match &self.arranged {
            Some(arranged) => arranged.scan(session, projection, &[], limit).await,
            None => session.create_physical_plan(&self.plan(projection)?).await,
        }
    }
}
