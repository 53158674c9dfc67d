//! Changing rows: prepare against one version, then commit.

mod append;
mod blind;
mod cells;
mod guard;
mod keys;
mod layers;
mod moves;
mod overwrite;
mod staged;
mod statements;
mod upsert;
mod visibility;

use std::collections::BTreeSet;
use std::sync::Arc;

use fragmenta_commit::{Action, Transaction, Watch};
use fragmenta_coverage::RowSet;
use fragmenta_format::{FieldId, TransactionId};

use self::guard::Guard;
pub(crate) use self::keys::{KeyTable, RowKeys, typed_like};
pub(crate) use self::statements::with_ids;
use crate::conform::match_columns;
use crate::handle::NewFiles;
use crate::{Error, Result, RowId, Rows, Snapshot, Table, Version};

/// A change whose files are written, and that no reader sees until [`Table::commit`].
///
/// It names rows by id, so it outlasts a compaction. It conflicts if one of the rows that it deletes or
/// updates was deleted meanwhile, or changed in a column that it writes or [`depends on`](Self::depending_on).
#[derive(Clone, Debug)]
#[must_use = "nothing changes until it is committed"]
pub struct Pending {
    id: TransactionId,
    snapshot: Snapshot,
    actions: Vec<Action>,
    read_fields: Vec<FieldId>,
    guard: Option<Guard>,
    refreshes: bool,
    /// Keeps the files of a failed operation until this change is dropped.
    files: Option<Arc<NewFiles>>,
}

/// What a change does, or did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The version that it made or, with nothing to change, the latest. Before the commit, the one that it read.
    pub version: Version,
    /// The rows that it adds.
    pub rows_inserted: u64,
    /// The fragments that those are in.
    pub fragments_added: u64,
    /// The rows that it gives new cells, be it that they go to another partition under new ids.
    pub rows_updated: u64,
    /// The rows that it deletes.
    pub rows_deleted: u64,
}

impl Outcome {
    fn of(actions: &[Action], version: Version) -> Self {
        let mut outcome = Self { version, ..Self::default() };
        for action in actions {
            if let Action::Append(files) | Action::Overwrite { files, .. } = action {
                outcome.rows_inserted +=
                    files.iter().map(|file| u64::from(file.data.rows)).sum::<u64>();
                outcome.fragments_added += files.len() as u64;
            }
            match action {
                Action::Delete(rows) | Action::Overwrite { replaced: rows, .. } => {
                    outcome.rows_deleted += rows.len()
                }
                Action::Write { layer, .. } => {
                    outcome.rows_updated += u64::from(layer.rows.count())
                }
                Action::Move { rows, .. } => outcome.rows_updated += rows.len(),
                _ => {}
            }
        }
        outcome
    }
}

impl Pending {
    pub(crate) fn new(snapshot: &Snapshot, actions: Vec<Action>) -> Self {
        Self {
            id: snapshot.table.new_transaction_id(),
            snapshot: snapshot.clone(),
            actions,
            read_fields: Vec::new(),
            guard: None,
            refreshes: false,
            files: snapshot.table.database.new_files(),
        }
    }

    /// What committing it will do.
    pub fn outcome(&self) -> Outcome {
        Outcome::of(&self.actions, self.snapshot.version())
    }

    /// The names of the columns that it gives new cells, or adds.
    pub fn columns(&self) -> BTreeSet<String> {
        let schema = self.snapshot.manifest().schema();
        let names = self.actions.iter().flat_map(|action| match action {
            Action::Write { layer, .. } => {
                layer.data.fields.iter().filter_map(|id| schema.by_id(*id)).collect()
            }
            Action::Move { fields, .. } => {
                fields.iter().filter_map(|id| schema.by_id(*id)).collect()
            }
            Action::AddColumns(columns) => columns.iter().map(|(_, field)| field).collect(),
            _ => Vec::new(),
        });
        names.map(|field| field.name().clone()).collect()
    }

