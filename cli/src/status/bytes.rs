//! The disk usage section of `fragmenta status`: bytes by purpose, with the statement that would free them.

use fragmenta::{Database, Purpose, Table, TableName, Usage};

use super::{qualified, quoted};
use crate::error::Result;

/// Returns a line for each purpose, and the total. Files in external paths are listed separately.
pub(super) fn describe(database: &Database, only: Option<&Table>) -> Result<Vec<String>> {
    let usage = only.map_or_else(|| database.usage(), Table::usage)?;
    let any_table = usage.iter().find_map(|entry| entry.table.as_ref());
    let (mut inside, mut outside) = (Vec::new(), Vec::new());
    for entry in &usage {
        let advice = match &entry.table {
            Some(table) => advice_for(&database.table(table)?, &entry.purpose)?,
            None => advice_without_table(&entry.purpose, any_table),
        };
        inside.push((entry.bytes, label(entry), advice.clone()));
        outside.push((entry.external_bytes, label(entry), advice));
    }
    Ok([listing("bytes", inside), listing("bytes in external paths", outside)].concat())
}

fn listing(heading: &str, mut rows: Vec<(u64, String, Option<String>)>) -> Vec<String> {
    rows.retain(|(bytes, ..)| *bytes > 0);
    if rows.is_empty() {
        return Vec::new();
    }
    let total: u64 = rows.iter().map(|(bytes, ..)| bytes).sum();
    let digits = total.to_string().len();
    let width = rows.iter().map(|(_, label, _)| label.chars().count()).max().unwrap_or(0);
    let mut lines = vec![String::new(), format!("{heading}:")];
    lines.extend(rows.iter().map(|(bytes, label, advice)| match advice {
        Some(advice) => format!("  {bytes:>digits$}  {label:width$}  free: {advice}"),
        None => format!("  {bytes:>digits$}  {label}"),
    }));
    lines.push(format!("  {total}  total"));
    lines
}

fn label(Usage { table, purpose, .. }: &Usage) -> String {
    let what = match purpose {
        Purpose::Index(name) | Purpose::Tag(name) => format!("{purpose} {name}"),
        Purpose::DroppedTable(Some(name), _) => format!("{purpose} {name}"),
        _ => purpose.to_string(),
    };
    table.as_ref().map_or(what.clone(), |table| format!("{table}: {what}"))
}

fn advice_for(table: &Table, purpose: &Purpose) -> Result<Option<String>> {
    let head = table.snapshot()?;
    let name = qualified(table.name());
    let vacuum = |version| format!("VACUUM {name} WITH (before_version = {version})");
    let then_vacuum = |statement: String| format!("{statement}; {}", vacuum(head.version().next()));
    Ok(Some(match purpose {
        Purpose::LiveData | Purpose::ViewState if head.lineage().is_some() => {
            format!("DROP MATERIALIZED VIEW {name}")
        }
        Purpose::LiveData => format!("DROP TABLE {name} PURGE"),
        Purpose::Index(index) => then_vacuum(format!("DROP INDEX {} ON {name}", quoted(index))),
        Purpose::Tag(tag) => then_vacuum(format!("ALTER TABLE {name} DROP TAG {}", quoted(tag))),
        Purpose::OldVersions => vacuum(head.version()),
        Purpose::Leftovers => remove_leftovers(table.name()),
        _ => return Ok(None),
    }))
}

fn advice_without_table(purpose: &Purpose, any_table: Option<&TableName>) -> Option<String> {
    match purpose {
        // Use the id, because a new table may have taken the name by the time the statement runs.
        Purpose::DroppedTable(_, id) => Some(format!("DROP TABLE \"{id}\" PURGE")),
        Purpose::Leftovers => any_table.map(remove_leftovers),
        _ => None,
    }
}

fn remove_leftovers(table: &TableName) -> String {
    format!("VACUUM {} WITH (delete_unverified = true)", qualified(table))
}
