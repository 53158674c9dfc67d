//! Rows as text: for people, as CSV, and as JSON Lines.

mod json;

use std::io::{self, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::util::display::FormatOptions;
use arrow::util::pretty::pretty_format_batches_with_options;

use self::json::{Cells, write_object};
use crate::error::Result;

/// A table must see its rows to size its columns, so a longer result is drawn as several.
const TABLE_ROWS: usize = 50_000;

#[derive(Clone, Copy)]
pub(crate) enum Style {
    Table,
    Separated(char),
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
        if let Style::Separated(delimiter) = style {
            write_record(
                schema.fields().iter().map(|field| Some(field.name().clone())),
                delimiter,
                &mut text,
            );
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
            Style::Separated(delimiter) => {
                let columns = columns()?;
                for row in 0..batch.num_rows() {
                    let values = columns.iter().map(|cells| cells.plain(row)).collect::<Result<
                        Vec<Option<String>>,
                        _,
                    >>(
                    )?;
                    write_record(values.into_iter(), delimiter, &mut self.text);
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

    fn draw(&mut self) -> Result<()> {
        let table = pretty_format_batches_with_options(
            &std::mem::take(&mut self.held),
            &FormatOptions::new().with_null("NULL"),
        )?;
        self.text += &format!("{table}\n");
        Ok(())
    }
}

/// NULL is nothing, and the empty string is `""`, so that the two can be told apart again.
fn write_record(values: impl Iterator<Item = Option<String>>, delimiter: char, out: &mut String) {
    let start = out.len();
    for (column, value) in values.enumerate() {
        out.extend((column > 0).then_some(delimiter));
        match value {
            Some(text) if text.trim().is_empty() || text.contains([delimiter, '"', '\n', '\r']) => {
                out.extend(["\"", &text.replace('"', "\"\""), "\""]);
            }
            text => out.extend(text),
        }
    }
    // Readers skip a blank line, and the row would be lost.
    out.push_str(if out.len() == start { "\"\"\n" } else { "\n" });
}
