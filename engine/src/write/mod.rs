//! Writing rows as the files of new fragments. The `change` and `create` modules commit them.

mod files;
mod partitions;

use arrow::array::RecordBatch;
use fragmenta_commit::{Action, NewFragment};
use fragmenta_format::{Partition, Properties, Schema};

pub(crate) use self::partitions::tuples;
use self::partitions::{Sorter, partitioned};
use crate::conform::{conform, match_columns};
use crate::properties::set_property;
use crate::{Entity, Error, Predicate, Result, Rows, Snapshot, Table, Version};

/// Maximum number of rows that a write processes between two progress reports or checks for
/// cancellation.
const STEP_ROWS: usize = 64 << 10;

/// Options for writing rows to a table.
#[derive(Clone, Debug)]
pub struct WriteOptions {
    rows_per_fragment: u32,
    properties: Vec<(String, String)>,
    partition_by: Option<Vec<String>>,
    is_dynamic: Option<bool>,
    adds_columns: bool,
    pub(crate) deletes_missing: Option<Predicate>,
    pub(crate) refreshes: bool,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self {
            rows_per_fragment: 1 << 20,
            properties: Vec::new(),
            partition_by: None,
            is_dynamic: None,
            adds_columns: false,
            deletes_missing: None,
            refreshes: false,
        }
    }
}

impl WriteOptions {
    /// Returns the default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the maximum number of rows per fragment. The default is 1,048,576.
    #[must_use]
    pub fn rows_per_fragment(self, rows_per_fragment: u32) -> Self {
        Self { rows_per_fragment, ..self }
    }

    /// Sets a table property in the same commit.
    #[must_use]
    pub fn property(mut self, name: &str, value: &str) -> Self {
        self.properties.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Partitions a new table by `columns`. An existing table must already be partitioned by
    /// exactly these columns.
    #[must_use]
    pub fn partition_by(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { partition_by: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Sets whether the write runs [`Table::refresh`] after its commit, so that its rows are
    /// indexed when it returns. If the refresh fails, the rows stay committed and the error is
    /// [`Error::Unindexed`].
    #[must_use]
    pub fn refresh(self, refreshes: bool) -> Self {
        Self { refreshes, ..self }
    }

    /// Sets whether an overwrite of a partitioned table replaces only the partitions that the new
    /// rows are in. The default comes from the table property `dynamic-partition-overwrite`.
    #[must_use]
    pub fn dynamic_overwrite(self, is_dynamic: bool) -> Self {
        Self { is_dynamic: Some(is_dynamic), ..self }
    }

    /// Sets whether an append, upsert or overwrite adds the columns that the table lacks, in the same commit.
    /// They are NULL in the table's other rows.
    ///
    /// The new columns are taken from [`Rows::schema`]. A batch with any other new column is an error.
    #[must_use]
    pub fn add_columns(self, adds_columns: bool) -> Self {
        Self { adds_columns, ..self }
    }

    /// Makes an upsert also delete the rows that match `filter`, and whose keys it was not given. With
    /// `Predicate::all([])`, the table ends up with just the given keys. Other writes refuse this option.
    #[must_use]
    pub fn delete_missing(self, filter: Predicate) -> Self {
        Self { deletes_missing: Some(filter), ..self }
    }

    /// Returns whether [`add_columns`](Self::add_columns) is set.
    pub fn adds_columns(&self) -> bool {
        self.adds_columns
    }

    /// If `error` is about a column that these options should have added, says why they did not.
    pub(crate) fn explain(&self, error: Error) -> Error {
        match error {
            Error::NotFound { entity: Entity::Column, name, .. } if self.adds_columns => {
                Error::invalid(format!(
                    "column '{name}' does not exist, and add_columns adds only the columns in the first batch of an append, an upsert or an overwrite"
                ))
            }
            other => other,
        }
    }

    pub(crate) fn overwrites_dynamically(&self, table: Properties<'_>) -> bool {
        self.is_dynamic.unwrap_or(table.overwrites_dynamically())
    }

    /// Returns `schema` with the partition columns of these options, if they have any.
    pub(crate) fn partition(&self, schema: Schema) -> Result<Schema> {
        self.partition_by.iter().try_fold(schema, |schema, names| partitioned(schema, names))
    }

    /// Returns `action`, followed by the actions that set the properties.
    pub(crate) fn actions_with_properties(&self, action: Action) -> Result<Vec<Action>> {
        std::iter::once(Ok(action))
            .chain(self.properties.iter().map(|(name, value)| set_property(name, Some(value))))
            .collect()
    }
}

impl Table {
    /// Writes `rows` as one file per new fragment, in partition order. No reader sees the files
    /// until they are committed.
    pub(crate) fn write_fragments(
        &self,
        read: Version,
        schema: &Schema,
        rows: Rows<'_>,
        options: &WriteOptions,
    ) -> Result<Vec<NewFragment>> {
        if options.rows_per_fragment == 0 {
            return Err(Error::invalid("rows_per_fragment must be at least 1"));
        }
        if options.deletes_missing.is_some() {
            return Err(Error::invalid("delete_missing applies only to an upsert"));
        }
        // Reject an invalid property before writing any file.
        options.actions_with_properties(Action::Append(Vec::new()))?;
        if options.partition(schema.clone())?.partition() != schema.partition() {
            let current: Vec<&str> =
                schema.partition_fields().map(|field| field.name().as_str()).collect();
            let current = if current.is_empty() {
                "not partitioned".to_owned()
            } else {
                format!("partitioned by {}", current.join(", "))
            };
            return Err(Error::invalid(format!(
                "table '{}' is {current}, and a write cannot change that",
                self.name()
            )));
        }
        match_columns(rows.schema(), schema).map_err(|error| options.explain(error))?;
        let mut rows = rows.map(|batch| {
            batch.and_then(|batch| conform(&batch, schema)).map_err(|error| options.explain(error))
        });
        let progress = self.monitor().start("writing", None);
        let write = |rows: &mut dyn Iterator<Item = Result<RecordBatch>>| {
            self.write_files(read, schema, rows, options.rows_per_fragment, &progress)
        };
        if schema.partition().is_empty() {
            return Ok(write(&mut rows)?
                .into_iter()
                .map(|data| NewFragment::new(Partition::default(), data))
                .collect());
        }
        let mut sorter = Sorter::new(schema, self.database.memory());
        let sorting = self.monitor().start("partitioning", None);
        for batch in rows {
            let batch = batch?;
            for start in (0..batch.num_rows()).step_by(STEP_ROWS) {
                let count = STEP_ROWS.min(batch.num_rows() - start);
                sorter.push(batch.slice(start, count))?;
                sorting.advance(count)?;
            }
        }
        sorter.finish(self.folder().store(), write)
    }
}

impl Snapshot {
    pub(crate) fn write_fragments(
        &self,
        rows: Rows<'_>,
        options: &WriteOptions,
    ) -> Result<Vec<NewFragment>> {
        let files = self.table.with_cleanup(|table| {
            table.write_fragments(self.version(), self.manifest().schema(), rows, options)
        })?;
        self.table.adopt(files.iter().map(|new| &new.data.file)).map(|()| files)
    }
}
