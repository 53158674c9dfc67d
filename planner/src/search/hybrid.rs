//! Hybrid queries, which merge the hits of several queries into one ranking.

use std::collections::BTreeMap;
use std::str::FromStr;

use fragmenta_coverage::RowId;
use fragmenta_format::{Error, Result};
use fragmenta_indexes::Top;

use super::{Hit, SearchQuery, check_factor};

/// The score that a route contributes to a row, before the route's weight is applied. Ranks count
/// from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ranker {
    /// 1 / (60 + rank)
    #[default]
    Rrf,
    /// 1 / rank
    Mrr,
    /// The hit's score, scaled so that the route's worst is 0 and its best is 1. If all are equal,
    /// each is 1.
    WeightedScore,
}

impl Ranker {
    pub(super) fn name(self) -> &'static str {
        ["rrf", "mrr", "weighted_score"][self as usize]
    }
}

impl FromStr for Ranker {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = [Self::Rrf, Self::Mrr, Self::WeightedScore]
            .into_iter()
            .find(|ranker| ranker.name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| {
            Error::invalid(format!(
                "the ranker must be 'rrf', 'mrr' or 'weighted_score', not '{name}'"
            ))
        })
    }
}

/// One of the queries in a [`HybridQuery`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Route {
    /// The query.
    pub query: SearchQuery,
    /// The number of hits to take from this route. The default is the hybrid query's `candidates`.
    limit: Option<usize>,
    /// The factor for this route's contribution to a score.
    weight: f64,
}

impl Route {
    /// Creates a route with weight 1.
    pub fn new(query: impl Into<SearchQuery>) -> Self {
        Self { query: query.into(), limit: None, weight: 1.0 }
    }

    /// Sets the number of hits to take from the route.
    #[must_use]
    pub fn limit(self, hits: usize) -> Self {
        Self { limit: Some(hits), ..self }
    }

    /// Sets the route's weight.
    #[must_use]
    pub fn weight(self, weight: f64) -> Self {
        Self { weight, ..self }
    }
}

/// Several queries, whose hits are ranked together.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HybridQuery {
    /// The queries.
    pub routes: Vec<Route>,
    /// How their hits are scored.
    pub(super) ranker: Ranker,
    candidates: Option<usize>,
}

impl HybridQuery {
    /// Creates a hybrid query. It fails if there is no route, or if a weight is not from 0 to 1e12.
    pub fn new(routes: impl IntoIterator<Item = Route>, ranker: Ranker) -> Result<Self> {
        let routes: Vec<Route> = routes.into_iter().collect();
        if routes.is_empty() {
            return Err(Error::invalid("a hybrid search needs at least one route"));
        }
        if routes
            .iter()
            .any(|route| matches!(&route.query, SearchQuery::Vector(query) if query.many.is_some()))
        {
            return Err(Error::invalid("a route of a hybrid search takes one query vector"));
        }
        routes.iter().try_for_each(|route| check_factor("weight", route.weight))?;
        Ok(Self { routes, ranker, candidates: None })
    }

    /// Sets the number of hits to take from each route that has no limit of its own. The default is the number of rows
    /// that the search asks for.
    #[must_use]
    pub fn candidates(self, hits: usize) -> Self {
        Self { candidates: Some(hits), ..self }
    }

    /// Returns the best `count` rows. `search` runs one route with a limit, and returns its hits
    /// best first.
    pub fn fuse(
        &self,
        count: usize,
        search: impl Fn(&SearchQuery, usize) -> Result<Vec<Hit>>,
    ) -> Result<Vec<Hit>> {
        let mut scores: BTreeMap<RowId, f64> = BTreeMap::new();
        for route in &self.routes {
            let hits = search(&route.query, route.limit.or(self.candidates).unwrap_or(count))?;
            let [best, worst] =
                [hits.first(), hits.last()].map(|hit| hit.map_or(0.0, |hit| f64::from(hit.score)));
            for (rank, hit) in (1u32..).map(f64::from).zip(&hits) {
                let share = match self.ranker {
                    Ranker::Rrf => 1.0 / (60.0 + rank),
                    Ranker::Mrr => 1.0 / rank,
                    Ranker::WeightedScore if best == worst => 1.0,
                    Ranker::WeightedScore => (f64::from(hit.score) - worst) / (best - worst),
                };
                *scores.entry(hit.row).or_default() += route.weight * share;
            }
        }
        let mut top = Top::new(count);
        scores.into_iter().for_each(|(row, score)| top.offer(score as f32, row));
        Ok(top.into_best().map(|(score, row)| Hit::new(row, score, None)).collect())
    }
}
