//! The time that `now()` and its relatives return: the start of the transaction, or of a statement that is in none.

use datafusion::arrow::temporal_conversions::timestamp_us_to_datetime;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
pub(crate) use fragmenta_provider::formula::now;

use crate::resolver::Resolver;

/// Makes `now()` under `state` return the time of the running statement, which its resolver has.
pub(crate) fn start(state: &mut SessionState) {
    fragmenta_semantics::start_clock(state);
    let time = state.config().get_extension::<Resolver>().and_then(|resolver| resolver.now());
    if let Some(time) = time.and_then(|time| timestamp_us_to_datetime(time.get())) {
        state.execution_props_mut().query_execution_start_time = Some(time.and_utc());
    }
}

/// Returns the state of `context`, with its clock [started](start).
pub(crate) fn state_of(context: &SessionContext) -> SessionState {
    let mut state = context.state();
    start(&mut state);
    state
}
