//! Tells scans which rows the operators above them will discard, and spreads scans over threads.
//!
//! A hash join reads its left side first. Its keys then become a hint for every scan on its right side that the key can
//! be traced to. A top k gives its current threshold as a hint. A scan tests its hints before it reads its other columns,
//! and looks a few keys up in an index.

mod collect;
mod trace;

use std::sync::Arc;

use datafusion::common::config::{ConfigOptions, ExecutionOptions};
use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning, replace_children_if_necessary};
use fragmenta_filter::KeyShape;
use tokio::sync::watch;

use self::collect::CollectKeysExec;
use self::trace::{key_column, sort_columns, sources};
use crate::table::{Hint, HintSource, ScanExec};

type Plan = Arc<dyn ExecutionPlan>;

/// The last rule of the physical optimizer.
#[derive(Debug)]
pub(crate) struct HintScans;

impl PhysicalOptimizerRule for HintScans {
    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        with_hints(plan, Vec::new(), !has_small_buffers(&options.execution))
    }

    fn name(&self) -> &str {
        "hint_scans"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Whether the buffers have been shrunk to fit a small memory limit. Scans are then not spread over DataFusion's
/// threads, because the allocator keeps tens of megabytes for each thread that has decoded rows.
fn has_small_buffers(options: &ExecutionOptions) -> bool {
    let default = ExecutionOptions::default();
    options.batch_size.get() < default.batch_size.get()
        || options.sort_spill_reservation_bytes < default.sort_spill_reservation_bytes
}

/// Passes `hints`, which are about the output of `plan`, down to its scans, together with the hints of its own operators.
fn with_hints(plan: Plan, hints: Vec<Hint>, may_spread: bool) -> Result<Plan> {
    if let Some(scan) = plan.downcast_ref::<ScanExec>() {
        return Ok(scan.refined(hints, 1).map_or(plan, |scan| Arc::new(scan)));
    }
    if may_spread
        && let Some(spread) = plan.downcast_ref::<RepartitionExec>()
        && let Partitioning::RoundRobinBatch(count) = spread.partitioning()
        && let Some(scan) =
            spread.input().downcast_ref::<ScanExec>().filter(|scan| scan.can_be_shared())
        && let Some(shared) = scan.refined(hints.clone(), *count)
    {
        return Ok(Arc::new(shared));
    }
    // A recursive query runs its operators many times, and a hint from one run is wrong for the next.
    if plan.downcast_ref::<RecursiveQueryExec>().is_some() {
        return Ok(plan);
    }
    let children = plan.children();
    let mut passed: Vec<Vec<Hint>> = vec![Vec::new(); children.len()];
    for hint in &hints {
        for (child, columns) in sources(&plan, hint) {
            passed[child].push(Hint { columns, source: hint.source.clone() });
        }
    }
    if let Some(sort) = plan.downcast_ref::<SortExec>()
        && let ([threshold], Some(columns)) =
            (&sort.dynamic_expressions_produced()[..], sort_columns(sort))
    {
        passed[0].push(Hint { source: HintSource::top_k(threshold, &columns)?, columns });
    }
    let mut keys = Vec::new();
    if let Some(join) =
        plan.downcast_ref::<HashJoinExec>().filter(|join| discards_unmatched_right_rows(join))
    {
        for (left, right) in join.on() {
            if let Some(column) = key_column(right, &join.right().schema())
                && KeyShape::of(&left.data_type(&join.left().schema())?).is_some()
                && !is_volatile(left)
            {
                let (sender, receiver) = watch::channel(None);
                passed[1].push(Hint { columns: vec![column], source: HintSource::Keys(receiver) });
                keys.push((left.clone(), sender));
            }
        }
    }
    let children = children
        .into_iter()
        .zip(passed)
        .map(|(child, hints)| with_hints(child.clone(), hints, may_spread));
    let mut children = children.collect::<Result<Vec<Plan>>>()?;
    keys.retain(|(_, sender)| sender.receiver_count() > 0);
    if !keys.is_empty() {
        children[0] = Arc::new(CollectKeysExec::new(children[0].clone(), keys));
    }
    replace_children_if_necessary(plan, children)
}

/// Whether the join's result stays the same without the rows on its right side that match no row on its left.
fn discards_unmatched_right_rows(join: &HashJoinExec) -> bool {
    use JoinType::*;
    matches!(join.join_type(), Inner | Left | LeftSemi | RightSemi | LeftAnti | LeftMark)
        && join.null_equality() == NullEquality::NullEqualsNothing
        && !join.null_aware
}
