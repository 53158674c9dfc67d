//! Binds the table functions `full_text_search`, `vector_search` and `hybrid_search`. Binding blocks.

use std::ops::ControlFlow;

use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::{Expr, FunctionArg, Query, Visitor};
use fragmenta::{HybridQuery, Result, Search, SearchQuery, Snapshot, TextQuery, VectorQuery};
use fragmenta_planner::Route;
use fragmenta_semantics::walk::walk;

use super::arguments::Arguments;
use crate::clock;
use crate::filter::{operand, search_filter};
use crate::syntax::search_parameters;

/// A call of a search function.
pub(super) struct Call {
    pub(super) snapshot: Snapshot,
    pub(super) search: Search,
    pub(super) count: usize,
    /// The query vector, if it comes from each row of the preceding tables.
    pub(super) lateral_vector: Option<Expr>,
}

/// `pin` looks up a table by name.
pub(super) fn bind(
    context: &SessionContext,
    function: &str,
    arguments: &[FunctionArg],
    pin: impl Fn(&str) -> Result<Snapshot>,
) -> Result<Call> {
    let call = Arguments::of_call(
        context,
        function,
        search_parameters(function).unwrap_or_default(),
        arguments,
    )?;
    let snapshot = pin(&call.required("table", Arguments::text)?)?;
    let count = call.required("k", Arguments::count)?;
    let text = |given: &Arguments<'_>| {
        TextQuery::parse(
            operand(&snapshot, &given.required("column", Arguments::text)?),
            &given.required("query", Arguments::text)?,
        )
    };
    let vector = |given: &Arguments<'_>, name: &str, vector: &str| {
        let column = given.required(name, Arguments::text)?;
        let vector = given.required(vector, Arguments::vector).or_else(|error| {
            match given.text(vector) {
                Ok(Some(text)) => snapshot.embed(&column, &text),
                _ => Err(error),
            }
        })?;
        let query = VectorQuery::new(operand(&snapshot, &column), vector);
        query.with_options(&given.text("options")?.unwrap_or_default())
    };
    let route = |given: &Arguments<'_>, query: SearchQuery| -> Result<Route> {
        let route = Route::new(query).weight(given.number("weight")?.unwrap_or(1.0));
        Ok(given.count("limit")?.into_iter().fold(route, Route::limit))
    };
    let lateral_vector = call.find("vector").filter(|vector| reads_columns(vector)).cloned();
    let query: SearchQuery = match function {
        _ if lateral_vector.is_some() => {
            let query = VectorQuery::many(
                operand(&snapshot, &call.required("column", Arguments::text)?),
                [],
            );
            query.with_options(&call.text("options")?.unwrap_or_default())?.into()
        }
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
        .find("filter")
        .map(|filter| search_filter(&clock::state_of(context), &snapshot, filter));
    let filter = filter.transpose()?;
    let search = filter.into_iter().fold(snapshot.search(query, count), Search::filter);
    let search = search.offset(call.count("offset")?.unwrap_or(0));
    Ok(Call { snapshot, search, count, lateral_vector })
}

/// Returns whether `expr` names a column outside its subqueries and lambdas.
fn reads_columns(expr: &Expr) -> bool {
    /// Counts the subqueries and lambdas around the current node.
    struct Depth(usize);
    impl Visitor for Depth {
        type Break = ();

        fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
            self.0 += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
            self.0 -= 1;
            ControlFlow::Continue(())
        }

        fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
            self.0 += usize::from(matches!(expr, Expr::Lambda(_)));
            match expr {
                Expr::Identifier(_) | Expr::CompoundIdentifier(_) if self.0 == 0 => {
                    ControlFlow::Break(())
                }
                _ => ControlFlow::Continue(()),
            }
        }

        fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
            self.0 -= usize::from(matches!(expr, Expr::Lambda(_)));
            ControlFlow::Continue(())
        }
    }
    walk(expr, &mut Depth(0)).is_break()
}
