//! Reads a table at one version.
//!
//! A [`Reader`] runs the access path that the planner chose. It searches the indexes, masks their results by their
//! coverage, rechecks the rows that they are not sure of, and reads the requested cells from the layers. This crate
//! never commits.

mod cache;
mod cells;
mod changes;
mod check;
mod chunk;
mod columns;
mod computed;
mod estimate;
mod files;
mod heap;
mod hints;
mod id_range;
mod keys;
mod live;
mod merge;
mod on_read;
mod order;
mod pages;
mod plan;
mod rank;
mod reader;
mod search;
mod selection;
mod skipped;
mod stale;
mod stats;
mod stream;
mod take;
mod verify;
mod widths;

pub use cache::Cache;
pub use changes::Changes;
pub use columns::{Column, FRAGMENT_ID, ROW_ADDRESS, ROW_ID, ids_in};
pub use files::Files;
pub use keys::{KeyReader, SegmentKeys};
pub use on_read::Compute;
pub use plan::ScanPlan;
pub use rank::SearchPlan;
pub use reader::Reader;
pub use stats::ScanStats;
pub use stream::Batches;
