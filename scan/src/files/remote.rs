//! Reads small files from an object store whole, because an extra request costs far more than the extra bytes.

use std::borrow::Cow;
use std::sync::Arc;

use fragmenta_format::{BlockFile, DataFile, Error, FileEnd, FileRef, Folder, Result, Segment};

use crate::Files;
use crate::cache::Part;

/// The maximum size of a file that is always read whole.
const SMALL_BYTES: u64 = 256 << 10;

/// A layer is also read whole if its columns average at most this size, and it is no larger than `WIDE_BYTES`.
const SMALL_COLUMN_BYTES: u64 = 16 << 10;
const WIDE_BYTES: u64 = 4 << 20;

/// A bound on the size of a layer's offset indexes, as a multiple of its tail's size. The indexes lie just before the
/// tail, and both grow with the number of pages.
const INDEXES_PER_TAIL: u64 = 3;

fn is_small(data: &DataFile) -> bool {
    data.file.size <= (data.fields.len() as u64 * SMALL_COLUMN_BYTES).clamp(SMALL_BYTES, WIDE_BYTES)
}

impl Files {
    /// Prefetches remote segments concurrently, for a caller that then reads them one at a time. It fetches small
    /// segments whole, and the tails of the others.
    pub(crate) fn open_ahead(&self, segments: &[Arc<Segment>]) -> Result<()> {
        if self.folder().store().is_remote() {
            self.folder().each(segments, |segment| self.with_segment(&segment.file, |_| Ok(())))?;
        }
        Ok(())
    }

    /// The folder to read a segment through.
    pub(crate) fn folder_for_segment(&self, file: &FileRef) -> Result<Cow<'_, Folder>> {
        self.holding_end(file, (file.size <= SMALL_BYTES).then_some(file.size))
    }

    /// The folder to read a layer's pages through.
    pub(crate) fn folder_for_pages(&self, data: &DataFile) -> Result<Cow<'_, Folder>> {
        self.holding_end(&data.file, is_small(data).then_some(data.file.size))
    }

    /// The folder to read a layer's footer and offset indexes through.
    pub(crate) fn folder_for_footer(&self, data: &DataFile) -> Result<Cow<'_, Folder>> {
        let tail = u64::from(data.file.tail_size);
        let bytes = if is_small(data) {
            data.file.size
        } else {
            tail + (tail * INDEXES_PER_TAIL).min(WIDE_BYTES)
        };
        self.holding_end(&data.file, Some(bytes))
    }

    /// Returns the table's folder. If `file` is remote, the returned handle serves its last `bytes` from memory.
    fn holding_end(&self, file: &FileRef, bytes: Option<u64>) -> Result<Cow<'_, Folder>> {
        let folder = self.folder();
        let (Some(bytes), true) = (bytes, folder.is_remote(file)?) else {
            return Ok(Cow::Borrowed(folder));
        };
        let load = || BlockFile::read_end(folder, file, bytes);
        match self
            .cache_of(&file.name)
            .find_or_load_once(Part::End, load, FileEnd::weight, || folder.check_cancelled())
        {
            Ok(end) => Ok(Cow::Owned(folder.holding(end))),
            // The damage may be in a block that this read does not need.
            Err(Error::Corrupt { .. }) => Ok(Cow::Borrowed(folder)),
            Err(other) => Err(other),
        }
    }
}
