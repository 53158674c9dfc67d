//! A statement's rows on standard output: as a table for people, or as CSV or JSON Lines.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use arrow::array::{ArrayRef, LargeStringArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use arrow::util::pretty::pretty_format_batches;
use fragmenta_io::{TextStyle, TextWriter, printable};

use crate::error::{Failure, Result};
use crate::formulas::Formulas;
use crate::terminal::harmless;

/// A table must see its rows to size its columns, so a longer result is drawn as several.
const TABLE_ROWS: usize = 50_000;

/// Prints the batches of one result.
pub(crate) struct Printer {
    schema: SchemaRef,
    /// `None` for a table.
    writer: Option<TextWriter>,
    /// Rows that wait for their table.
    held: Vec<RecordBatch>,
    rows: usize,
}

impl Printer {
    /// With no `style`, it draws a table.
    pub(crate) fn new(style: Option<TextStyle>, schema: SchemaRef) -> Self {
        let writer = style.map(|style| TextWriter::new(style, schema.fields().clone()));
        Self { schema, writer, held: Vec::new(), rows: 0 }
    }

    /// The rows so far.
    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    pub(crate) fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        self.rows += batch.num_rows();
        if let Some(writer) = &mut self.writer {
            writer.push(batch)?;
            return print(&writer.take());
        }
        self.held.push(self.as_shown(batch)?);
        let is_full = self.held.iter().map(RecordBatch::num_rows).sum::<usize>() >= TABLE_ROWS;
        if is_full { self.draw() } else { Ok(()) }
    }

    /// Prints what is left after the last row.
    pub(crate) fn end(&mut self) -> Result<()> {
        if let Some(writer) = &mut self.writer {
            print(&writer.take())?;
            Formulas::report(writer.escaped());
        } else if self.rows == 0 {
            self.held = vec![self.as_shown(&RecordBatch::new_empty(self.schema.clone()))?];
        }
        if self.held.is_empty() { Ok(()) } else { self.draw() }
    }

    fn draw(&mut self) -> Result<()> {
        print(&format!("{}\n", pretty_format_batches(&std::mem::take(&mut self.held))?))
    }

    /// The names and values of `batch` as harmless text.
    fn as_shown(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let options = FormatOptions::new().with_null("NULL");
        let (mut fields, mut columns) = (Vec::new(), Vec::<ArrayRef>::new());
        for (field, column) in self.schema.fields().iter().zip(batch.columns()) {
            // A value that has no text shows Arrow's message in its own cell, and the others still show.
            let column = printable(field, column).unwrap_or_else(|_| column.clone());
            let cells = ArrayFormatter::try_new(&column, &options)?;
            let texts = (0..column.len()).map(|row| harmless(&cells.value(row).to_string()));
            fields.push(Field::new(harmless(field.name()), DataType::LargeUtf8, false));
            columns.push(Arc::new(LargeStringArray::from_iter_values(texts)));
        }
        let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &rows)?)
    }
}

/// A terminal is spared the control characters in `text`.
fn print(text: &str) -> Result<()> {
    let mut out = io::stdout();
    let written = match out.is_terminal() {
        true => out.write_all(harmless(text).as_bytes()),
        false => out.write_all(text.as_bytes()),
    };
    written.and_then(|()| out.flush()).map_err(Failure::io("standard output"))
}
