//! Handles volatile queries, whose results can differ from one run to the next.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::*;

use crate::ast::{bare_name, normalized, relation_uses};
use crate::walk::walk;

const VOLATILE_FUNCTIONS: [&str; 3] = ["random", "rand", "uuid"];

/// Returns whether `tree` samples a table or calls a volatile function such as `random()`.
pub fn is_volatile(tree: &impl Visit) -> bool {
    struct Finder;
    impl Visitor for Finder {
        type Break = ();

        fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
            match factor {
                TableFactor::Table { sample: Some(_), .. }
                | TableFactor::Derived { sample: Some(_), .. } => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            }
        }

        fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
            match expr {
                Expr::Function(call)
                    if bare_name(&call.name)
                        .is_some_and(|name| VOLATILE_FUNCTIONS.contains(&&*name)) =>
                {
                    ControlFlow::Break(())
                }
                _ => ControlFlow::Continue(()),
            }
        }
    }
    walk(tree, &mut Finder).is_break()
}

/// Materializes the `WITH` queries that have several uses, if any of them is volatile. DataFusion
/// would run such a query once per use, with different results.
pub(super) fn run_once(query: &mut Query) {
    let Some(With { recursive: false, cte_tables, .. }) = &query.with else { return };
    if !is_volatile(cte_tables) {
        return;
    }
    let uses = relation_uses(&*query);
    // A `WITH` query that is not volatile itself may read a volatile one, so mark them all.
    for cte in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
        if uses.get(&normalized(&cte.alias.name)).is_some_and(|uses| *uses > 1) {
            cte.materialized = Some(CteAsMaterialized::Materialized);
        }
    }
}
