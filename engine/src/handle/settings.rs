//! The settings that each handle carries: its monitor, memory limit and hooks.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use fragmenta_commit::Priority;
use fragmenta_filter::Compiler;
use fragmenta_format::{Options, TableId};
use fragmenta_memory::{Memory, Sorted, Sorter, process_memory};

use super::{Follower, NewFiles, Refresher};
use crate::{Database, Error, Executor, Function, Monitor, Result, Snapshot, Table};

/// The smallest memory limit that a handle accepts. It is also the least that each concurrent index
/// task gets.
pub(crate) const MIN_MEMORY: u64 = 64 << 20;

/// How a read treats the rows that an index does not cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SearchMode {
    /// Reads uncovered rows from the table. In table properties, this mode is `full` or `detail`.
    Full,
    /// Omits uncovered rows whenever an index applies to the query.
    Fast,
}

/// The part of a handle that is not shared with other handles to the same database.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) monitor: Monitor,
    pub(crate) memory: Memory,
    pub(crate) compiler: Option<Arc<dyn Compiler>>,
    pub(crate) executor: Option<Arc<dyn Executor>>,
    pub(crate) refresher: Option<Arc<dyn Refresher>>,
    pub(crate) follower: Option<Arc<dyn Follower>>,
    /// Whether the handle may write subsources, and read those that have stopped.
    pub(crate) is_follower: bool,
    /// The registered functions, by name and version.
    pub(crate) functions: Arc<BTreeMap<(String, u32), Function>>,
    /// Properties that override the table's for reads.
    pub(crate) overrides: Arc<Options>,
    pub(crate) search_mode: Option<SearchMode>,
    /// The table that the current operation has reserved, and the reservation's priority.
    pub(crate) reserved: Option<(TableId, Priority)>,
    /// Where the current operation records the files that it writes.
    pub(crate) new_files: Weak<NewFiles>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            monitor: Monitor::new(),
            memory: Memory::new(Database::default_memory_limit()),
            compiler: None,
            executor: None,
            refresher: None,
            follower: None,
            is_follower: false,
            functions: Arc::default(),
            overrides: Arc::default(),
            search_mode: None,
            reserved: None,
            new_files: Weak::new(),
        }
    }
}

impl Settings {
    /// Returns the maximum bytes of rows that a scan may read ahead.
    pub(crate) fn scan_bytes(&self) -> u64 {
        self.memory.limit() as u64 / 16
    }

    /// Returns the maximum bytes of rows that a file writer may buffer before encoding them.
    pub(crate) fn writer_bytes(&self) -> usize {
        self.memory.limit() / 8
    }
}

impl Database {
    /// Returns the [`memory_limit`](Self::memory_limit) of a new handle: half of the memory
    /// available to the process, given the machine's size, its control group and its resource
    /// limits. If those are unknown, it is 1 GiB.
    pub fn default_memory_limit() -> u64 {
        process_memory().map_or(1 << 30, |bytes| ((bytes / 2) >> 20 << 20).max(MIN_MEMORY))
    }

    /// Returns a handle that reports its work, and the work of tables opened through it, to
    /// `monitor`.
    #[must_use]
    pub fn with_monitor(&self, monitor: Monitor) -> Self {
        self.with(Settings { monitor, ..self.settings.clone() })
    }

    /// Returns the handle's monitor.
    pub fn monitor(&self) -> &Monitor {
        &self.settings.monitor
    }

    /// Returns a handle whose index builds, queries, changes and views together use at most about
    /// `bytes` of memory. The minimum is 64 MiB. Work that does not fit spills to the system's
    /// temporary folder, or fails with [`Error::MemoryLimit`].
    ///
    /// Handles and tables derived from the new handle share its limit. The cache does not count
    /// towards it.
    pub fn with_memory_limit(&self, bytes: u64) -> Result<Self> {
        if bytes < MIN_MEMORY {
            return Err(Error::invalid(format!(
                "memory_limit must be at least 64 MiB, not {bytes} bytes"
            )));
        }
        Ok(self.with(Settings { memory: Memory::new(bytes), ..self.settings.clone() }))
    }

    /// Returns the handle's memory limit in bytes.
    pub fn memory_limit(&self) -> u64 {
        self.memory().limit() as u64
    }

    /// Returns the memory pool that enforces the limit. Code built on the engine, such as SQL,
    /// reserves its memory here too.
    pub fn memory(&self) -> &Memory {
        &self.settings.memory
    }

    /// Returns a handle to this database with the monitor, memory limit, functions and other settings of
    /// `other`. It keeps its own executor, because an executor's workers open one database.
    #[must_use]
    pub fn with_settings_of(&self, other: &Self) -> Self {
        self.with(Settings { executor: self.settings.executor.clone(), ..other.settings.clone() })
    }

    pub(crate) fn with(&self, settings: Settings) -> Self {
        Self { shared: self.shared.clone(), settings }
    }
}

impl Snapshot {
    /// Estimates the memory size of a row in bytes, from a sample of the fragments.
    pub fn row_bytes(&self) -> u64 {
        self.manifest().fragments().row_bytes()
    }

    pub(crate) fn memory(&self) -> &Memory {
        self.table.database.memory()
    }

    /// Finishes a sort, checking for cancellation while it runs.
    pub(crate) fn sorted(&self, sorter: Sorter) -> Result<Sorted> {
        sorter.finish(|| self.table.monitor().check())
    }
}

impl Table {
    /// Returns a handle to this table that reports its work to `monitor`.
    #[must_use]
    pub fn with_monitor(&self, monitor: Monitor) -> Self {
        Self::new(self.database.with_monitor(monitor), self.state.clone())
    }

    /// Returns the handle's monitor.
    pub fn monitor(&self) -> &Monitor {
        self.database.monitor()
    }

    /// Returns a handle to this table with a different memory limit. See
    /// [`Database::with_memory_limit`].
    pub fn with_memory_limit(&self, bytes: u64) -> Result<Self> {
        Ok(Self::new(self.database.with_memory_limit(bytes)?, self.state.clone()))
    }
}
