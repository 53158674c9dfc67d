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
//! A [`Database`] holds [`Table`]s. A table handle always acts on the latest version, and a
//! [`Snapshot`] reads one version for as long as it is kept. All are cheap to clone and safe to share
//! between threads, and any number of processes may use one database at once.
//!
//! Calls block, and compute on rayon's threads. This crate runs plans and decides nothing: planning,
//! committing and reading each have a crate of their own, and what a user needs of them is
//! re-exported here.

mod backup;
mod change;
mod commit;
mod compact;
mod computed;
pub mod conform;
mod create;
mod draft;
mod dropped;
mod fragment;
mod handle;
mod history;
mod index;
mod maintain;
mod monitor;
mod properties;
mod repair;
mod rows;
mod scan;
mod search;
mod tasks;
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
pub use draft::DraftTable;
pub use dropped::DroppedTable;
pub use fragment::{Fragment, FragmentMetadata};
pub use fragmenta_coverage::{FragmentId, RowId};
pub use fragmenta_filter::{Geometry, Operand, Predicate, Value, col, point};
pub use fragmenta_format::{
    Entity, Error, ObjectId, Result, TableName, Timestamp, Version, Warning,
};
pub use fragmenta_indexes::Metric;
pub use fragmenta_planner::{
    ColumnPlan, ColumnResult, ColumnTask, CompactionOptions, CompactionPlan, CompactionResult,
    CompactionTask, Computation, Derived, Freshness, Hit, HybridQuery, IndexOptions, IndexPlan,
    IndexResult, IndexSpec, IndexStatus, IndexTask, MaintenanceKind, Match, MergeResult, MergeTask,
    Order, Partitions, Ranker, SearchQuery, SegmentStatus, Share, StagedRows, Task, TextQuery,
    VacuumOptions, VectorQuery,
};
pub use fragmenta_scan::{
    Batches, CHANGE_TYPE, Changes, FRAGMENT_ID, ROW_ADDRESS, ROW_ID, ScanStats,
};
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
pub use search::{DISTANCE, SCORE, Search};
pub use usage::{Purpose, Usage};
pub use vacuum::VacuumOutcome;
pub use write::WriteOptions;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../../docs/computed-columns.md")]
struct ComputedColumns;
