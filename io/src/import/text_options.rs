//! Parses the values of import options from text, for the command line, SQL and Python.

use arrow::datatypes::{DataType, TimeUnit};
use fragmenta::{Error, Result};

use super::options::{DateOrder, DecimalSeparator, ImportOptions, QuoteEscape, TextEncoding};
use crate::formats::Format;

impl ImportOptions {
    /// The options that [`set`](Self::set) takes.
    pub const NAMES: [&str; 16] = [
        "format",
        "encoding",
        "types",
        "no_folder_keys",
        "delimiter",
        "header_line",
        "columns",
        "decimal",
        "date_order",
        "nulls",
        "trim",
        "no_quotes",
        "quote_escape",
        "escape_formulas",
        "skip_blank_rows",
        "keep_every_row",
    ];

    /// Parses `value` into the option `name`, which is a field of `ImportOptions` or of its `csv`. For `types`, `columns`
    /// and `nulls`, each call adds one item. A type is written as `column=type`.
    ///
    /// Fails if the value is impossible, or contradicts an option that is already set.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let must_be = |rule: &str| {
            Error::invalid(format!("{} must be {rule}, not '{value}'", self.name_of(name)))
        };
        let flag = || value.to_lowercase().parse().map_err(|_| must_be("true or false"));
        match (name, value) {
            ("format", _) => {
                self.format =
                    Some(Format::named(value).ok_or_else(|| must_be("parquet, csv, tsv or json"))?)
            }
            ("encoding", _) => {
                self.encoding = Some(
                    TextEncoding::named(value).ok_or_else(|| must_be("the name of an encoding"))?,
                )
            }
            ("types", _) => {
                let rule = "COL=TYPE, where TYPE is text, integer, float, boolean, date, timestamp, or an Arrow type such as 'Decimal128(10, 2)'";
                let typed = column_type(value).ok_or_else(|| must_be(rule))?;
                self.types.push(typed);
            }
            ("no_folder_keys", _) => self.no_folder_keys = flag()?,
            ("delimiter", "tab" | "\\t") => self.csv.delimiter = Some(b'\t'),
            ("delimiter", _) if value.len() == 1 => self.csv.delimiter = value.bytes().next(),
            ("delimiter", _) => return Err(must_be("'tab' or one ASCII character")),
            ("header_line", _) => {
                self.csv.header_line = Some(value.parse().map_err(|_| must_be("a line number"))?)
            }
            ("columns", _) => self.csv.columns.push(value.to_owned()),
            ("decimal", "point" | ".") => self.csv.decimal = Some(DecimalSeparator::Point),
            ("decimal", "comma" | ",") => self.csv.decimal = Some(DecimalSeparator::Comma),
            ("decimal", _) => return Err(must_be("point or comma")),
            ("date_order", "dmy") => self.csv.date_order = Some(DateOrder::Dmy),
            ("date_order", "mdy") => self.csv.date_order = Some(DateOrder::Mdy),
            ("date_order", _) => return Err(must_be("dmy or mdy")),
            ("nulls", _) => self.csv.nulls.push(value.to_owned()),
            ("trim", _) => self.csv.trim = Some(flag()?),
            ("no_quotes", _) => self.csv.no_quotes = flag()?,
            ("quote_escape", "double") => self.csv.quote_escape = Some(QuoteEscape::Double),
            ("quote_escape", "backslash") => self.csv.quote_escape = Some(QuoteEscape::Backslash),
            ("quote_escape", _) => return Err(must_be("double or backslash")),
            ("escape_formulas", _) => self.csv.escape_formulas = Some(flag()?),
            ("skip_blank_rows", _) => self.csv.skip_blank_rows = flag()?,
            ("keep_every_row", _) => self.csv.keep_every_row = flag()?,
            _ => {
                return Err(Error::invalid(format!(
                    "there is no option '{name}' for reading files; there are {}",
                    Self::NAMES.join(", ")
                )));
            }
        }
        self.check()
    }
}

/// Parses `column=type`. The type is `text`, `integer`, `float`, `boolean`, `date`, `timestamp`, or one of Arrow's.
fn column_type(text: &str) -> Option<(String, DataType)> {
    let (column, name) = text.rsplit_once('=')?;
    let data_type = match name.to_lowercase().as_str() {
        "text" | "string" => DataType::Utf8,
        "integer" | "bigint" => DataType::Int64,
        "float" | "double" => DataType::Float64,
        "boolean" => DataType::Boolean,
        "date" => DataType::Date32,
        "timestamp" => DataType::Timestamp(TimeUnit::Microsecond, None),
        _ => name.parse().ok()?,
    };
    Some((column.to_owned(), data_type))
}
