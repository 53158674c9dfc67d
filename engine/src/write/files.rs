//! Cutting rows into files.

use std::panic::resume_unwind;
use std::thread::{self, Scope, ScopedJoinHandle};

use arrow::array::RecordBatch;
use arrow::datatypes::FieldRef;
use fragmenta_format::layers::LayerWriter;
use fragmenta_format::{DataFile, FieldId, FileKind, Schema};

use super::STEP_ROWS;
use crate::monitor::Tracker;
use crate::{Error, Result, Table, Version};

/// A file of fewer rows is not worth a thread.
const LARGE_ROWS: u32 = 8 << 10;

impl Table {
    /// Writes batches that have the table's columns, as files of at most so many rows.
    pub(crate) fn write_files(
        &self,
        read: Version,
        schema: &Schema,
        rows: impl Iterator<Item = Result<RecordBatch>>,
        most_rows: u32,
        progress: &Tracker<'_>,
    ) -> Result<Vec<DataFile>> {
        let columns: Vec<(FieldId, FieldRef)> =
            schema.columns().map(|(id, field)| (id, field.clone())).collect();
        let create = || {
            LayerWriter::create(self.folder(), self.new_file_name(FileKind::Layer, read), &columns)
        };
        thread::scope(|scope| {
            let (mut files, mut open) = (Files::default(), None);
            for batch in rows {
                let mut batch = batch?;
                while batch.num_rows() > 0 {
                    let mut writer = open.take().map_or_else(create, Ok)?;
                    let count =
                        batch.num_rows().min(STEP_ROWS).min((most_rows - writer.rows()) as usize);
                    writer.write(&batch.slice(0, count))?;
                    batch = batch.slice(count, batch.num_rows() - count);
                    if writer.rows() == most_rows {
                        files.push(writer, scope)?
                    } else {
                        open = Some(writer)
                    }
                    progress.advance(count)?;
                }
            }
            let last = open.map(LayerWriter::finish).transpose()?;
            files.wait()?;
            files.stored.extend(last);
            Ok(files.stored)
        })
    }
}

/// Files that have all their rows, in order. A large one waits for the disk while the next is encoded.
#[derive(Default)]
struct Files<'scope> {
    stored: Vec<DataFile>,
    storing: Option<ScopedJoinHandle<'scope, Result<DataFile>>>,
}

impl<'scope> Files<'scope> {
    fn push(&mut self, mut writer: LayerWriter, scope: &'scope Scope<'scope, '_>) -> Result<()> {
        writer.end_group()?;
        self.wait()?;
        if writer.rows() < LARGE_ROWS {
            self.stored.push(writer.finish()?);
            return Ok(());
        }
        let storing = thread::Builder::new().spawn_scoped(scope, || writer.finish());
        let unable = |cause| Error::invalid(format!("a thread cannot be started: {cause}"));
        self.storing = Some(storing.map_err(unable)?);
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        if let Some(storing) = self.storing.take() {
            self.stored.push(storing.join().unwrap_or_else(|panic| resume_unwind(panic))?);
        }
        Ok(())
    }
}
