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
use fragmenta::{Error, SCORE, ScanStats, Search, SearchQuery, Snapshot, VectorQuery, Warning};

use super::scan::{ScanExec, Source};

/// Paimon's name for `_score`. Like `_rowid`, it is a hidden column.
pub const PAIMON_SCORE: &str = "__paimon_search_score";

/// A table provider for a search. It accepts no filters, because an outer `WHERE` applies after the
/// search has chosen its top k.
#[derive(Clone, Debug)]
pub struct SearchProvider {
    pub(super) snapshot: Snapshot,
    search: Search,
    pub(crate) count: usize,
    schema: SchemaRef,
}

impl SearchProvider {
    /// Creates a provider for the top `count` hits. `hidden` lists the hidden columns to expose as
    /// well. A search for many vectors is for a lateral join, which supplies them, and does not show `_query`.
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
            .skip(usize::from(many(&search).is_some()))
            .map(|field| Field::clone(field))
            .chain(hidden.iter().cloned())
            .collect::<Vec<Field>>();
        Ok(Self { snapshot, search, count, schema: Arc::new(Schema::new(fields)) })
    }

    /// Returns this search with only the columns in `projection`.
    pub(crate) fn projected(&self, projection: Option<&[usize]>) -> Result<Self> {
        let schema = projection.map_or(Ok(self.schema.clone()), |projection| {
            self.schema.project(projection).map(Arc::new)
        })?;
        let names = schema
            .fields()
            .iter()
            .map(|field| if field.name() == PAIMON_SCORE { SCORE } else { field.name() });
        Ok(Self { search: self.search.clone().select(names), schema, ..self.clone() })
    }

    /// Runs a search for many vectors with these `vectors`. The first column is `_query`.
    pub(crate) fn hits_for(&self, vectors: Vec<Vec<f32>>) -> fragmenta::Result<RecordBatch> {
        let mut query =
            many(&self.search).ok_or_else(|| Error::internal("a search has one query"))?.clone();
        query.many = Some(vectors.into());
        self.search.clone().with_query(query).collect()
    }

    pub(super) fn into_plan(self) -> Arc<dyn ExecutionPlan> {
        let rows = Precision::Inexact(self.count.min(self.snapshot.estimated_rows() as usize));
        Arc::new(ScanExec::new(
            &self.snapshot.table().clone(),
            self.schema.clone(),
            Arc::new(self),
            rows,
        ))
    }
}

fn many(search: &Search) -> Option<&VectorQuery> {
    let SearchQuery::Vector(query) = search.query() else { return None };
    query.many.as_ref().map(|_| query)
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
        Ok(self.projected(projection)?.into_plan())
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
