//! Tests of sessions and views. They are one binary, so that DataFusion is linked only once.

mod arrangements;
mod blocking;
mod changes;
mod client;
mod computed;
mod costs;
mod definitions;
mod errors;
mod functions;
mod materialized;
mod meaning;
mod model;
mod plans;
mod random;
mod schedules;
