//! The settings that stored expressions and views are read under.

use std::sync::{Arc, LazyLock};

use datafusion::common::config::ConfigOptions;
use datafusion::execution::{FunctionRegistry, SessionState};

use crate::catalog::{AnyCatalog, Catalog};
use crate::views::Reading;

/// A formula means the same in every session, so it is read with the default settings.
pub(crate) static STATE: LazyLock<SessionState> = LazyLock::new(|| crate::session::state().build());

/// The state for a stored query that looks its names up in `catalog`. It has the default settings, except that a view
/// which a query reads has the time zone of that query's session.
pub(crate) fn state_for(catalog: &Catalog, namespace: &str) -> SessionState {
    let mut state = STATE.clone();
    if let Some(session) = differing_settings(catalog) {
        configure(&mut state, |options| {
            options.execution.time_zone.clone_from(&session.execution.time_zone);
            options.execution.enable_ansi_mode = session.execution.enable_ansi_mode;
        });
    }
    state.register_catalog_list(Arc::new(AnyCatalog(catalog.clone())));
    let options = state.config_mut().options_mut();
    (options.catalog.default_schema, options.catalog.information_schema) =
        (namespace.to_owned(), false);
    // The rows that stand in for an aggregate take NULL where it did not.
    options.execution.skip_physical_aggregate_schema_check = true;
    // This starts the numbers of generated aliases anew, so that a query always gets the same plan.
    state.mark_start_execution();
    state
}

/// The settings of the session whose query `catalog` serves, if expressions mean something else under those.
pub(crate) fn differing_settings(catalog: &Catalog) -> Option<Arc<ConfigOptions>> {
    let is_query = matches!(catalog.reading(), Reading::Query(_));
    catalog.session_settings().filter(|session| is_query && !agrees_with(session))
}

/// Changes settings, also in the functions that keep a copy of some, such as `now()`.
pub(crate) fn configure(state: &mut SessionState, change: impl FnOnce(&mut ConfigOptions)) {
    change(state.config_mut().options_mut());
    let functions = state.scalar_functions().values();
    let updated = functions
        .filter_map(|function| function.inner().with_updated_config(state.config_options()));
    for function in Vec::from_iter(updated) {
        // Registering cannot fail.
        let _ = state.register_udf(Arc::new(function));
    }
}

/// Whether expressions mean in a session with these options what they mean in a formula.
pub(crate) fn agrees_with(options: &ConfigOptions) -> bool {
    let (own, default) = (&options.execution, &STATE.config().options().execution);
    (own.time_zone.is_none() || own.time_zone == default.time_zone)
        && own.enable_ansi_mode == default.enable_ansi_mode
}
