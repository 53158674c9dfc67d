//! Deleting the files of a failed operation.
//!
//! An operation writes through a handle that records each new file. A file is deleted only when no
//! commit references it, no commit with an unknown outcome may reference it, and no pending change
//! could still commit it.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fragmenta_commit::{Committed, Transaction};
use fragmenta_format::{FileKind, FileRef, Folder};

use super::Settings;
use crate::{Database, Error, Result, Table, Version};

/// The uncommitted files of one operation. The operation and each [`Pending`](crate::Pending) that
/// it prepared share this record. Dropping the last reference deletes the unused files, or all of
/// them if the operation failed.
#[derive(Debug, Default)]
pub(crate) struct NewFiles {
    /// The files, by name.
    files: Mutex<BTreeMap<String, NewFile>>,
    has_failed: AtomicBool,
}

#[derive(Debug)]
struct NewFile {
    folder: Folder,
    /// Whether a commit succeeded without the file, because another writer had done the same work.
    is_unused: bool,
}

impl NewFiles {
    fn files(&self) -> MutexGuard<'_, BTreeMap<String, NewFile>> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Stops tracking the files of `transaction` that its commit references or may reference, and
    /// marks its other files as unused. A commit that certainly failed changes nothing.
    ///
    /// A commit that `is_provisional` will be resolved again, so it may yet use any of its files.
    pub(crate) fn record_commit(
        &self,
        transaction: &Transaction,
        outcome: &Result<Committed>,
        is_provisional: bool,
    ) {
        let kept: HashSet<&String> = match outcome {
            Ok(_) if is_provisional => transaction.files().map(|file| &file.name).collect(),
            Ok(committed) => {
                committed.edit.iter().flat_map(|edit| edit.files()).map(|file| &file.name).collect()
            }
            Err(error) if may_have_committed(error) => {
                transaction.files().map(|file| &file.name).collect()
            }
            Err(_) => return,
        };
        let mut files = self.files();
        for FileRef { name, .. } in transaction.files() {
            if kept.contains(name) {
                files.remove(name);
            } else if let Some(file) = files.get_mut(name) {
                file.is_unused = true;
            }
        }
    }
}

impl Drop for NewFiles {
    fn drop(&mut self) {
        let has_failed = *self.has_failed.get_mut();
        let files = std::mem::take(&mut *self.files()).into_iter();
        let unused = files.filter(|(_, file)| has_failed || file.is_unused);
        delete_uncommitted(unused.map(|(name, file)| (file.folder, name)));
    }
}

/// Deletes `files`, each given by its folder and name. A failure is ignored, because it would hide the outcome of the
/// operation, and a vacuum removes any file that is left.
pub(crate) fn delete_uncommitted(files: impl Iterator<Item = (Folder, String)>) {
    let mut by_base: BTreeMap<Option<String>, (Folder, Vec<String>)> = BTreeMap::new();
    for (folder, name) in files {
        let (base, path) = (folder.base().map(str::to_owned), folder.path(&name));
        by_base.entry(base).or_insert_with(|| (folder, Vec::new())).1.push(path);
    }
    for (folder, paths) in by_base.values() {
        folder.store().delete_all(paths).unwrap_or_default();
    }
}

fn may_have_committed(error: &Error) -> bool {
    matches!(error, Error::UnknownOutcome { .. } | Error::Unindexed { .. })
}

impl Database {
    /// Runs `operation`, and if it fails deletes the uncommitted files that it wrote through the
    /// given handle.
    ///
    /// If it succeeds, the files stay even when an enclosing operation fails later, unless that
    /// operation [adopts](Table::adopt) them.
    pub(crate) fn with_cleanup<T>(&self, operation: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let record = Arc::new(NewFiles::default());
        let settings = Settings { new_files: Arc::downgrade(&record), ..self.settings.clone() };
        let outcome = operation(&self.with(settings));
        let has_failed = outcome.as_ref().is_err_and(|error| !may_have_committed(error));
        record.has_failed.store(has_failed, Ordering::Relaxed);
        outcome
    }

    /// Returns the record of the operation that this handle was created for, while that record is
    /// alive.
    pub(crate) fn new_files(&self) -> Option<Arc<NewFiles>> {
        self.settings.new_files.upgrade()
    }
}

impl Table {
    /// Like [`Database::with_cleanup`], with a handle to this table.
    pub(crate) fn with_cleanup<T>(&self, operation: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        self.database
            .with_cleanup(|database| operation(&Self::new(database.clone(), self.state.clone())))
    }

    /// Returns and records a name for a new file in the table's folder. `read` is the version that
    /// the writer has read.
    pub(crate) fn new_file_name(&self, kind: FileKind, read: Version) -> String {
        let name = kind.name(self.last_committed(read), self.database.shared.environment.random());
        self.record_new(self.folder(), &name);
        name
    }

    /// Returns the version for the name of a file whose writer has read `read`. A vacuum judges files by that
    /// version, so it must not be a provisional one.
    pub(crate) fn last_committed(&self, read: Version) -> Version {
        self.database.shared.catalog.last_committed(self.id(), read)
    }

    /// Makes the current operation responsible for `files`, which an inner operation or another
    /// process wrote for it.
    pub(crate) fn adopt<'a>(&self, files: impl IntoIterator<Item = &'a FileRef>) -> Result<()> {
        for file in files {
            self.record(&self.folder().at(file.base.as_deref())?, &file.name);
        }
        Ok(())
    }

    /// Records a file that this handle is about to write.
    pub(super) fn record_new(&self, folder: &Folder, name: &str) {
        self.database
            .shared
            .transaction
            .iter()
            .for_each(|transaction| transaction.record_file(folder, name));
        self.record(folder, name);
    }

    /// Adds a file to the current operation's record.
    fn record(&self, folder: &Folder, name: &str) {
        if let Some(record) = self.database.new_files() {
            let file = NewFile { folder: folder.clone(), is_unused: false };
            record.files().insert(name.to_owned(), file);
        }
    }
}
