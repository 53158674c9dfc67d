#![doc = include_str!("../README.md")]
//!
//! # Reading the source
//!
//! A commit passes through these functions, in order:
//!
//! 1. [`TableLog::commit`] (`table/mod.rs`) wraps the [`Transaction`] in a request, and
//!    `database/submit.rs` submits it until it has a final outcome. A request comes back early if it must
//!    wait for another writer's reservation, or if its writer must check concurrent rows for its [`Watch`].
//! 2. `DatabaseLog::submit` (`database/group.rs`) queues the request. One of the waiting threads
//!    becomes the leader, and commits all the queued requests in one entry.
//! 3. `EntryDraft::add` (`database/entry.rs`) reads the edits since the transaction's read version.
//!    If one has the transaction's id, the transaction is already committed. Otherwise the edits are
//!    summarized as `ConcurrentChanges`.
//! 4. `Draft::apply` (`resolve/mod.rs`) rebases the actions on the head, and gives an edit or a
//!    conflict. `objects/` does the same for changes to names and definitions.
//! 5. `DatabaseLog::put` (`database/put.rs`) makes the transaction's files durable, and creates the
//!    entry at the next position with put-if-absent. **This is the commit point**, unless the log was
//!    already trimmed past that position, which `put` checks. If another process took the position,
//!    the leader reads the new head and returns to step 3.
//! 6. `put` also writes a receipt, which is a spare copy of the entry. The leader then answers each thread.
//!    Every 64 entries it also writes a checkpoint and trims the log (`database/checkpoint.rs`).
//!
//! An [`Overlay`] (`database/overlay.rs`) gathers the commits of many statements, and submits them as one
//! request. Step 4 then runs for each of them in turn (`database/steps.rs`).
//!
//! A reader replays entries to find the catalog (`database/read.rs`), and replays a table's edits
//! to build its manifest (`history/`). A writer that keeps losing asks the others to wait
//! (`database/reservation.rs`).
//!
//! This crate knows no index method and no SQL, and reads no layer or segment.

mod action;
mod catalog_action;
mod database;
mod environment;
mod files;
mod history;
mod objects;
mod resolve;
mod table;
mod transaction;
mod watch;

pub use action::{Action, BuiltSegments, NewFragment};
pub use catalog_action::CatalogAction;
pub use database::{
    CommitOptions, DatabaseLog, Footprint, LogDamage, Overlay, Reservation, Savepoint,
};
pub use environment::{Backoff, Environment, SystemEnvironment};
pub use table::{Retention, TableLog};
pub use transaction::{Committed, Priority, Transaction};
pub use watch::{Checker, Watch};
