//! The DataFusion state that sessions, views and filters are planned with.

use std::sync::LazyLock;

use datafusion::execution::SessionState;

/// A state with the default settings and no catalog. A view or a filter means the same in every session, so it is
/// planned with this state.
pub(crate) static DEFAULT_STATE: LazyLock<SessionState> = LazyLock::new(new_state);

/// Builds a state with our functions, rules and default settings.
pub(crate) fn new_state() -> SessionState {
    fragmenta_provider::session_state(fragmenta_views::push_top_k)
}
