//! What each handle to a database has of its own.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use fragmenta_commit::Priority;
use fragmenta_filter::Compiler;
use fragmenta_format::{Options, TableId};
use fragmenta_memory::{Memory, Sorted, Sorter, process_memory};

use super::{NewFiles, Refresher};
use crate::{Database, Error, Executor, Function, Monitor, Result, Snapshot, Table};

pub(crate) const MIN_MEMORY: u64 = 64 << 20;

/// What a read does about the rows that an index does not cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SearchMode {
    /// It reads them from the table. The properties call this `full` or `detail`.
    Full,
    /// It leaves them out, wherever that index fits the query.
    Fast,
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) monitor: Monitor,
    pub(crate) memory: Memory,
    pub(crate) compiler: Option<Arc<dyn Compiler>>,
    pub(crate) executor: Option<Arc<dyn Executor>>,
    pub(crate) refresher: Option<Arc<dyn Refresher>>,
    /// By name and version.
    pub(crate) functions: Arc<BTreeMap<(String, u32), Function>>,
    /// The properties that reads go by, in the place of a table's.
    pub(crate) overrides: Arc<Options>,
    pub(crate) search_mode: Option<SearchMode>,
    /// The table that the current operation has reserved, and its priority.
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
            functions: Arc::default(),
            overrides: Arc::default(),
            search_mode: None,
            reserved: None,
            new_files: Weak::new(),
        }
    }
}

impl Settings {
    /// How many bytes of rows a scan may read ahead.
    pub(crate) fn scan_bytes(&self) -> u64 {
        self.memory.limit() as u64 / 16
    }

    /// How many bytes of rows the writer of a file may hold before it encodes them.
    pub(crate) fn writer_bytes(&self) -> usize {
        self.memory.limit() / 8
    }
}

impl Database {
    /// The [`memory_limit`](Self::memory_limit) of a new handle: half of the memory that the process may use, by the
    /// machine's size, its control group and its resource limits. Where those are unknown, it is 1 GiB.
    pub fn default_memory_limit() -> u64 {
        process_memory().map_or(1 << 30, |bytes| ((bytes / 2) >> 20 << 20).max(MIN_MEMORY))
    }

    /// A handle whose work, and that of the tables that it gives, reports to `monitor`.
    #[must_use]
    pub fn with_monitor(&self, monitor: Monitor) -> Self {
        self.with(Settings { monitor, ..self.settings.clone() })
    }

    /// The monitor that its work reports to.
    pub fn monitor(&self) -> &Monitor {
        &self.settings.monitor
    }

    /// A handle whose index builds, queries, changes and views together take about so many `bytes` at most. What does
    /// not fit spills to the system's temporary folder, or fails with [`Error::MemoryLimit`]. The least is 64 MiB.
    ///
    /// The handles and tables that are made from the new handle share its limit. The cache is not part of it.
    pub fn with_memory_limit(&self, bytes: u64) -> Result<Self> {
        if bytes < MIN_MEMORY {
            return Err(Error::invalid(format!(
                "memory_limit must be at least 64 MiB, not {bytes} bytes"
            )));
        }
        Ok(self.with(Settings { memory: Memory::new(bytes), ..self.settings.clone() }))
    }

    /// The limit of [`with_memory_limit`](Self::with_memory_limit), in bytes.
    pub fn memory_limit(&self) -> u64 {
        self.memory().limit() as u64
    }

    /// The count of what is held under the limit. A layer above the engine reserves its own memory there.
    pub fn memory(&self) -> &Memory {
        &self.settings.memory
    }

    /// A handle that can compute formulas, as columns and as the keys of indexes. One without can still read and write their tables.
    #[must_use]
    pub fn with_compiler(&self, compiler: Arc<dyn Compiler>) -> Self {
        self.with(Settings { compiler: Some(compiler), ..self.settings.clone() })
    }

    pub(crate) fn with(&self, settings: Settings) -> Self {
        Self { shared: self.shared.clone(), settings }
    }
}

impl Snapshot {
    /// About how many bytes a row takes in memory, judged by a sample of the fragments.
    pub fn row_bytes(&self) -> u64 {
        self.manifest().fragments().row_bytes()
    }

    pub(crate) fn memory(&self) -> &Memory {
        self.table.database.memory()
    }

    /// Finishes a sort, unless the work is cancelled meanwhile.
    pub(crate) fn sorted(&self, sorter: Sorter) -> Result<Sorted> {
        sorter.finish(|| self.table.monitor().check())
    }
}

impl Table {
    /// A handle whose work reports to `monitor`.
    #[must_use]
    pub fn with_monitor(&self, monitor: Monitor) -> Self {
        Self::new(self.database.with_monitor(monitor), self.state.clone())
    }

    /// The monitor that its work reports to.
    pub fn monitor(&self) -> &Monitor {
        self.database.monitor()
    }

    /// A handle with another limit, as [`Database::with_memory_limit`] describes it.
    pub fn with_memory_limit(&self, bytes: u64) -> Result<Self> {
        Ok(Self::new(self.database.with_memory_limit(bytes)?, self.state.clone()))
    }
}
