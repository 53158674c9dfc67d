//! The log, and the transactions that add to it.
//!
//! Version N of a table is one file, created with put-if-absent, so any number of processes can
//! commit without a lock. A [`Transaction`] says what it wants and which version it read. Committing
//! resolves it against the head, and that is the only place where ids are given and coverage is worked
//! out. This crate knows no index method and no SQL, and reads no layer or segment.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow::datatypes::{DataType, Field, Schema as ArrowSchema};
//! use fragmenta_commit::{Action, SystemEnvironment, TableLog, Transaction};
//! use fragmenta_format::{Counters, Folder, Schema, TableId, TransactionId, Version};
//! use fragmenta_store::MemoryStore;
//!
//! let folder = Folder::table(Arc::new(MemoryStore::new()), TableId::new(1));
//! let log = TableLog::new(folder, Arc::new(SystemEnvironment));
//! let columns = ArrowSchema::new(vec![Field::new("id", DataType::Int64, false)]);
//! let create = Action::CreateTable(Schema::new(&columns, &mut Counters::default())?);
//! let transaction = Transaction::new(TransactionId::new(7), Version::new(0), "create_table", vec![create]);
//!
//! // A transaction knows its own edit, so committing it again is harmless.
//! assert_eq!(log.commit(&transaction)?.version(), Version::new(1));
//! assert_eq!(log.commit(&transaction)?.version(), Version::new(1));
//! # Ok::<(), fragmenta_format::Error>(())
//! ```

mod catalog;
mod environment;
mod log;
mod objects;
mod resolve;
mod table;
mod transaction;

pub use catalog::CatalogLog;
pub use environment::{Backoff, Environment, SystemEnvironment};
pub use table::{Retention, TableLog};
pub use transaction::{Action, BuiltSegments, Committed, NewFragment, Transaction, Watch};
