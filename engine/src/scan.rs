//! Reading rows: filtered and sorted scans, and lookups by row id.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use fragmenta_coverage::RowSet;
use fragmenta_filter::KeyFilter;
use fragmenta_format::Family;
use fragmenta_scan::{Column, ScanPlan, ids_in};

use crate::{
    Batches, Entity, Error, FragmentId, Order, Predicate, Result, RowId, SearchMode, Snapshot,
    Table, Warning,
};

/// Approximate memory that a sort needs per row, excluding the row's values.
const SORTED_ROW_BYTES: usize = 96;

/// A builder for a read of one version of a table.
///
/// Rows are returned in the table's order unless [`order_by`](Self::order_by) is set. Indexes
/// affect only the speed of a scan, except in [`SearchMode::Fast`]. That mode skips unindexed rows,
/// and returns the stored cells of formula columns without evaluating stale ones.
///
/// ```
/// use fragmenta::arrow::array::record_batch;
/// use fragmenta::{Database, col};
///
/// let table = Database::in_memory().create_table("t", record_batch!(("n", Int32, [5, 6, 7]))?)?;
/// let scan = table.scan()?.select(["_rowid", "n"]).filter(col("n").gt(5)).limit(1);
/// for batch in scan.batches()? {
///     assert_eq!(batch?.num_rows(), 1);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Scan {
    snapshot: Snapshot,
    columns: Option<Vec<String>>,
    filter: Option<Predicate>,
    within: Option<RowSet>,
    order: Vec<Order>,
    limit: Option<u64>,
    batch_size: Option<usize>,
    use_indexes: bool,
    uses_cache: bool,
    mode: Option<SearchMode>,
    key_hints: Vec<(String, Arc<KeyFilter>)>,
    hints: Vec<Predicate>,
}

impl Table {
    /// Starts a scan of the latest version.
    pub fn scan(&self) -> Result<Scan> {
        Ok(self.snapshot()?.scan())
    }
}

impl Snapshot {
    /// Starts a scan of all rows and columns. The methods of [`Scan`] narrow it.
    pub fn scan(&self) -> Scan {
        Scan::new(self.clone())
    }

    /// Estimates from a sample how many distinct values `column` has. Like
    /// [`estimated_rows`](Self::estimated_rows), it is only for choosing a plan.
    pub fn estimated_distinct_values(&self, column: &str) -> Result<f64> {
        self.reader.distinct_values(Column::named(self.manifest().schema(), column)?)
    }

    /// Reads `columns` of `rows`, in the given order. Fails if a row does not exist in this
    /// version.
    pub fn take(
        &self,
        rows: &[RowId],
        columns: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<RecordBatch> {
        self.check_followed()?;
        let columns = self.columns(columns)?;
        if self.table.database.is_in_transaction() {
            let names = || columns.iter().map(|column| column.field().name().clone()).collect();
            self.record_read(names, None, Some(&rows.iter().copied().collect()));
        }
        self.reader_in(None).take(rows, columns)
    }
}

impl Scan {
    fn new(snapshot: Snapshot) -> Self {
        Self {
            columns: None,
            filter: None,
            within: None,
            order: Vec::new(),
            limit: None,
            batch_size: None,
            use_indexes: snapshot.uses_indexes(),
            uses_cache: true,
            mode: None,
            key_hints: Vec::new(),
            hints: Vec::new(),
            snapshot,
        }
    }

