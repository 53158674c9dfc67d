//! Prints a statement's rows to standard output, as a human-readable table, CSV or JSON Lines.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use arrow::array::{ArrayRef, LargeStringArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use arrow::util::pretty::pretty_format_batches;
use fragmenta_io::{TextStyle, TextWriter, printable};

use crate::error::{Failure, Result};
use crate::formulas::Formulas;
use crate::terminal::escape_controls;

/// The number of buffered rows at which a table is drawn. Column widths depend on all of a table's rows, so a longer
/// result is drawn as several tables to bound memory.
const TABLE_ROWS: usize = 50_000;

/// Prints the batches of one result.
pub(crate) struct Printer {
    schema: SchemaRef,
    /// The CSV or JSON writer, or `None` when drawing a table.
    writer: Option<TextWriter>,
    /// The rows of the next table to draw.
    buffered: Vec<RecordBatch>,
    rows: usize,
}

impl Printer {
    /// Creates a printer for `style`, or for tables if that is `None`.
    pub(crate) fn new(style: Option<TextStyle>, schema: SchemaRef) -> Self {
        let writer = style.map(|style| TextWriter::new(style, schema.fields().clone()));
        Self { schema, writer, buffered: Vec::new(), rows: 0 }
    }

    /// Returns the number of rows pushed so far.
    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    pub(crate) fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        self.rows += batch.num_rows();
        if let Some(writer) = &mut self.writer {
            writer.push(batch)?;
            return print(&writer.take());
        }
        self.buffered.push(self.as_shown(batch)?);
        let is_full = self.buffered.iter().map(RecordBatch::num_rows).sum::<usize>() >= TABLE_ROWS;
        if is_full { self.draw() } else { Ok(()) }
    }

    /// Prints any buffered output. Call this after the last batch.
    pub(crate) fn end(&mut self) -> Result<()> {
        if let Some(writer) = &mut self.writer {
            print(&writer.take())?;
            Formulas::report(writer.escaped());
        } else if self.rows == 0 {
            self.buffered = vec![self.as_shown(&RecordBatch::new_empty(self.schema.clone()))?];
        }
        if self.buffered.is_empty() { Ok(()) } else { self.draw() }
    }

    fn draw(&mut self) -> Result<()> {
        print(&format!("{}\n", pretty_format_batches(&std::mem::take(&mut self.buffered))?))
    }

    /// Converts the names and values of `batch` to text, with control characters escaped.
    fn as_shown(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let options = FormatOptions::new().with_null("NULL");
        let mut fields = Vec::new();
        let mut columns = Vec::<ArrayRef>::new();
        for (field, column) in self.schema.fields().iter().zip(batch.columns()) {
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
