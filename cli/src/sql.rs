//! `fragmenta sql`: runs statements from the arguments, a file or standard input, or starts the shell.

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use fragmenta::{Database, Error};
use fragmenta_io::{CsvOptions, TextStyle};
use fragmenta_sql::{BlockingSession, Script};

use crate::client::Client;
use crate::error::{Failure, Result};
use crate::formulas::Formulas;
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct Arguments {
    /// Statements to run, separated by ';'. May be repeated
    #[arg(short = 'c', long = "command", value_name = "SQL", allow_hyphen_values = true)]
    commands: Vec<String>,
    /// A file of statements, which run after those of -c
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// How to print rows
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    #[command(flatten)]
    formulas: Formulas,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Csv,
    Jsonl,
}

pub(crate) fn run(database: Database, arguments: &Arguments, terminal: &Terminal) -> Result<()> {
    let escapes_formulas = arguments.formulas.are_escaped();
    let style = match arguments.format {
        Format::Csv => {
            Some(TextStyle::Csv(CsvOptions { escapes_formulas, ..CsvOptions::new(',') }))
        }
        Format::Table => None,
        Format::Jsonl => Some(TextStyle::JsonLines),
    };
    if !matches!(arguments.format, Format::Csv) {
        arguments.formulas.refuse("--format csv")?;
    }
    let mut client = Client { session: BlockingSession::new(database), style, terminal };
    let outcome = run_statements(&mut client, arguments);
    outcome.and(client.close())
}

fn run_statements(client: &mut Client<'_>, arguments: &Arguments) -> Result<()> {
    let terminal = client.terminal;
    let mut scripts = arguments.commands.clone();
    if scripts.is_empty() && arguments.file.is_none() && std::io::stdin().is_terminal() {
        return crate::shell::run(client);
    }
    // Reading and parsing do not check a monitor, so let a signal end the process while they run.
    let mut is_cancelled = terminal.idle();
    if let Some(file) = &arguments.file {
        scripts.push(std::fs::read_to_string(file).map_err(Failure::io(file.display()))?);
    }
    if scripts.is_empty() {
        scripts.push(
            std::io::read_to_string(std::io::stdin()).map_err(Failure::io("standard input"))?,
        );
    }
    let mut statements =
        scripts.iter().flat_map(|script| Script::new(script.trim_start_matches('\u{feff}')));
    statements.try_for_each(|statement| {
        // A signal that arrived too late to stop the previous statement stops this one.
        if is_cancelled {
            return Err(Error::Cancelled.into());
        }
        client.execute(statement)?;
        is_cancelled = terminal.idle();
        Ok(())
    })
}
