//! Deletes, updates and schema changes in one call. Each retries after a conflict, so callers do
//! not see contention.

mod dependants;
mod nested;
mod new_columns;
mod retype;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::{Field, Schema};
use fragmenta_commit::Action;
use fragmenta_coverage::RowSet;
use fragmenta_format::FieldId;
use fragmenta_memory::groups;

use crate::{
    Error, Outcome, Pending, Predicate, ROW_ID, Result, Rows, Scan, SearchMode, Snapshot, Table,
    Version,
};

/// Prepends `ids` to `values` as the `_rowid` column that [`Snapshot::prepare_update`] expects.
pub(crate) fn with_ids(ids: ArrayRef, values: &RecordBatch) -> Result<RecordBatch> {
    let fields = std::iter::once(Arc::new(Field::new(ROW_ID, ids.data_type().clone(), false)))
        .chain(values.schema_ref().fields().iter().cloned());
    Ok(RecordBatch::try_new(
        Arc::new(Schema::new(fields.collect::<Vec<_>>())),
        [&[ids], values.columns()].concat(),
    )?)
}

impl Snapshot {
    /// Prepares to delete the rows that match `filter`.
    pub fn prepare_delete_where(&self, filter: &Predicate) -> Result<Pending> {
        self.prepare_delete_except(filter, &RowSet::new())
    }

    pub(super) fn prepare_delete_except(
        &self,
        filter: &Predicate,
        kept: &RowSet,
    ) -> Result<Pending> {
        let rows = self.scan_matching(filter.clone()).row_ids_to_change()?;
        Pending::new(self, vec![Action::Delete(&rows - kept)])
            .depending_on(self.columns_in(filter)?)
    }

    /// Prepares an update of the rows that match `filter`. See [`Table::update`].
    pub fn prepare_update_where(
        &self,
        filter: &Predicate,
        inputs: &[&str],
        compute: impl Fn(&RecordBatch) -> Result<RecordBatch>,
    ) -> Result<Pending> {
        let found = self
            .scan_matching(filter.clone())
            .select(inputs.iter().copied())
            .batches_to_change()?;
        let schema = found.schema().clone();
        let update = |batches: Vec<RecordBatch>| {
            let mut found = concat_batches(&schema, &batches)?;
            let ids = found.remove_column(0);
            let values = compute(&found)?;
            if values.num_rows() != ids.len() {
                return Err(Error::invalid(format!(
                    "the update function returned {} rows for a batch of {}",
                    values.num_rows(),
                    ids.len()
                )));
            }
            with_ids(ids, &values)
        };
        let mut groups = groups(found, self.memory().batch_bytes());
        let first = update(groups.next().transpose()?.unwrap_or_default())?;
        let rest = groups.map(|batches| update(batches?));
        self.prepare_update(Rows::new(first.schema(), std::iter::once(Ok(first)).chain(rest)))?
            .depending_on(self.columns_in(filter)?)?
            .depending_on(inputs)
    }

    /// Starts a scan for the rows that match `filter`. It ignores the `fast` search mode, because a
    /// write must not skip unindexed rows.
    pub(crate) fn scan_matching(&self, filter: Predicate) -> Scan {
        self.scan().search_mode(SearchMode::Full).filter(filter)
    }

    fn columns_in(&self, filter: &Predicate) -> Result<impl Iterator<Item = String>> {
        Ok(filter.bind(self.schema_with_hidden()).map_err(Error::invalid)?.columns().into_iter())
    }
}

impl Table {
    /// Deletes the rows that match `filter`.
    pub fn delete(&self, filter: Predicate) -> Result<Outcome> {
        self.retrying(|table| {
            table.commit("delete", [table.snapshot()?.prepare_delete_where(&filter)?])
        })
    }

    /// Updates the rows that match `filter`. `compute` receives the `inputs` columns of a batch of
    /// those rows, and returns the columns to change.
    ///
    /// After a conflict with another writer, `compute` is called again on the new values, so no
    /// update is lost.
    ///
    /// ```
    /// use fragmenta::arrow::array::{Int32Array, RecordBatch, record_batch};
    /// use fragmenta::arrow::compute::kernels::numeric::add;
    /// use fragmenta::{Database, col};
    ///
    /// let table = Database::in_memory().create_table("t", record_batch!(("id", Int32, [1, 2]), ("hits", Int32, [0, 0]))?)?;
    /// table.update(col("id").eq(2), &["hits"], |old| {
    ///     Ok(RecordBatch::try_from_iter([("hits", add(old.column(0), &Int32Array::new_scalar(1))?)])?)
    /// })?;
    /// assert_eq!(table.scan()?.filter(col("hits").eq(1)).count()?, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn update(
        &self,
        filter: Predicate,
        inputs: &[&str],
        compute: impl Fn(&RecordBatch) -> Result<RecordBatch>,
    ) -> Result<Outcome> {
        self.retrying(|table| {
            table.commit(
                "update",
                [table.snapshot()?.prepare_update_where(&filter, inputs, &compute)?],
            )
        })
    }

    /// Adds columns that are NULL in every row, without writing any data file.
    pub fn add_columns(&self, fields: &[Field]) -> Result<Version> {
        self.alter("add_columns", |head| {
            Ok(vec![Action::AddColumns(
                head.new_columns(fields.iter().map(fragmenta_format::Schema::writable))?,
            )])
        })
    }

    /// Drops columns. Fails if something else depends on one of them. Their cells stay on disk
    /// until a compaction and a vacuum.
    pub fn drop_columns(&self, names: &[&str]) -> Result<Version> {
        self.alter("drop_columns", |head| {
            let ids = names.iter().map(|name| Ok(head.manifest().schema().field(name)?.0));
            let mut ids = Vec::from_iter(ids.collect::<Result<BTreeSet<FieldId>>>()?);

            // A computed column must be dropped before its inputs.
            let chain = head.manifest().chain(ids.clone());
            ids.sort_by_key(|id| Reverse(chain.iter().position(|column| column.field == *id)));
            Ok(ids.into_iter().map(Action::DropColumn).collect())
        })
    }

    /// Renames a column. Indexes and computed columns that read it keep working.
    pub fn rename_column(&self, name: &str, new_name: &str) -> Result<Version> {
        self.alter("rename_column", |head| {
            Ok(vec![Action::RenameColumn(
                head.manifest().schema().field(name)?.0,
                new_name.to_owned(),
            )])
        })
    }
}
