//! `fragmenta export`: writes the latest version of a table to a file.

use std::path::PathBuf;

use arrow::array::RecordBatch;
use clap::Args;
use fragmenta::{Database, Error, Rows, TableName};
use fragmenta_io::{Export, Format, TextStyle};

use crate::error::Result;
use crate::formulas::Formulas;
use crate::terminal::{Terminal, count, print_line, warn};

#[derive(Args)]
pub(crate) struct Arguments {
    /// The table, as TABLE or NAMESPACE.TABLE
    table: String,
    /// A .parquet, .csv, .tsv or .jsonl file. The last three may also end in .gz, .zst, .bz2 or .xz
    file: PathBuf,
    #[command(flatten)]
    formulas: Formulas,
}

pub(crate) fn run(
    database: &Database,
    Arguments { table, file, formulas }: &Arguments,
    terminal: &Terminal,
) -> Result<()> {
    let format = Format::of_name(file).ok_or_else(|| {
        Error::invalid(format!(
            "{}: the name must end in .parquet, .csv, .tsv or .jsonl",
            file.display()
        ))
    })?;
    let mut export = Export::new(format, file)?;
    match &mut export {
        Export::Text(TextStyle::Csv(csv), _) => csv.escapes_formulas = formulas.are_escaped(),
        _ => formulas.refuse("a .csv or .tsv file")?,
    }
    let snapshot = database.table(TableName::parse(table)?)?.snapshot()?;
    let scan = snapshot.scan();
    scan.warnings()?.iter().for_each(warn);
    let work = terminal.begin();
    let mut done = 0;
    let batches = scan.batches()?.map(|batch| {
        work.monitor.check()?;
        done += batch.as_ref().map_or(0, RecordBatch::num_rows) as u64;
        work.show("exporting", done, Some(snapshot.row_count()));
        batch
    });
    let exported = export.to_file(Rows::new(snapshot.schema().clone(), batches), file);
    work.end();
    let exported = exported?;
    Formulas::report(exported.escaped);
    print_line(format_args!("Exported {} to {}.", count(exported.rows, "row"), file.display()))
}
