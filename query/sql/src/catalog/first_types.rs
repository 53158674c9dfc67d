//! Keeps the column types of a view that was stored under version 1 of SQL's meaning.
//!
//! Its definition does not hold them. They are those that DataFusion gives by itself, with no time zone set.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, cast};
use datafusion::optimizer::Analyzer;
use fragmenta::Result;
use fragmenta_format::Definition;
use fragmenta_provider::{configure, from_datafusion};

use crate::planning::plan_stored;
use crate::resolver::Resolver;
use crate::syntax::has_word;

/// The view's `plan`, which is not analyzed yet, with each column cast to the type that it had.
pub(super) fn with_first_types(
    resolver: &Resolver,
    state: &SessionState,
    view: &Definition,
    plan: LogicalPlan,
) -> Result<LogicalPlan> {
    let Some(first) = first_plan(resolver, state, view, &plan) else { return Ok(plan) };
    // The optimizer removes a cast to the type that a column has already.
    let columns = plan.schema().columns().into_iter().zip(first.schema().fields()).enumerate();
    let columns = columns.map(|(at, (column, field))| {
        cast(Expr::Column(column), field.data_type().clone()).alias(format!("${at}"))
    });
    let projection = Projection::try_new(columns.collect(), Arc::new(plan));
    projection.map(LogicalPlan::Projection).map_err(from_datafusion)
}

/// A plan that has the first types, and is never run. `None` if DataFusion cannot plan the query by itself.
fn first_plan(
    resolver: &Resolver,
    state: &SessionState,
    view: &Definition,
    plan: &LogicalPlan,
) -> Option<LogicalPlan> {
    let has_zone = |field: &&Field| matches!(field.data_type(), DataType::Timestamp(_, Some(_)));
    let text = view.query.to_lowercase();
    // Other corrections come after the planning, so the plan at hand lacks them still.
    let must_replan = plan.schema().as_arrow().flattened_fields().iter().any(has_zone)
        || ["using", "natural"].iter().any(|word| has_word(&text, word));
    let mut state = state.clone();
    let first = if must_replan {
        state = SessionStateBuilder::new_from_existing(state)
            .with_relation_planners(Vec::new())
            .build();
        configure(&mut state, |options| options.execution.time_zone = None);
        plan_stored(resolver, state.clone(), &view.query).ok()?
    } else {
        plan.clone()
    };
    let first = Analyzer::new().execute_and_check(first, state.config_options(), |_, _| {}).ok()?;
    (first.schema().fields().len() == plan.schema().fields().len()).then_some(first)
}
