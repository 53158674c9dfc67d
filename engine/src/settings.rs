//! What each handle to a database has of its own.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use fragmenta_commit::Priority;
use fragmenta_format::{Options, TableId};
use fragmenta_indexes::Budget;

use crate::cleanup::NewFiles;
use crate::{
    Compiler, Database, Error, Executor, Function, Monitor, Refresher, Result, SearchMode, Table,
};

const LEAST_MEMORY: u64 = 64 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) monitor: Monitor,
    pub(crate) memory_limit: u64,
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
            memory_limit: Database::DEFAULT_MEMORY_LIMIT,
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
    /// The memory for each of so many builds that run side by side.
    pub(crate) fn budget(&self, builds: usize) -> Budget {
        Budget::new(self.memory_limit / builds.max(1) as u64)
    }

    /// How many builds there is memory for.
    pub(crate) fn most_builds(&self) -> usize {
        (self.memory_limit / LEAST_MEMORY) as usize
    }
}

impl Database {
    /// The [`memory_limit`](Self::memory_limit) of a new handle: 1 GiB.
    pub const DEFAULT_MEMORY_LIMIT: u64 = 1 << 30;

    /// A handle whose work, and that of the tables that it gives, reports to `monitor`.
    #[must_use]
    pub fn with_monitor(&self, monitor: Monitor) -> Self {
        self.with(Settings { monitor, ..self.settings.clone() })
    }

    /// The monitor that its work reports to.
    pub fn monitor(&self) -> &Monitor {
        &self.settings.monitor
    }

    /// A handle on whose tables each index build, refresh or merge takes about so many `bytes` at
    /// most, and spills to the system's temporary folder beyond that. The least is 64 MiB.
    /// A write to several partitions holds a quarter of it.
    pub fn with_memory_limit(&self, bytes: u64) -> Result<Self> {
        if bytes < LEAST_MEMORY {
            return Err(Error::invalid(format!(
                "memory_limit must be at least 64 MiB, not {bytes} bytes"
            )));
        }
        Ok(self.with(Settings { memory_limit: bytes, ..self.settings.clone() }))
    }

    /// The memory that a build or a merge may take, in bytes.
    pub fn memory_limit(&self) -> u64 {
        self.settings.memory_limit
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
