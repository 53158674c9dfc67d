//! The physical plan node for a scan or a search.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::{
    RecordBatchReceiverStreamBuilder, RecordBatchStreamAdapter,
};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use fragmenta::{Batches, Scan, ScanStats, Table, TableName, Warning};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tokio::sync::OnceCell;

use super::{Hint, LateralSearchExec};
use crate::bridge::blocking;
use crate::errors::to_datafusion;

/// The number of batches that a scan reads ahead of its consumer.
const READ_AHEAD: usize = 4;

/// Produces the rows of a [`ScanExec`].
pub trait Source: fmt::Debug + Send + Sync {
    /// The node's name in `EXPLAIN`.
    fn name(&self) -> &'static str;

    /// Describes how the rows will be read, for `EXPLAIN`.
    fn explain(&self) -> fragmenta::Result<String>;

    /// Returns warnings about rows or cells that the read will leave out.
    fn warnings(&self) -> fragmenta::Result<Vec<Warning>>;

    /// Reads the rows, blocking the thread. Calls `emit` with each batch and the cumulative
    /// statistics, and stops if it returns false. A call without a batch reports the final
    /// statistics.
    fn run(
        &self,
        emit: &mut dyn FnMut(Option<RecordBatch>, ScanStats) -> bool,
    ) -> fragmenta::Result<()>;
}

/// Concatenates several scans that have the same columns.
impl Source for Vec<Scan> {
    fn name(&self) -> &'static str {
        "FragmentaScan"
    }

    fn explain(&self) -> fragmenta::Result<String> {
        Ok(self.iter().map(Scan::explain).collect::<fragmenta::Result<Vec<String>>>()?.join("; "))
    }

    fn warnings(&self) -> fragmenta::Result<Vec<Warning>> {
        Ok(self.iter().map(Scan::warnings).collect::<fragmenta::Result<Vec<_>>>()?.concat())
    }

    fn run(
        &self,
        emit: &mut dyn FnMut(Option<RecordBatch>, ScanStats) -> bool,
    ) -> fragmenta::Result<()> {
        let mut before = ScanStats::default();
        for scan in self {
            let mut batches = scan.batches()?;
            while let Some(batch) = batches.next().transpose()? {
                let mut stats = before;
                stats += batches.stats();
                if !emit(Some(batch), stats) {
                    return Ok(());
                }
            }
            before += batches.stats();
        }
        emit(None, before);
        Ok(())
    }
}

/// Returns the warnings of every scan and search in `plan`.
pub fn warnings_of(plan: &dyn ExecutionPlan) -> fragmenta::Result<Vec<Warning>> {
    let mut warnings =
        plan.downcast_ref::<ScanExec>().map_or(Ok(Vec::new()), |scan| scan.source.warnings())?;
    if let Some(lateral) = plan.downcast_ref::<LateralSearchExec>() {
        warnings.extend(lateral.search.warnings()?);
    }
    for child in plan.children() {
        warnings.extend(warnings_of(child.as_ref())?);
    }
    warnings.dedup();
    Ok(warnings)
}

/// A leaf node that reads from a [`Source`]. With one partition, the engine parallelizes the read itself. With several,
/// each reads its share of a table on the thread that processes those rows.
#[derive(Clone, Debug)]
pub struct ScanExec {
    table: TableName,
    source: Arc<dyn Source>,
    /// The scan that `source` runs, if it has neither a limit nor an order. Only such a scan takes hints.
    plain: Option<Scan>,
    is_local: bool,
    hints: Vec<Hint>,
    /// The scan that the partitions share, once its indexes have been searched.
    shared: Arc<OnceCell<Batches>>,
    rows: Precision<usize>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    pub(super) fn new(
        table: &Table,
        schema: SchemaRef,
        source: Arc<dyn Source>,
        rows: Precision<usize>,
    ) -> Self {
        Self::ordered(table.name(), schema, source, rows, Vec::new())
    }

