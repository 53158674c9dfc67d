//! Adding rows.

use arrow::datatypes::FieldRef;
use fragmenta_commit::Action;
use fragmenta_format::layers::LayerWriter;
use fragmenta_format::{DataFile, FieldId, FileKind, Schema};

use crate::conform::{conform, match_columns};
use crate::history::set_property;
use crate::{Error, Outcome, Result, Rows, Table, Version};

/// A write reports progress, and notices that it is cancelled, at least once in so many rows.
const STEP_ROWS: usize = 64 << 10;

/// How rows are written.
#[derive(Clone, Debug)]
pub struct WriteOptions {
    rows_per_fragment: u32,
    properties: Vec<(String, String)>,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self { rows_per_fragment: 1 << 20, properties: Vec::new() }
    }
}

impl WriteOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most rows in a fragment. The default is 1,048,576.
    #[must_use]
    pub fn rows_per_fragment(self, rows_per_fragment: u32) -> Self {
        Self { rows_per_fragment, ..self }
    }

    /// Sets a table property in the same commit.
    #[must_use]
    pub fn property(mut self, name: &str, value: &str) -> Self {
        self.properties.push((name.to_owned(), value.to_owned()));
        self
    }

    /// `action`, and then the setting of the properties.
    pub(crate) fn after(&self, action: Action) -> Result<Vec<Action>> {
        std::iter::once(Ok(action))
            .chain(self.properties.iter().map(|(name, value)| set_property(name, Some(value))))
            .collect()
    }
}

impl Table {
    /// Adds rows, in one commit. Indexes do not cover them until they are refreshed, but every query finds them.
    ///
    /// Columns are matched by name, and those left out are NULL. Values are converted as by [`convert`](crate::convert).
    pub fn append<'a>(&self, rows: impl Into<Rows<'a>>) -> Result<Outcome> {
        self.append_with(rows, &WriteOptions::new())
    }

    /// [`append`](Self::append), with options.
    pub fn append_with<'a>(
        &self,
        rows: impl Into<Rows<'a>>,
        options: &WriteOptions,
    ) -> Result<Outcome> {
        self.commit_blind("append", self.snapshot()?.prepare_append(rows, options)?)
    }

    /// Writes `rows` as one file for each fragment to be. No reader sees them yet.
    pub(crate) fn write_files(
        &self,
        read: Version,
        schema: &Schema,
        rows: Rows<'_>,
        options: &WriteOptions,
    ) -> Result<Vec<DataFile>> {
        if options.rows_per_fragment == 0 {
            return Err(Error::invalid("rows_per_fragment must be at least 1"));
        }
        match_columns(rows.schema(), schema)?;
        let columns: Vec<(FieldId, FieldRef)> =
            schema.columns().map(|(id, field)| (id, field.clone())).collect();
        let progress = self.monitor().start("writing", None);
        let (mut files, mut open) = (Vec::new(), None);
        for batch in rows {
            let mut batch = conform(&batch?, schema)?;
            while batch.num_rows() > 0 {
                let create = || {
                    LayerWriter::create(
                        self.folder(),
                        self.new_file_name(FileKind::Layer, read),
                        &columns,
                    )
                };
                let mut writer = open.take().map_or_else(create, Ok)?;
                let count = batch
                    .num_rows()
                    .min(STEP_ROWS)
                    .min((options.rows_per_fragment - writer.rows()) as usize);
                writer.write(&batch.slice(0, count))?;
                batch = batch.slice(count, batch.num_rows() - count);
                if writer.rows() == options.rows_per_fragment {
                    files.push(writer.finish()?)
                } else {
                    open = Some(writer)
                }
                progress.advance(count)?;
            }
        }
        files.extend(open.map(LayerWriter::finish).transpose()?);
        Ok(files)
    }
}
