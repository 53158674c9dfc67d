//! Runs index searches, and turns their ordinals into rows.

use std::sync::Arc;

use fragmenta_coverage::RowSet;
use fragmenta_filter::{Operand, Query};
use fragmenta_format::{Error, Result, Segment};
use fragmenta_indexes::{Method, Ordinals, may_match};
use fragmenta_planner::{IndexCoverage, Search};

use crate::Files;

/// An index with at most this many matches is always used, because gathering them is fast whatever share of the table
/// they are.
const MANY_ROWS: u64 = 32 << 10;

/// The result of an index search, as row ids. Either set may hold deleted rows.
#[derive(Default)]
pub(crate) struct Candidates {
    /// The rows that may match. No other row does.
    pub(crate) possible: RowSet,
    /// The subset of `possible` that is known to match.
    pub(crate) sure: RowSet,
}

impl Candidates {
    fn add(&mut self, other: &Self) {
        self.possible |= &other.possible;
        self.sure |= &other.sure;
    }
}

pub(crate) struct Searcher<'a> {
    pub(crate) files: &'a Files,
    /// The table's live rows. If set, an index in which most rows match is bypassed, and all these rows become
    /// candidates.
    pub(crate) scannable: Option<&'a RowSet>,
}

impl Searcher<'_> {
    pub(crate) fn run(&self, search: &Search) -> Result<Candidates> {
        self.run_within(search, None)
    }

    /// Runs `search`. If `wanted` is given, the result is valid only for those rows.
    fn run_within(&self, search: &Search, wanted: Option<&RowSet>) -> Result<Candidates> {
        match search {
            Search::Index(index, query) => self.search_index(index, query, wanted),
            Search::Partitions(pruned) => {
                Ok(Candidates { possible: pruned.rows.clone(), sure: pruned.rows.clone() })
            }
            Search::Loose(inner) => {
                Ok(Candidates { sure: RowSet::new(), ..self.run_within(inner, wanted)? })
            }
            Search::Any(parts) => parts.iter().try_fold(Candidates::default(), |mut all, part| {
                all.add(&self.run_within(part, wanted)?);
                Ok(all)
            }),
            Search::All(parts) | Search::Together(parts) if !parts.is_empty() => {
                parts[1..].iter().try_fold(self.run_within(&parts[0], wanted)?, |mut all, part| {
                    if !all.possible.is_empty() {
                        let part = self.run_within(part, Some(&all.possible))?;
                        all.possible &= &part.possible;
                        all.sure &= &part.sure;
                    }
                    Ok(all)
                })
            }
            other => Err(Error::unsupported(format!("the search {other:?}"))),
        }
    }

    fn search_index(
        &self,
        index: &IndexCoverage,
        query: &Query,
        wanted: Option<&RowSet>,
    ) -> Result<Candidates> {
        let mut found = Candidates { possible: index.uncovered.clone(), sure: RowSet::new() };
        let Some(method) = index.method else { return Ok(found) };
        let is_useful = |segment: &&Arc<Segment>| {
            wanted.is_none_or(|rows| !rows.is_disjoint(segment.coverage.rows()))
        };
        let segments: Vec<&Arc<Segment>> = index.segments.iter().filter(is_useful).collect();
        let scannable = self.scannable.filter(|_| !index.keys.iter().any(Operand::is_computed));
        if let Some(live) = scannable {
            let min_matches =
                self.files.folder().each(&segments, |segment| {
                    match is_worth_opening(segment, query) {
                        true => self
                            .files
                            .with_segment(&segment.file, |file| method.min_matches(file, query)),
                        false => Ok(0),
                    }
                });
            let min_matches: u64 = min_matches?.iter().sum();
            if min_matches > MANY_ROWS && min_matches > live.len() / 2 {
                return Ok(Candidates { possible: live.clone(), ..found });
            }
        }
        let search = |segment: &&Arc<Segment>| {
            search_segment(self.files, method, segment, query, scannable.is_some())
        };
        for candidates in self.files.folder().each(&segments, search)? {
            found.add(&candidates);
        }
        Ok(found)
    }
}

fn is_worth_opening(segment: &Segment, query: &Query) -> bool {
    match (&segment.bounds, query) {
        (Some(bounds), Query::Keys(keys)) => may_match(bounds, keys),
        _ => true,
    }
}

/// Searches one segment. If it `may_scan` and a scan is faster, all the segment's rows become candidates.
pub(crate) fn search_segment(
    files: &Files,
    method: &dyn Method,
    segment: &Segment,
    query: &Query,
    may_scan: bool,
) -> Result<Candidates> {
    if !is_worth_opening(segment, query) {
        return Ok(Candidates::default());
    }
    let matches = files.with_segment(&segment.file, |file| {
        let is_scanned = may_scan && method.is_slower_than_scan(file, query)?;
        (!is_scanned).then(|| method.search(file, query)).transpose()
    })?;
    let Some(matches) = matches else {
        return Ok(Candidates { possible: segment.coverage.rows().clone(), sure: RowSet::new() });
    };
    let sure = covered(segment, &matches.sure);
    Ok(Candidates { possible: &covered(segment, &matches.maybe) | &sure, sure })
}

/// Converts ordinals to row ids. The segment still has entries for rows that changed after it was built, and its
/// coverage removes them.
fn covered(segment: &Segment, ordinals: &Ordinals) -> RowSet {
    if ordinals.is_empty() {
        RowSet::new()
    } else {
        segment.coverage.mask(&segment.built.rows_at(ordinals.spans()))
    }
}
