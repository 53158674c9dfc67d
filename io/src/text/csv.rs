//! Formats rows as CSV or TSV, with the quoting that lets other tools read every value back.

use arrow::datatypes::{DataType, Field, Fields};

use crate::formulas::needs_escape;

/// The delimiters that CSV readers commonly auto-detect.
const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

/// How to write CSV or TSV.
#[derive(Clone, Debug)]
pub struct CsvOptions {
    /// The character between values.
    pub delimiter: char,
    /// Whether the first line has the columns' names.
    pub has_header: bool,
    /// The text that is written for NULL. A value with the same text is quoted.
    pub null: String,
    /// Whether text that a spreadsheet would run as a formula gets an apostrophe before it.
    pub escapes_formulas: bool,
}

impl CsvOptions {
    /// Returns the defaults: a header line, an empty field for NULL, and escaped formulas.
    pub fn new(delimiter: char) -> Self {
        Self { delimiter, has_header: true, null: String::new(), escapes_formulas: true }
    }
}

/// Writes the lines of one file.
pub(super) struct Lines {
    options: CsvOptions,
    fields: Fields,
    header: String,
    /// The number of values and names that were prefixed with an apostrophe.
    pub(super) escaped: u64,
}

impl Lines {
    /// Starts a file, and appends its header to `out` if it has one.
    pub(super) fn new(options: CsvOptions, fields: Fields, out: &mut String) -> Self {
        let mut lines = Self { options, fields, header: String::new(), escaped: 0 };
        if lines.options.has_header {
            let mut names: Vec<_> =
                lines.fields.iter().map(|field| Some(field.name().clone())).collect();
            names.iter_mut().flatten().for_each(|name| lines.escape(name));
            lines.header = lines.join(&names, |name| name.contains(DELIMITERS));
            out.extend([&lines.header, "\n"]);
        }
        lines
    }

    pub(super) fn write(&mut self, mut values: Vec<Option<String>>, out: &mut String) {
        for (index, value) in values.iter_mut().enumerate() {
            // Numbers are never escaped, although a negative number starts like a formula.
            if let Some(text) =
                value.as_mut().filter(|_| !plain_type(&self.fields[index]).is_numeric())
            {
                self.escape(text);
            }
        }
        // A spreadsheet may split at any of the usual delimiters, and so find a formula within a value.
        let hides_a_formula = |text: &str| {
            self.options.escapes_formulas && text.split([',', ';', '\t']).skip(1).any(needs_escape)
        };
        // With one column, the header does not show a reader which delimiter the file has.
        let may_be_split = |text: &str| values.len() == 1 && text.contains(DELIMITERS);
        let mut line = self.join(&values, |text| hides_a_formula(text) || may_be_split(text));
        if line.is_empty() {
            // Some readers skip blank lines, so write the NULL as `""`, unless that could mean an empty value.
            let may_be_empty =
                |data_type: &DataType| data_type.is_string() || data_type.is_binary();
            if !self.fields.iter().map(|field| plain_type(field)).any(may_be_empty) {
                line += "\"\"";
            }
        } else if line == self.header {
            // Quote the row, or the importer would skip it as a repeated header of concatenated files.
            line = self.join(&values, |_| true);
        }
        out.extend([&line, "\n"]);
    }

    fn escape(&mut self, text: &mut String) {
        if self.options.escapes_formulas && needs_escape(text) {
            text.insert(0, '\'');
            self.escaped += 1;
        }
    }

    /// Joins `values` into one line. The empty string is always quoted, to distinguish it from NULL.
    fn join(&self, values: &[Option<String>], also_quotes: impl Fn(&str) -> bool) -> String {
        let CsvOptions { delimiter, null, .. } = &self.options;
        let needs_quotes = |text: &str| {
            text.is_empty()
                || text == null
                || text.trim() != text
                || text.contains([*delimiter, '"', '\n', '\r'])
                || also_quotes(text)
        };
        let mut line = String::new();
        for (column, value) in values.iter().enumerate() {
            line.extend((column > 0).then_some(delimiter));
            match value {
                Some(text) if needs_quotes(text) => {
                    line.extend(["\"", &text.replace('"', "\"\""), "\""])
                }
                text => line += text.as_ref().unwrap_or(null),
            }
        }
        line
    }
}

fn plain_type(field: &Field) -> &DataType {
    match field.data_type() {
        DataType::Dictionary(_, values) => values,
        DataType::RunEndEncoded(_, values) => values.data_type(),
        other => other,
    }
}
