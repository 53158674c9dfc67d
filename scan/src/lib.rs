//! Reads a table at one version.
//!
//! A [`Reader`] runs an access path: it searches indexes, masks what they say by their coverage,
//! rechecks the rows that they are not sure of, and reads the cells that are asked for from the
//! layers. It commits nothing, and chooses nothing that the planner can.

mod cache;
mod cells;
mod changes;
mod check;
mod chunk;
mod columns;
mod computed;
mod heap;
mod keys;
mod merge;
mod order;
mod pages;
mod rank;
mod reader;
mod remote;
mod search;
mod skipped;
mod stale;
mod stream;
mod stretch;
mod take;
mod verify;
mod widths;

pub use cache::Cache;
pub use cells::Files;
pub use changes::{CHANGE_TYPE, Changes};
pub use columns::{Column, FRAGMENT_ID, ROW_ADDRESS, ROW_ID, ids_in};
pub use computed::Compute;
pub use keys::{KeyReader, SegmentKeys};
pub use rank::SearchPlan;
pub use reader::{Reader, ScanPlan};
pub use stream::{Batches, ScanStats};
