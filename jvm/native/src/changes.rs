//! Changes of rows in two steps: any process prepares one and gets its bytes, and one process commits them all.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, UInt64Type};
use fragmenta::conform::convert;
use fragmenta::{Error, FragmentId, Pending, ROW_ID, Result, RowId, Rows, Snapshot, WriteOptions};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::Port;
use crate::dataset;
use crate::handles::Handle;
use crate::tables::{Params, staged_fragments, staged_rows};
use crate::values::{Bytes, Sql, base64};

/// Writes the rows of the input as new fragments.
#[derive(Deserialize)]
pub(crate) struct Stage {
    dataset: Handle<Snapshot>,
    params: Params,
    /// A filter that every row must pass.
    filter: Option<Sql>,
}

impl Stage {
    pub(crate) fn run(self, port: &Port) -> Result<Value> {
        let snapshot = self.dataset;
        let filter =
            self.filter.map(|filter| filter.predicate(&snapshot, &port.monitor)).transpose()?;
        let staged =
            snapshot.stage_fragments(port.rows()?, filter.as_ref(), &self.params.into())?;
        Ok(staged_fragments(&staged))
    }
}

#[derive(Deserialize)]
pub(crate) struct Prepare {
    dataset: Handle<Snapshot>,
    change: Change,
}

/// Except for `DeleteOffsets` and `Join`, each kind takes an input that names its rows by `_rowid`.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    /// Deletes the rows of a fragment at `offsets`, or else all of them.
    DeleteOffsets {
        fragment: u32,
        offsets: Option<Vec<u32>>,
    },
    /// Joins a fragment with the input.
    Join {
        fragment: u32,
        left_on: String,
        right_on: String,
        adds_columns: bool,
    },
    Delete,
    AddColumns,
    UpdateColumns,
    /// The input has whole rows, of which only some columns may differ from the table's.
    UpdateRows,
}

impl Prepare {
    pub(crate) fn run(self, port: &Port) -> Result<Value> {
        let snapshot = self.dataset;
        let fragment = |id| snapshot.fragment(FragmentId::new(id));
        let mut after = None;
        let changes = match self.change {
            Change::DeleteOffsets { fragment: id, offsets } => {
                let fragment = fragment(id)?;
                let all = || Vec::from_iter(0..fragment.metadata().physical_rows);
                let (change, metadata) = fragment.delete_rows(&offsets.unwrap_or_else(all))?;
                after = metadata.as_ref().map(dataset::metadata);
                vec![change]
            }
            Change::Join { fragment: id, left_on, right_on, adds_columns: true } => {
                vec![fragment(id)?.merge_columns(port.rows()?, &left_on, &right_on)?]
            }
            Change::Join { fragment: id, left_on, right_on, adds_columns: false } => {
                vec![fragment(id)?.update_columns(port.rows()?, &left_on, &right_on)?]
            }
            Change::Delete => {
                let ids = port.rows()?.map(|batch| row_ids(&batch?)).collect::<Result<Vec<_>>>()?;
                vec![snapshot.prepare_delete(ids.into_iter().flatten())]
            }
            Change::AddColumns => vec![snapshot.prepare_add_columns(port.rows()?)?],
            Change::UpdateColumns => vec![snapshot.prepare_update(port.rows()?)?],
            Change::UpdateRows => update_rows(&snapshot, port.rows()?)?,
        };
        let bytes = changes.iter().map(|change| Ok(base64(&change.to_bytes()?)));
        Ok(json!({
            "prepared": bytes.collect::<Result<Vec<String>>>()?,
            "columns": BTreeSet::from_iter(changes.iter().flat_map(Pending::columns)),
            "fragment": after,
        }))
    }
}

fn row_ids(batch: &RecordBatch) -> Result<Vec<RowId>> {
    let missing = || Error::invalid(format!("the rows must have the column {ROW_ID}"));
    let ids = convert(
        batch.column_by_name(ROW_ID).ok_or_else(missing)?,
        &Field::new(ROW_ID, DataType::UInt64, false),
    )?;
    Ok(ids.as_primitive::<UInt64Type>().values().iter().copied().map(RowId::new).collect())
}

