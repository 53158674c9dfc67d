//! `fragmenta verify`, `fragmenta repair` and `fragmenta backup`

use std::path::Path;

use clap::Args;
use fragmenta::{BackupOptions, Database, Error, RepairOptions, TableName};

use crate::error::Result;
use crate::inspect::names;
use crate::terminal::{Terminal, count, eprint_line, print_line};

#[derive(Args)]
pub(crate) struct Arguments {
    /// Repair only this table and the views over it [default: all tables]
    table: Option<String>,
    /// List the damage and what is lost, without changing anything
    #[arg(long)]
    dry_run: bool,
    /// Discard the rows and versions that cannot be recovered
    #[arg(long)]
    accept_loss: bool,
}

pub(crate) fn verify(
    database: &Database,
    db: &Path,
    table: Option<&str>,
    terminal: &Terminal,
) -> Result<()> {
    let show = |damage: &[Error]| {
        damage.iter().for_each(|found| eprint_line(format_args!("error: {found}")))
    };
    let work = terminal.begin();
    let in_log = database.with_monitor(work.monitor.clone()).verify_log()?;
    work.end();
    show(&in_log);
    let names = match names(database, table) {
        Err(_) if !in_log.is_empty() => Vec::new(),
        names => names?,
    };
    let mut damaged = 0;
    for name in names {
        let work = terminal.begin();
        let damage = database
            .with_monitor(work.showing_progress())
            .table(&name)
            .and_then(|table| table.verify());
        work.end();
        let damage = damage?;
        show(&damage);
        print_line(format_args!("{name}: {}", if damage.is_empty() { "ok" } else { "damaged" }))?;
        damaged += u64::from(!damage.is_empty());
    }
    let places = [
        (!in_log.is_empty()).then(|| "the database's log".to_owned()),
        (damaged > 0).then(|| count(damaged, "table")),
    ];
    match Vec::from_iter(places.into_iter().flatten()).join(" and ") {
        places if places.is_empty() => Ok(()),
        places => Err(Error::invalid(format!(
            "damage was found in {places}; run: fragmenta repair {}",
            db.display()
        ))
        .into()),
    }
}

pub(crate) fn repair(
    database: &Database,
    arguments: &Arguments,
    terminal: &Terminal,
) -> Result<()> {
    let mut options = RepairOptions::default();
    options.table = arguments.table.as_deref().map(TableName::parse).transpose()?;
    options.dry_run = arguments.dry_run;
    options.accept_loss = arguments.accept_loss;
    let work = terminal.begin();
    let findings = database.with_monitor(work.showing_progress()).repair(&options);
    work.end();
    let findings = findings?;
    findings.iter().try_for_each(print_line)?;
    let advice = match findings.iter().any(|finding| !finding.is_mended) {
        false if findings.is_empty() => return print_line("No damage was found."),
        false => return Ok(()),
        true if arguments.dry_run => return print_line("Nothing was changed."),
        true if arguments.accept_loss => {
            "some tables cannot be repaired; drop them, or restore a backup"
        }
        true => {
            "some of the data is lost; restore a backup, or run again with --accept-loss to go on without it"
        }
    };
    Err(Error::invalid(advice).into())
}

pub(crate) fn backup(
    database: &Database,
    target: &Database,
    history: bool,
    terminal: &Terminal,
) -> Result<()> {
    let mut options = BackupOptions::default();
    options.history = history;
    let work = terminal.begin();
    let outcome = database.with_monitor(work.monitor.clone()).backup(target, &options);
    work.end();
    let outcome = outcome?;
    let tables = count(outcome.tables, "table");
    let files = count(outcome.files_copied, "new file");
    print_line(format_args!(
        "Backed up {tables}: copied {files}, {}.",
        indicatif::HumanBytes(outcome.bytes_copied)
    ))
}
