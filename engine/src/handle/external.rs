//! Keeping a database and its copies apart in the external path that they share.
//!
//! Each segment there has its database in its name. A database neither reads nor deletes another's segments, so to a copy
//! the original's segments cover nothing, and its next refresh builds its own.

use std::sync::Arc;

use fragmenta_format::{FileKind, Folder, Manifest, OwnerId};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Database, Result, Table, Version};

impl Database {
    /// What stands for this database, and for no copy of it, in the names of its external files.
    pub(crate) fn owner(&self) -> Result<OwnerId> {
        let identity = self.store().identity("catalog")?.unwrap_or_default();
        Ok(OwnerId::new(xxh3_64(identity.as_bytes())))
    }

    /// `manifest` as this database may read it. If the database cannot tell who it is, it trusts no external segment.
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
    /// Names a new segment in `folder`, for a writer that has `read` a version.
    pub(crate) fn new_segment_name(&self, folder: &Folder, read: Version) -> Result<String> {
        let owner = folder.base().map(|_| self.database.owner()).transpose()?;
        let name =
            FileKind::Segment.owned_name(read, self.database.shared.environment.random(), owner);
        self.record(folder, &name);
        Ok(name)
    }
}
