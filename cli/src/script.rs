//! Runs a script: SQL statements, and between them the lines that are dot commands, such as `.tables`.

use std::ops::ControlFlow;
use std::time::Instant;

use arrow::array::{AsArray, RecordBatch};
use clap::ValueEnum;
use fragmenta::{Error, TableName};
use fragmenta_sql::Script;

use crate::client::Client;
use crate::error::{Failure, Result};
use crate::excerpt::excerpt;
use crate::printer::Format;
use crate::terminal::{count, eprint_line, print_line};

const HELP: &str = "\
.help            shows this list
.tables          lists the tables and views
.schema [NAME]   shows the definition of one table or view, or of all
.mode MODE       prints rows as table, which fits the terminal; full, which cuts nothing; csv; or jsonl
.timer on|off    shows how long each statement takes
.read FILE       runs a file of statements and commands
.quit            leaves";

/// The maximum depth of files that `.read` each other.
const MAX_DEPTH: usize = 16;

/// Returns whether `line` is a dot command, provided that no statement is unfinished before it.
pub(crate) fn is_command(line: &str) -> bool {
    line.trim_start()
        .strip_prefix('.')
        .is_some_and(|name| name.starts_with(|c: char| c.is_ascii_alphabetic()))
}

/// Runs `text` up to the first error. Breaks at `.quit`.
pub(crate) fn run(client: &mut Client<'_>, text: &str) -> Result<ControlFlow<()>> {
    run_nested(client, text, 0)
}

fn run_nested(client: &mut Client<'_>, text: &str, depth: usize) -> Result<ControlFlow<()>> {
    let mut statements = String::new();
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').split_inclusive('\n')) {
        if !is_command(line) || !Script::new(&statements).is_complete() {
            statements += line;
            continue;
        }
        run_statements(client, &statements)?;
        if run_command(client, line.trim().trim_end_matches(';'), depth)?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
        // The empty lines keep the line numbers in errors right.
        statements = "\n".repeat(number);
    }
    run_statements(client, &statements).map(ControlFlow::Continue)
}

fn run_statements(client: &mut Client<'_>, text: &str) -> Result<()> {
    let outcome = Script::new(text).try_for_each(|statement| -> Result<()> {
        let start = Instant::now();
        let rows = client.execute(statement)?;
        if client.shows_time {
            let rows = rows.map_or("Done".to_owned(), |rows| count(rows as u64, "row"));
            eprint_line(format_args!("{rows} in {:.1?}", start.elapsed()));
        }
        Ok(())
    });
    outcome.map_err(|failure| match excerpt(text, &failure.to_string()) {
        Some(excerpt) => Failure::Located { cause: Box::new(failure), excerpt },
        None => failure,
    })
}

fn run_command(client: &mut Client<'_>, line: &str, depth: usize) -> Result<ControlFlow<()>> {
    let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    match (name, argument.trim()) {
        (".quit" | ".exit", "") => return Ok(ControlFlow::Break(())),
        (".help", _) => print_line(HELP)?,
        (".tables", "") => relations(client)?.iter().try_for_each(print_line)?,
        (".schema", "") => {
            for name in relations(client)? {
                let [namespace, table] =
                    [name.namespace(), name.table()].map(|part| part.replace('"', "\"\""));
                print_definition(client, &format!("\"{namespace}\".\"{table}\""))?;
            }
        }
        (".schema", name) => print_definition(client, name)?,
        (".mode", name) if let Ok(format) = Format::from_str(name, false) => client.format = format,
        (".timer", state @ ("on" | "off")) => client.shows_time = state == "on",
        (".read", _) if depth == MAX_DEPTH => {
            return Err(Error::invalid(format!(
                "files read each other more than {MAX_DEPTH} levels deep"
            ))
            .into());
        }
        (".read", file) if !file.is_empty() => {
            let file = file.trim_matches(['\'', '"']);
            return run_nested(
                client,
                &std::fs::read_to_string(file).map_err(Failure::io(file))?,
                depth + 1,
            );
        }
        _ => {
            let usage = HELP.lines().find(|usage| usage.split(' ').next() == Some(name));
            return Err(Error::invalid(match usage {
                Some(usage) => format!("the command is written as\n{usage}"),
                None => format!("there is no command '{name}'; .help lists them"),
            })
            .into());
        }
    }
    Ok(ControlFlow::Continue(()))
}

/// Returns the values of a text `column`.
fn texts<'a>(rows: &'a [RecordBatch], column: &'a str) -> impl Iterator<Item = &'a str> {
    rows.iter()
        .filter_map(move |batch| batch.column_by_name(column)?.as_string_opt::<i32>())
        .flatten()
        .flatten()
}

fn relations(client: &mut Client<'_>) -> Result<Vec<TableName>> {
    let rows = client.query("SHOW TABLES")?;
    Ok(texts(&rows, "table_schema")
        .zip(texts(&rows, "table_name"))
        .map(|(namespace, table)| TableName::new(namespace, table))
        .collect())
}

fn print_definition(client: &mut Client<'_>, name: &str) -> Result<()> {
    let rows = client.query(&format!("SHOW CREATE TABLE {name}"))?;
    texts(&rows, "definition").try_for_each(|definition| print_line(format_args!("{definition};")))
}
