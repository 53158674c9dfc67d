//! Queries whose rows differ each time that they run.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::*;

use super::normalized;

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
                    if VOLATILE_FUNCTIONS.iter().any(|name| is_named(&call.name, name)) =>
                {
                    ControlFlow::Break(())
                }
                _ => ControlFlow::Continue(()),
            }
        }
    }
    tree.visit(&mut Finder).is_break()
}

fn is_named(written: &ObjectName, name: &str) -> bool {
    matches!(&written.0[..], [ObjectNamePart::Identifier(only)] if normalized(only) == name)
}

/// DataFusion runs a `WITH` query once for each use. Where the runs could differ, this makes it run once in all.
pub(super) fn run_once(query: &mut Query) {
    let Some(With { recursive: false, cte_tables, .. }) = &query.with else { return };
    if !is_volatile(cte_tables) {
        return;
    }
    let uses = |cte: &Cte| {
        let mut count = 0;
        let _ = visit_relations(&*query, |name| {
            count += usize::from(is_named(name, &normalized(&cte.alias.name)));
            ControlFlow::<()>::Continue(())
        });
        count
    };
    // One that is not volatile itself may read one that is.
    let are_shared: Vec<bool> = cte_tables.iter().map(|cte| uses(cte) > 1).collect();
    for (cte, _) in query
        .with
        .iter_mut()
        .flat_map(|with| &mut with.cte_tables)
        .zip(are_shared)
        .filter(|(_, is_shared)| *is_shared)
    {
        cte.materialized = Some(CteAsMaterialized::Materialized);
    }
}
