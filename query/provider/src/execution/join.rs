//! A hash join that spills, as a node of a plan. [`ranges`](super::ranges) has the algorithm.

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
use super::ranges::Run;
use crate::errors::to_datafusion;

/// In a low-memory plan, puts a [`SpillingJoinExec`] in the place of each hash join.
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

/// Whether a row's outcome depends only on the rows with its key or, for a plain `NOT IN`, on one more row.
fn can_split(join: &HashJoinExec) -> bool {
    !join.null_aware
        || join.on.len() == 1
            && join.filter.is_none()
            && matches!(join.join_type, JoinType::LeftAnti | JoinType::LeftMark)
}

/// Gives the rows of a hash join, in one partition and in no order.
#[derive(Debug)]
struct SpillingJoinExec {
    /// The join that is run on each part of the inputs. Its children are this node's.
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
        let pool = pool.ok_or_else(|| internal_datafusion_err!("a join runs under no limit"))?;
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema(), 1);
        let run = Run {
            join: self.join.clone(),
            database: pool.database.clone(),
            output: stream.tx(),
            task,
        };
        stream.spawn_blocking(move || run.join().map_err(to_datafusion));
        Ok(stream.build())
    }
}
