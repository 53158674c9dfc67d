//! The log, and the transactions that add to it.
//!
//! Every commit to a database is one entry of its log, created with put-if-absent, so any number of
//! processes can commit without a lock. A [`Transaction`] says what it wants and which version of its table
//! it read. Committing resolves it against the head, and that is the only place where ids are given and coverage
//! is worked out. This crate knows no index method and no SQL, and reads no layer or segment.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow::datatypes::{DataType, Field, Schema as ArrowSchema};
//! use fragmenta_commit::{Action, DatabaseLog, SystemEnvironment, TableLog, Transaction};
//! use fragmenta_format::{Counters, Schema, TableId, TransactionId, Version};
//! use fragmenta_store::MemoryStore;
//!
//! let database = DatabaseLog::new(Arc::new(MemoryStore::new()), Arc::new(SystemEnvironment));
//! let log = TableLog::new(&database, TableId::new(1));
//! let columns = ArrowSchema::new(vec![Field::new("id", DataType::Int64, false)]);
//! let create = Action::CreateTable(Schema::new(&columns, &mut Counters::default())?);
//! let transaction = Transaction::new(TransactionId::new(7), Version::new(0), "create_table", vec![create]);
//!
//! // A transaction knows its own edit, so committing it again is harmless.
//! assert_eq!(log.commit(&transaction)?.version(), Version::new(1));
//! assert_eq!(log.commit(&transaction)?.version(), Version::new(1));
//! # Ok::<(), fragmenta_format::Error>(())
//! ```

mod database;
mod environment;
mod files;
mod history;
mod objects;
mod resolve;
mod table;
mod transaction;

pub use database::{DatabaseLog, LogDamage, Reservation};
pub use environment::{Backoff, Environment, SystemEnvironment};
pub use table::{Retention, TableLog};
pub use transaction::{
    Action, BuiltSegments, CatalogAction, Committed, NewFragment, Priority, Transaction, Watch,
};
