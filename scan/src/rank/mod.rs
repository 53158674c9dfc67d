//! Ranked searches: the best rows among those that pass a filter.

mod clause;
mod corpus;
mod measure;
mod settings;
mod text;
mod uncovered;
mod vector;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use fragmenta_coverage::{RowId, RowSet};
use fragmenta_filter::{Analyzer, FilterError, Operand, Predicate, Words, is_text};
use fragmenta_format::{Error, Family, Result, Scope, Warning};
use fragmenta_indexes::Ranking;
use fragmenta_planner::{Hit, IndexCoverage, SearchQuery, TextQuery};

use crate::skipped::Skipped;
use crate::{Column, Files, Reader, ScanPlan, ScanStats};

/// Some partitions that a search reads, and the index that serves them, if there is one.
type Searched<'a> = (Option<&'a Arc<IndexCoverage>>, Scope);

/// A search that has been checked and is ready to run. Its `Display` is what `EXPLAIN` shows.
#[derive(Debug)]
pub struct SearchPlan<'a> {
    query: &'a SearchQuery,
    count: usize,
    offset: usize,
    /// The scan for the ids of the rows that pass the filter.
    filter: ScanPlan,
    /// The index, if any, for each text or vector query in the search, and the partitions that it is used in.
    indexes: Vec<(Option<Arc<IndexCoverage>>, Scope)>,
    /// The indexes in `fast` mode, whose uncovered rows are skipped.
    fast: Vec<Arc<IndexCoverage>>,
}

/// The state that all parts of a running search share.
struct Context<'a> {
    reader: &'a Arc<Reader>,
    files: Files,
    use_indexes: bool,
    fast: &'a [Arc<IndexCoverage>],
    /// The live rows that pass the filter, if there is one.
    allowed: Option<RowSet>,
    stats: std::cell::Cell<ScanStats>,
}

impl Reader {
    /// Plans a search for the best `count` of the rows that pass `filter`. It does no I/O.
    pub fn plan_search<'a>(
        self: &Arc<Self>,
        query: &'a SearchQuery,
        count: usize,
        filter: Option<&Predicate>,
        use_indexes: bool,
    ) -> Result<SearchPlan<'a>> {
        let indexes = self
            .check_search(query)?
            .into_iter()
            .map(|(index, scope)| (index.filter(|_| use_indexes).cloned(), scope))
            .collect();
        Ok(SearchPlan {
            query,
            count,
            offset: 0,
            filter: self.plan(vec![Column::row_id()], filter, use_indexes)?,
            indexes,
            fast: Vec::new(),
        })
    }

    fn check_search(&self, query: &SearchQuery) -> Result<Vec<Searched<'_>>> {
        let check_leaf = |leaf: &TextQuery, column: &Operand| {
            let field =
                column.resolve(self.readable_schema()).map_err(|error| self.filter_error(error))?;
            if !is_text(field.data_type()) {
                return Err(Error::invalid(FilterError::wrong_type(&field, "text")));
            }
            let check_with = |(analyzer, scope): (Analyzer, Scope)| {
                if let TextQuery::Phrase { words, slop, .. } = leaf {
                    Words::new(words, Some(*slop), analyzer).map_err(Error::invalid)?;
                }
                if let TextQuery::Typed { .. } = leaf {
                    leaf.interpreted(analyzer)?;
                }
                Ok((self.ranked_index(column, Ranking::Text(analyzer)), scope))
            };
            self.analyzers(column).scopes().into_iter().map(check_with).collect()
        };
        match query {
            SearchQuery::Text(query) => {
                let leaves = query.leaves()?.into_iter();
                let each = leaves.filter_map(|leaf| Some(check_leaf(leaf, leaf.column()?)));
                Ok(each.collect::<Result<Vec<Vec<_>>>>()?.concat())
            }
            SearchQuery::Vector(query) => Ok(vec![(self.probes(query)?.1, Scope::ALL)]),
            SearchQuery::Hybrid(query) => Ok(query
                .routes
                .iter()
                .map(|route| self.check_search(&route.query))
                .collect::<Result<Vec<_>>>()?
                .concat()),
            other => Err(Error::unsupported(format!("the search {other}"))),
        }
    }
}

