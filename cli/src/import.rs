//! `fragmenta import`: turns flags into [`ImportOptions`], and prints the outcome.

use std::path::{Path, PathBuf};

use arrow::datatypes::FieldRef;
use clap::error::ErrorKind;
use clap::{Args, value_parser};
use fragmenta::{Database, TableName, WriteOptions};
use fragmenta_io::{CsvReadOptions, ImportOptions, Imported, Input, import, silence_caught_panics};

use crate::error::Result;
use crate::terminal::{Terminal, count, eprint_line, print_line};

#[derive(Args)]
pub(crate) struct Arguments {
    /// The table, as TABLE or NAMESPACE.TABLE
    table: String,
    /// Parquet, CSV, TSV, JSON Lines or a JSON array, plain or compressed, or a folder of such files. '-' is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The maximum number of rows in a fragment [default: 1048576]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    rows_per_fragment: Option<u32>,
    /// Partition a new table by these columns
    #[arg(long, value_name = "COL,...", value_delimiter = ',')]
    partition_by: Vec<String>,
    /// Refresh the table's indexes before returning
    #[arg(long)]
    refresh: bool,
    /// Update the rows that match on these key columns, and append the other rows
    #[arg(long, value_name = "KEY,...", value_delimiter = ',')]
    upsert: Vec<String>,
    /// Add the columns that the files have and the table lacks
    #[arg(long)]
    add_columns: bool,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    csv: CsvFlags,
}

#[derive(Args)]
#[command(next_help_heading = "To override what is detected")]
struct Overrides {
    /// The format of the files, regardless of their names: parquet, csv, tsv or json
    #[arg(long)]
    format: Option<String>,
    /// The encoding of text files, such as utf-8, windows-1250 or shift_jis
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The type of a new column: text, integer, float, boolean, date, timestamp, or an Arrow type. May be repeated
    #[arg(long = "type", value_name = "COL=TYPE")]
    types: Vec<String>,
    /// Do not turn the names of key=value folders into columns
    #[arg(long)]
    no_folder_keys: bool,
}

#[derive(Args)]
#[command(next_help_heading = "For CSV and TSV")]
struct CsvFlags {
    /// The character between fields, or 'tab'
    #[arg(long, value_name = "CHAR")]
    delimiter: Option<String>,
    /// The line that has the column names. The lines above it are skipped
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    header_line: Option<u64>,
    /// The column names, for a file that has no header
    #[arg(long, value_name = "COL,...", value_delimiter = ',', conflicts_with = "header_line")]
    columns: Vec<String>,
    /// The decimal separator in numbers
    #[arg(long, value_name = "point|comma")]
    decimal: Option<String>,
    /// Whether 01/02/2024 starts with the day or the month
    #[arg(long, value_name = "dmy|mdy")]
    date_order: Option<String>,
    /// Text that means NULL, in every column. May be repeated
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    nulls: Vec<String>,
    /// Whether to remove the spaces around unquoted values
    #[arg(long, value_name = "BOOL")]
    trim: Option<bool>,
    /// Treat quotes as ordinary characters
    #[arg(long)]
    no_quotes: bool,
    /// How a quote is written inside a quoted value: doubled, or after a backslash as in Spark and MySQL
    #[arg(long, value_name = "double|backslash", conflicts_with = "no_quotes")]
    quote_escape: Option<String>,
    /// Whether to remove the apostrophe that escapes a spreadsheet formula [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    escape_formulas: Option<bool>,
    /// Skip rows in which every value is missing
    #[arg(long, conflicts_with = "keep_every_row")]
    skip_blank_rows: bool,
    /// Keep a spreadsheet's blank rows, and rows that equal the header
    #[arg(long)]
    keep_every_row: bool,
}

pub(crate) fn run(database: &Database, arguments: &Arguments, terminal: &Terminal) -> Result<()> {
    let options = arguments.options().unwrap_or_else(|wrong_usage| {
        clap::Error::raw(ErrorKind::InvalidValue, format!("{wrong_usage}\n")).exit()
    });
    silence_caught_panics();
    let table = TableName::parse(&arguments.table)?;
    let inputs = arguments.files.iter().map(|path| match path == Path::new("-") {
        true => Input::Stream { name: "standard input".into(), reader: Box::new(std::io::stdin()) },
        false => Input::Path(path.clone()),
    });
    let work = terminal.begin();
    let database = database.with_monitor(work.monitor.clone());
    let bar = work.clone();
    let imported = import(&database, &table, inputs, &options, move |progress| {
        bar.show(progress.activity, progress.done, Some(progress.total));
    });
    work.end();

    let Imported {
        created,
        columns_added,
        version,
        rows_inserted,
        rows_updated,
        fragments_added,
        remarks,
        ..
    } = imported?;
    remarks.iter().for_each(eprint_line);
    if !columns_added.is_empty() {
        let columns: Vec<String> = columns_added.iter().map(describe_column).collect();
        eprint_line(format_args!("New columns: {}", columns.join(", ")));
    }
    let added =
        format!("{} in {}", count(rows_inserted, "row"), count(fragments_added, "fragment"));
    match created {
        Some(schema) => {
            let columns: Vec<String> = schema.fields().iter().map(describe_column).collect();
            eprint_line(format_args!("Columns: {}", columns.join(", ")));
            print_line(format_args!("Created {table}: {added}, at version {version}."))
        }
        None if arguments.upsert.is_empty() => {
            print_line(format_args!("Appended to {table}: {added}, at version {version}."))
        }
        None => print_line(format_args!(
            "Upserted into {table}: {} updated and {rows_inserted} inserted, at version {version}.",
            count(rows_updated, "row")
        )),
    }
}

fn describe_column(field: &FieldRef) -> String {
    match field.extension_type_name() {
        Some(extension) => format!("{} {extension}", field.name()),
        None => format!("{} {}", field.name(), field.data_type()),
    }
}

impl Arguments {
    fn options(&self) -> fragmenta::Result<ImportOptions> {
        let Self { overrides, csv, .. } = self;
        let mut write = WriteOptions::new().refresh(self.refresh).add_columns(self.add_columns);
        if let Some(rows) = self.rows_per_fragment {
            write = write.rows_per_fragment(rows);
        }
        if !self.partition_by.is_empty() {
            write = write.partition_by(&self.partition_by);
        }
        let mut options = ImportOptions {
            write,
            upsert_keys: self.upsert.clone(),
            no_folder_keys: overrides.no_folder_keys,
            names_flags: true,
            csv: CsvReadOptions {
                header_line: csv.header_line,
                columns: csv.columns.clone(),
                nulls: csv.nulls.clone(),
                trim: csv.trim,
                no_quotes: csv.no_quotes,
                escape_formulas: csv.escape_formulas,
                skip_blank_rows: csv.skip_blank_rows,
                keep_every_row: csv.keep_every_row,
                ..CsvReadOptions::default()
            },
            ..ImportOptions::default()
        };
        for (name, values) in [
            ("format", overrides.format.as_slice()),
            ("encoding", overrides.encoding.as_slice()),
            ("types", overrides.types.as_slice()),
            ("delimiter", csv.delimiter.as_slice()),
            ("decimal", csv.decimal.as_slice()),
            ("date_order", csv.date_order.as_slice()),
            ("quote_escape", csv.quote_escape.as_slice()),
        ] {
            values.iter().try_for_each(|value| options.set(name, value))?;
        }
        Ok(options)
    }
}
