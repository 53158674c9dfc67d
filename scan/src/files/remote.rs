//! Reading small files from an object store whole, since a request costs far more than the bytes that it saves.

use std::borrow::Cow;
use std::sync::Arc;

use fragmenta_format::{BlockFile, DataFile, Error, FileEnd, FileRef, Folder, Result, Segment};

use crate::Files;
use crate::cache::Part;

/// A file of up to this size is read whole.
const SMALL_BYTES: u64 = 256 << 10;

/// So is a layer whose columns take up to this much on average, if the layer has at most `WIDE_BYTES`.
const SMALL_COLUMN_BYTES: u64 = 16 << 10;
const WIDE_BYTES: u64 = 4 << 20;

/// A layer's offset indexes lie before its tail. Both grow with the number of pages, and the indexes take
/// less than so many times the tail's size.
const INDEXES_PER_TAIL: u64 = 3;

fn is_small(data: &DataFile) -> bool {
    data.file.size <= (data.fields.len() as u64 * SMALL_COLUMN_BYTES).clamp(SMALL_BYTES, WIDE_BYTES)
}

impl Files {
    /// Fetches the tails of remote segments at the same time, and all of the small ones, for a reader that then
    /// takes the segments in turn.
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

    /// The table's folder, which has the last `bytes` of `file` in memory if that file is remote.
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
