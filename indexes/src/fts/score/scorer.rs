//! The iterator that every kind of clause becomes.

use fragmenta_format::Result;

use super::best::Best;
use super::bm25::Bm25;
use super::boolean::Boolean;
use super::boost::Boost;
use super::phrase::Phrase;
use super::term::Term;
use crate::fts::cursor::END;
use crate::fts::layout::Shard;
use crate::{Clause, TextSegment};

/// The `need` under which no match is skipped.
pub(super) const ANY_SCORE: f64 = f64::NEG_INFINITY;

/// A bound on the scores from some row on, and the first row for which it no longer holds.
#[derive(Clone, Copy, Default)]
pub(super) struct Window {
    pub(super) bound: f64,
    pub(super) end: u32,
}

/// What one kind of clause does. The rows that it is asked about never go back.
pub(super) trait Kind<'a> {
    /// A bound on the score of any row.
    fn max_score(&self) -> f64;

    /// About how many postings it takes to find every match.
    fn cost(&self) -> u64;

    /// Returns a row from `target` on, such that no row between them matches with a score of `need`. That row itself
    /// may not match. Rows that score less than `need` may be treated as no matches from now on.
    fn candidate(&mut self, bm25: &mut Bm25<'a>, target: u32, need: f64) -> Result<u32>;

    /// Returns a bound for the rows from `row` on.
    fn window(&mut self, bm25: &Bm25<'a>, row: u32) -> Result<Window>;

    /// Returns the score of `row`, if it matches. For a row that scores less than `need`, the result may be `None`,
    /// or too low.
    fn score(&mut self, bm25: &mut Bm25<'a>, row: u32, need: f64) -> Result<Option<f64>>;
}

#[derive(Clone)]
enum Kinds<'a> {
    Term(Term<'a>),
    Phrase(Phrase<'a>),
    Best(Best<'a>),
    Boolean(Boolean<'a>),
    Boost(Box<Boost<'a>>),
}

/// A `match` lets the compiler inline a term's methods into its parent's loops, which a trait object would not.
macro_rules! with_kind {
    ($kinds:expr, $kind:ident => $call:expr) => {
        match $kinds {
            Kinds::Term($kind) => $call,
            Kinds::Phrase($kind) => $call,
            Kinds::Best($kind) => $call,
            Kinds::Boolean($kind) => $call,
            Kinds::Boost($kind) => $call,
        }
    };
}

/// A clause of any [`Kind`], at some row of a shard.
#[derive(Clone)]
pub(super) struct Scorer<'a> {
    kind: Kinds<'a>,
    pub(super) max_score: f64,
    pub(super) cost: u64,
    /// The last candidate. No row before it is of interest.
    next: u32,
}

impl<'a> Scorer<'a> {
    pub(super) fn new(
        segment: &'a TextSegment<'a>,
        shard: &'a Shard,
        clause: &'a Clause,
        bm25: &Bm25<'a>,
    ) -> Result<Self> {
        let part = |clause: &'a Clause| Self::new(segment, shard, clause, bm25);
        let parts = |clauses: &'a [Clause]| clauses.iter().map(part).collect::<Result<Vec<_>>>();
        let term = |term: &str, weight: f64| -> Result<Option<Term<'a>>> {
            Ok(segment.cursor(shard, term)?.map(|cursor| Term::new(cursor, weight, bm25)))
        };
        let kind = match clause {
            Clause::Term(text, weight) => term(text, *weight)?.map(Kinds::Term),
            Clause::Phrase { .. } if !segment.root.has_positions => {
                return Err(segment.file.damaged("it has no positions"));
            }
            Clause::Phrase { terms, spacing, weight } => {
                let terms = terms.iter().map(|text| term(text, *weight));
                let terms = terms.collect::<Result<Option<Vec<_>>>>()?;
                let terms = terms.filter(|terms| !terms.is_empty());
                terms.map(|terms| Kinds::Phrase(Phrase::new(terms, spacing, *weight)))
            }
            Clause::Best(clauses) if let [only] = &clauses[..] => return part(only),
            Clause::Best(clauses) => Some(Kinds::Best(Best(parts(clauses)?))),
            Clause::Boolean { must, should, must_not } => {
                match (&must[..], &should[..], &must_not[..]) {
                    ([only], [], []) | ([], [only], []) => return part(only),
                    _ => Some(Kinds::Boolean(Boolean::new(
                        parts(must)?,
                        parts(should)?,
                        parts(must_not)?,
                    ))),
                }
            }
            Clause::Boost { positive, negative, factor } => Some(Kinds::Boost(Box::new(Boost {
                positive: part(positive)?,
                negative: part(negative)?,
                factor: *factor,
            }))),
        };
        Ok(Self::of(kind.unwrap_or(Kinds::Best(Best(Vec::new())))))
    }

    fn of(kind: Kinds<'a>) -> Self {
        let (max_score, cost) = with_kind!(&kind, kind => (kind.max_score(), kind.cost()));
        Self { kind, max_score, cost, next: 0 }
    }

    /// Returns the term that this scorer is, if it is no more than that.
    pub(super) fn as_term(&self) -> Option<&Term<'a>> {
        if let Kinds::Term(term) = &self.kind { Some(term) } else { None }
    }

    /// Returns a scorer of a few of this one's rows that are likely to be among its best, if it can name such rows.
    pub(super) fn rarest(&self) -> Option<Self> {
        let Kinds::Boolean(boolean) = &self.kind else { return None };
        boolean.rarest().map(|narrowed| Self::of(Kinds::Boolean(narrowed)))
    }

    /// See [`Kind::candidate`].
    #[inline]
    pub(super) fn candidate(&mut self, bm25: &mut Bm25<'a>, target: u32, need: f64) -> Result<u32> {
        if self.max_score < need {
            self.next = END;
        } else if self.next < target {
            self.next = with_kind!(&mut self.kind, kind => kind.candidate(bm25, target, need))?;
        }
        Ok(self.next)
    }

    /// See [`Kind::window`].
    pub(super) fn window(&mut self, bm25: &Bm25<'a>, row: u32) -> Result<Window> {
        match self.next > row {
            true => Ok(Window { bound: 0.0, end: self.next }),
            false => with_kind!(&mut self.kind, kind => kind.window(bm25, row)),
        }
    }

    /// See [`Kind::score`].
    #[inline]
    pub(super) fn score(
        &mut self,
        bm25: &mut Bm25<'a>,
        row: u32,
        need: f64,
    ) -> Result<Option<f64>> {
        match self.next > row {
            true => Ok(None),
            false => with_kind!(&mut self.kind, kind => kind.score(bm25, row, need)),
        }
    }

    pub(super) fn matches(&mut self, bm25: &mut Bm25<'a>, row: u32) -> Result<bool> {
        self.score(bm25, row, ANY_SCORE).map(|score| score.is_some())
    }
}

/// Returns the first row from `row` on that is a candidate of all `parts`. They skip to each other's rows, so the
/// rarest should come first. `candidate` is called with a part and a target.
#[inline]
pub(super) fn common_candidate(
    parts: &[usize],
    mut row: u32,
    mut candidate: impl FnMut(usize, u32) -> Result<u32>,
) -> Result<u32> {
    'rows: while row != END {
        for (rank, part) in parts.iter().enumerate() {
            let earlier = row;
            row = candidate(*part, row)?;
            if row == END || (row > earlier && rank > 0) {
                continue 'rows;
            }
        }
        break;
    }
    Ok(row)
}
