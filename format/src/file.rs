//! How layer, segment and state files are named, and how metadata refers to them.

use std::ops::Range;

use bytes::Bytes;

use crate::{OwnerId, Version};

/// A reference to a file of checksummed blocks. It includes the checksum of the file's tail, so a
/// damaged or substituted file is detected.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileRef {
    /// The external location that holds the file, or `None` if the file is inside the database.
    pub base: Option<String>,
    /// The path relative to the table's folder in that location.
    pub name: String,
    /// The file's length in bytes.
    pub size: u64,
    /// The length of the file's tail, which lists its blocks.
    pub tail_size: u32,
    /// The CRC-32 of the tail.
    pub tail_checksum: u32,
    /// The file's bytes, if it is *inline*: so small that it is stored in the metadata that refers to it. No file
    /// then exists under its name.
    pub content: Option<Bytes>,
}

impl FileRef {
    /// Whether the file is in the database's own store, and so neither external nor inline.
    pub fn is_in_store(&self) -> bool {
        self.base.is_none() && self.content.is_none()
    }

    /// Whether the file is inside the database, or is an external file that the database `owner`
    /// wrote.
    pub fn is_owned_by(&self, owner: OwnerId) -> bool {
        self.base.is_none() || FileKind::owner_in(&self.name) == Some(owner)
    }
}

/// The kinds of file that a writer creates before it commits an edit that refers to them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileKind {
    /// A Parquet file of rows.
    Layer,
    /// A part of an index.
    Segment,
    /// A part of a materialized view's state.
    State,
}

impl FileKind {
    /// Every kind.
    pub const ALL: &[Self] = &[Self::Layer, Self::Segment, Self::State];

    /// The subfolder of a table that holds such files.
    pub fn folder(self) -> &'static str {
        match self {
            Self::Layer => "data",
            Self::Segment => "indexes",
            Self::State => "state",
        }
    }

    /// Returns a name for a new file. The name includes `read`, the version that the writer started
    /// from, so that a vacuum can tell an abandoned file from one that may still be committed.
    pub fn name(self, read: Version, random: u128) -> String {
        self.owned_name(read, random, None)
    }

    /// Like [`name`](Self::name), but also includes `owner`. Files in an external location need an
    /// owner, because a copy of the database writes to the same folder.
    pub fn owned_name(self, read: Version, random: u128, owner: Option<OwnerId>) -> String {
        let extension = match self {
            Self::Layer => "parquet",
            Self::Segment => "segment",
            Self::State => "runs",
        };
        let owner = owner.map(|owner| format!("-{owner}")).unwrap_or_default();
        format!("{}/{read}-{random:032x}{owner}.{extension}", self.folder())
    }

    /// Extracts the version from a [`name`](Self::name). Returns `None` for a name of any other
    /// form.
    pub fn version_in(name: &str) -> Option<Version> {
        Self::parse(name).map(|(version, _)| version)
    }

    /// Extracts the owner from an [`owned_name`](Self::owned_name), if it has one.
    pub fn owner_in(name: &str) -> Option<OwnerId> {
        Self::parse(name)?.1
    }

    fn parse(name: &str) -> Option<(Version, Option<OwnerId>)> {
        let mut parts = name.rsplit('/').next()?.split_once('.')?.0.split('-');
        let version = Version::new(parts.next()?.parse().ok()?);
        let random = u128::from_str_radix(parts.next()?, 16).ok()?;
        let owner =
            parts.next().and_then(|owner| u64::from_str_radix(owner, 16).ok()).map(OwnerId::new);
        let is_ours = Self::ALL.iter().any(|kind| kind.owned_name(version, random, owner) == name);
        is_ours.then_some((version, owner))
    }
}

/// The last bytes of a file, or the whole of a small file, in memory. A [`Folder`](crate::Folder) that is
/// [holding](crate::Folder::holding) these bytes serves reads within them without a request.
#[derive(Clone, Debug)]
pub struct FileEnd {
    pub(crate) name: String,
    pub(crate) start: u64,
    pub(crate) bytes: Bytes,
}

impl FileEnd {
    /// The memory that this value takes, in bytes.
    pub fn weight(&self) -> usize {
        self.bytes.len() + self.name.len()
    }

    pub(crate) fn get(&self, name: &str, range: &Range<u64>) -> Option<Bytes> {
        let within = range.start.checked_sub(self.start)? as usize
            ..range.end.checked_sub(self.start)? as usize;
        (name == self.name && self.bytes.get(within.clone()).is_some())
            .then(|| self.bytes.slice(within))
    }
}
