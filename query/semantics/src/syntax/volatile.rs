//! Queries whose rows differ each time that they run.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::*;

use super::{bare_name, normalized, relation_uses};

const VOLATILE_FUNCTIONS: [&str; 3] = ["random", "rand", "uuid"];

/// Whether `tree` samples a table or calls a function such as `random()`.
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
    tree.visit(&mut Finder).is_break()
}

/// DataFusion runs a `WITH` query once for each use. Where the runs could differ, this makes it run once in all.
pub(super) fn run_once(query: &mut Query) {
    let Some(With { recursive: false, cte_tables, .. }) = &query.with else { return };
    if !is_volatile(cte_tables) {
        return;
    }
    let uses = relation_uses(&*query);
    // One that is not volatile itself may read one that is.
    for cte in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
        if uses.get(&normalized(&cte.alias.name)).is_some_and(|uses| *uses > 1) {
            cte.materialized = Some(CteAsMaterialized::Materialized);
        }
    }
}
