//! `fragmenta log`, and the choice of tables that the other inspecting commands share.

use fragmenta::{Database, HistoryEntry, TableName};

use crate::error::Result;
use crate::terminal::{instant, print_line};

pub(crate) fn log(database: &Database, table: &str) -> Result<()> {
    for HistoryEntry { version, timestamp, operation, summary, .. } in
        database.table(TableName::parse(table)?)?.history()?
    {
        let time = instant(timestamp);
        print_line(format_args!("{version:>6}  {time}  {operation:<14}  {summary}"))?;
    }
    Ok(())
}

/// Returns the name `table` if it is given, or else the names of all tables.
pub(crate) fn names(database: &Database, table: Option<&str>) -> Result<Vec<TableName>> {
    Ok(table.map_or_else(|| database.table_names(), |table| Ok(vec![TableName::parse(table)?]))?)
}