    /// Selects `columns`, in this order. They may include `_rowid`, `_rowaddr` and `_fragid`.
    pub fn select(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Keeps only the rows that match `predicate`. Several filters combine with AND.
    pub fn filter(mut self, predicate: Predicate) -> Self {
        Self {
            filter: Some(self.filter.take().into_iter().fold(predicate, |new, old| old.and(new))),
            ..self
        }
    }

    /// Allows the scan to leave out the rows whose value in `column` is not among `keys`. It does so where that saves
    /// time, so the caller must still test the rows, as a join does.
    pub fn hint_keys(mut self, column: &str, keys: Arc<KeyFilter>) -> Self {
        self.key_hints.push((column.to_owned(), keys));
        self
    }

    /// Like [`hint_keys`](Self::hint_keys), for the rows that fail `test`. The test must be cheap and unable to fail.
    pub fn hint(mut self, test: Predicate) -> Self {
        self.hints.push(test);
        self
    }

    /// Estimates from a sample how many rows pass the filter. Like [`Snapshot::estimated_rows`], it is only for choosing a
    /// plan.
    pub fn estimated_rows(&self) -> Result<f64> {
        self.plan()?.estimated_rows()
    }

    /// Sorts the result. Ties keep the table's order. The sorted rows are held in memory, so the
    /// scan fails if they exceed the memory limit.
    ///
    /// With a [`limit`](Self::limit), a btree index on the first sort key lets the scan skip most
    /// other rows.
    pub fn order_by(self, order: impl IntoIterator<Item = Order>) -> Self {
        Self { order: order.into_iter().collect(), ..self }
    }

    /// Limits the result to this number of rows.
    pub fn limit(self, rows: u64) -> Self {
        Self { limit: Some(rows), ..self }
    }

    /// Sets the maximum number of rows per batch.
    pub fn batch_size(self, rows: usize) -> Self {
        Self { batch_size: Some(rows), ..self }
    }

    /// Disables the use of indexes.
    pub fn without_indexes(self) -> Self {
        Self { use_indexes: false, ..self }
    }

    /// Uses `mode` for every index, regardless of the table's properties.
    pub fn search_mode(self, mode: SearchMode) -> Self {
        Self { mode: Some(mode), ..self }
    }

    /// Returns warnings about the rows that fast mode will omit, and the stale computed cells that
    /// the scan will read. Counting those cells reads the filter's columns in the stale rows.
    pub fn warnings(&self) -> Result<Vec<Warning>> {
        let is_fast = Family::ALL.into_iter().any(self.snapshot.is_fast(self.mode));
        if !is_fast && self.snapshot.reader.whole().computed().is_empty() {
            return Ok(Vec::new());
        }
        let plan = self.plan()?;
        Ok([plan.warnings(), plan.stale_cells()?].concat())
    }

    /// Returns the schema of the result.
    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(self.plan()?.schema().clone())
    }

    /// Describes the plan in one line: the indexes that it searches, and the number of rows that it
    /// must scan.
    pub fn explain(&self) -> Result<String> {
        Ok(self.plan()?.to_string())
    }

    /// Returns whether an index serves the scan's sort order.
    pub fn is_ordered_by_index(&self) -> bool {
        self.plan().is_ok_and(|plan| plan.ordered_index().is_some())
    }

    /// Runs the scan, and returns a stream of batches.
    pub fn batches(&self) -> Result<Batches> {
        let Snapshot { table, is_current, .. } = &self.snapshot;
        let source = is_current.then(|| (table.id(), self.snapshot.manifest().clone()));
        Ok(self.run(self.plan()?)?.with_source(source))
    }

    /// Runs the scan, and returns all its rows as one batch.
    pub fn collect(&self) -> Result<RecordBatch> {
        self.batches()?.into_batch()
    }

    /// Like [`batches`](Self::batches), but prepends the row id as the first column, even if the
    /// table has a column named `_rowid`.
    pub fn batches_with_ids(&self) -> Result<Batches> {
        self.run(self.plan_with(vec![Column::row_id()])?)
    }

    /// Returns the ids of the matching rows, without reading the selected columns.
    pub fn row_ids(&self) -> Result<RowSet> {
        let mut rows = RowSet::new();
        for batch in self.clone().select([""; 0]).batches_with_ids()? {
            rows |= &ids_in(batch?.column(0)).collect();
        }
        Ok(rows)
    }

    /// Reads the ids and columns of the rows that a change acts on.
    pub(crate) fn batches_to_change(&self) -> Result<Batches> {
        self.clone().for_change()?.batches_with_ids()
    }

    /// Returns the ids of the rows that a change acts on.
    pub(crate) fn row_ids_to_change(self) -> Result<RowSet> {
        self.select([""; 0]).for_change()?.row_ids()
    }

    /// Returns this scan in full mode. Fails if it would read a stale computed cell, which a change must not act on.
    fn for_change(self) -> Result<Self> {
        let scan = self.search_mode(SearchMode::Full);
        Warning::refuse_stale(&scan.warnings()?).map(|()| scan)
    }

    /// Keeps only the rows that have one of these ids. The scan reads no other row.
    pub fn among(self, rows: impl IntoIterator<Item = RowId>) -> Self {
        self.within(rows.into_iter().collect())
    }

