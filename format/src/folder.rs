//! Where a table's files are, and how metadata points to them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use fragmenta_store::{Store, StoreError};

use crate::{Error, Result, TableId, Version};

/// Points to a file of checksummed blocks, and vouches for it: no other file will pass as this one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileRef {
    /// The location that `name` is relative to, if it is not the table's own folder.
    pub base: Option<String>,
    /// The path from there.
    pub name: String,
    /// The file's length in bytes.
    pub size: u64,
    /// The length of its tail, which starts with the table of its blocks.
    pub tail_size: u32,
    /// The CRC-32 of that tail.
    pub tail_checksum: u32,
}

/// The kinds of file that writers add, and edits then point to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileKind {
    /// A Parquet file of rows.
    Layer,
    /// A part of an index.
    Segment,
}

impl FileKind {
    /// Every kind.
    pub const ALL: &[Self] = &[Self::Layer, Self::Segment];

    /// The subfolder of a table that holds such files.
    pub fn folder(self) -> &'static str {
        match self {
            Self::Layer => "data",
            Self::Segment => "indexes",
        }
    }

    /// A new file's name. It holds the version that its writer had read, which lets a vacuum tell
    /// an abandoned file from one that is about to be committed.
    pub fn name(self, read: Version, random: u128) -> String {
        let extension = match self {
            Self::Layer => "parquet",
            Self::Segment => "segment",
        };
        format!("{}/{read}-{random:032x}.{extension}", self.folder())
    }

    /// The version in a [`name`](Self::name), or `None` if no writer chose that name.
    pub fn version_in(name: &str) -> Option<Version> {
        let (version, rest) = name.rsplit('/').next()?.split_once('-')?;
        let (version, random) =
            (Version::new(version.parse().ok()?), u128::from_str_radix(rest.get(..32)?, 16).ok()?);
        Self::ALL.iter().any(|kind| kind.name(version, random) == name).then_some(version)
    }
}

/// The folder of one table, or of the database's own log. It counts the bytes read through it.
#[derive(Clone, Debug)]
pub struct Folder {
    store: Arc<dyn Store>,
    prefix: Arc<str>,
    bytes_read: Arc<AtomicU64>,
}

impl Folder {
    /// The folder of the database's own log.
    pub fn catalog(store: Arc<dyn Store>) -> Self {
        Self { store, prefix: "catalog".into(), bytes_read: Arc::default() }
    }

    /// The folder of a table.
    pub fn table(store: Arc<dyn Store>, id: TableId) -> Self {
        Self { store, prefix: format!("tables/{id}").into(), bytes_read: Arc::default() }
    }

    /// The same folder, with a count of bytes of its own.
    pub fn metered(&self) -> Self {
        Self { bytes_read: Arc::default(), ..self.clone() }
    }

    /// The bytes of layers and segments read so far, through this value and its clones.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    /// The store.
    pub fn store(&self) -> &dyn Store {
        self.store.as_ref()
    }

    /// The folder's own path in the store.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// The path in the store of `name` in this folder.
    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.prefix)
    }

    /// The path in the store of `file`.
    pub fn locate(&self, file: &FileRef) -> Result<String> {
        match &file.base {
            None => Ok(self.path(&file.name)),
            Some(base) => {
                Err(Error::unsupported(format!("a file outside the table's folder, in {base},")))
            }
        }
    }

    /// Reads from a file that metadata points to, so its absence is damage.
    pub(crate) fn read_range(&self, path: &str, range: Range<u64>) -> Result<Bytes> {
        self.bytes_read.fetch_add(range.end - range.start, Ordering::Relaxed);
        self.store.read_range(path, range).map_err(|error| match error {
            StoreError::NotFound { .. } => Error::corrupt(path, "it is missing"),
            StoreError::Truncated { .. } => {
                Error::corrupt(path, "it is shorter than when it was written")
            }
            other => other.into(),
        })
    }
}
