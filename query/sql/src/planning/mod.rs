//! Turns a parsed query into a logical plan.
//!
//! First the [`Binder`] replaces what DataFusion cannot resolve: time travel, table functions and hidden columns. Then
//! DataFusion plans the query, and looks up ordinary names in the catalog.

mod arguments;
mod bind;
mod files;
mod hidden;
mod names;
mod search;

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement as DataFusionStatement;
use fragmenta::{Error, Monitor, Result};
use fragmenta_provider::bridge;
use tokio::runtime::Handle;

pub(crate) use self::arguments::Arguments;
pub(crate) use self::bind::{Binder, identifiers, snapshot_as_of};
pub(crate) use self::hidden::qualifier;
pub(crate) use self::names::{Names, UNQUALIFIED};
use crate::resolver::Resolver;
use crate::syntax::{Parsed, Script, Statement, is_large, mark_scopes};

/// Has DataFusion plan a statement that is already bound. The catalog of `state` must use `resolver`.
pub(crate) async fn plan_query(
    state: SessionState,
    resolver: &Resolver,
    monitor: &Monitor,
    mut statement: DataFusionStatement,
) -> Result<LogicalPlan> {
    mark_scopes(&mut statement, resolver.merged_columns());
    let state = names::mark_unqualified(state);
    let is_large = is_large(&mut statement);
    let plan = async move {
        let plan = state.statement_to_plan(statement).await?;
        fragmenta_semantics::check_plan(&plan).map(|()| plan)
    };
    bridge::planning(monitor, is_large, Box::pin(plan))
        .await
        .map_err(|error| resolver.explain(error))
}

/// Parses, binds and plans the query of a view. It blocks.
pub(crate) fn plan_stored(
    resolver: &Resolver,
    state: SessionState,
    query: &str,
) -> Result<LogicalPlan> {
    resolver.count_view()?;
    let parsed = Script::new(query).stored().next().transpose()?;
    match parsed.map(Statement::into_parsed).filter(Parsed::is_a_read) {
        Some(Parsed::DataFusion(query)) if matches!(*query, DataFusionStatement::Statement(_)) => {
            let context = SessionContext::new_with_state(state);
            let bound = Binder::new(resolver.clone(), context.clone()).bind(*query)?;
            let monitor = resolver.snapshot().database.monitor().clone();
            Handle::current().block_on(plan_query(context.state(), resolver, &monitor, bound))
        }
        _ => Err(Error::invalid(format!(
            "a view is a query, and this statement is not one: {query}"
        ))),
    }
}
