//! How reads treat stale computed cells: formulas are evaluated on the fly, and the stale cells of
//! functions cause a warning.

use std::sync::{Arc, OnceLock};

use fragmenta_format::{ComputedColumn, Dependency, Family, Schema};
use fragmenta_scan::{Compute, Reader};

use super::values::Evaluator;
use crate::{Error, Predicate, Result, RowId, SearchMode, Snapshot, Warning};

impl Snapshot {
    /// Returns the reader for `mode`, or for the default mode if it is `None`. Except in fast mode,
    /// the reader evaluates the stale cells of expression columns.
    pub(crate) fn reader_in(&self, mode: Option<SearchMode>) -> &Arc<Reader> {
        if self.reader.whole().computed().is_empty() || self.is_fast(mode)(Family::Scalar) {
            return &self.reader;
        }
        let compiler = &self.table.database.settings.compiler;
        self.reader.current(
            compiler.is_some(),
            |column: &ComputedColumn, schema: &Schema| -> Compute {
                // An expression is compiled when a read first needs it.
                let compiler = compiler.clone();
                let column = column.clone();
                let schema = schema.clone();
                let evaluator = OnceLock::new();
                Box::new(move |rows, inputs| {
                    let evaluator = evaluator.get_or_init(|| {
                        Evaluator::of_expression(compiler.as_deref(), &schema, &column)
                    });
                    evaluator.as_ref().map_err(Error::invalid)?.cells(rows, inputs)
                })
            },
        )
    }

    /// Returns a warning for each computed column in which a read in full mode can see stale cells.
    /// With a `dependency`, only the columns that it reads are checked. Does no I/O.
    pub fn stale_cells(&self, dependency: Option<&Dependency>) -> Vec<Warning> {
        let whole = self.reader.whole();
        let is_read = |id| {
            dependency.is_none_or(|dependency| {
                dependency.columns.iter().any(|seen| seen.is_read && seen.field == id)
            })
        };
        let warning = |id| {
            let cells = self.reader_in(Some(SearchMode::Full)).stale_rows(id)?.len();
            Some(Warning::StaleCells { column: whole.schema().by_id(id)?.name().clone(), cells })
        };
        whole
            .computed()
            .iter()
            .map(|column| column.field)
            .filter(|id| is_read(*id))
            .filter_map(warning)
            .collect()
    }

    /// Returns warnings for the stale computed cells that [`take`](Self::take) would return for the
    /// same arguments.
    pub fn take_warnings(
        &self,
        rows: &[RowId],
        columns: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Vec<Warning>> {
        let plan = self.reader_in(None).plan(self.columns(columns)?, None, false)?;
        plan.stale_cells_with([], |_| Ok(rows.iter().copied().collect()))
    }

    /// Returns warnings for the stale cells that affect a search: in the columns that it ranks or
    /// filters by, and in the `selected` columns of its hits.
    pub(crate) fn stale_in_search(
        &self,
        mode: Option<SearchMode>,
        filter: Option<&Predicate>,
        ranked: &[String],
        selected: &[String],
        hits: impl FnOnce() -> Result<Vec<RowId>>,
    ) -> Result<Vec<Warning>> {
        let plan =
            self.reader_in(mode).plan(self.columns(selected)?, filter, self.uses_indexes())?;
        plan.stale_cells_with(ranked.iter().cloned(), |_| Ok(hits()?.into_iter().collect()))
    }
}
