//! Runs a full-text query. A query of one column skips the rows that cannot reach the top k. Each column has its own
//! segments, so a query that adds or scales the scores of several columns scores each column's part in full.

use std::collections::BTreeMap;

use fragmenta_coverage::RowId;
use fragmenta_filter::Operand;
use fragmenta_format::{Error, Result};
use fragmenta_indexes::Top;
use fragmenta_planner::{Hit, TextQuery};

use super::Context;
use super::corpus::Corpus;

/// Rows, ascending, with their scores.
type Scored = Vec<(RowId, f64)>;

pub(super) fn search(context: &Context<'_>, query: &TextQuery, count: usize) -> Result<Vec<Hit>> {
    let mut corpora = Corpora(Vec::new());
    for column in query.leaves()?.into_iter().filter_map(TextQuery::column) {
        if corpora.0.iter().all(|(known, _)| *known != column) {
            corpora.0.push((column, Corpus::all_of(context, column)?));
        }
    }
    Ok(corpora
        .top(query, count)?
        .into_best()
        .map(|(score, row)| Hit::new(row, score, None))
        .collect())
}

struct Corpora<'a>(Vec<(&'a Operand, Vec<Corpus>)>);

impl Corpora<'_> {
    /// Returns the corpora of `query`, if it searches only one column.
    fn of(&self, query: &TextQuery) -> Option<&[Corpus]> {
        let leaves = query.leaves().ok()?;
        let is_only = |column: &Operand| leaves.iter().all(|leaf| leaf.column() == Some(column));
        self.0.iter().find(|(column, _)| is_only(column)).map(|(_, corpora)| &corpora[..])
    }

    fn top(&self, query: &TextQuery, count: usize) -> Result<Top<RowId>> {
        let mut top = Top::new(count);
        match (query, self.of(query)) {
            (_, Some(corpora)) => {
                corpora.iter().try_for_each(|corpus| corpus.score_top(query, &mut top))?
            }
            // If a row is in the top k by its maximum score, it is also in the top k of the part that gives it that
            // score.
            (TextQuery::Best(parts), _) => {
                let mut best: BTreeMap<RowId, f32> = BTreeMap::new();
                for part in parts {
                    for (score, row) in self.top(part, count)?.into_best() {
                        best.entry(row).and_modify(|best| *best = best.max(score)).or_insert(score);
                    }
                }
                best.into_iter().for_each(|(row, score)| top.offer(score, row));
            }
            _ => self.all(query)?.into_iter().for_each(|(row, score)| top.offer(score as f32, row)),
        }
        Ok(top)
    }

    fn all(&self, query: &TextQuery) -> Result<Scored> {
        let fold = |first: Scored,
                    parts: &[TextQuery],
                    score: &dyn Fn(Option<f64>, Option<f64>) -> Option<f64>| {
            parts.iter().try_fold(first, |so_far, part| {
                Ok::<Scored, Error>(join(&so_far, &self.all(part)?, score))
            })
        };
        match (query, self.of(query)) {
            (_, Some(corpora)) => {
                let each = corpora.iter().map(|corpus| corpus.score_all(query));
                let mut all = each.collect::<Result<Vec<Scored>>>()?.concat();
                all.sort_by_key(|(row, _)| *row);
                Ok(all)
            }
            (TextQuery::Best(parts), _) => {
                fold(Vec::new(), parts, &|a, b| a.into_iter().chain(b).reduce(f64::max))
            }
            (TextQuery::Boost { positive, negative, negative_boost }, _) => {
                Ok(join(&self.all(positive)?, &self.all(negative)?, &|left, other| {
                    Some(left? * other.map_or(1.0, |_| *negative_boost))
                }))
            }
            (TextQuery::Boolean { must, should, must_not }, _) => {
                let matching = match must.split_first() {
                    Some((first, others)) => {
                        let required = fold(self.all(first)?, others, &|a, b| Some(a? + b?))?;
                        fold(required, should, &|a, b| Some(a? + b.unwrap_or(0.0)))?
                    }
                    None => {
                        fold(Vec::new(), should, &|a, b| Some(a.unwrap_or(0.0) + b.unwrap_or(0.0)))?
                    }
                };
                fold(matching, must_not, &|left, other| left.filter(|_| other.is_none()))
            }
            _ => Err(Error::unsupported(format!("the query {query}"))),
        }
    }
}

/// A full outer join on row id. `score` combines a row's scores from the two sides, and drops the row by returning
/// `None`.
fn join(
    mut a: &[(RowId, f64)],
    mut b: &[(RowId, f64)],
    score: &dyn Fn(Option<f64>, Option<f64>) -> Option<f64>,
) -> Scored {
    let mut joined = Vec::new();
    while let Some(row) = a.first().into_iter().chain(b.first()).map(|(row, _)| *row).min() {
        let take = |side: &mut &[(RowId, f64)]| {
            side.first()
                .filter(|(left, _)| *left == row)
                .and_then(|_| side.split_off_first())
                .map(|(_, score)| *score)
        };
        joined.extend(score(take(&mut a), take(&mut b)).map(|score| (row, score)));
    }
    joined
}
