//! Writes rows to a file, or to a folder of files. The output appears atomically, once it is complete.

mod draft;
mod folder;

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use fragmenta::{Error, Result, Rows};

use self::draft::Draft;
use crate::file_error::file_error;
use crate::formats::{Compression, Format, Sink};
use crate::parquet::{ParquetOptions, ParquetWriter};
use crate::text::{CsvOptions, TextStyle, TextWriter};

/// What kind of file to write.
#[derive(Clone, Debug)]
pub enum Export {
    /// Parquet.
    Parquet(ParquetOptions),
    /// CSV, TSV or JSON Lines, compressed or not.
    Text(TextStyle, Option<Compression>),
    /// The Arrow IPC file format.
    Arrow,
}

/// What an export wrote.
#[derive(Clone, Copy, Debug, Default)]
pub struct Exported {
    /// The number of rows.
    pub rows: u64,
    /// The number of values and column names that were prefixed with an apostrophe, so that a spreadsheet will not run them.
    pub escaped: u64,
}

impl Export {
    /// Returns the default options of `format`, with the compression that the extension of `path` names.
    pub fn new(format: Format, path: &Path) -> Result<Self> {
        let compression = Compression::of_name(path);
        let style = match format {
            Format::Parquet if compression.is_some() => {
                return Err(Error::invalid(format!(
                    "{}: Parquet compresses its own pages, so the name must end in .parquet",
                    path.display()
                )));
            }
            Format::Parquet => return Ok(Self::Parquet(ParquetOptions::default())),
            Format::Csv => TextStyle::Csv(CsvOptions::new(',')),
            Format::Tsv => TextStyle::Csv(CsvOptions::new('\t')),
            Format::JsonLines => TextStyle::JsonLines,
        };
        Ok(Self::Text(style, compression))
    }

    /// Writes `rows` to the file at `path`. If that replaces a file, the new file keeps the old one's permissions.
    pub fn to_file(&self, rows: Rows<'_>, path: &Path) -> Result<Exported> {
        let draft = Draft::of_file(path).map_err(failed(path))?;
        let mut writer = self.create(draft.path(), rows.schema().clone(), path)?;
        let mut count = 0;
        for batch in rows {
            let batch = batch?;
            count += batch.num_rows() as u64;
            writer.write(&batch)?;
        }
        let escaped = writer.close()?;
        draft.publish().map_err(failed(path))?;
        Ok(Exported { rows: count, escaped })
    }

    fn extension(&self) -> String {
        let (name, compression) = match self {
            Self::Parquet(_) => ("parquet", None),
            Self::Arrow => ("arrow", None),
            Self::Text(TextStyle::Csv(_), compression) => ("csv", *compression),
            Self::Text(TextStyle::JsonLines, compression) => ("json", *compression),
        };
        compression.map_or(name.to_owned(), |outer| format!("{name}.{}", outer.extension()))
    }

    /// Creates a file at `path`. Errors name `target`, the path that the user gave.
    fn create<'a>(&self, path: &Path, schema: SchemaRef, target: &'a Path) -> Result<Writer<'a>> {
        let file = File::create_new(path).map_err(failed(target))?;
        let encoder = match self {
            Self::Parquet(options) => {
                Encoder::Parquet(Box::new(ParquetWriter::new(file, &schema, options)?))
            }
            Self::Arrow => Encoder::Arrow(Box::new(ArrowWriter::try_new(file, &schema)?)),
            Self::Text(style, compression) => {
                let sink = match compression {
                    Some(compression) => compression.encoder(file).map_err(failed(target))?,
                    None => Box::new(file),
                };
                Encoder::Text(TextWriter::new(style.clone(), schema.fields().clone()), sink)
            }
        };
        Ok(Writer { encoder, target })
    }
}

type ArrowWriter = arrow::ipc::writer::FileWriter<File>;

/// One open file.
struct Writer<'a> {
    encoder: Encoder,
    target: &'a Path,
}

enum Encoder {
    Parquet(Box<ParquetWriter>),
    Arrow(Box<ArrowWriter>),
    Text(TextWriter, Box<dyn Sink>),
}

impl Writer<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let failed = failed(self.target);
        match &mut self.encoder {
            Encoder::Parquet(writer) => writer.write(batch, &failed),
            Encoder::Arrow(writer) => Ok(writer.write(batch)?),
            Encoder::Text(writer, sink) => {
                writer.push(batch)?;
                sink.write_all(writer.take().as_bytes()).map_err(failed)
            }
        }
    }

    /// Finishes and syncs the file, and returns the number of escaped formulas in it.
    fn close(self) -> Result<u64> {
        let (file, escaped) = match self.encoder {
            Encoder::Parquet(writer) => (writer.close(), 0),
            Encoder::Arrow(writer) => (writer.into_inner().map_err(io::Error::other), 0),
            Encoder::Text(mut writer, mut sink) => {
                let rest = sink.write_all(writer.take().as_bytes());
                (rest.and_then(|()| sink.close()), writer.escaped())
            }
        };
        file.and_then(|file| file.sync_all()).map_err(failed(self.target))?;
        Ok(escaped)
    }
}

/// Returns a function for `map_err` that adds `path` to an I/O error.
fn failed(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| file_error(path.display(), cause)
}
