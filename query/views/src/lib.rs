//! Keeps the rows of views current at the cost of what changed.
//!
//! A [`ViewPlan`] turns a query's plan into change rules, which derive the change of the query's rows from the changes
//! of its tables. That one mechanism maintains both [`materialized`] views, whose rows are a table, and
//! [`Arrangement`]s, whose rows are in memory in key order.
//!
//! This crate parses no statement and knows no session: a [`Planner`] gives it plans. Its calls block, and must be made
//! on a thread that has entered a Tokio runtime.

mod arrangement;
mod cache;
mod delta;
mod errors;
pub mod materialized;
mod ordered;
mod planner;
mod provider;
mod snapshot;
mod stored;

pub use arrangement::{Arrangement, keys_of};
pub use cache::ArrangementCache;
pub use delta::ViewPlan;
pub use planner::Planner;
pub use provider::{ArrangedProvider, push_top_k, reusing};
pub use snapshot::{DEFAULT_CLUSTER, StatementSnapshot, cluster_of};