/// Prepares to write only the columns in which `rows` differ from the table, so that the indexes and computed columns of
/// the others stay current. Spark does not say which columns an update sets.
///
/// The rows are streamed. A batch that differs in one more column starts a further change.
fn update_rows(snapshot: &Snapshot, rows: Rows<'_>) -> Result<Vec<Pending>> {
    let schema = rows.schema().clone();
    let mut written = BTreeSet::from([schema.index_of(ROW_ID)?]);
    let compared =
        rows.map(|batch| batch.and_then(|batch| Ok((changed_columns(snapshot, &batch)?, batch))));
    let mut compared = compared
        .filter(|next| !next.as_ref().is_ok_and(|(changed, _)| changed.is_empty()))
        .peekable();
    let mut changes = Vec::new();
    while let Some(first) = compared.next() {
        let (changed, first) = first?;
        written.extend(changed);
        let columns = Vec::from_iter(written.iter().copied());
        let fits = |next: &Result<(BTreeSet<usize>, RecordBatch)>| {
            next.as_ref().is_ok_and(|(changed, _)| changed.is_subset(&written))
        };
        let rest = std::iter::from_fn(|| compared.next_if(fits)).flatten().map(|(_, batch)| batch);
        let cells = std::iter::once(first).chain(rest).map(|batch| Ok(batch.project(&columns)?));
        changes
            .push(snapshot.prepare_update(Rows::new(Arc::new(schema.project(&columns)?), cells))?);
    }
    Ok(changes)
}

/// Returns the positions of the columns in which some row of `batch` differs from the table.
fn changed_columns(snapshot: &Snapshot, batch: &RecordBatch) -> Result<BTreeSet<usize>> {
    let names = batch.schema_ref().fields().iter().map(|field| field.name());
    let stored = snapshot.take(&row_ids(batch)?, names)?;
    let mut changed = BTreeSet::new();
    for (position, field) in stored.schema_ref().fields().iter().enumerate() {
        if *convert(batch.column(position), field)? != **stored.column(position) {
            changed.insert(position);
        }
    }
    Ok(changed)
}

/// Commits staged rows and prepared changes atomically, and replies with the new version.
#[derive(Deserialize)]
pub(crate) struct Commit {
    dataset: Handle<Snapshot>,
    staged: Vec<Bytes>,
    prepared: Vec<Bytes>,
    mode: Mode,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    /// Changes conflict only with changes to the cells that they write or have joined by.
    Plain,
    /// A statement with this name computed the changes. They conflict with a concurrent change to any cell of their
    /// rows, and new rows conflict with any concurrent insert or update.
    Derived(String),
    /// Deletes the changes' files, and commits nothing.
    Discard,
    /// The staged rows replace the rows that pass `filter`. Without a filter they replace the whole table, or with
    /// `is_dynamic` only the partitions that they are in.
    Overwrite { filter: Option<Sql>, is_dynamic: bool },
}

impl Commit {
    pub(crate) fn run(self, port: &Port) -> Result<Value> {
        let snapshot = self.dataset;
        let table = snapshot.table().with_monitor(port.monitor.clone());
        let staged = staged_rows(&self.staged)?;
        let mut changes = table.restore_changes(self.prepared.iter().map(|bytes| &bytes.0[..]))?;
        let outcome = match self.mode {
            Mode::Plain if changes.is_empty() && !staged.is_empty() => {
                table.append_staged(staged)?
            }
            Mode::Plain => {
                changes.extend(
                    (!staged.is_empty()).then(|| table.prepare_staged(staged)).transpose()?,
                );
                table.commit("update", changes)?
            }
            Mode::Derived(operation) => {
                let all = || snapshot.schema().fields().iter().map(|field| field.name());
                let changes = changes.into_iter().map(|change| change.depending_on(all()));
                let inserts =
                    (!staged.is_empty()).then(|| Ok(table.prepare_staged(staged)?.guarding_all()));
                table.commit(&operation, changes.chain(inserts).collect::<Result<Vec<_>>>()?)?
            }
            Mode::Discard => {
                changes.push(table.prepare_staged(staged)?);
                return table.discard(changes).map(|()| Value::Null);
            }
            Mode::Overwrite { .. } if !changes.is_empty() => {
                return Err(Error::invalid("an overwrite takes only new fragments"));
            }
            Mode::Overwrite { filter, is_dynamic } => {
                let filter =
                    filter.map(|filter| filter.predicate(&snapshot, &port.monitor)).transpose()?;
                let options = WriteOptions::new().dynamic_overwrite(is_dynamic);
                table.commit(
                    "overwrite",
                    [snapshot.prepare_overwrite_staged(staged, filter.as_ref(), &options)?],
                )?
            }
        };
        Ok(outcome.version.get().into())
    }
}

/// Deletes the rows of the latest version that pass a filter.
#[derive(Deserialize)]
pub(crate) struct Delete {
    dataset: Handle<Snapshot>,
    filter: Sql,
}

impl Delete {
    pub(crate) fn run(self, port: &Port) -> Result<Value> {
        let snapshot = self.dataset;
        let filter = self.filter.predicate(&snapshot, &port.monitor)?;
        Ok(snapshot.table().with_monitor(port.monitor.clone()).delete(filter)?.rows_deleted.into())
    }
}