    /// Says that it was worked out from these columns of its rows, and so from those that they are computed from. Hidden columns are passed over.
    pub fn depending_on(
        mut self,
        columns: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        let columns = self.snapshot.columns(columns)?;
        let fields = columns.iter().filter_map(fragmenta_scan::Column::id);
        self.read_fields.extend(self.snapshot.manifest().with_inputs(fields));
        Ok(self)
    }

    /// Makes it conflict if meanwhile a row was inserted with, or updated to, a row of `keys`, whose
    /// columns are some of the table's.
    pub fn guarding_keys<'a>(self, keys: impl Into<Rows<'a>>) -> Result<Self> {
        let keys = keys.into();
        let columns = match_columns(keys.schema(), self.snapshot.manifest().schema())?;
        let typed = keys.map(|batch| {
            let batch = batch?;
            if match_columns(batch.schema_ref(), self.snapshot.manifest().schema())? != columns {
                return Err(Error::invalid("the batches do not all have the same columns"));
            }
            let typed = batch.columns().iter().zip(&columns);
            let typed = typed.map(|(values, (_, field))| typed_like(values, field));
            RowKeys::new(&typed.collect::<Result<Vec<_>>>()?)
        });
        let fields = columns.iter().map(|(id, _)| *id).collect();
        Ok(Self { guard: Some(Guard::of_keys(&self.snapshot, fields, typed)?), ..self })
    }

    /// Makes it conflict if meanwhile any row was inserted, or any cell updated.
    pub fn guarding_all(self) -> Self {
        Self { guard: Some(Guard::of_all(&self.snapshot)), ..self }
    }

    /// Whether its commit is followed by [`Table::refresh`], as [`WriteOptions::refresh`] describes it.
    fn refreshing(self, refreshes: bool) -> Self {
        Self { refreshes, ..self }
    }
}

impl Snapshot {
    /// Prepares to delete those of `rows` that this version has.
    pub fn prepare_delete(&self, rows: impl IntoIterator<Item = RowId>) -> Pending {
        let located = self.manifest().fragments().locate(&rows.into_iter().collect());
        Pending::new(
            self,
            vec![Action::Delete(located.iter().map(|(_, rows)| rows).collect::<RowSet>())],
        )
    }
}

impl Table {
    /// Commits changes together or not at all, in order, under a name for the table's history.
    /// Committing the same ones again changes nothing.
    pub fn commit(
        &self,
        operation: &str,
        changes: impl IntoIterator<Item = Pending>,
    ) -> Result<Outcome> {
        let changes: Vec<Pending> = changes.into_iter().collect();
        if changes.iter().any(|change| change.snapshot.table.id() != self.id()) {
            return Err(Error::invalid(format!(
                "a change was not prepared on table '{}'",
                self.name()
            )));
        }
        let Some(oldest) = changes
            .iter()
            .map(|change| change.snapshot.manifest())
            .min_by_key(|manifest| manifest.version())
        else {
            return Ok(Outcome::of(&[], self.head()?.version()));
        };
        let id = TransactionId::new(
            changes.iter().fold(0, |sum: u128, change| sum.wrapping_add(change.id.get())),
        );
        let mut transaction = Transaction::new(
            id,
            oldest.version(),
            operation,
            changes.iter().flat_map(|change| change.actions.clone()).collect(),
        );
        transaction.read_fields =
            changes.iter().flat_map(|change| change.read_fields.clone()).collect();
        let guards: Vec<&Guard> = changes.iter().flat_map(|change| &change.guard).collect();
        transaction.watch = (!guards.is_empty()).then(|| {
            let fields = oldest.with_inputs(guards.iter().flat_map(|guard| guard.fields.clone()));
            Watch::new(fields.into_iter().collect(), oldest)
        });

        let files = changes.iter().flat_map(|change| &change.files);
        let committed = self.commit_and_track_files(&transaction, files, || {
            self.commit_checked(&transaction, |head, rows| {
                guards.iter().try_for_each(|guard| guard.check(&self.pin(head.clone()), rows))
            })
        })?;
        if let Some(edit) = &committed.edit {
            self.after_commit(
                oldest,
                edit,
                &committed.manifest,
                changes.iter().any(|change| change.refreshes),
            )?;
        }
        Ok(Outcome::of(&transaction.actions, committed.version()))
    }
}
