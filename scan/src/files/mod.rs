//! Opens a table's layers and segments, and keeps their parsed footers in the cache.

mod remote;

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;

use fragmenta_format::layers::LayerFile;
use fragmenta_format::{BlockFile, FieldId, FileRef, Folder, Layer, Result, TableId};
use fragmenta_indexes::SegmentFile;

use crate::cache::{Cache, FileCache, Part};
use crate::on_read::OnRead;

/// A table's files, read through a cache.
#[derive(Clone, Debug)]
pub struct Files {
    table: TableId,
    folder: Folder,
    cache: Arc<Cache>,
    /// The columns whose stale cells are computed during a read, in dependency order.
    pub(crate) on_read: Arc<[OnRead]>,
}

impl Files {
    /// The files of the table in `folder`.
    pub fn new(table: TableId, folder: Folder, cache: Arc<Cache>) -> Self {
        Self { table, folder, cache, on_read: Arc::default() }
    }

    /// The table's id.
    pub fn table(&self) -> TableId {
        self.table
    }

    /// The table's folder.
    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    /// Returns a handle to the same files with its own count of bytes read.
    pub(crate) fn metered(&self) -> Self {
        Self { folder: self.folder.metered(), ..self.clone() }
    }

    /// Returns a handle to the files in `folder` that shares this cache. `folder` must be the table's folder, or hold
    /// only names that the table's files cannot have.
    pub fn in_folder(&self, folder: Folder) -> Self {
        Self { folder, ..self.clone() }
    }

    pub(crate) fn cache_of(&self, file: &str) -> FileCache<'_> {
        self.cache.of(self.table, file)
    }

    /// Opens a segment's file and passes it to `read`.
    pub(crate) fn with_segment<T>(
        &self,
        file: &FileRef,
        read: impl FnOnce(&SegmentFile<'_>) -> Result<T>,
    ) -> Result<T> {
        let (folder, blocks) = self.open(file)?;
        read(&SegmentFile::new(&folder, &blocks, &self.cache_of(&file.name)))
    }

    /// Opens a file of blocks, and returns it with the folder to read it through.
    pub fn open(&self, file: &FileRef) -> Result<(Cow<'_, Folder>, Arc<BlockFile>)> {
        let folder = self.folder_for_segment(file)?;
        let open = || BlockFile::open(&folder, file);
        let blocks = self.cache_of(&file.name).find_or_load(Part::Tail, open, BlockFile::weight)?;
        Ok((folder, blocks))
    }

    /// Returns the cached value for one `block` of `file`, or else calls `load` and caches its result. `weight` gives
    /// the size of a value in bytes.
    pub fn cached<T: Any + Send + Sync>(
        &self,
        file: &FileRef,
        block: u32,
        load: impl FnOnce() -> Result<T>,
        weight: fn(&T) -> usize,
    ) -> Result<Arc<T>> {
        self.cache_of(&file.name).find_or_load(Part::Slot(block), load, weight)
    }

    /// The parsed footer of a layer's file.
    pub(crate) fn footer(&self, layer: &Layer) -> Result<Arc<LayerFile>> {
        let open = || LayerFile::open(&*self.folder_for_footer(&layer.data)?, &layer.data);
        self.cache_of(&layer.data.file.name).find_or_load(Part::Tail, open, LayerFile::weight)
    }

    pub(crate) fn on_read(&self, id: FieldId) -> Option<&OnRead> {
        self.on_read.iter().find(|computed| computed.column.field == id)
    }
}
