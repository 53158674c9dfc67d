//! Incremental view maintenance: keeps the rows of a view current at a cost that depends on what
//! changed. A join whose other input has no index on its keys still scans that input's key columns.
//!
//! A view's rows are kept in one of two places. A [`materialized`] view stores them in a table, and
//! is refreshed on request. An [`Arrangement`] holds them in memory, ordered by a key, and is
//! refreshed before each read. Both use the same mechanism, a [`ViewPlan`].
//!
//! # Terms
//!
//! - A **delta** is a change to a set of rows, written as rows with integer **weights**: +1 for an
//!   inserted row and −1 for a deleted one. An update is a deletion and an insertion.
//! - A **change rule** computes the delta of an operator's output from the deltas of its inputs.
//! - A **probe** asks an operator for its current rows that have certain keys. Probes let a rule
//!   read only the rows that a delta affects.
//! - An aggregate's **state** is one row per group, with the group's key and its running counts,
//!   sums and extremes. Aggregates are the only operators that keep anything between refreshes.
//! - A **lineage** records what a view's rows were computed from: the version of each source table,
//!   the identity of each view and tag that the query reads, and the version of SQL's semantics.
//!
//! # How a refresh works
//!
//! [`materialized::refresh`] is the place to start reading. It takes these steps:
//!
//! 1. It pins the latest version of every source table in a [`StatementSnapshot`]. If the resulting
//!    lineage equals the one stored with the view, there is nothing to do.
//! 2. A [`Planner`] plans the view's query on those versions. The [`ViewPlan`] pairs each operator
//!    with its change rule (`delta/node.rs`).
//! 3. Deltas flow from the tables up to the root (`delta/evaluation.rs`). A table's delta is the
//!    difference between its old and new versions. Filters and projections apply to a delta row by
//!    row. A join probes each input for the keys in the other input's delta (`delta/join.rs`). An
//!    aggregate applies its input's delta to the state of the groups that it touches
//!    (`delta/aggregate.rs`).
//! 4. The root's delta is applied to the view's table: rows with a negative weight are found by
//!    value and deleted, and rows with a positive weight are appended (`stored.rs`). The new
//!    lineage is committed in the same transaction.
//! 5. The delta of each aggregate's state is then committed to a hidden state table, in a separate
//!    transaction. If that commit fails, the next refresh is a rebuild. The failure is returned if its
//!    cause is a bug or damage, and otherwise logged.
//!
//! If the refresh cannot be incremental, the view is **rebuilt**: its whole query is run again, and
//! the result replaces the rows and the states. That happens on request, when a view, a tag or the
//! semantics in the lineage has changed, or when an operator has no change rule, a column has become
//! `NOT NULL`, the old versions were vacuumed, a state is missing or out of date, the delta is too
//! large for memory, or an expression fails on a row of the delta.
//!
//! An arrangement follows the same steps (`arrangement.rs`), but keeps its rows, states and lineage
//! in an [`ArrangementCache`] instead of committing them.
//!
//! # Boundaries
//!
//! This crate parses no statement and knows no session: a [`Planner`] supplies its plans. Its calls
//! block, and must be made on a thread that has entered a Tokio runtime.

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
