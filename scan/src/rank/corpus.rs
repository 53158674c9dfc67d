//! The corpus of a full-text search: the live rows of one text column that share an analyzer, across all segments,
//! and their BM25 statistics.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use fragmenta_coverage::RowId;
use fragmenta_filter::{Analyzer, Operand};
use fragmenta_format::{Result, Scope, Segment};
use fragmenta_indexes::{Ranking, TextSegment, Top, Totals};
use fragmenta_planner::TextQuery;

use super::{Context, uncovered};
use crate::Files;
use crate::live::LiveSegment;

struct Source {
    segment: Arc<Segment>,
    files: Files,
    live_rows: Arc<LiveSegment>,
    /// The ordinals that the search may return. Statistics ignore the filter, and use `live_rows` alone.
    mask: Option<BooleanBuffer>,
}

impl Source {
    fn read<T>(&self, read: impl FnOnce(&TextSegment<'_>) -> Result<T>) -> Result<T> {
        self.files.with_segment(&self.segment.file, |file| read(&TextSegment::open(*file)?))
    }
}

pub(super) struct Corpus {
    pub(super) analyzer: Analyzer,
    sources: Vec<Source>,
    totals: Totals,
}

impl Corpus {
    /// Returns a corpus for each of the analyzers of `column`.
    pub(super) fn all_of(context: &Context<'_>, column: &Operand) -> Result<Vec<Self>> {
        let scopes = context.reader.analyzers(column).scopes();
        scopes
            .iter()
            .map(|(analyzer, scope)| Self::new(context, column, *analyzer, scope))
            .collect()
    }

    fn new(
        context: &Context<'_>,
        column: &Operand,
        analyzer: Analyzer,
        scope: &Scope,
    ) -> Result<Self> {
        let reader = context.reader;
        let index = reader.ranked_index(column, Ranking::Text(analyzer));
        let live = &*scope.rows(reader.manifest.fragments());
        let (segments, rest) = index
            .filter(|_| context.use_indexes)
            .map_or((&[][..], live), |index| (&index.segments, &index.uncovered));
        let in_scope = (*scope != Scope::ALL)
            .then(|| (rest & live, context.allowed.as_ref().map(|rows| rows & live)));
        let (rest, allowed) = match &in_scope {
            Some((rest, allowed)) => (rest, allowed.as_ref()),
            None => (rest, context.allowed.as_ref()),
        };

        context.files.open_ahead(segments)?;
        let stored = segments.iter().map(|segment| {
            (segment.clone(), context.files.clone(), reader.derived.live_segments.of(segment, live))
        });
        let unskipped =
            index.filter(|index| context.is_fast(index)).map(|index| rest - &index.unbuilt);
        let rest = unskipped.as_ref().unwrap_or(rest);
        let built = if rest.is_empty() {
            Vec::new()
        } else {
            uncovered::segments(context, column, &reader.analyzer_options(column, analyzer), rest)?
        };
        let mut sources = Vec::new();
        let mut totals = Totals::default();
        for (segment, files, live_rows) in
            stored.chain(built.into_iter().map(|(segment, files)| (segment, files, Arc::default())))
        {
            let source =
                Source { mask: live_rows.mask(&segment, allowed), segment, files, live_rows };
            totals += source.read(|segment| source.live_rows.totals(segment))?;
            sources.push(source);
        }
        Ok(Self { analyzer, sources, totals })
    }

    /// Returns every row that a query of this column finds, with its score.
    pub(super) fn score_all(&self, query: &TextQuery) -> Result<Vec<(RowId, f64)>> {
        let clause = self.clause(query)?;
        let mut all = Vec::new();
        for source in &self.sources {
            let hits = source.read(|segment| {
                segment.score_all(&clause, self.average_length(), source.mask.as_ref())
            })?;
            let rows = source
                .segment
                .built
                .iter_at(hits.iter().map(|(ordinal, _)| *ordinal..ordinal.saturating_add(1)));
            all.extend(rows.zip(hits.iter().map(|(_, score)| *score)));
        }
        Ok(all)
    }

    /// Offers `top` the rows of [`score_all`](Self::score_all) that may enter it.
    pub(super) fn score_top(&self, query: &TextQuery, top: &mut Top<RowId>) -> Result<()> {
        let clause = self.clause(query)?;
        for source in &self.sources {
            let mut hits = top.above();
            source.read(|segment| {
                segment.score_top(&clause, self.average_length(), source.mask.as_ref(), &mut hits)
            })?;
            crate::live::offer_rows(&source.segment, hits, top);
        }
        Ok(())
    }

    /// Returns the average number of terms in a row. It is never 0, because a phrase of stop words can match even if no
    /// row has another term.
    fn average_length(&self) -> f64 {
        self.totals.terms.max(1) as f64 / self.totals.documents.max(1) as f64
    }

    /// Calls `read` with each segment.
    pub(super) fn each_segment(
        &self,
        mut read: impl FnMut(&TextSegment<'_>) -> Result<()>,
    ) -> Result<()> {
        self.sources.iter().try_for_each(|source| source.read(&mut read))
    }

    /// Returns the term's inverse document frequency, or `None` if no live row has the term.
    pub(super) fn idf(&self, term: &str) -> Result<Option<f64>> {
        let having = self
            .sources
            .iter()
            .map(|source| source.read(|segment| source.live_rows.frequency(segment, term)))
            .sum::<Result<u64>>()? as f64;
        // A row of only stop words does not count as a document, so a stop word can occur in more rows than there are
        // documents.
        let lacking = (self.totals.documents as f64 - having).max(0.0);
        Ok((having > 0.0).then(|| (1.0 + (lacking + 0.5) / (having + 0.5)).ln()))
    }
}
