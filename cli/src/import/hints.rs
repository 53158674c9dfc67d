//! The flags that take the place of a guess.

use arrow::datatypes::{DataType, TimeUnit};
use clap::{Args, ValueEnum};
use encoding_rs::Encoding;
use fragmenta_io::Format;

#[derive(Args)]
#[command(next_help_heading = "In the place of a guess")]
pub(super) struct Hints {
    /// What the files are, whatever their names: parquet, csv, tsv or json
    #[arg(long, value_parser = parse_format)]
    pub(super) format: Option<Format>,
    /// The encoding of text files, such as utf-8, windows-1250 or shift_jis
    #[arg(long, value_name = "NAME", value_parser = parse_encoding)]
    pub(super) encoding: Option<&'static Encoding>,
    /// A new column's type: text, integer, float, boolean, date, timestamp, or one of Arrow's. May be repeated
    #[arg(long = "type", value_name = "COL=TYPE", value_parser = parse_type)]
    pub(super) types: Vec<(String, DataType)>,
    /// Take no columns from the names of key=value folders
    #[arg(long)]
    pub(super) no_folder_keys: bool,
    #[command(flatten)]
    pub(super) csv: CsvHints,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "For CSV and TSV")]
pub(super) struct CsvHints {
    /// The character between fields, or 'tab'
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    pub(super) delimiter: Option<u8>,
    /// The line that has the columns' names. Those above it are skipped
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub(super) header_line: Option<u64>,
    /// The columns' names, for a file that has no header
    #[arg(long, value_name = "COL,...", value_delimiter = ',', conflicts_with = "header_line")]
    pub(super) columns: Vec<String>,
    /// The mark before a number's fraction
    #[arg(long, value_enum)]
    pub(super) decimal: Option<Decimal>,
    /// Whether 01/02/2024 starts with the day or the month
    #[arg(long, value_enum)]
    pub(super) date_order: Option<DateOrder>,
    /// Text that means NULL, in every column. May be repeated
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    pub(super) nulls: Vec<String>,
    /// Whether to drop the spaces around values that are not in quotes
    #[arg(long, value_name = "BOOL")]
    pub(super) trim: Option<bool>,
    /// Take quotes for ordinary characters
    #[arg(long)]
    pub(super) no_quotes: bool,
    /// How a quote is written inside quotes: twice, or behind a backslash as in Spark and MySQL
    #[arg(long, value_enum, conflicts_with = "no_quotes")]
    pub(super) quote_escape: Option<QuoteEscape>,
    /// Whether an apostrophe before a formula is an escape, and is removed [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(super) escape_formulas: Option<bool>,
    /// Skip rows in which every value is missing
    #[arg(long, conflicts_with = "keep_every_row")]
    pub(super) skip_blank_rows: bool,
    /// Keep a spreadsheet's blank rows, and rows that equal the header
    #[arg(long)]
    pub(super) keep_every_row: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Decimal {
    #[value(alias = ".")]
    Point,
    #[value(alias = ",")]
    Comma,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum DateOrder {
    Dmy,
    Mdy,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum QuoteEscape {
    Double,
    Backslash,
}

fn parse_format(name: &str) -> Result<Format, &'static str> {
    Format::named(name).ok_or("it must be parquet, csv, tsv or json")
}

fn parse_encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes()).ok_or("no encoding has that name")
}

fn parse_delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("it must be 'tab', or one ASCII character other than a quote or a line break"),
    }
}

fn parse_type(text: &str) -> Result<(String, DataType), String> {
    let (column, name) = text.rsplit_once('=').ok_or("it must be COL=TYPE, as in zip=text")?;
    let data_type = match name.to_lowercase().as_str() {
        "text" | "string" => DataType::Utf8,
        "integer" | "bigint" => DataType::Int64,
        "float" | "double" => DataType::Float64,
        "boolean" => DataType::Boolean,
        "date" => DataType::Date32,
        "timestamp" => DataType::Timestamp(TimeUnit::Microsecond, None),
        _ => name.parse().map_err(|_| {
            format!(
                "'{name}' is not text, integer, float, boolean, date, timestamp, or an Arrow type such as 'Decimal128(10, 2)'"
            )
        })?,
    };
    Ok((column.to_owned(), data_type))
}
