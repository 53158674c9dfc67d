//! A scan as a node of DataFusion's plan.

use std::fmt;
use std::sync::Arc;

use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use fragmenta::{Scan, ScanStats, Table, TableName};

use crate::bridge::to_datafusion;

/// How many batches the scan reads ahead of whoever takes them.
const READ_AHEAD: usize = 4;

/// It has one partition. The engine spreads the reading over threads itself.
#[derive(Debug)]
pub(super) struct ScanExec {
    table: TableName,
    /// They run one after another, and have the same columns. There is at least one.
    scans: Vec<Scan>,
    rows: Precision<usize>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    /// `rows` is the most that the scan can give.
    pub(super) fn new(
        table: &Table,
        scans: Vec<Scan>,
        rows: u64,
        is_exact: bool,
    ) -> fragmenta::Result<Self> {
        let (equivalences, partitioning) =
            (EquivalenceProperties::new(scans[0].schema()?), Partitioning::UnknownPartitioning(1));
        let properties = PlanProperties::new(
            equivalences,
            partitioning,
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Ok(Self {
            table: table.name().clone(),
            scans,
            rows: if is_exact {
                Precision::Exact(rows as usize)
            } else {
                Precision::Inexact(rows as usize)
            },
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plans =
            self.scans.iter().map(|scan| scan.explain().unwrap_or_else(|error| error.to_string()));
        write!(
            f,
            "{}: table={}, {}",
            self.name(),
            self.table,
            plans.collect::<Vec<String>>().join("; ")
        )
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "FragmentaScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        _context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let metric = || MetricBuilder::new(&self.metrics);
        let output_rows = metric().output_rows(partition);
        let counters = ["rows_read", "rows_checked", "bytes_read"]
            .map(|name| metric().counter(name, partition));
        let report = move |ScanStats { rows_read, rows_checked, bytes_read, .. }: ScanStats| {
            let totals = counters.iter().zip([rows_read, rows_checked, bytes_read]);
            totals.for_each(|(counter, total)| {
                counter.add((total as usize).saturating_sub(counter.value()))
            });
        };

        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema(), READ_AHEAD);
        let (scans, sender) = (self.scans.clone(), stream.tx());
        stream.spawn_blocking(move || {
            let mut before = ScanStats::default();
            for scan in scans {
                let mut batches = scan.batches().map_err(to_datafusion)?;
                loop {
                    let (batch, mut stats) =
                        (batches.next().transpose().map_err(to_datafusion)?, before);
                    stats += batches.stats();
                    report(stats);
                    let Some(batch) = batch else { break };
                    output_rows.add(batch.num_rows());
                    if sender.blocking_send(Ok(batch)).is_err() {
                        return Ok(());
                    }
                }
                before += batches.stats();
            }
            Ok(())
        });
        Ok(stream.build())
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(
        &self,
        _inputs: &[Arc<Statistics>],
        _args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(self.rows)))
    }
}
