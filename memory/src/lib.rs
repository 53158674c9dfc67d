//! The memory limit, and the spilling of rows that do not fit it.
//!
//! All work under one limit shares a [`Memory`], and records the bytes that it holds in [`Reservation`]s. A [`Spool`]
//! keeps batches in memory while there is room, and spills the rest to a temporary file. A [`Sorter`] is an external
//! merge sort that keeps its runs in a spool. This crate knows nothing of tables.

mod batches;
mod file;
mod keys;
mod pool;
mod size;
mod sorted;
mod sorter;
mod spool;
mod system;

pub use batches::{batch_bytes, gather, groups, slices};
pub use file::{SpillFile, Spilled};
pub use keys::{sort_keys, with_sort_keys};
pub use pool::{Allowance, Memory, Reservation};
pub use size::{format_size, parse_size};
pub use sorted::Sorted;
pub use sorter::Sorter;
pub use spool::Spool;
pub use system::process_memory;
