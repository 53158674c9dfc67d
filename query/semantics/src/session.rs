//! Builds a DataFusion session with all corrections installed.

use std::sync::Arc;

use chrono::SubsecRound;
use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults};
use datafusion::logical_expr::planner::ExprPlanner;
use datafusion::optimizer::{Analyzer, AnalyzerRule, Optimizer};
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::prelude::SessionConfig;

use crate::amended::{amended, amended_physical};
use crate::analyzer::{AfterCoercion, BeforeCoercion};
use crate::conditionals::{DeepCase, FlattenConditionals};
use crate::date_trunc::DateTrunc;
use crate::json::JsonFunction;
use crate::kernel::function;
use crate::limits::{AddFences, RemoveFences, bounded};
use crate::logical_time::LogicalTime;
use crate::numbers::CheckedSum;
use crate::operands::PlanOperands;
use crate::patterns::LikeEscape;
use crate::quantified::AnyElement;
use crate::scope::{PlanScopes, PushBelowCalls, shown_cast};
use crate::set_operations::CountDuplicates;
use crate::subquery::KeepGroupsWhole;
use crate::tuple_set::TupleIn;
use crate::zone::DEFAULT_TIME_ZONE;

/// Returns a builder for a session state that has every correction. The analyzer runs `rules`
/// before the corrections.
pub fn state(
    config: SessionConfig,
    mut rules: Vec<Arc<dyn AnalyzerRule + Send + Sync>>,
) -> SessionStateBuilder {
    let config = config
        .set_bool("datafusion.sql_parser.map_string_types_to_utf8view", false)
        .set_bool("datafusion.sql_parser.enable_subquery_sort_elimination", false)
        .set_str("datafusion.execution.time_zone", DEFAULT_TIME_ZONE);
    let mut planners: Vec<Arc<dyn ExprPlanner>> = vec![Arc::new(PlanOperands)];
    planners.extend(SessionStateDefaults::default_expr_planners());

    rules.push(Arc::new(CountDuplicates));
    rules.push(Arc::new(BeforeCoercion));
    rules.extend(Analyzer::new().rules);
    rules.push(Arc::new(FlattenConditionals));
    rules.push(Arc::new(AfterCoercion));

    let mut optimizer_rules = Vec::from_iter(Optimizer::new().rules.into_iter().map(amended));
    optimizer_rules.insert(0, Arc::new(AddFences));
    let position = |name: &str| optimizer_rules.iter().position(|rule| rule.name() == name);
    let [subqueries, filters] =
        ["decorrelate_predicate_subquery", "push_down_filter"].map(position);
    optimizer_rules.insert(filters.map_or(1, |position| position + 1), Arc::new(PushBelowCalls));
    optimizer_rules.insert(subqueries.unwrap_or(1), Arc::new(KeepGroupsWhole));
    optimizer_rules.push(Arc::new(RemoveFences));

    let physical_rules = PhysicalOptimizer::new().rules.into_iter().map(amended_physical).collect();

    let mut builder = SessionStateBuilder::new()
        .with_config(config)
        .with_default_features()
        .with_expr_planners(planners)
        .with_relation_planners(vec![Arc::new(PlanScopes)])
        .with_analyzer_rules(rules)
        .with_optimizer_rules(optimizer_rules)
        .with_physical_optimizer_rules(physical_rules);
    let functions = builder.scalar_functions().get_or_insert_default();
    functions.retain(|function| function.name() != "date_trunc");
    for distance in functions.iter_mut().filter(|function| function.name() == "array_distance") {
        *distance = Arc::new(distance.as_ref().clone().with_aliases(["l2_distance"]));
    }
    functions.iter_mut().for_each(|function| *function = bounded(function.clone()));
    functions.extend([
        DeepCase::function(),
        function(TupleIn),
        DateTrunc::function(),
        function(LikeEscape),
        function(AnyElement),
        function(LogicalTime { is_in_milliseconds: false }),
        Arc::new(shown_cast()),
    ]);
    functions.extend(JsonFunction::NAMED.map(function));
    let aggregates = builder.aggregate_functions().get_or_insert_default();
    aggregates.retain(|aggregate| aggregate.name() != "sum");
    aggregates.push(CheckedSum::function());
    builder
}

/// Fixes the time that `now()` returns for a statement. The time is truncated to microseconds, as
/// in PostgreSQL, so that Spark and `TIMESTAMP(6)` can hold it.
pub fn start_clock(state: &mut SessionState) {
    state.mark_start_execution();
    let now = &mut state.execution_props_mut().query_execution_start_time;
    *now = now.map(|now| now.trunc_subsecs(6));
}
