//! Fragmenta stores tables as versioned Parquet fragments, and keeps their indexes up to date at the
//! cost of what changed.
//!
//! ```
//! use fragmenta::arrow::array::record_batch;
//! use fragmenta::{Database, IndexSpec, col};
//!
//! # let folder = tempfile::tempdir()?;
//! let db = Database::open(&folder)?;
//! let users = db.create_table("users", record_batch!(("id", Int64, [1, 2]), ("name", Utf8, ["Ada", "Bo"]))?)?;
//! users.create_index("by_name", IndexSpec::btree("name"))?;
//!
//! users.append(record_batch!(("id", Int64, [3]), ("name", Utf8, ["Cy"]))?)?;
//! assert_eq!(users.refresh_index("by_name")?.rows_indexed, 1);
//!
//! let found = users.scan()?.filter(col("name").eq("Cy")).select(["id"]).collect()?;
//! assert_eq!(found, record_batch!(("id", Int64, [3]))?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Handles
//!
//! A [`Database`] holds [`Table`]s. A table handle always acts on the latest version, and a
//! [`Snapshot`] reads one fixed version. All three are cheap to clone and safe to share between
//! threads, and any number of processes may use one database concurrently. Calls block, and run
//! their parallel work on rayon's threads.
//!
//! | To | Start at |
//! |---|---|
//! | write rows | [`Table::append`], [`Table::upsert`], [`Table::update`], [`Table::delete`] |
//! | commit several changes atomically | [`Transaction`], [`Pending`] |
//! | enforce keys and checks | [`Constraint`], [`Table::set_default`] |
//! | read rows | [`Scan`], [`Search`] |
//! | index a column | [`Table::create_index`], [`Table::refresh_index`] |
//! | compute a column | [`Table::add_computed_column`], [`Function`] |
//! | read earlier versions | [`Table::snapshot_at`], [`Table::changes`] |
//! | refresh, compact and vacuum when due | [`Maintenance`] |
//! | protect data | [`Database::backup`], [`Table::verify`], [`Database::repair`] |
//! | report progress or cancel | [`Monitor`] |
//! | run work in other processes | [`Executor`] |
//!
//! SQL and views are in the crate `fragmenta-sql`. The modules [`views`] and [`conform`] exist for
//! such crates, and most applications do not need them.
//!
//! # How an index stays up to date
//!
//! Each row gets a [`RowId`] when it is committed, and keeps it unless an update moves the row to
//! another partition. An index records its *coverage*: the ids of the rows for which it is current.
//! By default, a write does not update indexes. Its new rows are simply not
//! covered, and the rows whose keys it changes leave the coverage. A read uses the index for the
//! covered rows and scans the others, so by default a stale index is slower but never wrong.
//!
//! [`Table::refresh_index`] reads the keys of only the uncovered rows, writes them to new index files
//! called *segments*, and commits those. Computed columns work the same way.
//!
//! # Reading the source
//!
//! This crate connects the crates below it: `fragmenta-planner` decides what work to do,
//! `fragmenta-scan` reads rows, `fragmenta-indexes` builds and searches segments, and
//! `fragmenta-commit` orders commits and detects conflicts. The types of theirs that users need are
//! re-exported here.
//!
//! The module `handle` defines the three handles, and `commit` commits through them. Each feature's
//! module adds its own methods to the handles. For an index refresh, continue in `index/mod.rs`. For
//! a write, continue in `change/mod.rs`.

mod backup;
mod change;
mod commit;
mod compact;
mod computed;
pub mod conform;
mod constraints;
mod create;
mod draft;
mod dropped;
mod fragment;
mod handle;
mod history;
mod index;
mod keys;
mod maintain;
mod monitor;
mod properties;
mod repair;
mod rows;
mod scan;
mod search;
pub mod sources;
mod tasks;
mod transaction;
mod usage;
mod vacuum;
mod verify;
pub mod views;
mod write;

pub use arrow;
pub use backup::{BackupOptions, BackupOutcome};
pub use change::{Outcome, Pending};
pub use compact::CompactionOutcome;
pub use computed::{ColumnOptions, ColumnOutcome};
pub use constraints::{Constraint, Rule};
pub use draft::DraftTable;
pub use dropped::DroppedTable;
pub use fragment::{Fragment, FragmentMetadata};
pub use fragmenta_coverage::{FragmentId, RowId};
pub use fragmenta_filter::{Geometry, Operand, Predicate, Value, col, point};
pub use fragmenta_format::{
    ColumnDefault, Entity, Error, Identity, ObjectId, Result, TableName, Timestamp, Version,
    Warning,
};
pub use fragmenta_indexes::Metric;
pub use fragmenta_planner::{
    Analyzers, ColumnPlan, ColumnResult, ColumnTask, CompactionOptions, CompactionPlan,
    CompactionResult, CompactionTask, Computation, Derived, Freshness, Highlighter, Hit,
    HybridQuery, IndexOptions, IndexPlan, IndexResult, IndexSpec, IndexStatus, IndexTask,
    MaintenanceKind, Match, MergeResult, MergeTask, Order, Partitions, Ranker, SearchQuery,
    SegmentStatus, Share, StagedRows, Task, TextQuery, VacuumOptions, VectorQuery,
};
pub use fragmenta_scan::{Batches, Changes, FRAGMENT_ID, ROW_ADDRESS, ROW_ID, ScanStats};
pub use fragmenta_store as store;
pub use handle::{
    Database, DatabaseOptions, DatabaseSnapshot, Executor, Function, SearchMode, Snapshot, Table,
};
pub use history::HistoryEntry;
pub use index::{IndexOutcome, OptimizeOutcome};
pub use maintain::{Maintenance, MaintenanceJob, Report};
pub use monitor::{Monitor, Progress};
pub use repair::{Finding, RepairOptions};
pub use rows::Rows;
pub use scan::Scan;
pub use search::{SCORE, Search};
pub use transaction::{Isolation, Savepoint, Transaction, TransactionOptions};
pub use usage::{Purpose, Usage};
pub use vacuum::VacuumOutcome;
pub use write::WriteOptions;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../../docs/computed-columns.md")]
struct ComputedColumns;

#[cfg(doctest)]
#[doc = include_str!("../../docs/transactions.md")]
struct Transactions;
