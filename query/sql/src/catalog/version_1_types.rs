//! Preserves the column types of a view that was stored under version 1 of the SQL semantics.
//!
//! A definition does not record its types. Under version 1 they were the types that plain DataFusion infers with no
//! time zone set, so this module plans the query that way to recover them.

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

/// Casts each column of the view's unanalyzed `plan` to the type that it had under version 1.
pub(super) fn with_version_1_types(
    resolver: &Resolver,
    state: &SessionState,
    view: &Definition,
    plan: LogicalPlan,
) -> Result<LogicalPlan> {
    let Some(first) = version_1_plan(resolver, state, view, &plan) else { return Ok(plan) };
    // The optimizer removes a cast to the type that a column has already.
    let columns = plan.schema().columns().into_iter().zip(first.schema().fields()).enumerate();
    let columns = columns.map(|(position, (column, field))| {
        cast(Expr::Column(column), field.data_type().clone()).alias(format!("${position}"))
    });
    let projection = Projection::try_new(columns.collect(), Arc::new(plan));
    projection.map(LogicalPlan::Projection).map_err(from_datafusion)
}

/// Returns a plan with the version 1 types, which is never run. Returns `None` if plain DataFusion cannot plan the
/// query.
fn version_1_plan(
    resolver: &Resolver,
    state: &SessionState,
    view: &Definition,
    plan: &LogicalPlan,
) -> Option<LogicalPlan> {
    let has_zone = |field: &&Field| matches!(field.data_type(), DataType::Timestamp(_, Some(_)));
    let text = view.query.to_lowercase();
    // Time zones and `USING` or `NATURAL` joins are corrected during planning. All other corrections come later, so
    // `plan` does not have them yet and can be reused.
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
