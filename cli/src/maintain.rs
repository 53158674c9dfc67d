//! `fragmenta maintain`

use std::time::Duration;

use clap::Args;
use fragmenta::{Database, Error, Report};

use crate::error::Result;
use crate::terminal::{Terminal, count, say, tell};

/// How soon a watch looks again. A writer that waits for its rows to be covered waits about so long.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Args)]
pub(crate) struct Arguments {
    /// One table, in the place of all
    table: Option<String>,
    /// Say what is due and why, and change nothing
    #[arg(long, conflicts_with = "watch")]
    dry_run: bool,
    /// Keep going beside other writers, until Ctrl-C or SIGTERM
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
    let (mut done, mut failed, mut printed) = (0, 0, Ok(()));
    let mut print = |line: String| {
        // With nobody left to tell, the work stops.
        if let Err(error) = say(line) {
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
            tell(format_args!("error: {what}: {error}"));
        }
        _ => {}
    };
    let outcome = match arguments {
        Arguments { watch: true, .. } => maintenance.watch(PAUSE, report),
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
        (false, 0, 0) => say("Nothing is due."),
        (false, _, 1..) => Err(Error::invalid(format!("{} failed", count(failed, "job"))).into()),
        _ => Ok(()),
    }
}
