//! The cache of parsed footers and decoded pages, which the tables of a database share.

use std::any::Any;
use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::DataType;
use foldhash::fast::RandomState;
use foldhash::quality::FixedState;
use fragmenta_format::{Result, TableId};
use fragmenta_indexes::{Page, PageCache};
use quick_cache::sync::GuardResult;
use quick_cache::{OptionsBuilder, Weighter};
use xxhash_rust::xxh3::xxh3_128;

/// The number of cache shards. It is small so that a single shard has room for a large page.
const SHARDS: usize = 8;

/// The memory of an entry, apart from its value.
const OVERHEAD_BYTES: usize = 192;

/// How often a thread that waits for another thread's load checks for cancellation.
const WAIT_CHECK: Duration = Duration::from_millis(50);

/// A size-limited cache of parsed footers, index roots and decoded pages. Files are immutable, so no entry can become
/// stale. Query results are never cached.
pub struct Cache(quick_cache::sync::Cache<Key, (Page, usize), ByBytes, RandomState>);

/// Identifies a cached item within a file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    /// The parsed footer of a layer, or the list of a segment's blocks.
    Tail,
    /// The last bytes of a remote file, or all of a small one.
    End,
    /// The page locations of the column at this position.
    Column(u32),
    /// A decoded page: the column's position, and the page's number.
    Values(u32, u32),
    /// Records that a column's pages, from this one on, were read once and not cached.
    ReadOnce(u32, u32),
    /// A decoded page of an index segment, by its slot.
    Slot(u32),
    /// The file itself, for a segment that is only in memory.
    Built,
}

/// A file is identified by a 128-bit hash, so that a page lookup does not hash or compare file names.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key([u64; 2], Part);

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, (Page, usize)> for ByBytes {
    fn weight(&self, _key: &Key, (_, bytes): &(Page, usize)) -> u64 {
        (bytes + OVERHEAD_BYTES) as u64
    }
}

impl Cache {
    /// Creates a cache with a capacity of about `bytes`.
    pub fn new(bytes: u64) -> Self {
        let mut options = OptionsBuilder::new();
        options
            .shards(SHARDS)
            .weight_capacity(bytes)
            .estimated_items_capacity((bytes >> 13).clamp(1024, 1 << 20) as usize);
        let options = options.build().expect("the options are complete");
        Self(quick_cache::sync::Cache::with_options(
            options,
            ByBytes,
            RandomState::default(),
            Default::default(),
        ))
    }

    /// The number of bytes that are cached.
    pub fn bytes(&self) -> u64 {
        self.0.weight()
    }

    pub(crate) fn of(&self, table: TableId, file: &str) -> FileCache<'_> {
        let hash = xxh3_128(&[&table.get().to_le_bytes(), file.as_bytes()].concat());
        FileCache { cache: self, file: [hash as u64, (hash >> 64) as u64] }
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cache({} of {} bytes)", self.bytes(), self.0.capacity())
    }
}

/// The entries for one file.
#[derive(Clone, Copy)]
pub(crate) struct FileCache<'a> {
    cache: &'a Cache,
    file: [u64; 2],
}

impl FileCache<'_> {
    /// Returns the entries for the file's columns when they are read as `data_type`. Versions from before
    /// and after a widening read one file as different types.
    pub(crate) fn as_type(self, data_type: &DataType) -> Self {
        let [low, high] = self.file;
        Self { file: [low, FixedState::with_seed(high).hash_one(data_type)], ..self }
    }

    fn page(&self, part: Part) -> Option<Page> {
        self.cache.0.get(&Key(self.file, part)).map(|(page, _)| page)
    }

    pub(crate) fn find<T: Any + Send + Sync>(&self, part: Part) -> Option<Arc<T>> {
        self.page(part)?.downcast().ok()
    }

    pub(crate) fn keep(&self, part: Part, value: Page, bytes: usize) {
        self.cache.0.insert(Key(self.file, part), (value, bytes));
    }

    pub(crate) fn find_or_load<T: Any + Send + Sync>(
        &self,
        part: Part,
        load: impl FnOnce() -> Result<T>,
        weight: fn(&T) -> usize,
    ) -> Result<Arc<T>> {
        if let Some(found) = self.find(part) {
            return Ok(found);
        }
        let loaded = Arc::new(load()?);
        self.keep(part, loaded.clone(), weight(&loaded));
        Ok(loaded)
    }

    /// Like [`find_or_load`](Self::find_or_load), but threads that ask at the same time share one load. A thread
    /// stops waiting for that load when `check` fails.
    pub(crate) fn find_or_load_once<T: Any + Send + Sync>(
        &self,
        part: Part,
        load: impl FnOnce() -> Result<T>,
        weight: fn(&T) -> usize,
        check: impl Fn() -> Result<()>,
    ) -> Result<Arc<T>> {
        loop {
            match self.cache.0.get_value_or_guard(&Key(self.file, part), Some(WAIT_CHECK)) {
                GuardResult::Value((page, _)) => {
                    return page.downcast().or_else(|_| load().map(Arc::new));
                }
                GuardResult::Guard(guard) => {
                    let loaded = Arc::new(load()?);
                    // This fails only if another thread has replaced the entry.
                    let _ = guard.insert((loaded.clone(), weight(&loaded)));
                    return Ok(loaded);
                }
                GuardResult::Timeout => check()?,
            }
        }
    }
}

impl PageCache for FileCache<'_> {
    fn get(&self, slot: u32) -> Option<Page> {
        self.page(Part::Slot(slot))
    }

    fn put(&self, slot: u32, page: Page, weight: usize) {
        self.keep(Part::Slot(slot), page, weight);
    }
}
