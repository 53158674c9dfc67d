//! `fragmenta maintain`: runs or lists the maintenance jobs that are due, once or continuously.

use std::time::Duration;

use clap::Args;
use fragmenta::{Database, Error, Report};

use crate::error::Result;
use crate::terminal::{Terminal, count, eprint_line, print_line};

/// How often `--watch` looks for new jobs. A writer that waits for its rows to be indexed waits about this long.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Args)]
pub(crate) struct Arguments {
    /// Maintain only this table [default: all tables]
    table: Option<String>,
    /// List the jobs that are due and why, without changing anything
    #[arg(long, conflicts_with = "watch")]
    dry_run: bool,
    /// Keep running, concurrently with other writers, until Ctrl-C or SIGTERM
    #[arg(long)]
    watch: bool,
}

pub(crate) fn run(database: &Database, arguments: &Arguments, terminal: &Terminal) -> Result<()> {
    let work = terminal.begin();
    let database = database.with_monitor(work.monitor.clone());
    let maintenance = match &arguments.table {
        Some(table) => database.table(fragmenta::TableName::parse(table)?)?.maintenance(),
        None => database.maintenance(),
    };
    let mut done = 0;
    let mut failed = 0;
    let mut printed = Ok(());
    let mut print = |line: String| {
        // Stop working if standard output is closed.
        if let Err(error) = print_line(line) {
            printed = Err(error);
            work.monitor.cancel();
        }
    };
    let report = |report: Report| match report {
        Report::Done(job) => {
            done += 1;
            print(job.to_string());
        }
        Report::Failed { what, error } => {
            failed += 1;
            eprint_line(format_args!("error: {what}: {error}"));
        }
        _ => {}
    };
    let outcome = match arguments {
        Arguments { watch: true, .. } => maintenance.watch(WATCH_INTERVAL, report),
        Arguments { dry_run: true, .. } => maintenance.plan().map(|jobs| {
            done = jobs.len();
            jobs.iter().for_each(|job| {
                print(format!("{}: would {} ({})", job.table, job.work, job.reason))
            });
        }),
        _ => maintenance.run_reporting(report),
    };
    printed?;
    outcome?;
    match (arguments.watch, done, failed) {
        (false, 0, 0) => print_line("Nothing is due."),
        (false, _, 1..) => Err(Error::invalid(format!("{} failed", count(failed, "job"))).into()),
        _ => Ok(()),
    }
}
