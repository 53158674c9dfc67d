//! Makes the joins that compare every pair of rows stop when their query is cancelled.
//!
//! DataFusion yields only where it reads a batch. Such a join can run for minutes between two reads.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{
    CrossJoinExec, NestedLoopJoinExec, NestedLoopJoinExecBuilder,
};
use fragmenta::Monitor;

use crate::errors::to_datafusion;

/// Makes the nested loop joins and cross joins of `plan` cancellable. A join with a filter may run for long without
/// returning a row, so its filter checks `monitor`. A join without one yields whenever it returns rows.
pub(super) fn cancellable(
    plan: Arc<dyn ExecutionPlan>,
    monitor: &Monitor,
) -> Result<Arc<dyn ExecutionPlan>> {
    let replace = |node: Arc<dyn ExecutionPlan>| {
        let join = node.downcast_ref::<NestedLoopJoinExec>();
        Ok(match join.and_then(|join| Some((join, join.filter()?))) {
            Some((join, filter)) => {
                let checked = CancellableCondition {
                    condition: filter.expression().clone(),
                    monitor: monitor.clone(),
                };
                let filter = JoinFilter::new(
                    Arc::new(checked),
                    filter.column_indices().to_vec(),
                    filter.schema().clone(),
                );
                Transformed::yes(Arc::new(
                    NestedLoopJoinExecBuilder::from(join).with_filter(Some(filter)).build()?,
                ) as _)
            }
            None if join.is_some() || node.downcast_ref::<CrossJoinExec>().is_some() => {
                Transformed::yes(Arc::new(CooperativeExec::new(node)) as _)
            }
            None => Transformed::no(node),
        })
    };
    Ok(plan.transform_up(replace)?.data)
}

/// A condition that fails once its monitor is cancelled.
#[derive(Debug)]
struct CancellableCondition {
    condition: Arc<dyn PhysicalExpr>,
    monitor: Monitor,
}

impl PartialEq for CancellableCondition {
    fn eq(&self, other: &Self) -> bool {
        self.condition.eq(&other.condition)
    }
}

impl Eq for CancellableCondition {}

impl Hash for CancellableCondition {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.condition.hash(state);
    }
}

impl fmt::Display for CancellableCondition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.condition, f)
    }
}

impl PhysicalExpr for CancellableCondition {
    fn return_field(&self, input: &Schema) -> Result<FieldRef> {
        self.condition.return_field(input)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        self.monitor.check().map_err(to_datafusion)?;
        self.condition.evaluate(batch)
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        vec![&self.condition]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        Ok(Arc::new(Self { condition: children[0].clone(), monitor: self.monitor.clone() }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.condition.fmt_sql(f)
    }
}
