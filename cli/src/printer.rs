//! Prints a statement's rows to standard output, as a human-readable table, CSV or JSON Lines.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use arrow::array::{ArrayRef, LargeStringArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use arrow::util::pretty::pretty_format_batches;
use clap::ValueEnum;
use fragmenta_io::{CsvOptions, TextStyle, TextWriter, printable};

use crate::error::{Failure, Result};
use crate::fitted::Fitted;
use crate::formulas::Formulas;
use crate::terminal::escape_controls;

/// The number of buffered rows at which a table is drawn. Column widths depend on all of a table's rows, so a longer
/// result is drawn as several tables to bound memory.
const TABLE_ROWS: usize = 50_000;

/// How results are printed.
#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Format {
    /// A table, which on a terminal is cut to fit
    Table,
    /// A table with every row and value
    Full,
    Csv,
    Jsonl,
}

/// Prints the batches of one result.
pub(crate) struct Printer {
    schema: SchemaRef,
    output: Output,
    rows: usize,
}

enum Output {
    Text(TextWriter),
    Fitted(Fitted),
    /// The rows of the next table to draw, as text.
    Full(Vec<RecordBatch>),
}

impl Printer {
    pub(crate) fn new(format: Format, escapes_formulas: bool, schema: SchemaRef) -> Self {
        let text = |style| Output::Text(TextWriter::new(style, schema.fields().clone()));
        let output = match format {
            Format::Csv => {
                text(TextStyle::Csv(CsvOptions { escapes_formulas, ..CsvOptions::new(',') }))
            }
            Format::Jsonl => text(TextStyle::JsonLines),
            Format::Table if io::stdout().is_terminal() && !schema.fields().is_empty() => {
                let (_, width) = console::Term::stdout().size();
                Output::Fitted(Fitted::new(&schema, width.into()))
            }
            Format::Table | Format::Full => Output::Full(Vec::new()),
        };
        Self { schema, output, rows: 0 }
    }

    pub(crate) fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        self.rows += batch.num_rows();
        match &mut self.output {
            Output::Text(writer) => {
                writer.push(batch)?;
                print(&writer.take())
            }
            Output::Fitted(fitted) => fitted.push(&self.schema, batch),
            Output::Full(buffered) => {
                buffered.push(as_shown(&self.schema, batch)?);
                let is_full =
                    buffered.iter().map(RecordBatch::num_rows).sum::<usize>() >= TABLE_ROWS;
                if is_full { draw(&std::mem::take(buffered)) } else { Ok(()) }
            }
        }
    }

    /// Prints any buffered output, after the last batch. Returns the result's number of rows.
    pub(crate) fn finish(self) -> Result<usize> {
        match self.output {
            Output::Text(mut writer) => {
                print(&writer.take())?;
                Formulas::report(writer.escaped());
            }
            Output::Fitted(fitted) => print(&fitted.draw()?)?,
            Output::Full(_) if self.rows == 0 => {
                draw(&[as_shown(&self.schema, &RecordBatch::new_empty(self.schema.clone()))?])?
            }
            Output::Full(buffered) if buffered.is_empty() => {}
            Output::Full(buffered) => draw(&buffered)?,
        }
        Ok(self.rows)
    }
}

fn draw(batches: &[RecordBatch]) -> Result<()> {
    print(&format!("{}\n", pretty_format_batches(batches)?))
}

/// Converts the names and values of `batch` to text, with control characters escaped.
fn as_shown(schema: &Schema, batch: &RecordBatch) -> Result<RecordBatch> {
    let options = FormatOptions::new().with_null("NULL");
    let mut fields = Vec::new();
    let mut columns = Vec::<ArrayRef>::new();
    for (field, column) in schema.fields().iter().zip(batch.columns()) {
        // If a value cannot be formatted, fall back to Arrow, which prints its error in that cell only.
        let column = printable(field, column).unwrap_or_else(|_| column.clone());
        let cells = ArrayFormatter::try_new(&column, &options)?;
        let texts = (0..column.len()).map(|row| escape_controls(&cells.value(row).to_string()));
        fields.push(Field::new(escape_controls(field.name()), DataType::LargeUtf8, false));
        columns.push(Arc::new(LargeStringArray::from_iter_values(texts)));
    }
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &rows)?)
}

/// Writes `text` to standard output. Control characters are escaped only if that is a terminal.
fn print(text: &str) -> Result<()> {
    let mut out = io::stdout();
    let written = match out.is_terminal() {
        true => out.write_all(escape_controls(text).as_bytes()),
        false => out.write_all(text.as_bytes()),
    };
    written.and_then(|()| out.flush()).map_err(Failure::io("standard output"))
}
