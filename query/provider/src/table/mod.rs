//! Exposes a table to DataFusion: scans with filters, limits and top-k pushed down, and inserts.

mod casts;
mod defaults;
mod functions;
mod hint;
mod lateral_search;
mod lineage;
mod nearest;
mod operand;
mod predicate;
mod scan;
mod search;
mod sink;
mod top_k;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::common::stats::Precision;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, SortExpr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use fragmenta::{Order, Predicate, RowId, Scan, Snapshot};

pub(crate) use self::hint::{Hint, HintSource, JoinKeys};
pub(crate) use self::lateral_search::LateralSearchExec;
pub(crate) use self::lineage::below;
pub use self::lineage::{snapshot_of, source_of};
pub use self::operand::Operands;
use self::predicate::Translator;
pub use self::predicate::depends_on_the_row_alone;
pub use self::scan::{ScanExec, Source, warnings_of};
pub use self::search::{PAIMON_SCORE, SearchProvider};
use self::sink::Sink;
pub(crate) use self::top_k::PushDownTopK;
pub use self::top_k::{TopK, TopKHook};
use crate::errors::to_datafusion;

/// One version of a table, as a DataFusion table provider.
#[derive(Clone, Debug)]
pub struct Provider {
    snapshot: Snapshot,
    schema: SchemaRef,
    /// The top-k requests that were pushed into this scan. If there are any, the query needs only
    /// their rows.
    top_ks: Vec<TopK>,
    /// Whether the query named this version, instead of reading the latest.
    is_fixed: bool,
    /// If only some rows are visible, a scan of those and their number.
    subset: Option<Arc<(Scan, u64)>>,
    defaults: OnceLock<HashMap<String, Expr>>,
}

impl Provider {
    /// Reads `snapshot`, without its hidden columns.
    pub fn new(snapshot: Snapshot) -> Self {
        Self {
            schema: snapshot.schema().clone(),
            snapshot,
            top_ks: Vec::new(),
            is_fixed: false,
            subset: None,
            defaults: OnceLock::new(),
        }
    }

    /// Records whether the query named this version, as with `VERSION AS OF`.
    pub fn fixed(self, is_fixed: bool) -> Self {
        Self { is_fixed, ..self }
    }

    /// Returns the snapshot if the query reads the table's latest version, and `None` if it named a
    /// version.
    pub fn latest(&self) -> Option<&Snapshot> {
        (!self.is_fixed).then_some(&self.snapshot)
    }

    /// Returns the table version that this provider reads.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// Exposes `_rowid`, `_rowaddr` and `_fragid` as ordinary columns.
    pub fn with_hidden(self) -> Self {
        Self { schema: self.snapshot.schema_with_hidden().clone(), ..self }
    }

    /// Hides all rows but those with these ids.
    pub fn among(self, rows: impl IntoIterator<Item = RowId>) -> Self {
        let mut count = 0;
        let scan = self.snapshot.scan().among(rows.into_iter().inspect(|_| count += 1));
        Self { subset: Some(Arc::new((scan, count))), ..self }
    }

    pub(crate) fn top_ks(&self) -> &[TopK] {
        &self.top_ks
    }

    pub(crate) fn with_top_ks(self, top_ks: Vec<TopK>) -> Self {
        Self { top_ks, ..self }
    }

    pub(crate) fn is_local(&self) -> bool {
        !self.snapshot.table().database().store().is_remote()
    }

    /// Returns the number of visible rows, for choosing a plan.
    pub(crate) fn estimated_rows(&self) -> u64 {
        self.subset.as_ref().map_or_else(|| self.snapshot.estimated_rows(), |subset| subset.1)
    }

