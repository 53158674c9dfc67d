//! Changing a table's rows and columns.
//!
//! Every change has two steps. A `Snapshot::prepare_*` method writes the files and returns a
//! [`Pending`], and [`Table::commit`] publishes one or more of those atomically. Methods such as
//! [`Table::delete`] run both steps, and repeat them after a conflict.

mod append;
mod blind;
mod cells;
mod duplicates;
mod layers;
mod moves;
mod overwrite;
mod portable;
mod proposed;
mod staged;
mod statements;
mod update;
mod update_layout;
mod upsert;
mod visibility;

use std::collections::BTreeSet;
use std::sync::Arc;

use fragmenta_commit::{Action, Transaction};
use fragmenta_coverage::RowSet;
use fragmenta_format::{FieldId, TransactionId};

pub(crate) use self::statements::with_ids;
use crate::conform::match_columns;
use crate::handle::NewFiles;
use crate::keys::{Guard, Guards, RowKeys, typed_like};
use crate::{Error, Result, RowId, Rows, Snapshot, Table, Version};

/// A prepared change. Its files are written, but no reader sees them until [`Table::commit`].
///
/// The change refers to rows by id, so a concurrent compaction does not affect it. It conflicts if
/// a concurrent write deletes a row that it deletes or updates, or changes such a row in a column
/// that it writes or [depends on](Self::depending_on).
#[derive(Clone, Debug)]
#[must_use = "nothing changes until it is committed"]
pub struct Pending {
    id: TransactionId,
    snapshot: Snapshot,
    actions: Vec<Action>,
    read_fields: Vec<FieldId>,
    guard: Option<Guard>,
    refreshes: bool,
    /// Delays the cleanup of a failed operation's files until this change is dropped, because the
    /// change could still be committed.
    files: Option<Arc<NewFiles>>,
}

/// The effect of a change, before or after its commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The version that the commit created, or the latest version if there was nothing to change.
    /// Before the commit, the version that the change was prepared on.
    pub version: Version,
    /// The number of rows inserted.
    pub rows_inserted: u64,
    /// The number of fragments that hold the inserted rows.
    pub fragments_added: u64,
    /// The number of rows updated, including rows that move to another partition and get new ids.
    pub rows_updated: u64,
    /// The number of rows deleted.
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

    /// Returns the effect that committing this change will have.
    pub fn outcome(&self) -> Outcome {
        Outcome::of(&self.actions, self.snapshot.version())
    }

    /// Returns the names of the columns that this change updates or adds.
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

    /// Declares that the change was computed from `columns` of its rows, so that it conflicts with
    /// a concurrent write to those cells. A computed column implies its inputs. Hidden columns are
    /// ignored.
    pub fn depending_on(
        mut self,
        columns: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        let columns = self.snapshot.columns(columns)?;
        let fields = columns.iter().filter_map(fragmenta_scan::Column::id);
        self.read_fields.extend(self.snapshot.manifest().with_inputs(fields));
        Ok(self)
    }

    /// Makes the change conflict if a concurrent write inserts a row with one of `keys`, or updates
    /// a row to one. The columns of `keys` must be columns of the table.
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

    /// Makes the change conflict with any concurrent insert or update.
    pub fn guarding_all(self) -> Self {
        Self { guard: Some(Guard::of_all(&self.snapshot)), ..self }
    }

    /// Makes the change conflict with any concurrent insert, and any update of `fields`.
    pub(crate) fn guarding_columns(self, fields: Vec<FieldId>) -> Self {
        Self { guard: Some(Guard::All(fields)), ..self }
    }

    /// Sets whether [`Table::refresh`] runs after the commit. See
    /// [`WriteOptions::refresh`](crate::WriteOptions::refresh).
    fn refreshing(self, refreshes: bool) -> Self {
        Self { refreshes, ..self }
    }
}

impl Snapshot {
    /// Prepares to delete `rows`. Ids that do not exist in this version are ignored.
    pub fn prepare_delete(&self, rows: impl IntoIterator<Item = RowId>) -> Pending {
        let located = self.manifest().fragments().locate(&rows.into_iter().collect());
        Pending::new(
            self,
            vec![Action::Delete(located.iter().map(|(_, rows)| rows).collect::<RowSet>())],
        )
    }
}

impl Table {
    /// Commits `changes` atomically, in order. `operation` names the commit in the table's history.
    ///
    /// The rows must satisfy the table's constraints after the last change. Committing the same changes a
    /// second time has no effect.
    pub fn commit(
        &self,
        operation: &str,
        changes: impl IntoIterator<Item = Pending>,
    ) -> Result<Outcome> {
        let changes: Vec<Pending> = changes.into_iter().collect();
        changes.iter().try_for_each(|change| self.check_prepared_here(change))?;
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
        transaction.schema = Some(oldest.schema().clone());
        let mut schemas = changes.iter().map(|change| change.snapshot.manifest().schema());
        if let Some(column) =
            schemas.find_map(|schema| oldest.schema().column_changed_since(schema))
        {
            return Err(Error::conflict(format!("{column} was changed between the changes")));
        }
        let mut guards: Vec<Guard> =
            changes.iter().flat_map(|change| change.guard.clone()).collect();
        let enclosing = self.database.new_files();
        let committed = self.with_cleanup(|table| {
            let declared = guards.len();
            let _upkeep = match table.enforce_constraints(&mut transaction, &mut guards) {
                Err(broken @ Error::Constraint { .. }) => {
                    return Guards::check_since(table, oldest, &guards[..declared])
                        .and(Err(broken));
                }
                checked => checked?,
            };
            transaction.watch = Guards::watch(self, oldest, guards);
            let files = changes.iter().flat_map(|change| &change.files).chain(&enclosing);
            table.commit_and_track_files(&transaction, files)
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

    /// Fails unless `change` was prepared on a version that this handle has. Inside a transaction, versions
    /// and row ids are provisional, and mean nothing outside it or after a rollback.
    fn check_prepared_here(&self, change: &Pending) -> Result<()> {
        let Snapshot { table, .. } = &change.snapshot;
        if table.id() != self.id() {
            return Err(Error::invalid(format!(
                "a change was not prepared on table '{}'",
                self.name()
            )));
        }
        let is_known = match (self.database.is_in_transaction(), table.database.is_in_transaction())
        {
            (false, is_provisional) => !is_provisional,
            (true, _) => {
                let head = self.head()?;
                self.state.log.descends_from(&head, change.snapshot.manifest().stamp())?
            }
        };
        match is_known {
            true => Ok(()),
            false => Err(Error::invalid(
                "a change must be committed in the transaction that prepared it, before any rollback",
            )),
        }
    }
}
