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

/// The `min_score` under which no match is skipped.
pub(super) const ANY_SCORE: f64 = f64::NEG_INFINITY;

/// An upper bound on the scores of the rows from the current one up to `end`.
#[derive(Clone, Copy, Default)]
pub(super) struct Window {
    pub(super) bound: f64,
    pub(super) end: u32,
}

/// Finds and scores the matches of one kind of clause. Callers must pass rows in ascending order.
pub(super) trait Scoring<'a> {
    /// A bound on the score of any row.
    fn max_score(&self) -> f64;

    /// About how many postings it takes to find every match.
    fn cost(&self) -> u64;

    /// Returns the next row, at or after `target`, that may match with at least `min_score`. The caller must confirm it
    /// with [`score`](Self::score). After this call, rows that score less than `min_score` may count as not matching.
    fn candidate(&mut self, bm25: &mut Bm25<'a>, target: u32, min_score: f64) -> Result<u32>;

    /// Returns a bound for the rows from `row` on.
    fn window(&mut self, bm25: &Bm25<'a>, row: u32) -> Result<Window>;

    /// Returns the score of `row`, if it matches. For a row that scores less than `min_score`, the result may be `None`,
    /// or too low.
    fn score(&mut self, bm25: &mut Bm25<'a>, row: u32, min_score: f64) -> Result<Option<f64>>;
}

#[derive(Clone)]
enum Node<'a> {
    Term(Term<'a>),
    Phrase(Phrase<'a>),
    Best(Best<'a>),
    Boolean(Boolean<'a>),
    Boost(Box<Boost<'a>>),
}

/// A `match` lets the compiler inline a term's methods into its parent's loops, which a trait object would not.
macro_rules! with_node {
    ($any:expr, $node:ident => $call:expr) => {
        match $any {
            Node::Term($node) => $call,
            Node::Phrase($node) => $call,
            Node::Best($node) => $call,
            Node::Boolean($node) => $call,
            Node::Boost($node) => $call,
        }
    };
}

/// A node in the tree of a query's clauses, positioned at a row of one shard.
#[derive(Clone)]
pub(super) struct Scorer<'a> {
    node: Node<'a>,
    pub(super) max_score: f64,
    pub(super) cost: u64,
    /// The most recent candidate. Earlier rows count as not matching.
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
        let node = match clause {
            Clause::Term(text, weight) => term(text, *weight)?.map(Node::Term),
            Clause::Phrase { .. } if !segment.root.has_positions => {
                return Err(segment.file.damaged("it has no positions"));
            }
            Clause::Phrase { terms, spacing, weight } => {
                let terms = terms.iter().map(|text| term(text, *weight));
                let terms = terms.collect::<Result<Option<Vec<_>>>>()?;
                let terms = terms.filter(|terms| !terms.is_empty());
                terms.map(|terms| Node::Phrase(Phrase::new(terms, spacing, *weight)))
            }
            Clause::Best(clauses) if let [only] = &clauses[..] => return part(only),
            Clause::Best(clauses) => Some(Node::Best(Best(parts(clauses)?))),
            Clause::Boolean { must, should, must_not } => {
                match (&must[..], &should[..], &must_not[..]) {
                    ([only], [], []) | ([], [only], []) => return part(only),
                    _ => Some(Node::Boolean(Boolean::new(
                        parts(must)?,
                        parts(should)?,
                        parts(must_not)?,
                    ))),
                }
            }
            Clause::Boost { positive, negative, factor } => Some(Node::Boost(Box::new(Boost {
                positive: part(positive)?,
                negative: part(negative)?,
                factor: *factor,
            }))),
        };
        Ok(Self::of(node.unwrap_or(Node::Best(Best(Vec::new())))))
    }

    fn of(node: Node<'a>) -> Self {
        let (max_score, cost) = with_node!(&node, node => (node.max_score(), node.cost()));
        Self { node, max_score, cost, next: 0 }
    }

    /// Returns the term if this scorer is a single term.
    pub(super) fn as_term(&self) -> Option<&Term<'a>> {
        if let Node::Term(term) = &self.node { Some(term) } else { None }
    }

    /// Returns a scorer of only the rows with the query's rarest word, if one word is much rarer than the others.
    pub(super) fn rarest(&self) -> Option<Self> {
        let Node::Boolean(boolean) = &self.node else { return None };
        boolean.rarest().map(|narrowed| Self::of(Node::Boolean(narrowed)))
    }

    /// See [`Scoring::candidate`].
    #[inline]
    pub(super) fn candidate(
        &mut self,
        bm25: &mut Bm25<'a>,
        target: u32,
        min_score: f64,
    ) -> Result<u32> {
        if self.max_score < min_score {
            self.next = END;
        } else if self.next < target {
            self.next =
                with_node!(&mut self.node, node => node.candidate(bm25, target, min_score))?;
        }
        Ok(self.next)
    }

    /// See [`Scoring::window`].
    pub(super) fn window(&mut self, bm25: &Bm25<'a>, row: u32) -> Result<Window> {
        match self.next > row {
            true => Ok(Window { bound: 0.0, end: self.next }),
            false => with_node!(&mut self.node, node => node.window(bm25, row)),
        }
    }

    /// See [`Scoring::score`].
    #[inline]
    pub(super) fn score(
        &mut self,
        bm25: &mut Bm25<'a>,
        row: u32,
        min_score: f64,
    ) -> Result<Option<f64>> {
        match self.next > row {
            true => Ok(None),
            false => with_node!(&mut self.node, node => node.score(bm25, row, min_score)),
        }
    }

    pub(super) fn matches(&mut self, bm25: &mut Bm25<'a>, row: u32) -> Result<bool> {
        self.score(bm25, row, ANY_SCORE).map(|score| score.is_some())
    }
}

/// Returns the first row, at or after `row`, that is a candidate of all `parts`. This is a leapfrog intersection, so the
/// rarest part should come first. `candidate` is called with a part and a target.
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
