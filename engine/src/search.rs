//! Ranked searches: full-text, vector and hybrid.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use fragmenta_filter::Analyzer;
use fragmenta_format::Family;
use fragmenta_indexes::Ranking;
use fragmenta_scan::{Column, SearchPlan};

use crate::rows::batch_of;
use crate::{
    Analyzers, Hit, Metric, Operand, Predicate, Result, RowId, ScanStats, SearchMode, SearchQuery,
    Snapshot, Table, Warning,
};

/// The name of the column that holds each hit's score.
pub const SCORE: &str = "_score";

/// The name of the column that holds each hit's distance, in a vector search.
const DISTANCE: &str = "_distance";

/// The name of the column that holds the position of each hit's query vector, in a search for many.
const QUERY: &str = "_query";

/// A builder for a full-text, vector or hybrid search of one version of a table.
///
/// Rows are returned best first, with ties in order of row id. Full-text hits and scores depend
/// only on the live rows, the query and the analyzer. A vector search is exact unless it uses an
/// index.
///
/// ```
/// use fragmenta::arrow::array::record_batch;
/// use fragmenta::{Database, Match, col};
///
/// let rows = record_batch!(("id", Int32, [1, 2, 3]), ("body", Utf8, ["red fox", "foxes", "a fox den"]))?;
/// let table = Database::in_memory().create_table("t", rows)?;
/// let search = table.search(Match::new("body", "fox"), 10)?.filter(col("id").gt(1));
/// assert_eq!(search.hits()?.iter().map(|hit| hit.row.get()).collect::<Vec<u64>>(), [1, 2]);
/// assert_eq!(search.select(["id", "_score"]).collect()?.num_columns(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Search {
    snapshot: Snapshot,
    query: SearchQuery,
    count: usize,
    offset: usize,
    columns: Option<Vec<String>>,
    filter: Option<Predicate>,
    use_indexes: bool,
    mode: Option<SearchMode>,
}

impl Table {
    /// Starts a search of the latest version for the best `count` rows.
    pub fn search(&self, query: impl Into<SearchQuery>, count: usize) -> Result<Search> {
        Ok(self.snapshot()?.search(query, count))
    }
}

impl Snapshot {
    /// Starts a search for the best `count` rows.
    pub fn search(&self, query: impl Into<SearchQuery>, count: usize) -> Search {
        Search {
            snapshot: self.clone(),
            query: query.into(),
            count,
            offset: 0,
            columns: None,
            filter: None,
            use_indexes: self.uses_indexes(),
            mode: None,
        }
    }

    /// Returns the analyzer for `column`: that of its newest full-text index, even a dropped one,
    /// or else the default analyzer. Some partitions may have [another](Self::analyzers).
    pub fn analyzer(&self, column: impl Into<Operand>) -> Analyzer {
        self.reader.analyzer(&column.into())
    }

    /// Returns the analyzer of each partition of `column`.
    pub fn analyzers(&self, column: impl Into<Operand>) -> Analyzers {
        self.reader.analyzers(&column.into())
    }

    /// Returns whether a search of the vectors in `column` by `metric` would use an index.
    pub fn has_vector_index(&self, column: impl Into<Operand>, metric: Metric) -> bool {
        self.uses_indexes()
            && self.reader.ranked_index(&column.into(), Ranking::Vector(metric)).is_some()
    }
}

