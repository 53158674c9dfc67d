//! Builds the DataFusion session state that plans queries on our tables.

use std::sync::Arc;

use datafusion::execution::SessionState;

use crate::analyzers::FindAnalyzers;
use crate::execution;
use crate::lateral::{Planner, PruneLateralColumns};
use crate::settings::base_state;
use crate::table::{PushDownTopK, TopKHook};

/// Returns DataFusion's state with our functions, rules and defaults. It has no catalog yet.
///
/// `top_k_hook` pushes a top k into the scans of table providers that are defined outside this crate.
pub fn session_state(top_k_hook: TopKHook) -> SessionState {
    let mut state = base_state(vec![Arc::new(FindAnalyzers), Arc::new(PruneLateralColumns)]);
    execution::add_rules(&mut state);
    state
        .with_query_planner(Arc::new(Planner))
        .with_optimizer_rule(Arc::new(PushDownTopK(top_k_hook)))
        .build()
}
