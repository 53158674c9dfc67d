//! `fragmenta sql`: runs statements from the arguments, a file or standard input, or starts the shell.

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Args;
use fragmenta::Database;
use fragmenta_sql::BlockingSession;

use crate::client::Client;
use crate::error::{Failure, Result};
use crate::formulas::Formulas;
use crate::printer::Format;
use crate::script;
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

pub(crate) fn run(database: Database, arguments: &Arguments, terminal: &Terminal) -> Result<()> {
    if !matches!(arguments.format, Format::Csv) {
        arguments.formulas.refuse("--format csv")?;
    }
    let is_interactive =
        arguments.commands.is_empty() && arguments.file.is_none() && std::io::stdin().is_terminal();
    let session = BlockingSession::new(database);
    let mut client = Client {
        session,
        format: arguments.format,
        escapes_formulas: arguments.formulas.are_escaped(),
        shows_time: is_interactive,
        is_cancelled: false,
        is_interactive,
        terminal,
    };
    let outcome = run_statements(&mut client, arguments);
    outcome.and(client.close())
}

fn run_statements(client: &mut Client<'_>, arguments: &Arguments) -> Result<()> {
    if client.is_interactive {
        return crate::shell::run(client);
    }
    client.is_cancelled = client.terminal.idle();
    let mut scripts = arguments.commands.clone();
    if let Some(file) = &arguments.file {
        scripts.push(std::fs::read_to_string(file).map_err(Failure::io(file.display()))?);
    }
    if scripts.is_empty() {
        scripts.push(
            std::io::read_to_string(std::io::stdin()).map_err(Failure::io("standard input"))?,
        );
    }
    for text in &scripts {
        if script::run(client, text)?.is_break() {
            break;
        }
    }
    Ok(())
}
