//! The files that hold a materialized view's state. The engine keeps them, and never reads their blocks.

use std::any::Any;
use std::sync::Arc;

use fragmenta_format::{BlockFile, BlockWriter, FileKind, FileRef, Folder};
use fragmenta_store::Bytes;

use crate::{Result, Snapshot, Table, Version};

/// Creates and opens the state files of one materialized view.
#[derive(Clone, Debug)]
pub struct StateFiles {
    view: Table,
    read: Version,
}

/// An open state file.
#[derive(Debug)]
pub struct StateFile {
    view: Table,
    file: FileRef,
    folder: Folder,
    blocks: Arc<BlockFile>,
}

impl Snapshot {
    /// Returns a handle that creates and opens state files, for a refresh that starts from this version.
    pub fn state_files(&self) -> StateFiles {
        StateFiles::new(&self.table, self.version())
    }
}

impl StateFiles {
    pub(super) fn new(view: &Table, read: Version) -> Self {
        Self { view: view.clone(), read }
    }

    /// Starts a new file. It is deleted if the refresh fails.
    pub fn create(&self) -> Result<BlockWriter> {
        BlockWriter::create(self.view.folder(), self.view.new_file_name(FileKind::State, self.read))
    }

    /// Opens `file`.
    pub fn open(&self, file: &FileRef) -> Result<StateFile> {
        let (folder, blocks) = self.view.files.open(file)?;
        Ok(StateFile {
            view: self.view.clone(),
            file: file.clone(),
            folder: folder.into_owned(),
            blocks,
        })
    }
}

impl StateFile {
    /// Reads and verifies `blocks`, which must ascend.
    pub fn read(&self, blocks: &[u32]) -> Result<Vec<Bytes>> {
        self.blocks.read_each(&self.folder, blocks)
    }

    /// Reads and parses `block`, and keeps the result in the database's cache. `weight` gives its size in bytes.
    pub fn parsed<T: Any + Send + Sync>(
        &self,
        block: u32,
        parse: impl FnOnce(&[u8]) -> Result<T>,
        weight: fn(&T) -> usize,
    ) -> Result<Arc<T>> {
        self.view.files.cached(&self.file, block, || parse(&self.read(&[block])?[0]), weight)
    }

    /// Returns the file's path, for error messages.
    pub fn path(&self) -> &str {
        self.blocks.path()
    }
}