    /// Keeps only the rows of these fragments. Fails if one of them does not exist.
    pub fn in_fragments(self, ids: impl IntoIterator<Item = FragmentId>) -> Result<Self> {
        let all = self.snapshot.manifest().fragments();
        let find = |id| all.get(id).ok_or_else(|| Error::missing(Entity::Fragment, id));
        let rows =
            ids.into_iter().map(|id| Ok(find(id)?.rows.set())).collect::<Result<RowSet>>()?;
        Ok(self.within(rows))
    }

    /// Keeps only `rows`, in addition to any earlier restriction.
    pub(crate) fn within(self, rows: RowSet) -> Self {
        Self { within: Some(self.within.iter().fold(rows, |new, old| &new & old)), ..self }
    }

    /// Bypasses the cache of pages, for rows that will not be read again.
    pub(crate) fn uncached(self) -> Self {
        Self { uses_cache: false, ..self }
    }

    /// Counts the matching rows. No column is read for rows that an index matches exactly.
    pub fn count(&self) -> Result<u64> {
        let batches = self.clone().order_by([]).select(Vec::<String>::new()).batches()?;
        batches.map(|batch| Ok(batch?.num_rows() as u64)).sum()
    }

    /// Runs `plan`. Fails if it would sort more rows than fit in the memory limit.
    fn run(&self, plan: ScanPlan) -> Result<Batches> {
        let names = || self.columns_used(plan.schema());
        self.snapshot.record_read(names, self.filter.as_ref(), self.within.as_ref());
        if self.order.is_empty() {
            return plan.run();
        }
        let widths = plan.schema().fields().iter().map(|field| field.data_type().primitive_width());
        let width = widths.sum::<Option<usize>>().unwrap_or(self.snapshot.row_bytes() as usize);
        // A sort holds three copies: the batches, their concatenation, and the sorted result.
        let bytes = |rows: u64| (rows as usize).saturating_mul(SORTED_ROW_BYTES + 3 * width);
        let max_rows = self.snapshot.estimated_rows().min(self.limit.unwrap_or(u64::MAX));
        let mut reservation = self.snapshot.memory().reservation();
        if !reservation.try_grow(bytes(max_rows)) {
            let bytes = bytes(self.count()?);
            if !reservation.try_grow(bytes) {
                reservation.grow(bytes, "a sorted scan")?;
            }
        }
        plan.run()
    }

    /// Returns the columns of `result`, and those that the scan filters or sorts by.
    fn columns_used(&self, result: &SchemaRef) -> Vec<String> {
        let all = self.snapshot.schema_with_hidden();
        let names = |schema: &SchemaRef| {
            Vec::from_iter(schema.fields().iter().map(|field| field.name().clone()))
        };
        let filtered = self.filter.iter().flat_map(|filter| {
            filter
                .bind(all)
                .map_or_else(|_| names(all), |condition| Vec::from_iter(condition.columns()))
        });
        let sorted = self.order.iter().flat_map(|order| order.operand.columns());
        names(result).into_iter().chain(filtered).chain(sorted).collect()
    }

    fn plan(&self) -> Result<ScanPlan> {
        self.plan_with(Vec::new())
    }

    fn plan_with(&self, mut columns: Vec<Column>) -> Result<ScanPlan> {
        self.snapshot.check_followed()?;
        if self.batch_size == Some(0) {
            return Err(Error::invalid("a scan's batch size must be at least 1"));
        }
        match &self.columns {
            Some(names) => columns.extend(self.snapshot.columns(names)?),
            None => columns.extend(Column::all(self.snapshot.manifest().schema())),
        }
        let plan = self.snapshot.reader_in(self.mode).plan(
            columns,
            self.filter.as_ref(),
            self.use_indexes,
        )?;
        let plan = plan
            .within(self.within.clone())
            .cached(self.uses_cache)
            .holding(self.snapshot.table.database.settings.scan_bytes())
            .in_modes(&self.snapshot.is_fast(self.mode));
        // Hints come after the modes, so that an index that only a hint uses never skips its uncovered rows.
        let plan = self
            .key_hints
            .iter()
            .try_fold(plan, |plan, (column, keys)| plan.hint_keys(column, keys))?;
        self.hints
            .iter()
            .try_fold(plan, ScanPlan::hint)?
            .limit(self.limit)
            .batch_size(self.batch_size)
            .order_by(self.order.clone())
    }
}
