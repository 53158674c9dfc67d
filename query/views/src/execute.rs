//! Runs DataFusion's plans from blocking code.

use std::sync::LazyLock;

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use fragmenta::{Database, Result, Rows};
use fragmenta_provider::{Query, bridge, session_state};
use tokio::runtime::Handle;

/// The default settings, which every maintained view is computed under. It has no catalog.
pub(crate) static SESSION: LazyLock<SessionState> = LazyLock::new(|| {
    let mut state = session_state(|_, _| None);
    // A rule's rows are nullable in every column, whatever the query's plan says.
    state.config_mut().options_mut().execution.skip_physical_aggregate_schema_check = true;
    state
});

/// Runs a plan that is already optimized, within the memory limit of `database`.
pub(crate) fn execute(plan: &LogicalPlan, database: &Database) -> Result<Rows<'static>> {
    let rows =
        Handle::current().block_on(Query::new(SESSION.clone(), plan.clone(), database))?.rows()?;
    Ok(bridge::rows(rows, database.monitor().clone()))
}