impl Search {
    /// Selects `columns`, which may be any that a scan accepts, `_score`, and in a vector search
    /// `_distance`. The default is the table's columns followed by the last two. With many query vectors, the result
    /// starts with `_query`, unless that is selected elsewhere.
    pub fn select(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Ranks only the rows that match `predicate`. Several filters combine with AND. Filters do not
    /// change scores.
    pub fn filter(mut self, predicate: Predicate) -> Self {
        Self {
            filter: Some(self.filter.take().into_iter().fold(predicate, |new, old| old.and(new))),
            ..self
        }
    }

    /// Returns the query.
    pub fn query(&self) -> &SearchQuery {
        &self.query
    }

    /// Replaces the query, and keeps all other settings.
    pub fn with_query(self, query: impl Into<SearchQuery>) -> Self {
        Self { query: query.into(), ..self }
    }

    /// Skips the best `rows` rows, to return a later page. Pages with the same count never repeat a row.
    pub fn offset(self, rows: usize) -> Self {
        Self { offset: rows, ..self }
    }

    /// Disables the use of indexes, which makes a vector search exact. Their analyzers and metrics
    /// still apply.
    pub fn without_indexes(self) -> Self {
        Self { use_indexes: false, ..self }
    }

    /// Uses `mode` for every index, regardless of the table's properties.
    pub fn search_mode(self, mode: SearchMode) -> Self {
        Self { mode: Some(mode), ..self }
    }

    /// Returns warnings about the rows that fast mode will omit, and the stale computed cells that
    /// the search will read.
    pub fn warnings(&self) -> Result<Vec<Warning>> {
        let is_fast = Family::ALL.into_iter().any(self.snapshot.is_fast(self.mode));
        let mut warnings = if is_fast { self.plan()?.warnings() } else { Vec::new() };
        if !self.snapshot.reader.whole().computed().is_empty() {
            let mut selected = self.names();
            selected.retain(|name| !self.is_search_column(name));
            warnings.extend(self.snapshot.stale_in_search(
                self.mode,
                self.filter.as_ref(),
                &self.query.columns()?,
                &selected,
                || Ok(self.hits()?.iter().map(|hit| hit.row).collect()),
            )?);
        }
        Ok(warnings)
    }

    /// Describes the plan in one line: the indexes that it searches, and the number of rows that no
    /// index covers.
    pub fn explain(&self) -> Result<String> {
        Ok(self.plan()?.to_string())
    }

    /// Runs the search, and returns each row's id and score.
    pub fn hits(&self) -> Result<Vec<Hit>> {
        Ok(self.plan()?.run()?.0)
    }

    /// Returns the schema of the result.
    pub fn schema(&self) -> Result<SchemaRef> {
        self.plan()?;
        self.result_schema()
    }

    /// Like [`schema`](Self::schema), but does not validate the query.
    fn result_schema(&self) -> Result<SchemaRef> {
        let field = |name: String| match self.is_search_column(&name) {
            true if name == QUERY => Ok(Arc::new(Field::new(name, DataType::Int64, false))),
            true => Ok(Arc::new(Field::new(name, DataType::Float32, false))),
            false => Ok(Column::named(self.snapshot.manifest().schema(), &name)?.field().clone()),
        };
        Ok(Arc::new(Schema::new(
            self.names().into_iter().map(field).collect::<Result<Vec<FieldRef>>>()?,
        )))
    }

    /// Runs the search, and returns the selected columns as one batch.
    pub fn collect(&self) -> Result<RecordBatch> {
        self.collect_with_stats().map(|(rows, _)| rows)
    }

    /// Like [`collect`](Self::collect), but also returns statistics about the work done.
    pub fn collect_with_stats(&self) -> Result<(RecordBatch, ScanStats)> {
        let plan = self.plan()?;
        let schema = self.result_schema()?;
        let names = self.names();
        let (hits, mut stats) = plan.run()?;
        let rows: Vec<RowId> = hits.iter().map(|hit| hit.row).collect();
        let stored =
            self.snapshot.columns(names.iter().filter(|name| !self.is_search_column(name)))?;
        let (stored, taken) = self.snapshot.reader_in(self.mode).take_counted(&rows, stored)?;
        stats += taken;

        let mut stored = stored.columns().iter().cloned();
        let floats = |of: fn(&Hit) -> Option<f32>| {
            Some(Arc::new(hits.iter().map(of).collect::<Float32Array>()) as ArrayRef)
        };
        let column = |name: &String| match name.as_str() {
            SCORE => floats(|hit| Some(hit.score)),
            _ if !self.is_search_column(name) => stored.next(),
            DISTANCE => floats(|hit| hit.distance),
            _ => Some(Arc::new(Int64Array::from_iter_values(
                hits.iter().map(|hit| hit.query as i64),
            )) as ArrayRef),
        };
        Ok((batch_of(schema, names.iter().filter_map(column).collect(), hits.len())?, stats))
    }

    /// Returns whether the search itself produces the column `name`, which then hides any table
    /// column of that name.
    fn is_search_column(&self, name: &str) -> bool {
        match (name, &self.query) {
            (SCORE, _) | (DISTANCE, SearchQuery::Vector(_)) => true,
            (QUERY, SearchQuery::Vector(query)) => query.many.is_some(),
            _ => false,
        }
    }

    fn names(&self) -> Vec<String> {
        let mut names: Vec<String> = self.columns.clone().unwrap_or_else(|| {
            let stored = self
                .snapshot
                .schema()
                .fields()
                .iter()
                .map(|field| field.name().as_str())
                .filter(|name| !self.is_search_column(name));
            stored
                .chain([SCORE, DISTANCE].into_iter().filter(|name| self.is_search_column(name)))
                .map(str::to_owned)
                .collect()
        });
        if self.is_search_column(QUERY) && !names.iter().any(|name| name == QUERY) {
            names.insert(0, QUERY.to_owned());
        }
        names
    }

    fn plan(&self) -> Result<SearchPlan<'_>> {
        self.snapshot.check_followed()?;
        // Any row can change the scores of the hits, so a search counts as a read of the whole table.
        let names =
            || self.snapshot.schema().fields().iter().map(|field| field.name().clone()).collect();
        self.snapshot.record_read(names, None, None);
        let plan = self.snapshot.reader_in(self.mode).plan_search(
            &self.query,
            self.count,
            self.filter.as_ref(),
            self.use_indexes,
        )?;
        Ok(plan.after(self.offset).in_modes(&self.snapshot.is_fast(self.mode)))
    }
}
