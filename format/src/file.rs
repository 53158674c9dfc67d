//! How layer and segment files are named, and how metadata refers to them.

use std::ops::Range;

use bytes::Bytes;

use crate::{OwnerId, Version};

/// Points to a file of checksummed blocks, and vouches for it: no other file will pass as this one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileRef {
    /// The location outside the database that it is in, if any.
    pub base: Option<String>,
    /// The path from the table's folder there.
    pub name: String,
    /// The file's length in bytes.
    pub size: u64,
    /// The length of its tail, which starts with the table of its blocks.
    pub tail_size: u32,
    /// The CRC-32 of that tail.
    pub tail_checksum: u32,
}

impl FileRef {
    /// Whether the file is inside the database, or else was written by the database `owner`.
    pub fn is_owned_by(&self, owner: OwnerId) -> bool {
        self.base.is_none() || FileKind::owner_in(&self.name) == Some(owner)
    }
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
        self.owned_name(read, random, None)
    }

    /// A [`name`](Self::name) that also holds an `owner`. A file outside the database has one, since a copy of the
    /// database writes to the same folder.
    pub fn owned_name(self, read: Version, random: u128, owner: Option<OwnerId>) -> String {
        let extension = match self {
            Self::Layer => "parquet",
            Self::Segment => "segment",
        };
        let owner = owner.map(|owner| format!("-{owner}")).unwrap_or_default();
        format!("{}/{read}-{random:032x}{owner}.{extension}", self.folder())
    }

    /// The version in a [`name`](Self::name), or `None` if no writer chose that name.
    pub fn version_in(name: &str) -> Option<Version> {
        Self::parse(name).map(|(version, _)| version)
    }

    /// The owner in an [`owned_name`](Self::owned_name), if it has one.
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

/// The last bytes of a file, or all of them. A [`Folder`] that is [holding](Folder::holding) them reads them
/// without a request.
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
