//! `fragmenta status`: shows how current each index, computed column, materialized view and source is.

mod bytes;
mod sources;

use clap::Args;
use fragmenta::views::ViewStatus;
use fragmenta::{Database, Derived, Error, Freshness, Share, Snapshot, TableName};
use fragmenta_sql::view_query;

use crate::error::Result;
use crate::terminal::{count, instant, print_line};

/// The maximum width of a coverage bar. Each mark stands for one fragment, or for several if there are more than this.
const MAX_BAR_MARKS: usize = 48;

#[derive(Args)]
pub(crate) struct Arguments {
    /// Show only this table [default: all tables]
    table: Option<String>,
    /// Exit with 1 if anything is stale
    #[arg(long)]
    check: bool,
}

pub(crate) fn run(database: &Database, arguments: &Arguments) -> Result<()> {
    database.check_exists()?;
    let mut stale = Vec::new();
    let mut only = None;
    for name in crate::inspect::names(database, arguments.table.as_deref())? {
        let head = database.table(name)?.snapshot()?;
        let name = head.table().name();
        let mut lines = vec![heading(&head)];
        match head.view_status() {
            Ok(None) => {}
            Ok(Some(view)) => {
                lines.extend(describe_view(name, &view, &view_query(database, &view.definition)?));
                lines.extend(describe_state(&head));
                stale.extend(view.is_stale().then(|| format!("materialized view {name}")));
            }
            // The view reads a subsource that has stopped.
            Err(Error::InvalidInput { message }) => {
                lines.push(format!("  stale: {message}"));
                stale.push(format!("materialized view {name}"));
            }
            Err(error) => return Err(error.into()),
        }
        for derived in head.freshness() {
            lines.extend(describe(name, &derived));
            stale.extend((derived.rows().stale > 0).then(|| format!("{} of {name}", derived.name)));
        }
        print_line(lines.join("\n"))?;
        only = arguments.table.is_some().then(|| head.table().clone());
    }
    for source in database.sources()? {
        if only
            .as_ref()
            .is_none_or(|only| source.tables.iter().any(|table| table.name() == only.name()))
        {
            let status = fragmenta_sources::status(database, &source)?;
            print_line(sources::describe(&status, &fragmenta_sources::subsources(&source)?))?;
            stale.extend(status.error.is_some().then(|| format!("source {}", status.name)));
        }
    }
    bytes::describe(database, only.as_ref())?.iter().try_for_each(print_line)?;
    match arguments.check && !stale.is_empty() {
        true => Err(Error::invalid(format!("stale: {}", stale.join(", "))).into()),
        false => Ok(()),
    }
}

fn heading(head: &Snapshot) -> String {
    let partitioned = match head.partition_columns() {
        columns if columns.is_empty() => String::new(),
        columns => format!(", partitioned by {}", columns.join(", ")),
    };
    let rows = count(head.row_count(), "row");
    let fragments = count(head.fragment_count() as u64, "fragment");
    format!(
        "{}: {rows} in {fragments}{partitioned}, at version {}",
        head.table().name(),
        head.version()
    )
}

fn describe(table: &TableName, derived: &Freshness) -> Vec<String> {
    let Freshness { kind, name, definition, fragments, .. } = derived;
    let rows = derived.rows();
    let mut state = format!("{} covered, {} stale", count(rows.current, "row"), rows.stale);
    if rows.outside > 0 {
        state += &format!(", {} outside its partitions", rows.outside);
    }
    let marks = fragments.chunks(fragments.len().div_ceil(MAX_BAR_MARKS).max(1));
    let bar: String = marks.map(|shares| mark(shares.iter().copied().sum())).collect();
    let kind = if *kind == Derived::Column { "column" } else { "index" };
    let mut lines = vec![format!("  {kind} {name}: {definition}"), format!("    [{bar}] {state}")];
    if rows.stale > 0 {
        lines.push(format!(
            "    next: ALTER TABLE {} REFRESH {} {}",
            qualified(table),
            kind.to_uppercase(),
            quoted(name)
        ));
    }
    lines
}

fn describe_view(name: &TableName, view: &ViewStatus, query: &str) -> Vec<String> {
    let query: Vec<&str> = query.split_whitespace().collect();
    let state = match view.changed_rows {
        Some(0) => match view.stale_sources.last() {
            Some(source) => format!("stale: it reads the stale view {source}"),
            None => view
                .as_of
                .map_or("current".to_owned(), |time| format!("current as of {}", instant(time))),
        },
        Some(rows) => format!("stale: {} changed in its sources", count(rows, "row")),
        None => view.reason.map_or("stale".to_owned(), |reason| format!("stale: {reason}")),
    };
    let mut lines =
        vec![format!("  materialized view: {}", query.join(" ")), format!("    {state}")];
    if view.is_stale() {
        let views = view.stale_sources.iter().chain([name]);
        let refreshes: Vec<String> =
            views.map(|view| format!("REFRESH MATERIALIZED VIEW {}", qualified(view))).collect();
        lines.push(format!("    next: {}", refreshes.join("; ")));
    }
    lines
}

/// Returns a line for each index that a materialized view keeps, after the reason for its last rebuild.
fn describe_state(view: &Snapshot) -> Vec<String> {
    let Some(state) = view.view_state() else { return Vec::new() };
    let reason = state
        .rebuild_reason
        .iter()
        .map(|reason| format!("    its last refresh was a rebuild, because {reason}"));
    let indexes = state.indexes.iter().map(|index| {
        format!(
            "    keeps {}: {}, {}",
            index.label,
            count(index.rows(), "row"),
            count(index.bytes(), "byte")
        )
    });
    reason.chain(indexes).collect()
}

fn mark(rows: Share) -> char {
    match (rows.current, rows.stale) {
        (0, 0) => '·',
        (0, _) => '░',
        (_, 0) => '█',
        _ => '▒',
    }
}

fn qualified(table: &TableName) -> String {
    match table.namespace() {
        TableName::DEFAULT_NAMESPACE => quoted(table.table()),
        namespace => format!("{}.{}", quoted(namespace), quoted(table.table())),
    }
}

/// Returns `name` as a SQL identifier, in quotes if it needs them.
fn quoted(name: &str) -> String {
    let is_word =
        |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '_';
    match name.chars().all(is_word) && !name.starts_with(|first: char| first.is_ascii_digit()) {
        true => name.to_owned(),
        false => format!("\"{}\"", name.replace('"', "\"\"")),
    }
}
