//! The `fragmenta` command: SQL, import, export, maintenance, and inspection of tables.
//!
//! Results go to standard output, and everything else to standard error. The command reaches tables only through
//! the public APIs of the engine, `fragmenta-io`, `fragmenta-sql` and `fragmenta-server`.

mod client;
mod error;
mod excerpt;
mod export;
mod fitted;
mod formulas;
mod import;
mod inspect;
mod json_log;
mod maintain;
mod printer;
mod recover;
mod script;
mod serve;
mod shell;
mod sql;
mod status;
mod terminal;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use fragmenta::Database;
use fragmenta_memory::parse_size;

use crate::error::{Failure, Result};
use crate::terminal::Terminal;

/// The stack size of the thread that runs the command. Planning recurses as deeply as a statement is nested.
const STACK_BYTES: usize = 64 << 20;

/// Tables as versioned Parquet fragments, with indexes that refresh at the cost of what changed.
#[derive(Parser)]
#[command(name = "fragmenta", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The maximum memory to use, such as 256MB or 2GB. Data that does not fit spills to TMPDIR [default: half of the machine's memory]
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<u64>,
}

#[derive(Subcommand)]
enum Command {
    /// Run SQL from -c, -f or standard input, or start an interactive shell
    Sql {
        /// The database's folder, or its s3://, gs:// or az:// address. The first write creates it
        db: PathBuf,
        #[command(flatten)]
        arguments: sql::Arguments,
    },
    /// Create a table from files, or append them to it, in one commit
    Import {
        /// The database's folder, or its s3://, gs:// or az:// address. The first write creates it
        db: PathBuf,
        #[command(flatten)]
        arguments: Box<import::Arguments>,
    },
    /// Write a table to a file
    Export {
        /// The database's folder, or its s3://, gs:// or az:// address
        db: PathBuf,
        #[command(flatten)]
        arguments: export::Arguments,
    },
    /// Show which indexes, computed columns and materialized views are stale, and how to refresh them
    Status {
        /// The database's folder, or its s3://, gs:// or az:// address
        db: PathBuf,
        #[command(flatten)]
        arguments: status::Arguments,
    },
    /// Run the maintenance that is due: compaction, refreshes, segment merges and vacuum
    Maintain {
        /// The database's folder, or its s3://, gs:// or az:// address
        db: PathBuf,
        #[command(flatten)]
        arguments: maintain::Arguments,
    },
    /// Serve PostgreSQL's clients, and keep indexes and views current, until Ctrl-C or SIGTERM
    Serve {
        /// The database's folder, or its s3://, gs:// or az:// address. The first write creates it
        db: PathBuf,
        #[command(flatten)]
        arguments: serve::Arguments,
    },
    /// Add, remove or list the users of `serve`
    User {
        /// The file of users
        file: PathBuf,
        #[command(subcommand)]
        command: serve::UserCommand,
    },
    /// Show a table's commits, oldest first
    Log {
        /// The database's folder, or its s3://, gs:// or az:// address
        db: PathBuf,
        /// The table, as TABLE or NAMESPACE.TABLE
        table: String,
    },
    /// Check that every file is intact and every index agrees with its table
    Verify {
        /// The database's folder, or its s3://, gs:// or az:// address
        db: PathBuf,
        /// Check only this table [default: all tables]
        table: Option<String>,
    },
    /// Rebuild what is damaged, and list what is lost
    Repair {
        /// The database's folder, or its s3://, gs:// or az:// address
        db: PathBuf,
        #[command(flatten)]
        arguments: recover::Arguments,
    },
    /// Copy a consistent snapshot of the database without blocking writers. A later run copies only new files
    Backup {
        /// The database's folder, or its s3://, gs:// or az:// address
        db: PathBuf,
        /// The backup's folder or address. To restore, open it as a database, or back it up to a new place
        target: PathBuf,
        /// Also copy the earlier versions, for time travel
        #[arg(long)]
        history: bool,
    },
}

fn open(db: &Path, memory_limit: Option<u64>) -> Result<Database> {
    let limit = memory_limit.unwrap_or_else(Database::default_memory_limit);
    Ok(fragmenta_sql::with_sql(&Database::open(db)?.with_memory_limit(limit)?))
}

/// Like [`open`], but a missing folder is an error. It would otherwise be an empty database that passes every check.
fn open_existing(db: &Path, memory_limit: Option<u64>) -> Result<Database> {
    let database = open(db, memory_limit)?;
    if !db.to_string_lossy().contains("://") {
        db.metadata().map_err(Failure::io(db.display()))?;
    }
    Ok(database)
}

fn run(arguments: Arguments) -> Result<()> {
    let terminal = Terminal::new();
    match arguments.command {
        // The shell continues after Ctrl-C, so `sql` gives each statement its own monitor.
        Command::Sql { .. } => dispatch(arguments, terminal),
        _ => terminal.begin().monitor.watch(|| dispatch(arguments, terminal)),
    }
}

fn dispatch(Arguments { command, memory_limit }: Arguments, terminal: Terminal) -> Result<()> {
    let open = |db: &Path| open(db, memory_limit);
    let open_existing = |db: &Path| open_existing(db, memory_limit);
    match command {
        Command::Sql { db, arguments } => sql::run(open(&db)?, &arguments, &terminal),
        Command::Import { db, arguments } => import::run(&open(&db)?, &arguments, &terminal),
        Command::Export { db, arguments } => export::run(&open(&db)?, &arguments, &terminal),
        Command::Status { db, arguments } => status::run(&open_existing(&db)?, &arguments),
        Command::Maintain { db, arguments } => {
            maintain::run(&open_existing(&db)?, &arguments, &terminal)
        }
        Command::Serve { db, arguments } => serve::run(&open(&db)?, arguments, &terminal),
        Command::User { file, command } => serve::edit_users(&file, command, &terminal),
        Command::Log { db, table } => inspect::log(&open(&db)?, &table),
        Command::Verify { db, table } => {
            recover::verify(&open_existing(&db)?, &db, table.as_deref(), &terminal)
        }
        Command::Repair { db, arguments } => {
            recover::repair(&open_existing(&db)?, &arguments, &terminal)
        }
        Command::Backup { db, target, history } => {
            recover::backup(&open_existing(&db)?, &open(&target)?, history, &terminal)
        }
    }
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(|| run(arguments));
    match worker
        .map_err(Failure::io("a thread"))
        .and_then(|worker| worker.join().unwrap_or_else(|p| std::panic::resume_unwind(p)))
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            terminal::report(&failure);
            ExitCode::FAILURE
        }
    }
}
