//! A table at one version.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use fragmenta_coverage::RowSet;
use fragmenta_filter::Formula;
use fragmenta_format::{FieldId, Manifest};
use fragmenta_planner::{Staleness, operands};
use fragmenta_scan::{Batches, Column, Reader};

use crate::{Freshness, IndexStatus, Operand, Result, Table, Version};

/// One version of a table. Later commits do not change what it returns.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub(crate) table: Table,
    /// Reads cells as they are stored. User reads go through [`reader_in`](Self::reader_in), which
    /// also evaluates stale formula cells.
    pub(crate) reader: Arc<Reader>,
    /// Whether the snapshot was requested as the latest version, and not by version, tag or time.
    pub(crate) is_current: bool,
}

impl Snapshot {
    /// Returns the table that this is a version of.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// Returns the version number.
    pub fn version(&self) -> Version {
        self.manifest().version()
    }

    /// Returns the table's columns.
    pub fn schema(&self) -> &SchemaRef {
        self.manifest().schema().arrow()
    }

    /// Returns the table's columns, followed by the hidden columns that a scan can also select and
    /// filter by.
    pub fn schema_with_hidden(&self) -> &SchemaRef {
        self.reader.readable_schema()
    }

    /// Returns the number of rows, without I/O.
    pub fn row_count(&self) -> u64 {
        self.record_count();
        self.estimated_rows()
    }

    /// Like [`row_count`](Self::row_count), for choosing a plan. A serializable transaction does not count
    /// it as a read, so no answer may depend on it.
    pub fn estimated_rows(&self) -> u64 {
        self.manifest().fragments().live().len()
    }

    /// Returns the number of fragments.
    pub fn fragment_count(&self) -> usize {
        self.record_count();
        self.manifest().fragments().len()
    }

    /// Returns the status of each index, sorted by name.
    pub fn indexes(&self) -> Vec<IndexStatus> {
        let mut indexes: Vec<IndexStatus> =
            self.reader.indexes().iter().map(|index| index.status(self.manifest())).collect();
        indexes.sort_by(|a, b| a.name.cmp(&b.name));
        indexes
    }

    /// Returns how up to date each computed column and index is in each fragment, sorted by kind
    /// and name.
    pub fn freshness(&self) -> Vec<Freshness> {
        let manifest = self.manifest();
        let columns =
            Staleness::of_all(manifest).into_iter().map(|column| column.freshness(manifest));
        let mut all: Vec<Freshness> = columns
            .chain(self.reader.indexes().iter().map(|index| index.freshness(manifest)))
            .collect();
        all.sort_by(|a, b| (a.kind, &a.name).cmp(&(b.kind, &b.name)));
        all
    }

    /// Returns the formulas that are index keys. A predicate on one of them can use its index.
    ///
    /// The key of a dropped index is included while the table remembers that index's analyzer or
    /// metric.
    pub fn formulas(&self) -> Vec<Formula> {
        let schema = self.manifest().schema();
        let dropped = schema.dropped_indexes().iter();
        let dropped =
            dropped.flat_map(|index| operands(&index.definition, schema).unwrap_or_default());
        let keys = self.reader.indexes().iter().flat_map(|index| index.keys.clone()).chain(dropped);
        keys.filter_map(
            |key| {
                if let Operand::Computed(formula, _) = key { Some(formula) } else { None }
            },
        )
        .collect()
    }

    /// Reads the stored cells of all columns for the live rows among `rows`, or for all live rows
    /// with `None`.
    pub(crate) fn stored_rows(&self, rows: Option<RowSet>) -> Result<Batches> {
        self.read_stored(Column::all(self.manifest().schema()).collect(), rows)
    }

    /// Like [`stored_rows`](Self::stored_rows), but reads only `columns`.
    pub(crate) fn read_stored(
        &self,
        columns: Vec<Column>,
        rows: Option<RowSet>,
    ) -> Result<Batches> {
        let plan = self.reader.plan(columns, None, false)?;
        plan.within(rows).holding(self.table.database.settings.scan_bytes()).run()
    }

    /// Returns the live rows that the index `name` does not cover, or `None` if there is no such index.
    pub(crate) fn uncovered_by(&self, name: &str) -> Option<&RowSet> {
        let mut indexes = self.reader.indexes().iter();
        indexes.find(|index| index.index.definition.name == name).map(|index| &index.uncovered)
    }

    pub(crate) fn manifest(&self) -> &Arc<Manifest> {
        self.reader.manifest()
    }

    /// Returns the column with this `id`, or `None` if it was dropped.
    pub(crate) fn column(&self, id: FieldId) -> Option<Column> {
        Some(Column::stored(id, self.manifest().schema().by_id(id)?))
    }

    pub(crate) fn columns(
        &self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Vec<Column>> {
        names
            .into_iter()
            .map(|name| Column::named(self.manifest().schema(), name.as_ref()))
            .collect()
    }
}
