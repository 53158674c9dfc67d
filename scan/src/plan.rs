//! The plan of a scan: its columns, its access path, and the options that narrow it.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use fragmenta_coverage::RowSet;
use fragmenta_filter::{Condition, KeyFilter, KeySet, KeyShape, Leaf, Predicate, Query};
use fragmenta_format::{Error, Family, Result, Warning};
use fragmenta_planner::{AccessPath, Analyzers, IndexCoverage, Order, Search};

use crate::skipped::Skipped;
use crate::{Column, Reader};

/// A test that a scan may apply or skip, because its caller will discard the failing rows anyway.
#[derive(Clone, Debug)]
pub(crate) enum Hint {
    /// The column's value is among some keys.
    Keys(Column, Arc<KeyFilter>),
    /// The rows pass a condition, whose result may change while the scan runs.
    Passing(Condition),
}

/// A scan that is ready to run, as often as wanted. Its `Display` is what `EXPLAIN` shows.
#[derive(Clone, Debug)]
pub struct ScanPlan {
    pub(crate) reader: Arc<Reader>,
    pub(crate) columns: Vec<Column>,
    pub(crate) schema: SchemaRef,
    pub(crate) filter: Option<Predicate>,
    pub(crate) path: Option<AccessPath>,
    pub(crate) use_indexes: bool,
    pub(crate) order: Vec<Order>,
    pub(crate) within: Option<RowSet>,
    pub(crate) hints: Vec<Hint>,
    /// The rows that the `fast` search mode has removed from `within`.
    pub(crate) skipped: Option<Skipped>,
    pub(crate) limit: Option<u64>,
    pub(crate) batch_size: Option<usize>,
    pub(crate) held_bytes: u64,
    pub(crate) uses_cache: bool,
}

impl Reader {
    /// Plans a scan of `columns` in the rows that pass `filter`. It does no I/O.
    pub fn plan(
        self: &Arc<Self>,
        columns: Vec<Column>,
        filter: Option<&Predicate>,
        use_indexes: bool,
    ) -> Result<ScanPlan> {
        let indexes = if use_indexes { self.indexes() } else { &[] };
        let bound = filter.map(|filter| {
            filter.bind_with(self.readable_schema(), &|column| self.analyzer(column))
        });
        let mut condition = bound.transpose().map_err(|error| self.filter_error(error))?;
        if let Some(condition) = &mut condition {
            Analyzers::apply(condition, self.manifest.schema(), &|leaf| {
                self.analyzers(&leaf.operand)
            })?;
        }
        Ok(ScanPlan {
            reader: self.clone(),
            schema: Column::schema(self.manifest.schema(), &columns),
            columns,
            filter: filter.cloned(),
            path: condition.map(|condition| self.path(condition, indexes)),
            use_indexes,
            order: Vec::new(),
            within: None,
            hints: Vec::new(),
            skipped: None,
            limit: None,
            batch_size: None,
            held_bytes: u64::MAX,
            uses_cache: true,
        })
    }
}

impl ScanPlan {
    /// Restricts the scan to `rows`, in addition to any earlier restriction.
    #[must_use]
    pub fn within(self, rows: Option<RowSet>) -> Self {
        Self { within: self.within.into_iter().chain(rows).reduce(|a, b| &a & &b), ..self }
    }

    /// Sets whether a scan of few rows goes through the cache of pages, as it does by default.
    #[must_use]
    pub fn cached(self, uses_cache: bool) -> Self {
        Self { uses_cache, ..self }
    }

    /// Applies the `fast` search mode to the index families for which `is_fast` is true.
    #[must_use]
    pub fn in_modes(self, is_fast: &dyn Fn(Family) -> bool) -> Self {
        let Some(search) = self.search() else { return self };
        let is_fast = |index: &IndexCoverage| is_fast(index.family());
        let lacking: Vec<&Arc<IndexCoverage>> = search
            .indexes()
            .into_iter()
            .filter(|index| is_fast(index) && !index.unbuilt.is_empty())
            .collect();
        if lacking.is_empty() {
            return self;
        }
        let skipped = Skipped::new(search.skipped(&is_fast), lacking);
        let rest = self.reader.manifest.fragments().live() - &skipped.rows;
        let rows = self.within.iter().fold(skipped.rows, |rows, within| &rows & within);
        Self { skipped: Some(Skipped { rows, ..skipped }), ..self.within(Some(rest)) }
    }