    /// Creates a node whose source returns its rows sorted by `order`.
    pub fn ordered(
        table: &TableName,
        schema: SchemaRef,
        source: Arc<dyn Source>,
        rows: Precision<usize>,
        order: Vec<PhysicalSortExpr>,
    ) -> Self {
        let (equivalences, partitioning) = (
            EquivalenceProperties::new_with_orderings(schema, [order]),
            Partitioning::UnknownPartitioning(1),
        );
        let properties = PlanProperties::new(
            equivalences,
            partitioning,
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            table: table.clone(),
            source,
            plain: None,
            is_local: false,
            hints: Vec::new(),
            shared: Arc::default(),
            rows,
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    pub(super) fn with_plain_scan(self, plain: Option<Scan>, is_local: bool) -> Self {
        Self { plain, is_local, ..self }
    }

    /// Whether the node can have several partitions. Their reads block DataFusion's threads, so they must be local.
    pub(crate) fn can_be_shared(&self) -> bool {
        self.plain.is_some() && self.is_local
    }

    /// Returns the node with `hints` and this number of partitions, or `None` if it cannot take them.
    pub(crate) fn refined(&self, hints: Vec<Hint>, partitions: usize) -> Option<Self> {
        self.plain.as_ref().filter(|_| !hints.is_empty() || partitions > 1)?;
        let partitioning = Partitioning::UnknownPartitioning(partitions);
        let properties =
            Arc::new(PlanProperties::clone(&self.properties).with_partitioning(partitioning));
        Some(Self { hints, properties, shared: Arc::default(), ..self.clone() })
    }

    /// Returns a function that records a partition's batch, if there is one, and its cumulative statistics.
    fn reporter(
        &self,
        partition: usize,
    ) -> impl Fn(Option<&RecordBatch>, ScanStats) + Send + use<> {
        let metric = || MetricBuilder::new(&self.metrics);
        let output_rows = metric().output_rows(partition);
        let counters = ["rows_read", "rows_checked", "bytes_read"]
            .map(|name| metric().counter(name, partition));
        move |batch, ScanStats { rows_read, rows_checked, bytes_read, .. }| {
            output_rows.add(batch.map_or(0, RecordBatch::num_rows));
            for (counter, total) in counters.iter().zip([rows_read, rows_checked, bytes_read]) {
                counter.add((total as usize).saturating_sub(counter.value()));
            }
        }
    }

    /// Reads `source` on a thread of its own.
    fn read_ahead(&self, source: Arc<dyn Source>) -> SendableRecordBatchStream {
        let report = self.reporter(0);
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema(), READ_AHEAD);
        let sender = stream.tx();
        stream.spawn_blocking(move || {
            let mut emit = |batch: Option<RecordBatch>, stats: ScanStats| {
                report(batch.as_ref(), stats);
                batch.is_some_and(|batch| sender.blocking_send(Ok(batch)).is_ok())
            };
            source.run(&mut emit).map_err(to_datafusion)
        });
        stream.build()
    }

    /// Waits for the hints, and starts one partition of `scan`.
    async fn start(
        self,
        mut scan: Scan,
        partition: usize,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        for hint in self.hints.clone() {
            scan = hint.apply(scan, &self.schema()).await;
        }
        let count = self.properties.partitioning.partition_count();
        if count == 1 {
            return Ok(self.read_ahead(Arc::new(vec![scan])).boxed());
        }
        let shared = self.shared.get_or_try_init(|| blocking(move || scan.batches())).await;
        let share = shared.map_err(to_datafusion)?.share(partition, count);
        let rows =
            stream::try_unfold((share, self.reporter(partition)), |(mut share, report)| async {
                tokio::task::yield_now().await;
                let batch = share.next().transpose().map_err(to_datafusion)?;
                report(batch.as_ref(), share.stats());
                Ok(batch.map(|batch| (batch, (share, report))))
            });
        Ok(rows.try_filter(|batch| std::future::ready(batch.num_rows() > 0)).boxed())
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plan = self.source.explain().unwrap_or_else(|error| error.to_string());
        write!(f, "{}: table={}, {plan}", self.name(), self.table)?;
        let hints = Vec::from_iter(self.hints.iter().map(|hint| hint.describe(&self.schema())));
        if hints.is_empty() { Ok(()) } else { write!(f, ", hints=[{}]", hints.join(", ")) }
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        self.source.name()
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
        let is_refined =
            !self.hints.is_empty() || self.properties.partitioning.partition_count() > 1;
        let Some(scan) = self.plain.clone().filter(|_| is_refined) else {
            return Ok(self.read_ahead(self.source.clone()));
        };
        let rows = stream::once(self.clone().start(scan, partition)).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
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
