//! Prints a statement's rows to standard output, as a human-readable table, CSV or JSON Lines.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use arrow::array::{ArrayRef, LargeStringArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use arrow::util::pretty::pretty_format_batches;
use fragmenta_io::{TextStyle, TextWriter, printable};

use crate::error::{Failure, Result};
use crate::fitted::Fitted;
use crate::formulas::Formulas;
use crate::terminal::escape_controls;

/// The number of buffered rows at which a table is drawn. Column widths depend on all of a table's rows, so a longer
/// result is drawn as several tables to bound memory.
const TABLE_ROWS: usize = 50_000;

/// How results are printed.
pub(crate) enum Mode {
    /// As a table that is cut to fit the terminal. Anywhere else it is whole.
    Fitted,
    /// As a whole table.
    Full,
    Text(TextStyle),
}

/// Prints the batches of one result.
pub(crate) struct Printer {
    schema: SchemaRef,
    /// The CSV or JSON writer, or `None` when drawing a table.
    writer: Option<TextWriter>,
    fitted: Option<Fitted>,
    /// The rows of the next table to draw.
    buffered: Vec<RecordBatch>,
    rows: usize,
}

impl Printer {
    pub(crate) fn new(mode: &Mode, schema: SchemaRef) -> Self {
        let (writer, fitted) = match mode {
            Mode::Text(style) => {
                (Some(TextWriter::new(style.clone(), schema.fields().clone())), None)
            }
            Mode::Fitted if io::stdout().is_terminal() && !schema.fields().is_empty() => {
                let (_, width) = console::Term::stdout().size();
                (None, Some(Fitted::new(&schema, width.into())))
            }
            Mode::Fitted | Mode::Full => (None, None),
        };
        Self { schema, writer, fitted, buffered: Vec::new(), rows: 0 }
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
        } else if let Some(fitted) = &mut self.fitted {
            return fitted.push(&self.schema, batch);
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
        } else if let Some(fitted) = &self.fitted {
            print(&fitted.draw()?)?;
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
