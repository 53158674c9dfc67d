//! Resolves (rebases) a transaction into an edit of the head. This step does no I/O, and is the
//! only place that assigns row, fragment and index ids, and that changes coverage.
//!
//! Conflicts are decided by rows and fields, not by the kinds of the two operations. [`Draft::apply`]
//! first checks the transaction as a whole against the [`ConcurrentChanges`]. It then applies each
//! action to the draft. An action either conflicts, or adapts to the head: an index segment, for
//! example, gives up the rows whose keys were updated during its build.

mod columns;
mod compaction;
mod computed;
mod concurrent;
mod draft;
mod indexes;
mod lineage;
mod metadata;
mod provisional;
mod read_only;
mod repair;
mod replace;
mod rows;
mod rules;
mod segments;

use std::borrow::Cow;

use fragmenta_format::{Error, FileKind, Result};

pub(crate) use self::concurrent::ConcurrentChanges;
pub(crate) use self::draft::Draft;
pub(crate) use self::provisional::Renumbering;
pub(crate) use self::rows::DeleteCheck;
use crate::{Action, Transaction};

impl<'a> Draft<'a> {
    /// Applies `transaction` after those that the draft already has. `concurrent` must summarize every
    /// edit up to the head that the transaction did not see.
    pub(crate) fn apply(
        &mut self,
        transaction: &Transaction,
        concurrent: Cow<'a, ConcurrentChanges>,
        delete_check: DeleteCheck,
    ) -> Result<()> {
        self.start_step(concurrent, &transaction.operation);
        let actions = match transaction.provisional {
            Some(provisional) => Renumbering { provisional, actual: self.first_counters() }
                .actions(&transaction.actions),
            None => Cow::Borrowed(&transaction.actions[..]),
        };
        let before = self.before();
        check_resets_and_files(transaction, self)?;
        read_only::check_writable(transaction, &before)?;
        rules::check_current(&actions, transaction.schema.as_ref(), before.schema())?;
        rows::check_untouched(
            &actions,
            &transaction.read_fields,
            delete_check,
            &self.concurrent,
            &before,
        )?;
        apply_actions(self, &actions)?;
        rules::check_key_indexes(self.manifest())
    }
}

/// Fails if the table was replaced under the transaction, or if its files cannot be committed.
fn check_resets_and_files(transaction: &Transaction, draft: &Draft<'_>) -> Result<()> {
    let concurrent = &draft.concurrent;
    let is_blind_replace =
        matches!(transaction.actions[..], [Action::Replace { replaced: None, .. }, ..]);
    if let Some((version, operation)) = concurrent.rows.last_reset().filter(|_| !is_blind_replace) {
        return Err(Error::conflict(format!(
            "version {version} ({operation}) replaced the table's contents"
        )));
    }
    let is_abandoned = |name: &str| {
        FileKind::version_in(name).unwrap_or_default() < draft.manifest().floors().writer
    };
    if let Some(file) = transaction.files().find(|file| is_abandoned(&file.name)) {
        return Err(Error::conflict(format!(
            "a vacuum considered {} abandoned, and may have deleted it",
            file.name
        )));
    }
    match transaction.files().find(|file| concurrent.has_file(&file.name)) {
        Some(file) => Err(Error::invalid(format!(
            "{} was committed already, by another transaction",
            file.name
        ))),
        None => Ok(()),
    }
}

fn apply_actions(draft: &mut Draft<'_>, actions: &[Action]) -> Result<()> {
    for action in actions {
        if draft.manifest().schema().ids().is_empty() != matches!(action, Action::CreateTable(_)) {
            return Err(Error::invalid(
                "a table is created once, by the first action of its first transaction",
            ));
        }
        match action {
            Action::CreateTable(schema) => rows::create_table(draft, schema)?,
            Action::Append(files) => rows::append(draft, files)?,
            Action::CreateIndex { definition, replace, segments } => {
                indexes::create(draft, definition, *replace, segments)?
            }
            Action::AddSegments { index, name, segments } => {
                segments::add(draft, *index, name, segments)?
            }
            Action::DropIndex(name) => indexes::drop(draft, name)?,
            Action::WidenIndex { index, name, scope } => {
                indexes::widen(draft, *index, name, scope)?
            }
            Action::NarrowIndex(name, partitions) => indexes::narrow(draft, name, partitions)?,
            Action::MergeSegments { index, name, inputs, merged } => {
                segments::merge(draft, *index, name, inputs, merged)?
            }
            Action::Overwrite { files, replaced } => replace::overwrite(draft, files, replaced)?,
            Action::Replace { schema, first_new_field, files, replaced } => {
                replace::replace(draft, schema, *first_new_field, files, replaced.as_ref())?
            }
            Action::Delete(rows) => rows::delete(draft, rows)?,
            Action::Write { layer, unchanged } => rows::write(draft, layer, unchanged)?,
            Action::Move { rows, fields, files, current } => {
                let first = draft.counters().row;
                rows::relocate(draft, rows, fields, files)?;
                computed::cover_moved(draft, first, current)?
            }
            Action::Fold { fragment, removed, layer } => {
                compaction::fold(draft, *fragment, removed, layer)?
            }
            Action::Compact { sources, files } => compaction::compact(draft, sources, files)?,
            Action::AddColumns(added) => columns::add(draft, added)?,
            Action::DropColumn(id) => columns::drop(draft, *id)?,
            Action::RenameColumn(id, name) => {
                computed::keep_parameters(draft, *id)?;
                columns::rename(draft, *id, name)?
            }
            Action::AlterSchema { from, to, summary } => rules::alter(draft, from, to, summary)?,
            Action::RetypeColumn { field, read, schema, indexes, generators, layers } => {
                columns::check_retypable(draft, *field, read)?;
                columns::retype(draft, *field, schema, indexes, generators, layers)?
            }
            Action::SetGenerator(field, generator) => computed::define(draft, *field, generator)?,
            Action::Adopt(field, rows) => computed::adopt(draft, *field, rows)?,
            Action::Compute { field, generator, layer, unchanged } => {
                computed::fill(draft, *field, generator, layer, unchanged)?
            }
            Action::Abandon { files, cleared } => repair::abandon(draft, files, cleared)?,
            Action::Restore(target) => {
                rules::check_restorable(draft.manifest(), target)?;
                replace::restore(draft, target)?
            }
            Action::Advance { from, to } => lineage::advance(draft, from.as_ref(), to)?,
            Action::SetViewState { from, to } => lineage::set_state(draft, from.as_ref(), to)?,
            Action::SetTag(name, version) => metadata::set_tag(draft, name, *version)?,
            Action::SetProperty(name, value) => metadata::set_property(draft, name, value)?,
            Action::RaiseFloors(floors) => metadata::raise_floors(draft, *floors)?,
        }
    }
    Ok(())
}
