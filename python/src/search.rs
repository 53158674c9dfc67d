//! Converts the arguments of Python's search methods to the engine's queries.

use fragmenta::{HybridQuery, Result, SearchQuery, Snapshot, TextQuery, VectorQuery};
use fragmenta_planner::Route;
use fragmenta_sql::operand;
use pyo3::prelude::*;

/// A `fragmenta.search.SearchRequest`.
#[derive(FromPyObject)]
pub(crate) enum SearchRequest {
    /// A column, and the query.
    Text(String, String),
    /// A column, the vector, and a string of options.
    Vector(String, Vec<f32>, String),
    /// A column, a string of options, and several vectors.
    Vectors(String, String, Vec<Vec<f32>>),
    /// The routes, each with its weight and its limit, the ranker's name, and the number of candidates.
    Hybrid(Vec<(SearchRequest, f64, Option<usize>)>, String, Option<usize>),
}

impl SearchRequest {
    pub(crate) fn into_query(self, snapshot: &Snapshot) -> Result<SearchQuery> {
        Ok(match self {
            Self::Text(column, text) => TextQuery::parse(operand(snapshot, &column), &text)?.into(),
            Self::Vector(column, vector, options) => {
                VectorQuery::new(operand(snapshot, &column), vector).with_options(&options)?.into()
            }
            Self::Vectors(column, options, vectors) => {
                VectorQuery::many(operand(snapshot, &column), vectors)
                    .with_options(&options)?
                    .into()
            }
            Self::Hybrid(routes, ranker, candidates) => {
                let routes = routes.into_iter().map(|(route, weight, limit)| {
                    Ok(limit
                        .into_iter()
                        .fold(Route::new(route.into_query(snapshot)?).weight(weight), Route::limit))
                });
                let query = HybridQuery::new(routes.collect::<Result<Vec<_>>>()?, ranker.parse()?)?;
                candidates.into_iter().fold(query, HybridQuery::candidates).into()
            }
        })
    }
}
