//! A table at one version.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use fragmenta_coverage::RowSet;
use fragmenta_filter::Formula;
use fragmenta_format::{FieldId, Manifest};
use fragmenta_planner::{Staleness, operands};
use fragmenta_scan::{Batches, Column, Reader};

use crate::{Freshness, IndexStatus, Operand, Result, Table, Version};

/// One version of a table. It gives the same answers whatever is committed later.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub(crate) table: Table,
    /// It gives cells as they are stored. Users' reads go through [`reader_in`](Self::reader_in).
    pub(crate) reader: Arc<Reader>,
    /// Whether it was asked for as the latest version, rather than by a version, a tag or a time.
    pub(crate) is_current: bool,
}

impl Snapshot {
    /// The table.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The version.
    pub fn version(&self) -> Version {
        self.manifest().version()
    }

    /// The columns.
    pub fn schema(&self) -> &SchemaRef {
        self.manifest().schema().arrow()
    }

    /// The columns, and then the hidden ones that a scan can also select and filter by.
    pub fn schema_with_hidden(&self) -> &SchemaRef {
        self.reader.readable_schema()
    }

    /// The number of rows. It does no I/O.
    pub fn row_count(&self) -> u64 {
        self.manifest().fragments().live().len()
    }

    /// The number of fragments.
    pub fn fragment_count(&self) -> usize {
        self.manifest().fragments().len()
    }

    /// The indexes, by name.
    pub fn indexes(&self) -> Vec<IndexStatus> {
        let mut indexes: Vec<IndexStatus> =
            self.reader.indexes().iter().map(|index| index.status(self.manifest())).collect();
        indexes.sort_by(|a, b| a.name.cmp(&b.name));
        indexes
    }

    /// How current each computed column and each index is, fragment by fragment, by kind and name.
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

    /// The formulas among its indexes' keys. An index is searched for a predicate on one of these.
    /// The key of a dropped index is among them while it keeps that index's analyzer or metric.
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

    /// Every column of those of `rows` that are live, as it is stored.
    pub(crate) fn stored_rows(&self, rows: Option<RowSet>) -> Result<Batches> {
        self.read_stored(Column::all(self.manifest().schema()).collect(), rows)
    }

    /// `columns` of those of `rows` that are live, as they are stored.
    pub(crate) fn read_stored(
        &self,
        columns: Vec<Column>,
        rows: Option<RowSet>,
    ) -> Result<Batches> {
        let plan = self.reader.plan(columns, None, false)?;
        plan.within(rows).holding(self.table.database.settings.scan_bytes()).run()
    }

    pub(crate) fn manifest(&self) -> &Arc<Manifest> {
        self.reader.manifest()
    }

    /// The column with this id, unless it was dropped.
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
