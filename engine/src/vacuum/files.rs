//! The files that a table has in its folder and in its external paths.

use std::time::Duration;

use fragmenta_commit::Retention;
use fragmenta_format::{FileKind, Floors, Folder, Manifest};
use fragmenta_store::Listed;

use super::VacuumOutcome;
use crate::{Database, Result, Table, Version};

/// Files are deleted in batches of so many, between which a cancellation is noticed.
const BATCH_FILES: usize = 10_000;

/// A file that a listing found.
#[derive(Debug)]
pub(crate) struct StoredFile {
    pub(crate) folder: Folder,
    /// The path from `folder`.
    pub(crate) name: String,
    pub(crate) listed: Listed,
}

/// Whether a file is what a store leaves of an unfinished put.
pub(crate) fn is_draft(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with(".draft-"))
}

impl StoredFile {
    /// The version that its writer had read, if it is a layer or a segment.
    pub(crate) fn read_version(&self) -> Option<Version> {
        FileKind::version_in(&self.name)
    }

    pub(crate) fn is_external(&self) -> bool {
        self.folder.base().is_some()
    }

    /// Whether it is in an external path and names no database. A copy under an earlier release may still need it.
    pub(crate) fn lacks_owner(&self) -> bool {
        self.is_external() && FileKind::owner_in(&self.name).is_none()
    }

    /// A store dates its files by its own clock, so their age does not come from the database's environment.
    pub(super) fn is_older_than(&self, age: Duration) -> bool {
        self.listed.modified.elapsed().is_ok_and(|elapsed| elapsed >= age)
    }

    /// Whether the file can go. One that was committed never can be again. Of any other, the writer floor must prove that,
    /// and the vacuum must have given up on its writer. A file that no writer of ours named stays.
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
    /// The files of the table in `folder` that are in its external paths, without those of any copy of the database.
    pub(crate) fn external_files(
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

    /// Deletes files, unless this is a dry run, and counts them.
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

impl Table {
    /// All its files, those of its log too.
    pub(crate) fn stored_files(&self, head: &Manifest) -> Result<Vec<StoredFile>> {
        let mut files = self.database.external_files(self.folder(), head)?;
        files.append(&mut files_in(self.folder())?);
        Ok(files)
    }
}

pub(super) fn files_in(folder: &Folder) -> Result<Vec<StoredFile>> {
    let file = |listed: Listed| {
        let name = listed.path.strip_prefix(folder.prefix())?.strip_prefix('/')?.to_owned();
        Some(StoredFile { folder: folder.clone(), name, listed })
    };
    Ok(folder.store().inventory(folder.prefix())?.into_iter().filter_map(file).collect())
}
