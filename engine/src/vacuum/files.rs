//! Listing and deleting a table's files, in its folder and in its external paths.

use std::time::Duration;

use fragmenta_commit::Retention;
use fragmenta_format::{FileKind, Floors, Folder, Manifest};
use fragmenta_store::Listed;

use super::VacuumOutcome;
use crate::{Database, Result, Version};

/// Maximum number of files that are deleted between two checks for cancellation.
const BATCH_FILES: usize = 10_000;

/// A file that was found by listing a folder.
#[derive(Debug)]
pub(crate) struct StoredFile {
    pub(crate) folder: Folder,
    /// The path relative to `folder`.
    pub(crate) name: String,
    pub(crate) listed: Listed,
}

/// Returns whether `path` is a temporary file that a store left after an unfinished put.
pub(crate) fn is_draft(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with(".draft-"))
}

impl StoredFile {
    /// Returns the version that the file's writer had read, if the file is a layer or a segment.
    pub(crate) fn read_version(&self) -> Option<Version> {
        FileKind::version_in(&self.name)
    }

    pub(crate) fn is_external(&self) -> bool {
        self.folder.base().is_some()
    }

    /// Returns whether the file is in an external path and its name has no database id. A copy of
    /// the database that an earlier release made may still need such a file.
    pub(crate) fn lacks_owner(&self) -> bool {
        self.is_external() && FileKind::owner_in(&self.name).is_none()
    }

    /// Uses the system clock and not the database's environment, because the store sets the file's
    /// time.
    pub(super) fn is_older_than(&self, age: Duration) -> bool {
        self.listed.modified.elapsed().is_ok_and(|elapsed| elapsed >= age)
    }

    /// Returns whether the file can be deleted. A file that a retained version needs, or that
    /// Fragmenta did not name, is never deleted.
    ///
    /// Otherwise a file that was committed is garbage, because it cannot be committed again. An
    /// uncommitted file is garbage only if its writer is presumed dead (`is_abandoned`) and the
    /// writer floor prevents its commit.
    pub(super) fn is_garbage(
        &self,
        retention: &Retention,
        floors: Floors,
        is_abandoned: bool,
    ) -> bool {
        match self.read_version() {
            None => is_draft(&self.name) && is_abandoned,
            Some(_) if retention.needed.contains_key(&self.name) => false,
            Some(read) => {
                retention.committed.contains(&self.name) || (is_abandoned && read < floors.writer)
            }
        }
    }
}

impl Database {
    /// Lists the external files of the table in `folder`, except those that belong to a copy of the
    /// database.
    pub(super) fn external_files(
        &self,
        folder: &Folder,
        head: &Manifest,
    ) -> Result<Vec<StoredFile>> {
        let mut files = Vec::new();
        for base in head.locations() {
            let owner = self.owner()?;
            let mut found = files_in(&folder.at(Some(base))?)?;
            found.retain(|file| {
                file.read_version().is_some()
                    && FileKind::owner_in(&file.name).is_none_or(|named| named == owner)
            });
            files.append(&mut found);
        }
        Ok(files)
    }

    /// Lists all files of the table in `folder`, including its log and its external files.
    pub(crate) fn stored_files(&self, folder: &Folder, head: &Manifest) -> Result<Vec<StoredFile>> {
        let mut files = self.external_files(folder, head)?;
        files.append(&mut files_in(folder)?);
        Ok(files)
    }

    /// Deletes `files`, unless this is a dry run, and returns their number and size.
    pub(crate) fn remove(&self, files: &[&StoredFile], is_dry_run: bool) -> Result<VacuumOutcome> {
        let places = files.chunk_by(|a, b| a.folder.base() == b.folder.base());
        for batch in places.flat_map(|files| files.chunks(BATCH_FILES)).filter(|_| !is_dry_run) {
            self.monitor().check()?;
            let paths: Vec<String> = batch.iter().map(|file| file.listed.path.clone()).collect();
            batch[0].folder.store().delete_all(&paths)?;
        }
        Ok(VacuumOutcome::of_files(files.iter().map(|file| file.listed.size)))
    }
}

pub(super) fn files_in(folder: &Folder) -> Result<Vec<StoredFile>> {
    let file = |listed: Listed| {
        let name = listed.path.strip_prefix(folder.prefix())?.strip_prefix('/')?.to_owned();
        Some(StoredFile { folder: folder.clone(), name, listed })
    };
    Ok(folder.store().inventory(folder.prefix())?.into_iter().filter_map(file).collect())
}
