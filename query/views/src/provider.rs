//! Lets a query read a table or view from its arrangements.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::{SortOptions, filter_record_batch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{DFSchema, Result, internal_datafusion_err};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Expr, LogicalPlan, SortExpr, TableProviderFilterPushDown, TableScan, TableType,
};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::ExecutionPlan;
use fragmenta::{ScanStats, TableName, Warning};
use fragmenta_provider::{ScanExec, Source, TopK, has_default_semantics, pushdown, source_of};

use crate::arrangement::Arrangement;
use crate::ordered::{Access, Kind, Physical, evaluate_predicate};
use crate::reused::Reused;

/// A table provider that reads whichever of its arrangements suits the query best.
#[derive(Clone, Debug)]
pub struct ArrangedProvider {
    name: TableName,
    arrangements: Vec<Arrangement>,
    /// The query's sort order, and how many leading rows it needs.
    top_k: Option<TopK>,
}

impl ArrangedProvider {
    /// Returns `None` if there is no arrangement.
    pub fn new(name: &TableName, arrangements: Vec<Arrangement>) -> Option<Self> {
        (!arrangements.is_empty()).then(|| Self { name: name.clone(), arrangements, top_k: None })
    }
}

/// Returns the provider for a table or view that a maintained query reads. Its delta is computed
/// from `plan`. A build reads its rows from `arranged`, if that is given.
pub fn reusing(plan: LogicalPlan, arranged: Option<ArrangedProvider>) -> Arc<dyn TableProvider> {
    Arc::new(Reused::new(plan, arranged.map(|arranged| Arc::new(arranged) as _)))
}

/// The [`TopKHook`](fragmenta_provider::TopKHook) that tells a scan of arrangements which order the query wants.
pub fn push_top_k(scan: &TableScan, top_ks: &[TopK]) -> Option<Arc<dyn TableProvider>> {
    let arranged =
        source_of::<ArrangedProvider>(scan).filter(|arranged| arranged.top_k.is_none())?;
    let [top_k] = top_ks else { return None };
    Some(Arc::new(ArrangedProvider { top_k: Some(top_k.clone()), ..arranged }))
}

#[async_trait]
impl TableProvider for ArrangedProvider {
    fn schema(&self) -> SchemaRef {
        self.arrangements[0].summary.layout.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(pushdown(filters))
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let full_schema = self.schema();
        let projection =
            projection.map_or_else(|| (0..full_schema.fields().len()).collect(), <[usize]>::to_vec);
        let schema = Arc::new(full_schema.project(&projection)?);
        let unqualified = |order: &SortExpr| order.with_expr(unnormalize_col(order.expr.clone()));
        let order: Vec<SortExpr> =
            self.top_k.iter().flat_map(|top_k| &top_k.order).map(unqualified).collect();

        // Keys are computed with the default settings. With other settings, such as another time
        // zone, the same expression may have a different value.
        let (usable_filters, ordered) = if has_default_semantics(session.config_options()) {
            (filters, &order[..])
        } else {
            (&[][..], &[][..])
        };
        let candidates = self.arrangements.iter().rev().map(|arrangement| {
            (arrangement, Access::new(&arrangement.summary.layout, usable_filters, ordered))
        });
        let best = candidates.max_by_key(|(_, access)| (access.kind, access.is_backward.is_some()));
        let (arrangement, access) =
            best.ok_or_else(|| internal_datafusion_err!("{} has no arrangement", self.name))?;

        let is_ordered = access.is_backward.is_some();
        let filter = conjunction(filters.to_vec())
            .map(|filter| session.create_physical_expr(filter, &DFSchema::try_from(full_schema)?));
        let limit = limit
            .or(self.top_k.as_ref().filter(|_| is_ordered).map(|top_k| top_k.rows))
            .unwrap_or(usize::MAX);
        let read = Read {
            arrangement: arrangement.clone(),
            access,
            filter: filter.transpose()?,
            projection,
            limit,
        };

        let output_schema = DFSchema::try_from(schema.clone())?;
        let sorted = order.into_iter().filter(|_| is_ordered).map_while(
            |SortExpr { expr, asc, nulls_first }| {
                let options = SortOptions { descending: !asc, nulls_first };
                Some(PhysicalSortExpr::new(
                    session.create_physical_expr(expr, &output_schema).ok()?,
                    options,
                ))
            },
        );
        Ok(Arc::new(ScanExec::ordered(
            &self.name,
            schema,
            Arc::new(read),
            Precision::Absent,
            sorted.collect(),
        )))
    }
}

#[derive(Debug)]
struct Read {
    arrangement: Arrangement,
    access: Access,
    filter: Option<Physical>,
    projection: Vec<usize>,
    limit: usize,
}

impl Source for Read {
    fn name(&self) -> &'static str {
        "FragmentaArrangement"
    }

    fn explain(&self) -> fragmenta::Result<String> {
        let Access { kind, ranges, is_backward } = &self.access;
        let mut parts = vec![format!("{kind}: {}", self.arrangement.definition.object.name())];
        parts.extend((*kind != Kind::Scan).then(|| format!("ranges={}", ranges.len())));
        parts.extend(is_backward.map(|is_backward| {
            format!("in {}key order", if is_backward { "reverse " } else { "" })
        }));
        parts.extend(self.filter.iter().map(|filter| format!("filter={filter}")));
        parts.extend(
            self.arrangement
                .summary
                .rebuild_reason
                .iter()
                .map(|reason| format!("recomputed after each change: {reason}")),
        );
        let is_incremental = self.arrangement.summary.rebuild_reason.is_none();
        let last = self.arrangement.last_rebuild_reason().filter(|_| is_incremental);
        parts.extend(last.map(|reason| format!("last built because {reason}")));
        Ok(parts.join(", "))
    }

    fn warnings(&self) -> fragmenta::Result<Vec<Warning>> {
        Ok(Vec::new())
    }

    /// Copies the rows out before sending any, so that a slow consumer does not hold the lock.
    fn run(
        &self,
        emit: &mut dyn FnMut(Option<RecordBatch>, ScanStats) -> bool,
    ) -> fragmenta::Result<()> {
        let (mut batches, mut stats, mut remaining) =
            (Vec::new(), ScanStats::default(), self.limit);
        self.arrangement.read(|rows| {
            let mut read =
                rows.read(&self.access.ranges, self.access.is_backward == Some(true), remaining);
            while remaining > 0
                && let Some(batch) = read.next().transpose()?
            {
                stats.rows_read += batch.num_rows() as u64;
                let passing = self
                    .filter
                    .as_ref()
                    .map(|filter| evaluate_predicate(filter, &batch))
                    .transpose()?;
                let batch = passing
                    .iter()
                    .try_fold(batch.project(&self.projection)?, |batch, passing| {
                        filter_record_batch(&batch, passing)
                    })?;
                batches.push(batch.slice(0, batch.num_rows().min(remaining)));
                remaining = remaining.saturating_sub(batch.num_rows());
            }
            Ok(())
        })?;
        if batches.into_iter().all(|batch| emit(Some(batch), stats)) {
            emit(None, stats);
        }
        Ok(())
    }
}