    /// Returns warnings about the rows that the `fast` mode will skip.
    pub fn warnings(&self) -> Vec<Warning> {
        self.skipped.iter().filter_map(Skipped::warning).collect()
    }

    pub(crate) fn search(&self) -> Option<&Search> {
        self.path.as_ref()?.search.as_ref()
    }

    /// Sorts the result. Rows that compare equal keep the table's order.
    pub fn order_by(self, order: Vec<Order>) -> Result<Self> {
        for Order { operand, .. } in &order {
            let field = operand
                .resolve(self.reader.readable_schema())
                .map_err(|error| self.reader.filter_error(error))?;
            if KeyShape::of(field.data_type()).is_none() {
                return Err(Error::invalid(format!(
                    "cannot sort by column '{operand}' of type {}",
                    field.data_type()
                )));
            }
        }
        Ok(Self { order, ..self })
    }

    /// Limits the number of rows that are returned.
    #[must_use]
    pub fn limit(self, rows: Option<u64>) -> Self {
        Self { limit: rows, ..self }
    }

    /// Limits the number of rows in each batch.
    #[must_use]
    pub fn batch_size(self, rows: Option<usize>) -> Self {
        Self { batch_size: rows, ..self }
    }

    /// Limits the memory for the rows that are read at one time to about `bytes`. Batches become smaller if
    /// necessary.
    #[must_use]
    pub fn holding(self, bytes: u64) -> Self {
        Self { held_bytes: bytes, ..self }
    }

    /// The schema of the scan's batches.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Returns the access path for the rows that pass both the scan's filter and `leaf`.
    pub(crate) fn path_and(&self, leaf: Leaf) -> AccessPath {
        let filter = self.path.iter().map(|path| path.condition.clone());
        let both = Condition::join(filter.chain([Condition::Leaf(leaf)]).collect(), true);
        self.reader.path(both, self.indexes())
    }

    pub(crate) fn indexes(&self) -> &[Arc<IndexCoverage>] {
        if self.use_indexes { self.reader.indexes() } else { &[] }
    }
}

impl fmt::Display for ScanPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let manifest = &self.reader.manifest;
        let columns: Vec<&str> =
            self.columns.iter().map(|column| column.field.name().as_str()).collect();
        write!(f, "version={}, columns=[{}]", manifest.version(), columns.join(", "))?;
        if let Some(filter) = &self.filter {
            write!(f, ", filter={filter}")?;
        }
        if !self.order.is_empty() {
            write!(
                f,
                ", order=[{}]",
                self.order.iter().map(Order::to_string).collect::<Vec<String>>().join(", ")
            )?;
        }
        if let Some(limit) = self.limit {
            write!(f, ", limit={limit}")?;
        }
        let ordered = self
            .ordered_index()
            .map(|ordered| Search::Index(ordered.index, Query::Keys(KeySet::all())));
        let searches: Vec<Search> =
            self.path.iter().filter_map(|path| path.search.clone()).chain(ordered).collect();
        let search = (!searches.is_empty()).then_some(Search::All(searches));
        if let Some(count) =
            self.search().into_iter().flat_map(Search::pruned).map(|pruned| pruned.partitions).min()
        {
            write!(f, ", partitions={count}")?;
        }
        let indexes: Vec<String> =
            search.iter().flat_map(|search| search.indexes()).map(ToString::to_string).collect();
        let mut left =
            search.map_or_else(|| manifest.fragments().live().clone(), |search| search.uncovered());
        self.within.iter().for_each(|rows| left &= rows);
        write!(f, ", indexes=[{}], rows_left_to_scan={}", indexes.join(", "), left.len())?;
        self.skipped
            .iter()
            .try_for_each(|skipped| write!(f, ", rows_skipped={}", skipped.rows.len()))
    }
}
