//! The plan node for a hash join that can spill to disk. The algorithm is in
//! [`ranges`](super::ranges).

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, InputDistributionRequirements,
    Partitioning, PlanProperties,
};

use super::pool::Pool;
use super::ranges::SpillingJoin;
use crate::errors::to_datafusion;

/// Replaces each hash join with a [`SpillingJoinExec`], if the plan is a low-memory plan.
#[derive(Debug)]
pub(super) struct SpillJoins;

impl PhysicalOptimizerRule for SpillJoins {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        options: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if !super::is_low_memory(options) {
            return Ok(plan);
        }
        let replace = |node: Arc<dyn ExecutionPlan>| {
            let Some(join) = node.downcast_ref::<HashJoinExec>().filter(|join| can_split(join))
            else {
                return Ok(Transformed::no(node));
            };
            let join = join.builder().with_partition_mode(PartitionMode::CollectLeft).build()?;
            Ok(Transformed::yes(Arc::new(SpillingJoinExec::new(join)) as _))
        };
        Ok(plan.transform_up(replace)?.data)
    }

    fn name(&self) -> &str {
        "spill_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Returns whether the join can run separately on each range of keys. That requires a row's result
/// to depend only on the rows with the same key or, for a simple `NOT IN`, on one additional row.
fn can_split(join: &HashJoinExec) -> bool {
    !join.null_aware
        || join.on.len() == 1
            && join.filter.is_none()
            && matches!(join.join_type, JoinType::LeftAnti | JoinType::LeftMark)
}

/// A hash join that spills. Its output is one unordered partition.
#[derive(Debug)]
struct SpillingJoinExec {
    /// The join to run on each range of the inputs. Its children are this node's children.
    join: Arc<HashJoinExec>,
    properties: Arc<PlanProperties>,
}

impl SpillingJoinExec {
    fn new(join: HashJoinExec) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(join.schema()),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Self { join: Arc::new(join), properties: Arc::new(properties) }
    }
}

impl DisplayAs for SpillingJoinExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Spilling")?;
        self.join.fmt_as(format, f)
    }
}

impl ExecutionPlan for SpillingJoinExec {
    fn name(&self) -> &str {
        "SpillingHashJoinExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![Distribution::SinglePartition; 2])
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.join.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.join.apply_expressions(visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let join = self.join.builder().recompute_properties().with_new_children(children)?;
        Ok(Arc::new(Self::new(join.build()?)))
    }

    fn execute(&self, _: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let pool = task.memory_pool().downcast_ref::<Pool>();
        let pool =
            pool.ok_or_else(|| internal_datafusion_err!("a spilling join has no memory pool"))?;
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema(), 1);
        let run = SpillingJoin {
            join: self.join.clone(),
            database: pool.database.clone(),
            output: stream.tx(),
            task,
        };
        stream.spawn_blocking(move || run.join().map_err(to_datafusion));
        Ok(stream.build())
    }
}