impl SearchPlan<'_> {
    /// Applies the `fast` search mode to the index families for which `is_fast` is true.
    #[must_use]
    pub fn in_modes(self, is_fast: &dyn Fn(Family) -> bool) -> Self {
        let fast = self.indexes().filter(|index| is_fast(index.family()));
        Self { fast: fast.cloned().collect(), filter: self.filter.in_modes(is_fast), ..self }
    }

    /// Skips the best `offset` rows.
    #[must_use]
    pub fn after(self, offset: usize) -> Self {
        Self { offset, ..self }
    }

    /// Returns warnings about the rows that the `fast` mode will skip.
    pub fn warnings(&self) -> Vec<Warning> {
        self.skipped().warning().into_iter().chain(self.filter.warnings()).collect()
    }

    fn indexes(&self) -> impl Iterator<Item = &Arc<IndexCoverage>> {
        self.indexes.iter().flat_map(|(index, _)| index)
    }

    fn skipped(&self) -> Skipped {
        let mut rows = RowSet::new();
        let mut lacking = Vec::new();
        for (index, scope) in &self.indexes {
            let is_fast =
                |index: &&Arc<IndexCoverage>| self.fast.iter().any(|fast| Arc::ptr_eq(fast, index));
            if let Some(index) = index.as_ref().filter(is_fast) {
                let unbuilt = &index.unbuilt & &scope.rows(self.filter.reader.manifest.fragments());
                lacking.extend((!unbuilt.is_empty()).then_some(index));
                rows |= &unbuilt;
            }
        }
        Skipped::new(rows, lacking)
    }

    /// Runs the search. Returns the hits, best first, and what finding them cost. If scores are equal, the lower row
    /// id wins. The hits of several query vectors follow each other.
    pub fn run(&self) -> Result<(Vec<Hit>, ScanStats)> {
        let ScanPlan { reader, use_indexes, path, .. } = &self.filter;
        let (allowed, stats) = path.as_ref().map(|_| self.filter.rows()).transpose()?.unzip();
        let context = Context {
            reader,
            files: reader.files.metered(),
            use_indexes: *use_indexes,
            fast: &self.fast,
            allowed,
            stats: stats.unwrap_or_default().into(),
        };
        let hits = context.page(self.query, self.offset, self.count)?;
        context.count(ScanStats {
            bytes_read: context.files.folder().bytes_read(),
            ..ScanStats::default()
        });
        Ok((hits, context.stats.get()))
    }
}

impl Context<'_> {
    /// Returns the `count` hits that follow the first `offset`.
    ///
    /// A vector or hybrid search for more rows may rank the first ones differently. So its pages come from one list,
    /// which is the same for every offset: the best `count` rows, then the new rows among the best twice as many, and
    /// so on.
    fn page(&self, query: &SearchQuery, offset: usize, count: usize) -> Result<Vec<Hit>> {
        let end = offset.saturating_add(count);
        let mut asked = if matches!(query, SearchQuery::Text(_)) { end } else { count };
        let mut lists = self.search(query, asked)?;
        while lists.iter().any(|list| list.len() == asked) && (1..end).contains(&asked) {
            asked = asked.saturating_mul(2);
            for (list, longer) in lists.iter_mut().zip(self.search(query, asked)?) {
                let listed: HashSet<RowId> = list.iter().map(|hit| hit.row).collect();
                let new = longer.into_iter().filter(|hit| !listed.contains(&hit.row));
                list.extend(new.take(asked - listed.len()));
            }
        }
        Ok(lists.into_iter().flat_map(|list| list.into_iter().skip(offset).take(count)).collect())
    }

    /// Returns one list of hits, or one for each of several query vectors.
    fn search(&self, query: &SearchQuery, count: usize) -> Result<Vec<Vec<Hit>>> {
        match query {
            _ if count == 0 => Ok(Vec::new()),
            SearchQuery::Text(query) => Ok(vec![text::search(self, query, count)?]),
            SearchQuery::Vector(query) => vector::search(self, query, count),
            SearchQuery::Hybrid(query) => {
                Ok(vec![query.fuse(count, |query, count| Ok(self.search(query, count)?.concat()))?])
            }
            other => Err(Error::unsupported(format!("the search {other}"))),
        }
    }

    fn is_fast(&self, index: &Arc<IndexCoverage>) -> bool {
        self.fast.iter().any(|fast| Arc::ptr_eq(fast, index))
    }

    fn count(&self, mut more: ScanStats) {
        more += self.stats.get();
        self.stats.set(more);
    }
}

impl fmt::Display for SearchPlan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let manifest = &self.filter.reader.manifest;
        let mut used = Vec::new();
        let mut left = RowSet::new();
        write!(f, "version={}, search={}, k={}", manifest.version(), self.query, self.count)?;
        if self.offset > 0 {
            write!(f, ", offset={}", self.offset)?;
        }
        self.filter.filter.iter().try_for_each(|filter| write!(f, ", filter={filter}"))?;
        let filtering = self
            .filter
            .path
            .iter()
            .flat_map(|path| &path.search)
            .flat_map(|search| search.indexes());
        for index in self.indexes().chain(filtering).map(ToString::to_string) {
            used.extend((!used.contains(&index)).then_some(index));
        }
        for (index, scope) in &self.indexes {
            let rows = scope.rows(manifest.fragments());
            left |= &index.iter().fold(rows.into_owned(), |rows, index| &rows & &index.uncovered);
        }
        let skipped = self.skipped().rows;
        write!(
            f,
            ", indexes=[{}], rows_left_to_scan={}",
            used.join(", "),
            (&left - &skipped).len()
        )?;
        if skipped.is_empty() { Ok(()) } else { write!(f, ", rows_skipped={}", skipped.len()) }
    }
}
