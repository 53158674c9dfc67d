//! Keeping a database and its copies apart when they share an external path for index segments.
//!
//! The name of each external segment includes the id of the database that wrote it. A database
//! never reads or deletes another's segments. In a copy, the original's segments therefore cover no
//! rows, and the next refresh builds new ones.

use std::sync::Arc;

use fragmenta_format::{FileKind, Folder, Manifest, OwnerId};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Database, Result, Table, Version};

impl Database {
    /// Returns the id that marks this database's external files. A copy of the database has a
    /// different id.
    pub(crate) fn owner(&self) -> Result<OwnerId> {
        let identity = self.store().identity("catalog")?.unwrap_or_default();
        Ok(OwnerId::new(xxh3_64(identity.as_bytes())))
    }

    /// Returns `manifest` with the external segments of other databases marked as unusable. If this
    /// database's id cannot be read, all external segments are marked.
    pub(crate) fn trusted(&self, manifest: Arc<Manifest>) -> Arc<Manifest> {
        if manifest.locations().is_empty() {
            return manifest;
        }
        let owner = self.owner().ok();
        manifest.distrusting(|file| {
            file.base.is_some() && !owner.is_some_and(|owner| file.is_owned_by(owner))
        })
    }
}

impl Table {
    /// Returns and records a name for a new segment in `folder`. `read` is the version that the
    /// writer has read.
    pub(crate) fn new_segment_name(&self, folder: &Folder, read: Version) -> Result<String> {
        let owner = folder.base().map(|_| self.database.owner()).transpose()?;
        let name = FileKind::Segment.owned_name(
            self.last_committed(read),
            self.database.shared.environment.random(),
            owner,
        );
        self.record_new(folder, &name);
        Ok(name)
    }
}
