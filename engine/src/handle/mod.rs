//! The three handles, [`Database`], [`Table`] and [`Snapshot`], and the state that they carry.
//!
//! This module opens a database, finds a table and pins a version. It changes nothing in storage.
//! Each feature, such as `index` or `vacuum`, adds its own methods to the handles in its own module.
//!
//! A handle is shared state plus [`Settings`]. Methods such as [`Database::with_monitor`] return a
//! new handle with the same shared state and different settings, so they never affect other users
//! of the original handle.

mod compiler;
mod database;
mod external;
mod function;
mod hooks;
mod key_cache;
mod new_files;
mod permits;
mod sequences;
mod settings;
mod snapshot;
mod table;
mod transaction;

pub use self::database::{Database, DatabaseOptions, DatabaseSnapshot};
pub use self::function::Function;
pub(crate) use self::function::call_checked;
pub use self::hooks::{Executor, Follower, Refresher};
pub(crate) use self::new_files::{NewFiles, delete_uncommitted};
pub use self::settings::SearchMode;
pub(crate) use self::settings::{MIN_MEMORY, Settings};
pub use self::snapshot::Snapshot;
pub use self::table::Table;
pub(crate) use self::table::TableState;
pub(crate) use self::transaction::{Read, ReadSet, TransactionState};
