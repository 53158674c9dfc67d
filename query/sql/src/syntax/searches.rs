//! The syntax of the search functions.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{TableFactor, TableFunctionArgs, VisitorMut};
use fragmenta::Error;

use super::normalized;

/// Returns the parameters of a search function in order, or `None` if `function` is not one.
pub(crate) fn search_parameters(function: &str) -> Option<&'static [&'static str]> {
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

/// Drops the word `LATERAL` before a search. As in PostgreSQL, a function may read the preceding tables without it.
pub(super) struct DropLateral;

impl VisitorMut for DropLateral {
    type Break = Error;

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        if let TableFactor::Function { name, args, with_ordinality, alias, .. } = factor
            && let [function] = &name.0[..]
            && function
                .as_ident()
                .is_some_and(|function| search_parameters(&normalized(function)).is_some())
        {
            *factor = TableFactor::Table {
                name: name.clone(),
                alias: alias.take(),
                args: Some(TableFunctionArgs { args: std::mem::take(args), settings: None }),
                with_hints: Vec::new(),
                version: None,
                with_ordinality: *with_ordinality,
                partitions: Vec::new(),
                json_path: None,
                sample: None,
                index_hints: Vec::new(),
            };
        }
        ControlFlow::Continue(())
    }
}
