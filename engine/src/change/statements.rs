//! Changes in one call. Each starts over after a conflict, so contention does not reach its caller.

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
use fragmenta_scan::ids_in;

use crate::{
    Error, Outcome, Pending, Predicate, ROW_ID, Result, Rows, Scan, SearchMode, Snapshot, Table,
    Version,
};

/// `values`, each for the row in `ids`, as [`Snapshot::prepare_update`] takes them.
pub(crate) fn with_ids(ids: ArrayRef, values: &RecordBatch) -> Result<RecordBatch> {
    let fields = std::iter::once(Arc::new(Field::new(ROW_ID, ids.data_type().clone(), false)))
        .chain(values.schema_ref().fields().iter().cloned());
    Ok(RecordBatch::try_new(
        Arc::new(Schema::new(fields.collect::<Vec<_>>())),
        [&[ids], values.columns()].concat(),
    )?)
}

impl Snapshot {
    /// Prepares to delete the rows that pass `filter`.
    pub fn prepare_delete_where(&self, filter: &Predicate) -> Result<Pending> {
        let mut rows = RowSet::new();
        for batch in self.scan_matching(filter.clone()).select([""; 0]).batches_to_change()? {
            rows |= &ids_in(batch?.column(0)).collect();
        }
        Pending::new(self, vec![Action::Delete(rows)]).depending_on(self.columns_in(filter)?)
    }

    /// Prepares [`Table::update`].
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
                    "the update gave {} rows for {}",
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

    /// A write never takes the fast path.
    pub(crate) fn scan_matching(&self, filter: Predicate) -> Scan {
        self.scan().search_mode(SearchMode::Full).filter(filter)
    }

    fn columns_in(&self, filter: &Predicate) -> Result<impl Iterator<Item = String>> {
        Ok(filter.bind(self.schema_with_hidden()).map_err(Error::invalid)?.columns().into_iter())
    }
}

impl Table {
    /// Deletes the rows that pass `filter`.
    pub fn delete(&self, filter: Predicate) -> Result<Outcome> {
        self.retrying(|table| {
            table.commit("delete", [table.snapshot()?.prepare_delete_where(&filter)?])
        })
    }

    /// Changes the rows that pass `filter`. `compute` gets their `inputs`, and gives the columns that change.
    /// It is called once for each batch of those rows, and again if another writer gets in between, so no update is lost.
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

    /// Adds columns that are NULL in every row. It writes no data.
    pub fn add_columns(&self, fields: &[Field]) -> Result<Version> {
        self.alter("add_columns", |head| {
            Ok(vec![Action::AddColumns(
                head.new_columns(fields.iter().map(fragmenta_format::Schema::writable))?,
            )])
        })
    }

    /// Drops columns that nothing else needs. Their cells stay on disk until a compaction and a vacuum.
    pub fn drop_columns(&self, names: &[&str]) -> Result<Version> {
        self.alter("drop_columns", |head| {
            let ids = names.iter().map(|name| Ok(head.manifest().schema().field(name)?.0));
            let mut ids = Vec::from_iter(ids.collect::<Result<BTreeSet<FieldId>>>()?);

            // A computed column goes before its inputs.
            let chain = head.manifest().chain(ids.clone());
            ids.sort_by_key(|id| Reverse(chain.iter().position(|column| column.field == *id)));
            Ok(ids.into_iter().map(Action::DropColumn).collect())
        })
    }

    /// Renames a column. The indexes and computed columns that read it follow it.
    pub fn rename_column(&self, name: &str, new_name: &str) -> Result<Version> {
        self.alter("rename_column", |head| {
            Ok(vec![Action::RenameColumn(
                head.manifest().schema().field(name)?.0,
                new_name.to_owned(),
            )])
        })
    }
}
