//! Values between delimiters.

use arrow::datatypes::Field;

#[derive(Clone, Copy)]
pub(crate) struct Separated {
    pub(crate) delimiter: char,
    pub(crate) escapes_formulas: bool,
}

impl Separated {
    /// A number stays one, though it may start with a minus.
    pub(super) fn value(self, value: String, column: &Field) -> String {
        if column.data_type().is_numeric() { value } else { self.text(value) }
    }

    /// A spreadsheet takes what starts with an apostrophe for text.
    pub(super) fn text(self, text: String) -> String {
        let is_formula = || {
            text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@'])
        };
        if self.escapes_formulas && is_formula() { format!("'{text}") } else { text }
    }

    /// NULL is nothing, and the empty string is `""`, so that the two can be told apart again.
    pub(super) fn write_record(
        self,
        values: impl Iterator<Item = Option<String>>,
        out: &mut String,
    ) {
        // A spreadsheet may split at any of the usual delimiters, and so find a formula within a value.
        let others: &[char] = if self.escapes_formulas { &[',', ';', '\t'] } else { &[] };
        let needs_quotes = |text: &str| {
            text.is_empty()
                || text.trim() != text
                || text.contains([self.delimiter, '"', '\n', '\r'])
                || text.contains(others)
        };
        let start = out.len();
        for (column, value) in values.enumerate() {
            out.extend((column > 0).then_some(self.delimiter));
            match value {
                Some(text) if needs_quotes(&text) => {
                    out.extend(["\"", &text.replace('"', "\"\""), "\""])
                }
                text => out.extend(text),
            }
        }
        // Readers skip a blank line, and the row would be lost.
        out.push_str(if out.len() == start { "\"\"\n" } else { "\n" });
    }
}
