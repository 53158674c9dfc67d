//! Splitting a stream of rows into Parquet files, and storing one file while the next is encoded.

use std::cell::Cell;
use std::collections::VecDeque;
use std::panic::resume_unwind;
use std::thread::{self, Scope, ScopedJoinHandle};

use arrow::array::RecordBatch;
use arrow::datatypes::FieldRef;
use fragmenta_format::layers::{LayerWriter, decoded_size};
use fragmenta_format::{DataFile, FieldId, FileKind, Schema};
use fragmenta_store::StoreError;

use super::STEP_ROWS;
use crate::monitor::Tracker;
use crate::{Result, Table, Version};

/// Minimum rows for which a local file is finished on a separate thread. A smaller file is not
/// worth a thread.
const LARGE_ROWS: u32 = 8 << 10;

/// While several threads commit, a write's first file travels in the log's entry if it has at most this many bytes.
/// The threads then share the entry's syncs, and create no files of their own.
const INLINE_BYTES: usize = 8 << 10;

/// Maximum number of concurrent uploads to an object store.
const REMOTE_FILES: usize = 64;
/// Maximum total size of the rows in concurrent uploads. A larger file is uploaded alone.
const REMOTE_BYTES: usize = 8 << 20;

impl Table {
    /// Writes `rows`, which must have the columns of `schema`, as files of at most `max_rows` rows.
    /// `read` is the version that the writer has read.
    pub(crate) fn write_files(
        &self,
        read: Version,
        schema: &Schema,
        rows: impl Iterator<Item = Result<RecordBatch>>,
        max_rows: u32,
        progress: &Tracker<'_>,
    ) -> Result<Vec<DataFile>> {
        let columns: Vec<(FieldId, FieldRef)> =
            schema.columns().map(|(id, field)| (id, field.clone())).collect();
        let is_busy = self.database.shared.catalog.is_busy();
        let inline_bytes = Cell::new(if is_busy { INLINE_BYTES } else { 0 });
        let create = || {
            let folder = self.folder().inlining(inline_bytes.take());
            LayerWriter::create(&folder, self.new_file_name(FileKind::Layer, read), &columns)
                .map(|writer| writer.holding(self.database.settings.writer_bytes()))
        };
        thread::scope(|scope| {
            let is_remote = self.folder().store().is_remote();
            let mut files = Files { is_remote, ..Files::default() };
            let mut open = None;
            for batch in rows {
                let mut batch = batch?;
                while batch.num_rows() > 0 {
                    let mut writer = open.take().map_or_else(create, Ok)?;
                    let count =
                        batch.num_rows().min(STEP_ROWS).min((max_rows - writer.rows()) as usize);
                    let step = batch.slice(0, count);
                    writer.write(&step)?;
                    files.count(&step);
                    batch = batch.slice(count, batch.num_rows() - count);
                    if writer.rows() == max_rows {
                        files.push(writer, scope)?
                    } else {
                        open = Some(writer)
                    }
                    progress.advance(count)?;
                }
            }
            let last = open.map(LayerWriter::finish).transpose()?;
            while files.wait_for_oldest()? {}
            files.stored.extend(last);
            Ok(files.stored)
        })
    }
}

/// The files that have received all their rows, in order. A large or remote file is stored in the
/// background.
#[derive(Default)]
struct Files<'scope> {
    is_remote: bool,
    stored: Vec<DataFile>,
    /// The files being stored, each with the size of its rows. Sizes are counted only for an object
    /// store.
    storing: VecDeque<(ScopedJoinHandle<'scope, Result<DataFile>>, usize)>,
    /// The bytes of the rows in the file that will be pushed next.
    next_bytes: usize,
}

impl<'scope> Files<'scope> {
    fn count(&mut self, rows: &RecordBatch) {
        if self.is_remote {
            self.next_bytes +=
                rows.columns().iter().map(|column| decoded_size(column)).sum::<usize>();
        }
    }

    fn push(&mut self, mut writer: LayerWriter, scope: &'scope Scope<'scope, '_>) -> Result<()> {
        writer.end_group()?;
        while !self.has_room() && self.wait_for_oldest()? {}
        if !self.is_remote && writer.rows() < LARGE_ROWS {
            self.stored.push(writer.finish()?);
            return Ok(());
        }
        let storing = thread::Builder::new().spawn_scoped(scope, || writer.finish());
        let unable = |cause| StoreError::Io { path: "a thread".to_owned(), source: cause };
        self.storing.push_back((storing.map_err(unable)?, std::mem::take(&mut self.next_bytes)));
        Ok(())
    }

    /// Returns whether the next file may be stored concurrently with those in progress.
    fn has_room(&self) -> bool {
        let bytes = self.next_bytes + self.storing.iter().map(|(_, bytes)| bytes).sum::<usize>();
        self.is_remote && self.storing.len() < REMOTE_FILES && bytes <= REMOTE_BYTES
    }

    /// Waits until the oldest file in progress is stored. Returns `false` if there is none.
    fn wait_for_oldest(&mut self) -> Result<bool> {
        let Some((storing, _)) = self.storing.pop_front() else { return Ok(false) };
        self.stored.push(storing.join().unwrap_or_else(|panic| resume_unwind(panic))?);
        Ok(true)
    }
}
