//! A full-text query on one column, in the form that a segment scores: terms with their weights.

use fragmenta_filter::Phrase;

/// A query whose words are analyzed and weighted. A weight is an inverse document frequency times a boost.
#[derive(Clone, Debug)]
pub enum Clause {
    /// Matches the rows that have a term, which has this weight.
    Term(String, f64),
    /// Matches terms in order. They score as one term.
    Phrase {
        /// The terms.
        terms: Vec<String>,
        /// Their spacing.
        spacing: Phrase,
        /// The weight of the whole phrase.
        weight: f64,
    },
    /// Scores a row by the best of the clauses that it matches. With no clause, it matches nothing.
    Best(Vec<Clause>),
    /// Scores a row by the sum of `must` and `should`, in that order.
    Boolean {
        /// A row must match all of these.
        must: Vec<Clause>,
        /// If `must` is empty, a row must match one of these.
        should: Vec<Clause>,
        /// A row must match none of these.
        must_not: Vec<Clause>,
    },
    /// Scales one clause's score in the rows that another matches.
    Boost {
        /// The clause that finds and scores rows.
        positive: Box<Clause>,
        /// The clause that selects the rows whose score is scaled.
        negative: Box<Clause>,
        /// The factor for those rows.
        factor: f64,
    },
}

impl Clause {
    /// Matches no row.
    pub const NOTHING: Self = Self::Best(Vec::new());

    /// Matches the rows that match any of `clauses`.
    pub fn any(clauses: Vec<Self>) -> Self {
        Self::Boolean { must: Vec::new(), should: clauses, must_not: Vec::new() }
    }

    /// Matches the rows that match all of `clauses`, if there are some.
    pub fn all(clauses: Vec<Self>) -> Self {
        Self::Boolean { must: clauses, should: Vec::new(), must_not: Vec::new() }
    }
}
