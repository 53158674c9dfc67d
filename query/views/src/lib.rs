//! Incremental view maintenance: keeps the rows of a view current at a cost that depends on what changed.
//!
//! A view's rows are kept in one of two places. A [`materialized`] view stores them in a table, and is refreshed on
//! request. An [`Arrangement`] holds them in memory, ordered by a key, and is refreshed before each read. Both use the
//! same change rules.
//!
//! # Terms
//!
//! - A **delta** is a change to a multiset of rows, written as rows with integer **weights**: +1 for an inserted row and
//!   −1 for a deleted one. An update is a deletion and an insertion.
//! - A **change rule** computes the delta of an operator's output from the deltas of its inputs.
//! - A view's **state** is the indexes that its rules keep: the inputs of its joins by key, the totals of its groups, and
//!   so on. A rule **probes** an index for the keys that a delta touches. So a refresh reads no unchanged row of a table.
//! - A **lineage** records what a view's rows were computed from: the version of each source table, the identity of each
//!   view and tag that the query reads, and the version of SQL's semantics.
//!
//! # How a refresh works
//!
//! [`materialized::refresh`] is the place to start reading. It takes these steps:
//!
//! 1. It pins the latest version of every source table in a [`StatementSnapshot`]. If the resulting lineage equals the
//!    one stored with the view, there is nothing to do.
//! 2. It takes the view's rules from the [`ViewCache`]. If they are not there, a [`Planner`] plans the query, and
//!    `compile` turns the plan into a graph of rules.
//! 3. `incremental` finds the changed rows in the tables' logs, and estimates whether a rebuild would be faster.
//! 4. Deltas flow from the tables through the graph (`rules`). Each index (`state`) gets its own delta as a new run.
//! 5. The last delta is applied to the view's table. The rows, the new runs and the new lineage are one commit.
//!
//! If the refresh cannot be incremental, the view is **rebuilt**: the same rules run on empty indexes, with every row as
//! the delta. A query that has no rules, such as a recursive one, is run by DataFusion instead.
//!
//! An arrangement follows the same steps, but keeps its rows, state and lineage in the cache instead of committing them.
//! A [`Subscription`] keeps only the state, and sends each delta in place of applying it.
//!
//! # Boundaries
//!
//! This crate parses no statement and knows no session: a [`Planner`] supplies its plans. Its calls block, and must be
//! made on a thread that has entered a Tokio runtime.

mod arrangement;
mod cache;
mod clock;
mod compile;
mod delta;
mod errors;
mod execute;
mod incremental;
pub mod materialized;
mod ordered;
mod plan;
mod planner;
mod provider;
mod reused;
mod rules;
mod snapshot;
mod state;
mod subscription;

pub use arrangement::{Arrangement, keys_of};
pub use cache::ViewCache;
pub use clock::make_deterministic;
pub use plan::ViewPlan;
pub use planner::Planner;
pub use provider::{ArrangedProvider, push_top_k, reusing};
pub use snapshot::{DEFAULT_CLUSTER, Round, StatementSnapshot, cluster_of};
pub use subscription::{Subscription, SubscriptionOptions};
