//! Finds the stale cells of computed columns that affect a read's result, in order to warn about them.

use std::collections::{BTreeMap, BTreeSet};

use fragmenta_coverage::RowSet;
use fragmenta_filter::Condition;
use fragmenta_format::{FieldId, Result, Warning};

use crate::{Column, Reader, ScanPlan};

/// The rows of stale cells, by column.
#[derive(Debug, Default)]
pub(crate) struct StaleCells(BTreeMap<String, RowSet>);

impl StaleCells {
    /// Adds the stale cells that `reader` has in some columns of some rows.
    pub(crate) fn add(&mut self, reader: &Reader, columns: &[Column], rows: &RowSet) {
        for column in columns {
            if let Some(stale) = column.id().and_then(|id| reader.stale_rows(id)) {
                *self.0.entry(column.field.name().clone()).or_default() |= &(stale & rows);
            }
        }
    }

    pub(crate) fn warnings(self) -> Vec<Warning> {
        let used = self.0.into_iter().filter(|(_, rows)| !rows.is_empty());
        used.map(|(column, rows)| Warning::StaleCells { column, cells: rows.len() }).collect()
    }
}

impl Reader {
    /// Returns the rows in which this reader returns a stale value for the column `id`, if there are any.
    pub fn stale_rows(&self, id: FieldId) -> Option<&RowSet> {
        let state = self.staleness().iter().find(|state| state.column.field == id)?;
        let rows = if self.files.on_read.is_empty() { &state.stale } else { &state.stale_on_read };
        (!rows.is_empty()).then_some(rows)
    }

    fn stale_in(&self, columns: &[Column]) -> RowSet {
        columns.iter().filter_map(|column| self.stale_rows(column.id()?)).collect()
    }
}

impl ScanPlan {
    /// Returns a warning for each computed column with stale cells that the scan returns, filters on or sorts by. No
    /// row is read unless one of the scan's columns has a stale cell.
    pub fn stale_cells(&self) -> Result<Vec<Warning>> {
        let sorted = self.order.iter().flat_map(|order| order.operand.columns());
        self.stale_cells_with(sorted, |stale| {
            // Without a limit, whether a row is returned does not depend on other rows, so scanning the stale rows is
            // enough.
            self.clone().within(self.limit.is_none().then_some(stale)).ids()
        })
    }

    /// Like [`stale_cells`](Self::stale_cells), for a read that ranks the scan's rows by the columns `ranked`.
    /// `result_rows` receives the stale rows, and returns the rows of the read's result. It may leave out rows that are not
    /// stale.
    pub fn stale_cells_with(
        &self,
        ranked: impl IntoIterator<Item = String>,
        result_rows: impl FnOnce(RowSet) -> Result<RowSet>,
    ) -> Result<Vec<Warning>> {
        let reader = &self.reader;
        let mut cells = StaleCells::default();
        if reader.staleness().is_empty() {
            return Ok(Vec::new());
        }
        let filtered = self.path.iter().flat_map(|path| path.condition.columns());
        let tested: BTreeSet<String> = filtered.chain(ranked).collect();
        let tested = Column::each_named(reader.manifest.schema(), tested)?;
        let stale = reader.stale_in(&tested);
        if !stale.is_empty() {
            // A row that the rest of the filter rules out does not depend on its stale cell.
            let path = self.path.as_ref().map(|path| {
                match reader.testable_first(&path.condition, |id| reader.stale_rows(id).is_some()) {
                    Some(rest) => reader.path(Condition::All(rest), self.indexes()),
                    None => path.clone(),
                }
            });
            let rest = Self { path, order: Vec::new(), limit: None, ..self.clone() };
            cells.add(reader, &tested, &rest.within(Some(stale)).ids()?);
        }
        let stale = reader.stale_in(&self.columns);
        if !stale.is_empty() {
            cells.add(reader, &self.columns, &result_rows(stale)?);
        }
        Ok(cells.warnings())
    }

    /// Runs the scan, and returns the ids of its rows.
    fn ids(self) -> Result<RowSet> {
        let columns = vec![Column::row_id()];
        let schema = Column::schema(self.reader.manifest.schema(), &columns);
        Self { columns, schema, ..self }.run()?.row_ids()
    }
}
