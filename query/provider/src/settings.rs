//! The default session settings, under which stored expressions and views are evaluated.

use std::sync::{Arc, LazyLock};

use datafusion::common::config::{ConfigExtension, ConfigOptions};
use datafusion::common::extensions_options;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::optimizer::AnalyzerRule;
use datafusion::prelude::SessionConfig;
use fragmenta::TableName;

use crate::spatial::Function;
use crate::words::TextFunction;

/// The state that plans formulas. It has the default settings, because a formula must mean the same
/// in every session. It has no rules for tables, because a formula reads only one row.
pub(crate) static FORMULA_STATE: LazyLock<SessionState> =
    LazyLock::new(|| base_state(Vec::new()).build());

/// The name under which a session lists its one catalog.
pub const CATALOG_NAME: &str = "fragmenta";

extensions_options! {
    /// The settings of a session that only its plans depend on.
    pub struct Settings {
        /// Whether `ORDER BY` a distance with a `LIMIT` may use a vector index, and so miss some of the nearest rows.
        pub approximate_order: bool, default = false
    }
}

impl ConfigExtension for Settings {
    const PREFIX: &'static str = CATALOG_NAME;
}

impl Settings {
    /// Returns the settings among a session's `options`.
    pub fn of(options: &ConfigOptions) -> Self {
        options.extensions.get().cloned().unwrap_or_default()
    }
}

/// Returns a state builder with our defaults and functions, and the additional analyzer `rules`.
pub(crate) fn base_state(rules: Vec<Arc<dyn AnalyzerRule + Send + Sync>>) -> SessionStateBuilder {
    let config = SessionConfig::new()
        .with_default_catalog_and_schema(CATALOG_NAME, TableName::DEFAULT_NAMESPACE)
        .with_create_default_catalog_and_schema(false)
        .with_information_schema(true)
        // Our scans get a join's keys from the rule in `hints`.
        .set_bool("datafusion.optimizer.enable_join_dynamic_filter_pushdown", false);
    let mut state = fragmenta_semantics::state(config, rules);
    state
        .scalar_functions()
        .get_or_insert_default()
        .extend(Function::all().chain(TextFunction::all()));
    state
}

/// Changes the session's settings, and updates the functions that cache a setting, such as `now()`.
pub fn configure(state: &mut SessionState, change: impl FnOnce(&mut ConfigOptions)) {
    change(state.config_mut().options_mut());
    let functions = state.scalar_functions().values();
    let updated = functions
        .filter_map(|function| function.inner().with_updated_config(state.config_options()));
    for function in Vec::from_iter(updated) {
        // Registering cannot fail.
        let _ = state.register_udf(Arc::new(function));
    }
}

/// Returns whether an expression has the same meaning under `options` as in a formula.
pub fn has_default_semantics(options: &ConfigOptions) -> bool {
    let (session, default) = (&options.execution, &FORMULA_STATE.config().options().execution);
    (session.time_zone.is_none() || session.time_zone == default.time_zone)
        && session.enable_ansi_mode == default.enable_ansi_mode
}
