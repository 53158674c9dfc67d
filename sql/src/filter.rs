//! From the text of a condition to the engine's predicate.

use std::sync::Arc;

use datafusion::catalog::default_table_source::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::ExprWithAlias;
use fragmenta::{Error, Predicate, Result, Snapshot};

use crate::bridge::from_datafusion;
use crate::formula::STATE;
use crate::provider::Provider;
use crate::syntax::parse_expression;

/// A `WHERE` clause without a subquery, as a scan of `snapshot` takes it. It needs no Tokio runtime.
pub fn predicate(snapshot: &Snapshot, filter: &str) -> Result<Predicate> {
    let mut state = STATE.clone();
    state.mark_start_execution();
    predicate_in(&state, snapshot, filter)
}

pub(crate) fn predicate_in(
    state: &SessionState,
    snapshot: &Snapshot,
    filter: &str,
) -> Result<Predicate> {
    let (provider, expr) =
        (Provider::new(snapshot.clone()).with_hidden(), parse_expression(filter)?);
    let plan = || {
        let rows = LogicalPlanBuilder::scan(
            snapshot.table().name().table(),
            provider_as_source(Arc::new(provider.clone())),
            None,
        )?;
        let condition = state.create_logical_expr_from_sql_expr(
            ExprWithAlias { expr, alias: None },
            rows.schema(),
        )?;
        state.optimize(&rows.filter(condition)?.build()?)
    };
    match plan().map_err(from_datafusion)? {
        LogicalPlan::TableScan(scan) => {
            provider.predicate(state, &scan.filters).map_err(from_datafusion)
        }
        LogicalPlan::EmptyRelation(_) => Ok(Predicate::any([])),
        _ => Err(Error::invalid(format!(
            "a filter must depend on its row alone, which {filter} does not"
        ))),
    }
}
