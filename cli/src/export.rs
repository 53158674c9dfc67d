//! `fragmenta export`

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use clap::Args;
use fragmenta::{Database, Error};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use crate::error::{Failure, Result};
use crate::formats::{Compression, Format};
use crate::terminal::{Terminal, count, say};
use crate::text::{Printer, Separated, Style};

const ROW_GROUP_BYTES: usize = 128 << 20;

#[derive(Args)]
pub(crate) struct Arguments {
    /// The table, as TABLE or NAMESPACE.TABLE
    table: String,
    /// A .parquet, .csv, .tsv or .jsonl file. The last three may also end in .gz, .zst, .bz2 or .xz
    file: PathBuf,
    /// In CSV and TSV, put an apostrophe before text that a spreadsheet would run as a formula
    #[arg(long)]
    escape_formulas: bool,
}

/// The file appears whole or not at all.
pub(crate) fn run(
    database: &Database,
    Arguments { table, file, escape_formulas }: &Arguments,
    terminal: &Terminal,
) -> Result<()> {
    let compression = Compression::of_name(file);
    let separated = |delimiter: char| {
        Some(Style::Separated(Separated { delimiter, escapes_formulas: *escape_formulas }))
    };
    let style = match (Format::of_name(file), compression) {
        (Some(Format::Csv), _) => separated(','),
        (Some(Format::Tsv), _) => separated('\t'),
        _ if *escape_formulas => {
            return Err(Error::invalid("--escape-formulas needs a .csv or .tsv file").into());
        }
        (Some(Format::Parquet), None) => None,
        (Some(Format::JsonLines), _) => Some(Style::JsonLines),
        _ => {
            return Err(Error::invalid(format!(
                "{}: the name must end in .parquet, .csv, .tsv or .jsonl",
                file.display()
            ))
            .into());
        }
    };
    let snapshot = database.table(table.as_str())?.snapshot()?;
    let (work, mut done) = (terminal.begin(), 0);
    let batches = snapshot.scan().batches()?.map(|batch| {
        work.monitor.check()?;
        done += batch.as_ref().map_or(0, RecordBatch::num_rows) as u64;
        work.show("exporting", done, Some(snapshot.row_count()));
        batch
    });

    let (schema, failed) = (snapshot.schema().clone(), Failure::io(file.display()));
    let draft = draft_beside(file).map_err(&failed)?;
    match (style, compression) {
        (None, _) => write_parquet(schema, batches, draft.as_file(), &failed)?,
        (Some(style), None) => {
            write_text(Printer::new(style, schema), batches, &mut draft.as_file(), &failed)?
        }
        (Some(style), Some(compression)) => {
            let fill = |out: &mut dyn Write| {
                write_text(Printer::new(style, schema), batches, out, &failed)
            };
            compression.encode(draft.as_file(), fill).map_err(&failed)??;
        }
    }
    draft.as_file().sync_all().and_then(|()| Ok(draft.persist(file)?)).map_err(&failed)?;
    work.end();
    say(format_args!("Exported {} to {}.", count(snapshot.row_count(), "row"), file.display()))
}

fn draft_beside(file: &Path) -> io::Result<tempfile::NamedTempFile> {
    let folder = std::path::absolute(file)?.parent().map(Path::to_owned).unwrap_or_default();
    // Opened as any new file is, and not for its owner alone.
    tempfile::Builder::new().prefix(".fragmenta-").make_in(folder, |path| File::create_new(path))
}

fn write_text(
    mut printer: Printer,
    batches: impl Iterator<Item = fragmenta::Result<RecordBatch>>,
    out: &mut dyn Write,
    failed: &impl Fn(io::Error) -> Failure,
) -> Result<()> {
    for batch in batches {
        printer.push(&batch?)?;
        printer.drain(out).map_err(failed)?;
    }
    printer.drain(out).map_err(failed)
}

fn write_parquet(
    schema: SchemaRef,
    batches: impl Iterator<Item = fragmenta::Result<RecordBatch>>,
    out: &File,
    failed: &impl Fn(io::Error) -> Failure,
) -> Result<()> {
    let failed = |error: parquet::errors::ParquetError| failed(error.into());
    let properties = WriterProperties::builder()
        .set_compression(parquet::basic::Compression::SNAPPY)
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
    let mut writer = ArrowWriter::try_new(out, schema, Some(properties.build())).map_err(failed)?;
    for batch in batches {
        writer.write(&batch?).map_err(failed)?;
    }
    writer.close().map(drop).map_err(failed)
}
