//! Follows a PostgreSQL database: copies its tables, and then applies its log to them. `docs/sources.md` is the manual.
//!
//! Three rules make each upstream transaction appear whole and exactly once:
//!
//! - Rows commit together with the position in the upstream log, and only between two upstream transactions.
//! - That commit conflicts if another process has stored a position since this one read it.
//! - The upstream slot is told of a position only once it is stored.
//!
//! Start reading at `session.rs`. The crate is synchronous, and knows no SQL of ours.

mod apply;
mod batch;
mod changes;
mod client;
mod connection;
mod copy;
mod follower;
mod pgoutput;
mod session;
mod slot;
mod start;
mod statements;
mod status;
mod stream;
mod subsource;
mod types;
mod upstream;

pub use follower::PostgresFollower;
pub use statements::{
    Selection, UpstreamName, add_subsources, create_connection, create_source, drop_source,
    restart_source,
};
pub use status::{SourceStatus, SubsourceStatus, status, subsources};
