//! Exposes the hits of a search as a table.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::common::stats::Precision;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use fragmenta::{SCORE, ScanStats, Search, Snapshot, Warning};

use super::scan::{ScanExec, Source};

/// Paimon's name for `_score`. Like `_rowid`, it is a hidden column.
pub const PAIMON_SCORE: &str = "__paimon_search_score";

/// A table provider for a search. It accepts no filters, because an outer `WHERE` applies after the
/// search has chosen its top k.
#[derive(Clone, Debug)]
pub struct SearchProvider {
    pub(super) snapshot: Snapshot,
    search: Search,
    count: usize,
    schema: SchemaRef,
}

impl SearchProvider {
    /// Creates a provider for the top `count` hits. `hidden` lists the hidden columns to expose as
    /// well.
    pub fn new(
        snapshot: Snapshot,
        search: Search,
        count: usize,
        hidden: &[Field],
    ) -> fragmenta::Result<Self> {
        let fields = search
            .schema()?
            .fields()
            .iter()
            .map(|field| Field::clone(field))
            .chain(hidden.iter().cloned())
            .collect::<Vec<Field>>();
        Ok(Self { snapshot, search, count, schema: Arc::new(Schema::new(fields)) })
    }
}

#[async_trait]
impl TableProvider for SearchProvider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _state: &dyn Session,
        projection: Option<&[usize]>,
        _filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = projection.map_or(Ok(self.schema.clone()), |projection| {
            self.schema.project(projection).map(Arc::new)
        })?;
        let names = schema
            .fields()
            .iter()
            .map(|field| if field.name() == PAIMON_SCORE { SCORE } else { field.name() });
        let hits = Self {
            search: self.search.clone().select(names),
            schema: schema.clone(),
            ..self.clone()
        };
        let rows = Precision::Inexact(self.count.min(self.snapshot.estimated_rows() as usize));
        Ok(Arc::new(ScanExec::new(self.snapshot.table(), schema, Arc::new(hits), rows)))
    }
}

/// Returns all hits as one batch, which preserves their order through operators that do not sort.
impl Source for SearchProvider {
    fn name(&self) -> &'static str {
        "FragmentaSearch"
    }

    fn explain(&self) -> fragmenta::Result<String> {
        self.search.explain()
    }

    fn warnings(&self) -> fragmenta::Result<Vec<Warning>> {
        self.search.warnings()
    }

    fn run(
        &self,
        emit: &mut dyn FnMut(Option<RecordBatch>, ScanStats) -> bool,
    ) -> fragmenta::Result<()> {
        let (rows, stats) = self.search.collect_with_stats()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
        emit(
            Some(RecordBatch::try_new_with_options(
                self.schema.clone(),
                rows.columns().to_vec(),
                &options,
            )?),
            stats,
        );
        Ok(())
    }
}
