//! Binds the table functions `full_text_search`, `vector_search` and `hybrid_search`. Binding blocks.

use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::FunctionArg;
use fragmenta::{HybridQuery, Result, Search, SearchQuery, Snapshot, TextQuery, VectorQuery};
use fragmenta_planner::Route;

use super::arguments::Arguments;
use crate::filter::{operand, predicate_in};

/// Returns the parameters of a search function in order, or `None` if `function` is not one.
pub(super) fn parameters(function: &str) -> Option<&'static [&'static str]> {
    Some(match function {
        "full_text_search" => &["table", "column", "query", "k", "filter", "offset"],
        "vector_search" => &["table", "column", "vector", "k", "options", "filter", "offset"],
        "hybrid_search" => &[
            "table",
            "vector_routes",
            "text_routes",
            "k",
            "ranker",
            "filter",
            "offset",
            "candidates",
        ],
        _ => return None,
    })
}

/// Returns the table that a call searches, the search, and its k. `pin` looks up a table by name.
pub(super) fn bind(
    context: &SessionContext,
    function: &str,
    arguments: &[FunctionArg],
    pin: impl Fn(&str) -> Result<Snapshot>,
) -> Result<(Snapshot, Search, usize)> {
    let call =
        Arguments::of_call(context, function, parameters(function).unwrap_or_default(), arguments)?;
    let snapshot = pin(&call.required("table", Arguments::text)?)?;
    let count = call.required("k", Arguments::count)?;
    let text = |given: &Arguments<'_>| {
        TextQuery::parse(
            operand(&snapshot, &given.required("column", Arguments::text)?),
            &given.required("query", Arguments::text)?,
        )
    };
    let vector = |given: &Arguments<'_>, name: &str, vector: &str| {
        let query = VectorQuery::new(
            operand(&snapshot, &given.required(name, Arguments::text)?),
            given.required(vector, Arguments::vector)?,
        );
        query.with_options(&given.text("options")?.unwrap_or_default())
    };
    let route = |given: &Arguments<'_>, query: SearchQuery| -> Result<Route> {
        let route = Route::new(query).weight(given.number("weight")?.unwrap_or(1.0));
        Ok(given.count("limit")?.into_iter().fold(route, Route::limit))
    };
    let query: SearchQuery = match function {
        "full_text_search" => text(&call)?.into(),
        "vector_search" => vector(&call, "column", "vector")?.into(),
        _ => {
            let mut routes = Vec::new();
            for given in call.structs(
                "vector_routes",
                "a vector route",
                &["field", "query_vector", "limit", "weight", "options"],
            )? {
                routes.push(route(&given, vector(&given, "field", "query_vector")?.into())?);
            }
            for given in call.structs(
                "text_routes",
                "a text route",
                &["column", "query", "limit", "weight"],
            )? {
                routes.push(route(&given, text(&given)?.into())?);
            }
            let ranker = call.text("ranker")?.map(|name| name.parse()).transpose()?;
            let query = HybridQuery::new(routes, ranker.unwrap_or_default())?;
            call.count("candidates")?.into_iter().fold(query, HybridQuery::candidates).into()
        }
    };
    let filter = call
        .text("filter")?
        .map(|filter| predicate_in(&context.state(), &snapshot, &filter))
        .transpose()?;
    let search = filter.into_iter().fold(snapshot.search(query, count), Search::filter);
    Ok((snapshot, search.offset(call.count("offset")?.unwrap_or(0)), count))
}
