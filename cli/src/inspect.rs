//! `fragmenta log` and `fragmenta verify`

use arrow::temporal_conversions::timestamp_us_to_datetime;
use fragmenta::{Database, Error, HistoryEntry, TableName};

use crate::error::Result;
use crate::terminal::{Terminal, count, say, tell};

pub(crate) fn log(database: &Database, table: &str) -> Result<()> {
    for HistoryEntry { version, timestamp, operation, summary, .. } in
        database.table(TableName::parse(table)?)?.history()?
    {
        let time = timestamp_us_to_datetime(timestamp.get())
            .unwrap_or_default()
            .format("%Y-%m-%dT%H:%M:%S%.6fZ");
        say(format_args!("{version:>6}  {time}  {operation:<14}  {summary}"))?;
    }
    Ok(())
}

/// The one table that was named, or else all.
pub(crate) fn names(database: &Database, table: Option<&str>) -> Result<Vec<TableName>> {
    Ok(table.map_or_else(|| database.table_names(), |table| Ok(vec![TableName::parse(table)?]))?)
}

pub(crate) fn verify(database: &Database, table: Option<&str>, terminal: &Terminal) -> Result<()> {
    let mut damaged = 0;
    for name in names(database, table)? {
        let work = terminal.begin();
        let damage = database.table(&name)?.with_monitor(work.showing_progress()).verify();
        work.end();
        let damage = damage?;
        damage.iter().for_each(|found| tell(format_args!("error: {found}")));
        say(format_args!("{name}: {}", if damage.is_empty() { "ok" } else { "damaged" }))?;
        damaged += u64::from(!damage.is_empty());
    }
    if damaged == 0 {
        Ok(())
    } else {
        Err(Error::invalid(format!("damage was found in {}", count(damaged, "table"))).into())
    }
}
