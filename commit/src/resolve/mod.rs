//! Resolves (rebases) a transaction into an edit of the head. This step does no I/O, and is the
//! only place that assigns row, fragment and index ids, and that changes coverage.
//!
//! Conflicts are decided by rows and fields, not by the kinds of the two operations. [`resolve`]
//! first checks the transaction as a whole against the [`ConcurrentChanges`]. It then applies each
//! action to a [`Draft`]. An action either conflicts, or adapts to the head: an index segment, for
//! example, gives up the rows whose keys were updated during its build.

mod columns;
mod compaction;
mod computed;
mod concurrent;
mod draft;
mod history;
mod indexes;
mod lineage;
mod repair;
mod replace;
mod rows;

use std::sync::Arc;

use fragmenta_format::{Error, FileKind, Manifest, Result, Stamp};

pub(crate) use self::concurrent::ConcurrentChanges;
use self::draft::Draft;
use crate::{Action, Committed, Transaction};

/// Returns the result of committing `transaction` on `head` as `stamp`. `concurrent` must summarize
/// every edit between the transaction's read version and `head`.
pub(crate) fn resolve(
    transaction: &Transaction,
    concurrent: &ConcurrentChanges,
    head: &Arc<Manifest>,
    stamp: Stamp,
) -> Result<Committed> {
    let is_blind_replace =
        matches!(transaction.actions[..], [Action::Replace { replaced: None, .. }, ..]);
    if let Some((version, operation)) = concurrent.rows.last_reset().filter(|_| !is_blind_replace) {
        return Err(Error::conflict(format!(
            "version {version} ({operation}) replaced the table's contents"
        )));
    }
    let is_abandoned =
        |name: &str| FileKind::version_in(name).unwrap_or_default() < head.floors().writer;
    if let Some(file) = transaction.files().find(|file| is_abandoned(&file.name)) {
        return Err(Error::conflict(format!(
            "a vacuum took {} for abandoned, and may have deleted it",
            file.name
        )));
    }

    if let Some(file) = transaction.files().find(|file| concurrent.has_file(&file.name)) {
        return Err(Error::invalid(format!(
            "{} was committed already, by another transaction",
            file.name
        )));
    }
    lineage::check_writable(transaction, head)?;
    rows::check_untouched(transaction, concurrent, head)?;

    let mut draft = Draft::new(head, concurrent, stamp, &transaction.operation)?;
    for action in &transaction.actions {
        if draft.manifest().schema().ids().is_empty() != matches!(action, Action::CreateTable(_)) {
            return Err(Error::invalid(
                "a table is created once, by the first action of its first transaction",
            ));
        }
        match action {
            Action::CreateTable(schema) => rows::create_table(&mut draft, schema)?,
            Action::Append(files) => rows::append(&mut draft, files)?,
            Action::CreateIndex { definition, replace, segments } => {
                indexes::create(&mut draft, definition, *replace, segments)?
            }
            Action::AddSegments { index, name, segments } => {
                indexes::add_segments(&mut draft, *index, name, segments)?
            }
            Action::DropIndex(name) => indexes::drop(&mut draft, name)?,
            Action::WidenIndex { index, name, scope } => {
                indexes::widen(&mut draft, *index, name, scope)?
            }
            Action::NarrowIndex(name, partitions) => indexes::narrow(&mut draft, name, partitions)?,
            Action::MergeSegments { index, name, inputs, merged } => {
                indexes::merge(&mut draft, *index, name, inputs, merged)?
            }
            Action::Overwrite { files, replaced } => rows::overwrite(&mut draft, files, replaced)?,
            Action::Replace { schema, first_new_field, files, replaced } => {
                replace::replace(&mut draft, schema, *first_new_field, files, replaced.as_ref())?
            }
            Action::Delete(rows) => rows::delete(&mut draft, rows)?,
            Action::Write { layer, unchanged } => rows::write(&mut draft, layer, unchanged)?,
            Action::Move { rows, fields, files, current } => {
                let first = draft.counters().row;
                rows::relocate(&mut draft, rows, fields, files)?;
                computed::cover_moved(&mut draft, first, current)?
            }
            Action::Fold { fragment, removed, layer } => {
                compaction::fold(&mut draft, *fragment, removed, layer)?
            }
            Action::Compact { sources, files } => compaction::compact(&mut draft, sources, files)?,
            Action::AddColumns(added) => columns::add(&mut draft, added)?,
            Action::DropColumn(id) => columns::drop(&mut draft, *id)?,
            Action::RenameColumn(id, name) => {
                computed::keep_parameters(&mut draft, *id)?;
                columns::rename(&mut draft, *id, name)?
            }
            Action::SetGenerator(field, generator) => {
                computed::define(&mut draft, *field, generator)?
            }
            Action::Compute { field, generator, layer, unchanged } => {
                computed::fill(&mut draft, *field, generator, layer, unchanged)?
            }
            Action::Abandon { files, cleared } => repair::abandon(&mut draft, files, cleared)?,
            Action::Restore(target) => history::restore(&mut draft, target)?,
            Action::Advance { from, to } => lineage::advance(&mut draft, from.as_ref(), to)?,
            Action::SetTag(name, version) => history::set_tag(&mut draft, name, *version)?,
            Action::SetProperty(name, value) => history::set_property(&mut draft, name, value)?,
            Action::RaiseFloors(floors) => history::raise_floors(&mut draft, *floors)?,
        }
    }
    Ok(draft.finish())
}
