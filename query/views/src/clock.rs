//! The current time as a table of one row.
//!
//! A filter on the time is then a join with that table, and time passing is a change to its row.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch, TimestampMicrosecondArray};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::default_table_source::provider_as_source;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, TableType, Volatility, cast, col,
    scalar_subquery,
};
use datafusion::physical_plan::ExecutionPlan;
use fragmenta::{Error, Timestamp};
use fragmenta_provider::from_datafusion;

const COLUMN: &str = "now";

/// The table whose only row has this time.
#[derive(Clone, Debug)]
pub(crate) struct Clock(Timestamp);

impl Clock {
    /// Returns times in microseconds as values of the table's column.
    pub(crate) fn values(times: Vec<i64>) -> ArrayRef {
        Arc::new(TimestampMicrosecondArray::from(times).with_timezone_utc())
    }
}

#[async_trait]
impl TableProvider for Clock {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(vec![Field::new(
            COLUMN,
            Self::values(Vec::new()).data_type().clone(),
            false,
        )]))
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    async fn scan(
        &self,
        _session: &dyn Session,
        projection: Option<&[usize]>,
        _filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let row = RecordBatch::try_new(self.schema(), vec![Self::values(vec![self.0.get()])])?;
        Ok(MemorySourceConfig::try_new_exec(
            &[vec![row]],
            self.schema(),
            projection.map(<[usize]>::to_vec),
        )?)
    }
}

/// Makes the conditions of an analyzed `plan` read the time from a table, in which it is `now`. Fails if the plan calls
/// any other function that is not deterministic, or uses the time outside a condition.
pub fn make_deterministic(plan: LogicalPlan, now: Timestamp) -> fragmenta::Result<LogicalPlan> {
    let read_clock = |expr: Expr| match &expr {
        Expr::ScalarFunction(call) if is_time(call.name()) => {
            let clock =
                LogicalPlanBuilder::scan("$clock", provider_as_source(Arc::new(Clock(now))), None)?;
            let value = cast(col(COLUMN), expr.get_type(&DFSchema::empty())?).alias(call.name());
            Ok(Transformed::yes(scalar_subquery(Arc::new(clock.project([value])?.build()?))))
        }
        _ => Ok(Transformed::no(expr)),
    };
    let plan = plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::Filter(_) | LogicalPlan::Join(_) => {
            node.map_expressions(|expr| expr.transform_up(read_clock))
        }
        other => Ok(Transformed::no(other)),
    });
    let plan = plan.data().map_err(from_datafusion)?;

    let mut volatile = None;
    let mut look = |expr: &Expr| {
        if let Expr::ScalarFunction(call) = expr
            && call.func.signature().volatility != Volatility::Immutable
        {
            volatile = Some(call.name().to_owned());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut look)))
        .map_err(from_datafusion)?;
    match volatile {
        None => Ok(plan),
        Some(name) if is_time(&name) => Err(Error::invalid(format!(
            "{name}() is volatile, so a view that is materialized or indexed can use it only in WHERE, HAVING or ON"
        ))),
        Some(name) => Err(Error::invalid(format!(
            "{name}() is volatile, and a view that is materialized or indexed must be deterministic"
        ))),
    }
}

fn is_time(function: &str) -> bool {
    matches!(function, "now" | "current_date")
}
