//! Formats rows as CSV or JSON Lines.

mod csv;
mod json;
mod printable;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Fields};
use fragmenta::Result;

pub use self::csv::CsvOptions;
use self::csv::Lines;
use self::json::Cells;
pub use self::printable::printable;
use crate::columns::in_column;

/// A way to write rows as text.
#[derive(Clone, Debug)]
pub enum TextStyle {
    /// CSV or TSV. A nested value is JSON.
    Csv(CsvOptions),
    /// A JSON object on each line.
    JsonLines,
}

/// Turns the batches of one result into text.
pub struct TextWriter {
    fields: Fields,
    /// `None` for JSON Lines.
    csv: Option<Lines>,
    text: String,
}

impl TextWriter {
    /// Starts a result with these columns. A CSV header is written immediately.
    pub fn new(style: TextStyle, fields: Fields) -> Self {
        let mut text = String::new();
        let csv = match style {
            TextStyle::Csv(options) => Some(Lines::new(options, fields.clone(), &mut text)),
            TextStyle::JsonLines => None,
        };
        Self { fields, csv, text }
    }

    /// Formats the rows of `batch`. If a value cannot be formatted, the error names its column.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let arrays =
            self.fields.iter().zip(batch.columns()).map(|(field, values)| printable(field, values));
        let arrays = arrays.collect::<Result<Vec<ArrayRef>>>()?;
        let mut columns = Vec::with_capacity(arrays.len());
        for (field, values) in self.fields.iter().zip(&arrays) {
            columns.push((field, Cells::new(values).map_err(in_column(field))?));
        }
        if let Some(lines) = &mut self.csv {
            for row in 0..batch.num_rows() {
                let values =
                    columns.iter().map(|(field, cells)| cells.plain(row).map_err(in_column(field)));
                lines.write(values.collect::<Result<_>>()?, &mut self.text);
            }
            return Ok(());
        }
        let keys = json::keys(&self.fields);
        for row in 0..batch.num_rows() {
            self.text.push('{');
            for (index, (field, cells)) in columns.iter().enumerate() {
                self.text.extend([if index > 0 { "," } else { "" }, &keys[index], ":"]);
                cells.write(row, &mut self.text).map_err(in_column(field))?;
            }
            self.text.push_str("}\n");
        }
        Ok(())
    }

    /// Removes and returns the text that has been written since the last call.
    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.text)
    }

    /// Returns the number of values and column names that were prefixed with an apostrophe, so that a spreadsheet
    /// will not run them.
    pub fn escaped(&self) -> u64 {
        self.csv.as_ref().map_or(0, |lines| lines.escaped)
    }
}

/// Returns the text of each value of `column`, or `None` for NULL.
pub(crate) fn texts_of(column: &Field, values: &ArrayRef) -> Result<Vec<Option<String>>> {
    let values = printable(column, values)?;
    let cells = Cells::new(&values).map_err(in_column(column))?;
    (0..values.len()).map(|row| cells.plain(row).map_err(in_column(column))).collect()
}
