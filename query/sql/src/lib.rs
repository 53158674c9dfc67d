//! SQL for Fragmenta: DataFusion's, plus the statements in `docs/sql.md`.
//!
//! This crate parses statements, runs them in sessions, and defines views. It reads tables through
//! `fragmenta-provider`, and keeps views current through `fragmenta-views`.
//!
//! Use a [`Session`] inside a Tokio runtime, and a [`BlockingSession`] anywhere else.
//!
//! ```
//! use fragmenta::Database;
//! use fragmenta_sql::Session;
//!
//! # tokio::runtime::Runtime::new()?.block_on(async {
//! let mut session = Session::new(Database::in_memory());
//! session.sql("CREATE TABLE t (n INT); INSERT INTO t VALUES (1), (2); CREATE INDEX ON t (n)").await?;
//! let batches = session.sql("SELECT n FROM t WHERE n > 1").await?;
//! assert_eq!(batches[0].num_rows(), 1);
//! # Ok::<(), fragmenta::Error>(()) })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! To read and append from a DataFusion context of your own, register a [`Catalog`] with it.

mod blocking;
mod catalog;
mod clock;
mod depth;
mod filter;
mod kept;
mod output;
mod parameters;
mod planning;
mod resolver;
mod run;
mod runtime;
mod session;
mod state;
mod syntax;
mod system;
mod temporary;
mod transaction;
mod views;

pub use blocking::{BlockingOutput, BlockingSession};
pub use catalog::Catalog;
pub use datafusion;
pub use filter::{cancellable_predicate, operand, predicate, predicate_with};
pub use fragmenta_provider::formula::SqlCompiler;
pub use fragmenta_provider::streaming_table;
pub use output::Output;
pub use parameters::Parameters;
pub use session::Session;
pub use syntax::{
    ColumnSource, HostedStatement, Kind, Rewrite, Role, Script, Statement, check_hint,
};
pub use views::{view_query, with_sql};
