//! Draws a result so that it fits a terminal: its first and last rows, with long values and vectors shortened.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use arrow::util::pretty::pretty_format_batches;
use console::{measure_text_width, truncate_str};
use fragmenta_io::printable;

use crate::error::Result;
use crate::terminal::escape_controls;

/// The rows that are shown from each end of a long result.
const END_ROWS: usize = 20;
/// Columns are left out rather than cut below this width.
const MIN_WIDTH: usize = 12;
/// The width of the border and the padding that each column adds.
const FRAME_WIDTH: usize = 3;
/// A list of numbers that is longer than this shows only its start.
const LISTED_NUMBERS: usize = 8;
const GAP: &str = "…";

/// The cells of the rows that will be shown.
pub(crate) struct Fitted {
    width: usize,
    names: Vec<String>,
    first: Vec<Vec<String>>,
    last: VecDeque<Vec<String>>,
    rows: usize,
}

impl Fitted {
    /// Starts a table of at most `width` characters.
    pub(crate) fn new(schema: &Schema, width: usize) -> Self {
        let names = schema.fields().iter().map(|field| on_one_line(field.name())).collect();
        Self { width, names, first: Vec::new(), last: VecDeque::new(), rows: 0 }
    }

    pub(crate) fn push(&mut self, schema: &Schema, batch: &RecordBatch) -> Result<()> {
        let (count, wanted) = (batch.num_rows(), END_ROWS - self.first.len());
        for row in (0..wanted.min(count)).chain(wanted.max(count.saturating_sub(END_ROWS))..count) {
            let cells = schema
                .fields()
                .iter()
                .zip(batch.columns())
                .map(|(field, values)| cell(field, &values.slice(row, 1)));
            let cells = cells.collect::<Result<_>>()?;
            if row < wanted { self.first.push(cells) } else { self.last.push_back(cells) }
        }
        self.last.drain(..self.last.len().saturating_sub(END_ROWS));
        self.rows += count;
        Ok(())
    }

    /// Returns the table, with a line below it if rows or columns were left out.
    pub(crate) fn draw(&self) -> Result<String> {
        let shown_rows = self.first.len() + self.last.len();
        let gap = (self.rows > shown_rows).then(|| vec![GAP.to_owned(); self.names.len()]);
        let rows = Vec::from_iter(
            [&self.names].into_iter().chain(&self.first).chain(&gap).chain(&self.last),
        );
        let mut columns = Vec::from_iter(
            (0..self.names.len())
                .map(|column| Vec::from_iter(rows.iter().map(|row| row[column].as_str()))),
        );
        let mut widths = Vec::from_iter(
            columns
                .iter()
                .map(|cells| cells.iter().map(|cell| measure_text_width(cell)).max().unwrap_or(0)),
        );
        let total = |widths: &[usize], cap: usize| {
            1 + widths.iter().map(|width| cap.min(*width) + FRAME_WIDTH).sum::<usize>()
        };

        if total(&widths, MIN_WIDTH) > self.width && columns.len() > 1 {
            let mut middle = 0;
            while total(&widths, MIN_WIDTH) + 1 + FRAME_WIDTH > self.width && columns.len() > 1 {
                middle = columns.len() / 2;
                columns.remove(middle);
                widths.remove(middle);
            }
            columns.insert(middle, vec![GAP; rows.len()]);
            widths.insert(middle, 1);
        }
        let is_narrowed = columns.len() < self.names.len()
            || columns.iter().zip(&self.names).any(|(cells, name)| cells[0] != name);
        let cap = (1..self.width).rev().find(|cap| total(&widths, *cap) <= self.width).unwrap_or(1);
        let cut = |cell: &&str| {
            if measure_text_width(cell) > cap {
                truncate_str(cell, cap, GAP).into_owned()
            } else {
                (*cell).to_owned()
            }
        };
        let arrays = columns.iter().map(|cells| {
            (
                cut(&cells[0]),
                Arc::new(StringArray::from_iter_values(cells[1..].iter().map(cut))) as ArrayRef,
            )
        });
        let table = pretty_format_batches(&[RecordBatch::try_from_iter(arrays)?])?;
        Ok(match gap.is_some() || is_narrowed {
            true => {
                let shown_columns = columns.len() - usize::from(is_narrowed);
                format!(
                    "{table}\n{shown_rows} of {} rows, {shown_columns} of {} columns; '.mode full' shows all\n",
                    self.rows,
                    self.names.len()
                )
            }
            false => format!("{table}\n"),
        })
    }
}

/// Formats the only item of `value`.
fn cell(field: &Field, value: &ArrayRef) -> Result<String> {
    let options = FormatOptions::new().with_null("NULL");
    let text = |values: &dyn Array, row| {
        Ok(ArrayFormatter::try_new(values, &options)?.value(row).to_string())
    };
    if let DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) =
        value.data_type()
        && item.data_type().is_numeric()
        && value.is_valid(0)
        && let numbers = cast(value, &DataType::LargeList(item.clone()))?.as_list::<i64>().value(0)
        && numbers.len() > LISTED_NUMBERS
    {
        let start = (0..2).map(|index| text(&numbers, index)).collect::<Result<Vec<String>>>()?;
        return Ok(format!("[{}, {GAP} {} items]", start.join(", "), numbers.len()));
    }
    Ok(on_one_line(&text(&printable(field, value).unwrap_or_else(|_| value.clone()), 0)?))
}

fn on_one_line(text: &str) -> String {
    escape_controls(text).replace('\n', "\\n").replace('\t', "\\t")
}
