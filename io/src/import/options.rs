//! The options of an import. Most of them override something that the importer would otherwise guess.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use encoding_rs::Encoding;
use fragmenta::{Error, Result, WriteOptions};

use crate::formats::Format;

/// How to read the files of an import, and how to write their rows. By default, everything is guessed.
#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    /// The fragment size, the partitioning of a new table, and whether to add columns and to refresh indexes.
    pub write: WriteOptions,
    /// The key columns of an upsert (`--upsert`). A row updates the table's row with the same key, if there is one.
    /// With no keys, every row is appended.
    pub upsert_keys: Vec<String>,
    /// The format of every file, regardless of its name and content.
    pub format: Option<Format>,
    /// The encoding of every text file.
    pub encoding: Option<TextEncoding>,
    /// Types for the named columns, which must be new (`--type`).
    pub types: Vec<(String, DataType)>,
    /// Whether to ignore the names of `key=value` folders, which otherwise become columns.
    pub no_folder_keys: bool,
    /// The options that apply only to CSV and TSV.
    pub csv: CsvReadOptions,
    /// Whether messages name an option by its flag in `fragmenta import`, such as `--header-line`, and not by its
    /// field, such as `header_line`.
    pub names_flags: bool,
}

/// How to read CSV and TSV. An option that is `None` is guessed for each file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CsvReadOptions {
    /// The ASCII character between fields. It cannot be a quote or a line break.
    pub delimiter: Option<u8>,
    /// The line that has the column names, counted from 1. The lines above it are skipped.
    pub header_line: Option<u64>,
    /// The column names, for files that have no header.
    pub columns: Vec<String>,
    /// The decimal separator.
    pub decimal: Option<DecimalSeparator>,
    /// The order of day and month in a date such as `01/02/2024`.
    pub date_order: Option<DateOrder>,
    /// Strings that mean NULL in every column (`--null`).
    pub nulls: Vec<String>,
    /// Whether to remove the spaces around unquoted values.
    pub trim: Option<bool>,
    /// Whether to treat quotes as ordinary characters.
    pub no_quotes: bool,
    /// How a quote is written inside a quoted value.
    pub quote_escape: Option<QuoteEscape>,
    /// Whether to remove the apostrophe that escapes a spreadsheet formula. `None` removes it and adds a note.
    pub escape_formulas: Option<bool>,
    /// Whether to skip rows in which every value is missing.
    pub skip_blank_rows: bool,
    /// Whether to keep a spreadsheet's blank rows, and rows that equal the header.
    pub keep_every_row: bool,
}

/// The character before the fractional part of a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalSeparator {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

/// The order of the parts of a date that ends with its year.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    /// Day, month, year.
    Dmy,
    /// Month, day, year.
    Mdy,
}

/// How a quote is written inside a quoted value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QuoteEscape {
    /// `""`, as RFC 4180 specifies.
    Double,
    /// `\"`, as Spark and MySQL write it.
    Backslash,
}

/// A character encoding that the importer can decode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TextEncoding(pub(super) &'static Encoding);

impl TextEncoding {
    /// Returns the encoding with this WHATWG label, such as `utf-8`, `windows-1250` or `shift_jis`.
    pub fn named(label: &str) -> Option<Self> {
        Encoding::for_label_no_replacement(label.as_bytes()).map(Self)
    }
}

impl ImportOptions {
    /// Returns what messages call the option in `field`.
    pub(super) fn name_of(&self, field: &str) -> String {
        match field {
            _ if !self.names_flags => format!("`{field}`"),
            "types" => "--type".to_owned(),
            "nulls" => "--null".to_owned(),
            _ => format!("--{}", field.replace('_', "-")),
        }
    }

    /// Rejects impossible values, and options that contradict each other.
    pub(super) fn check(&self) -> Result<()> {
        let csv = &self.csv;
        let must = |field, rule| format!("{} must be {rule}", self.name_of(field));
        let clash = |one, other| {
            format!("{} cannot be used with {}", self.name_of(one), self.name_of(other))
        };
        let problem = if csv.delimiter.is_some_and(|c| !c.is_ascii() || b"\"\r\n".contains(&c)) {
            must("delimiter", "an ASCII character other than a quote or a line break")
        } else if csv.header_line == Some(0) {
            must("header_line", "at least 1")
        } else if csv.header_line.is_some() && !csv.columns.is_empty() {
            clash("columns", "header_line")
        } else if csv.no_quotes && csv.quote_escape.is_some() {
            clash("quote_escape", "no_quotes")
        } else if csv.skip_blank_rows && csv.keep_every_row {
            clash("skip_blank_rows", "keep_every_row")
        } else if let Some(column) = self.column_with_two_types() {
            format!("{} gives column '{column}' two types", self.name_of("types"))
        } else {
            return Ok(());
        };
        Err(Error::invalid(problem))
    }

    fn column_with_two_types(&self) -> Option<&String> {
        let mut types = HashMap::new();
        let conflict = self.types.iter().find(|(column, data_type)| {
            types.insert(column, data_type).is_some_and(|earlier| earlier != data_type)
        });
        conflict.map(|(column, _)| column)
    }
}