    /// Returns a scan of the columns in `projection`, in the visible rows that pass `filters`.
    pub(crate) fn plain_scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
    ) -> Result<Scan> {
        let fields = self.schema.fields();
        let all = Vec::from_iter(0..fields.len());
        let scan =
            self.subset.as_ref().map_or_else(|| self.snapshot.scan(), |subset| subset.0.clone());
        let scan =
            scan.select(projection.unwrap_or(&all).iter().map(|index| fields[*index].name()));
        let translator = self.translator(state);
        filters.iter().try_fold(scan, |scan, filter| Ok(scan.filter(translator.translate(filter)?)))
    }

    /// Translates `filters` into one engine predicate. Each filter must depend only on its row.
    pub fn predicate(&self, state: &dyn Session, filters: &[Expr]) -> Result<Predicate> {
        let translator = self.translator(state);
        filters
            .iter()
            .map(|filter| translator.translate(&unnormalize_col(filter.clone())))
            .collect::<Result<Vec<Predicate>>>()
            .map(Predicate::all)
    }

    fn translator<'a>(&'a self, state: &'a dyn Session) -> Translator<'a> {
        Translator {
            snapshot: &self.snapshot,
            operands: Operands::new(&self.snapshot, state.config_options()),
            state,
        }
    }

    /// Prepares this provider as the target of an `INSERT` of the columns for which `is_given` is true. The others get
    /// their defaults, and computed columns are omitted. All columns are marked nullable, so that a forbidden NULL is
    /// rejected by the engine, whose error names the column.
    pub fn for_insert_of(self, is_given: impl Fn(&FieldRef) -> bool) -> Self {
        let mut schema = self.snapshot.writable_schema();
        schema.fields = schema.fields.iter().filter(|column| is_given(column)).cloned().collect();
        Self { schema: nullable(&schema), ..self }
    }
}

/// Returns `schema` with every column nullable.
pub fn nullable(schema: &Schema) -> SchemaRef {
    let fields: Vec<Field> =
        schema.fields().iter().map(|field| field.as_ref().clone().with_nullable(true)).collect();
    Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
}

/// Accepts each filter that depends only on its row, and on placeholders. The scan must apply those filters exactly.
pub fn pushdown(filters: &[&Expr]) -> Vec<TableProviderFilterPushDown> {
    let verdict = |filter: &&Expr| match depends_on_the_row_alone(filter) {
        true => TableProviderFilterPushDown::Exact,
        false => TableProviderFilterPushDown::Unsupported,
    };
    filters.iter().map(verdict).collect()
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.defaults.get_or_init(|| defaults::defaults_of(&self.snapshot)).get(column)
    }

    /// Accepts even a filter that no index can serve, so that the scan reads the other columns only
    /// for rows that pass.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(pushdown(filters))
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if let Some(search) = self.nearest(state, projection, filters)?.filter(|_| limit.is_none())
        {
            return Ok(search.into_plan());
        }
        let scan = self.plain_scan(state, projection, filters)?;
        let translator = self.translator(state);
        let top_k = |TopK { order, rows, .. }: &TopK| {
            let order = order.iter().map(|SortExpr { expr, asc, nulls_first }| {
                let operand = translator.operands.exactly(expr)?;
                Some(
                    if *asc { Order::ascending(operand) } else { Order::descending(operand) }
                        .nulls_first(*nulls_first),
                )
            });
            Some(scan.clone().order_by(order.collect::<Option<Vec<Order>>>()?).limit(*rows as u64))
                .filter(Scan::is_ordered_by_index)
        };
        let top_ks = self
            .top_ks
            .iter()
            .map(top_k)
            .collect::<Option<Vec<Scan>>>()
            .filter(|top_ks| !top_ks.is_empty() && limit.is_none());
        let limited = |rows: u64| (rows as usize).min(limit.unwrap_or(usize::MAX));
        let rows = match filters.is_empty() && top_ks.is_none() && self.subset.is_none() {
            true => Precision::Exact(limited(self.snapshot.row_count())),
            false => Precision::Inexact(limited(self.estimated_rows())),
        };
        let schema = scan.schema().map_err(to_datafusion)?;
        let plain = (top_ks.is_none() && limit.is_none()).then(|| scan.clone());
        let scans = top_ks.unwrap_or_else(|| {
            vec![limit.into_iter().fold(scan, |scan, limit| scan.limit(limit as u64))]
        });
        let node = ScanExec::new(self.snapshot.table(), schema, Arc::new(scans), rows);
        Ok(Arc::new(node.with_plain_scan(plain, self.is_local())))
    }

    async fn insert_into(
        &self,
        _state: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let sink = Sink::new(self.snapshot.clone(), nullable(&self.schema), operation)
            .map_err(to_datafusion)?;
        Ok(Arc::new(DataSinkExec::new(input, Arc::new(sink), None)))
    }
}
