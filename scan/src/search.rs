//! Runs index searches, and turns their ordinals into rows.

use fragmenta_coverage::RowSet;
use fragmenta_filter::KeySet;
use fragmenta_format::{Error, Result, Segment};
use fragmenta_indexes::Ordinals;
use fragmenta_planner::{IndexCoverage, Search};

use crate::Files;

/// What indexes know. Either set may hold deleted rows.
#[derive(Default)]
pub(crate) struct Candidates {
    /// No row outside these matches.
    pub(crate) possible: RowSet,
    /// Those of `possible` that match.
    pub(crate) sure: RowSet,
}

pub(crate) fn run(files: &Files, search: &Search) -> Result<Candidates> {
    match search {
        Search::Index(index, keys) => search_index(files, index, keys),
        Search::Loose(inner) => Ok(Candidates { sure: RowSet::new(), ..run(files, inner)? }),
        Search::Any(parts) => parts.iter().try_fold(Candidates::default(), |mut all, part| {
            let part = run(files, part)?;
            all.possible |= &part.possible;
            all.sure |= &part.sure;
            Ok(all)
        }),
        Search::All(parts) if !parts.is_empty() => {
            parts[1..].iter().try_fold(run(files, &parts[0])?, |mut all, part| {
                if !all.possible.is_empty() {
                    let part = run(files, part)?;
                    all.possible &= &part.possible;
                    all.sure &= &part.sure;
                }
                Ok(all)
            })
        }
        other => Err(Error::unsupported(format!("the search {other:?}"))),
    }
}

fn search_index(files: &Files, index: &IndexCoverage, keys: &KeySet) -> Result<Candidates> {
    let mut found = Candidates { possible: index.uncovered.clone(), sure: RowSet::new() };
    let Some(method) = index.method else { return Ok(found) };
    for segment in &index.segments {
        let matches = files.with_segment(&segment.file, |file| method.search(file, keys))?;
        found.sure |= &covered(segment, &matches.sure);
        found.possible |= &covered(segment, &matches.maybe);
    }
    found.possible |= &found.sure;
    Ok(found)
}

/// A segment still has entries for rows that have changed since. Its coverage is what rules them out.
pub(crate) fn covered(segment: &Segment, ordinals: &Ordinals) -> RowSet {
    if ordinals.is_empty() {
        RowSet::new()
    } else {
        segment.coverage.mask(&segment.built.rows_at(ordinals.spans()))
    }
}
