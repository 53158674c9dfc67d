//! What the catalog and the manifests record about sources and their subsources.

use crate::{Manifest, ObjectId, Timestamp};

/// The property that makes a table a subsource. It holds the source's name.
pub const SUBSOURCE_OF: &str = "subsource.of";

/// The property that describes a subsource's upstream table. Only the follower reads it.
pub const SUBSOURCE_UPSTREAM: &str = "subsource.upstream";

/// The property that says why a subsource cannot be read.
pub const SUBSOURCE_ERROR: &str = "subsource.error";

/// The properties that only the follower of a source may set.
pub const SUBSOURCE_PROPERTIES: [&str; 3] = [SUBSOURCE_OF, SUBSOURCE_UPSTREAM, SUBSOURCE_ERROR];

/// How far a source has followed its upstream database. It commits together with the subsources' rows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceProgress {
    /// Counts the updates of this record. An update conflicts unless it follows the latest one.
    pub revision: u64,
    /// The ids of the subsources. Some may have been dropped since.
    pub tables: Vec<ObjectId>,
    /// The name of the upstream replication slot.
    pub slot: String,
    /// The subsources hold every transaction that committed before this position in the upstream log. With `None`, the
    /// slot must be created and the tables copied.
    pub position: Option<u64>,
    /// Identifies the upstream log that `position` belongs to.
    pub timeline: String,
    /// The subsources hold every transaction that had committed by this time.
    pub current_at: Option<Timestamp>,
    /// Why the last attempt to follow the source failed.
    pub error: Option<String>,
    /// Whether this is a backup's copy of the source. The slot then belongs to the original.
    pub is_paused: bool,
}

impl Manifest {
    /// The name of the source that writes this table, if it is a subsource.
    pub fn source(&self) -> Option<&str> {
        self.properties.get(SUBSOURCE_OF).map(String::as_str)
    }

    /// Why the table's rows cannot be trusted, if it is a subsource that has stopped or has not been copied yet.
    pub fn subsource_error(&self) -> Option<&str> {
        self.properties.get(SUBSOURCE_ERROR).map(String::as_str)
    }
}
