//! Lets a view's query use the existing arrangements of a table or view that it reads.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, TableType};
use datafusion::physical_plan::ExecutionPlan;
use fragmenta_provider::nullable;

/// A table or view that a maintained query reads, and that has arrangements. Its delta is computed from `plan`. A
/// build reads its rows from the arrangements, if they are available.
#[derive(Clone, Debug)]
pub(crate) struct Reused {
    plan: Arc<LogicalPlan>,
    arranged: Option<Arc<dyn TableProvider>>,
}

impl Reused {
    pub(crate) fn new(plan: LogicalPlan, arranged: Option<Arc<dyn TableProvider>>) -> Self {
        Self { plan: Arc::new(plan), arranged }
    }

    pub(crate) fn plan(&self, projection: Option<&[usize]>) -> Result<LogicalPlan> {
        let Some(projection) = projection else { return Ok(LogicalPlan::clone(&self.plan)) };
        let columns = projection
            .iter()
            .map(|index| Expr::Column(self.plan.schema().qualified_field(*index).into()));
        Projection::try_new(columns.collect(), self.plan.clone()).map(LogicalPlan::Projection)
    }

    /// Whether a scan reads an arrangement, and does not run the plan.
    pub(crate) fn has_rows(&self) -> bool {
        self.arranged.is_some()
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
