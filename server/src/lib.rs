//! Serves a database to PostgreSQL's clients. `docs/server.md` is the manual.
//!
//! Each connection has a thread and a [`BlockingSession`](fragmenta_sql::BlockingSession). This crate translates
//! messages, values and PostgreSQL's catalog, and leaves the meaning of a statement and the check of its role to the
//! session. It keeps nothing that the database lacks, so the process may be killed at any time.

mod catalog;
mod commands;
mod connection;
mod copy;
#[cfg(test)]
mod fuzz;
mod limits;
mod login;
mod metrics;
mod names;
mod registry;
mod scram;
mod server;
mod settings;
mod users;
mod wire;

pub use server::{Server, ServerOptions};
pub use users::Users;
