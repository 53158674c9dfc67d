//! An allowlist of the syntax that is implemented. All other syntax is rejected.
//!
//! The parser accepts the clauses of many dialects, and DataFusion's planner silently drops those
//! that it does not know. So these modules destructure each node without `..`, and accept only the
//! variants that they list. If a parser upgrade adds a field, this code fails to compile. If it
//! adds a variant, the variant is rejected. A field that is bound to `_` is either implemented or
//! does not affect the meaning.

mod changes;
mod definitions;
mod expressions;
mod queries;
mod statements;
mod tables;

use std::fmt;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::*;

/// The error for a clause that is not implemented. It displays as a noun phrase that names the
/// clause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unsupported(String);

impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unsupported {}

/// Breaks at the first clause that is refused.
type Verdict = ControlFlow<Unsupported>;

const ALLOWED: Verdict = ControlFlow::Continue(());

fn refuse(what: impl fmt::Display) -> Verdict {
    ControlFlow::Break(Unsupported(what.to_string()))
}

/// Refuses the first of these clauses that is present.
fn refuse_any<const N: usize>(place: &str, clauses: [(bool, &str); N]) -> Verdict {
    match clauses.into_iter().find(|(is_present, _)| *is_present) {
        Some((_, clause)) => refuse(format_args!("{clause} in {place}")),
        None => ALLOWED,
    }
}

/// The visitor that applies the checks. It reaches every node, so each check covers only the fields
/// of its own node.
pub(super) struct Check;

impl Visitor for Check {
    type Break = Unsupported;

    fn pre_visit_statement(&mut self, statement: &Statement) -> Verdict {
        statements::statement(statement)
    }

    fn pre_visit_query(&mut self, query: &Query) -> Verdict {
        queries::query(query)
    }

    fn pre_visit_select(&mut self, select: &Select) -> Verdict {
        queries::select(select)
    }

    fn pre_visit_order_by_expr(&mut self, key: &OrderByExpr) -> Verdict {
        queries::sort_key(key)
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> Verdict {
        tables::factor(factor)
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> Verdict {
        expressions::expression(expr)
    }
}
