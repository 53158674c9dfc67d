//! The syntax of the search functions, and of their arguments.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Ident, TableFactor, TableFunctionArgs, VisitorMut,
};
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

/// Returns the name of `argument`, if it has one, and its value. Returns `None` for an argument such as `*`.
pub(crate) fn split_argument(argument: &FunctionArg) -> Option<(Option<&Ident>, &Expr)> {
    let (name, value) = match argument {
        FunctionArg::Unnamed(value) => (None, value),
        FunctionArg::Named { name, arg, .. }
        | FunctionArg::ExprNamed { name: Expr::Identifier(name), arg, .. } => (Some(name), arg),
        FunctionArg::ExprNamed { .. } => return None,
    };
    if let FunctionArgExpr::Expr(value) = value { Some((name, value)) } else { None }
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
