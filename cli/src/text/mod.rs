//! Rows as text: for people, as CSV, and as JSON Lines.

mod csv;
mod json;

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use arrow::array::{ArrayRef, LargeStringArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use arrow::util::pretty::pretty_format_batches;

pub(crate) use self::csv::Separated;
use self::json::{Cells, write_object};
use crate::error::Result;
use crate::terminal::harmless;

/// A table must see its rows to size its columns, so a longer result is drawn as several.
const TABLE_ROWS: usize = 50_000;

#[derive(Clone, Copy)]
pub(crate) enum Style {
    Table,
    Separated(Separated),
    JsonLines,
}

/// Turns the batches of one result into text.
pub(crate) struct Printer {
    style: Style,
    schema: SchemaRef,
    /// Text that is ready, and rows that wait for their table.
    text: String,
    held: Vec<RecordBatch>,
    rows: usize,
}

impl Printer {
    pub(crate) fn new(style: Style, schema: SchemaRef) -> Self {
        let mut text = String::new();
        if let Style::Separated(separated) = style {
            let names =
                schema.fields().iter().map(|field| Some(separated.text(field.name().clone())));
            separated.write_record(names, &mut text);
        }
        Self { style, schema, text, held: Vec::new(), rows: 0 }
    }

    /// The rows so far.
    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    pub(crate) fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        self.rows += batch.num_rows();
        let columns = || {
            batch
                .columns()
                .iter()
                .map(|column| Cells::new(column))
                .collect::<Result<Vec<Cells<'_>>, _>>()
        };
        match self.style {
            Style::Table => {
                self.held.push(batch.clone());
                if self.held.iter().map(RecordBatch::num_rows).sum::<usize>() >= TABLE_ROWS {
                    self.draw()?;
                }
            }
            Style::Separated(separated) => {
                let columns = columns()?;
                for row in 0..batch.num_rows() {
                    let mut values = Vec::with_capacity(columns.len());
                    for (cells, field) in columns.iter().zip(self.schema.fields()) {
                        values.push(cells.plain(row)?.map(|value| separated.value(value, field)));
                    }
                    separated.write_record(values.into_iter(), &mut self.text);
                }
            }
            Style::JsonLines => {
                let members: Vec<(String, Cells<'_>)> =
                    json::keys(self.schema.fields()).into_iter().zip(columns()?).collect();
                for row in 0..batch.num_rows() {
                    write_object(&members, row, &mut self.text)?;
                    self.text.push('\n');
                }
            }
        }
        Ok(())
    }

    /// Says that no more rows will come.
    pub(crate) fn end(&mut self) -> Result<()> {
        if matches!(self.style, Style::Table) && self.rows == 0 {
            self.held = vec![RecordBatch::new_empty(self.schema.clone())];
        }
        if self.held.is_empty() { Ok(()) } else { self.draw() }
    }

    /// Moves the text that is ready to `out`.
    pub(crate) fn drain(&mut self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(self.text.as_bytes())?;
        self.text.clear();
        Ok(())
    }

    /// Moves it to standard output, and spares a terminal its control characters.
    pub(crate) fn print(&mut self) -> io::Result<()> {
        if io::stdout().is_terminal() {
            self.text = harmless(&self.text);
        }
        self.drain(&mut io::stdout())
    }

    fn draw(&mut self) -> Result<()> {
        let shown = self.held.drain(..).map(|batch| as_shown(&batch));
        let table = pretty_format_batches(&shown.collect::<Result<Vec<RecordBatch>>>()?)?;
        self.text += &format!("{table}\n");
        Ok(())
    }
}

/// The names and values of `batch` as harmless text.
fn as_shown(batch: &RecordBatch) -> Result<RecordBatch> {
    let options = FormatOptions::new().with_null("NULL");
    let (mut fields, mut columns) = (Vec::new(), Vec::<ArrayRef>::new());
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let cells = ArrayFormatter::try_new(column, &options)?;
        let texts = (0..column.len()).map(|row| harmless(&cells.value(row).to_string()));
        fields.push(Field::new(harmless(field.name()), DataType::LargeUtf8, false));
        columns.push(Arc::new(LargeStringArray::from_iter_values(texts)));
    }
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &rows)?)
}
