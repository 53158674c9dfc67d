//! The filter of an overwrite, which its new rows must pass and concurrent rows must not.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, Schema as ArrowSchema};
use fragmenta_coverage::RowSet;
use fragmenta_filter::Condition;
use fragmenta_format::{FieldId, Schema};
use fragmenta_scan::Column;

use crate::conform::show_row;
use crate::rows::batch_of;
use crate::{Error, Predicate, Result, SearchMode, Snapshot};

/// A filter whose columns are identified by field id, so that it can test rows of any version.
#[derive(Debug)]
pub(crate) struct GuardedFilter {
    pub(crate) filter: Predicate,
    condition: Condition,
    /// The columns that `condition` reads, under the names and types that it expects.
    columns: Vec<(FieldId, FieldRef)>,
}

impl GuardedFilter {
    pub(super) fn new(snapshot: &Snapshot, filter: &Predicate) -> Result<Self> {
        let condition = filter.bind(snapshot.schema_with_hidden()).map_err(Error::invalid)?;
        let column = |name: String| match snapshot.manifest().schema().field(&name) {
            Ok((id, field)) => Ok((id, Arc::new(field.as_ref().clone().with_nullable(true)))),
            Err(_) => Err(Error::invalid(format!(
                "the filter of an overwrite cannot read {name}, which new rows do not have yet"
            ))),
        };
        let columns = condition.columns().into_iter().map(column).collect::<Result<_>>()?;
        Ok(Self { filter: filter.clone(), condition, columns })
    }

    pub(crate) fn fields(&self) -> Vec<FieldId> {
        self.columns.iter().map(|(id, _)| *id).collect()
    }

    /// Returns a column of the filter that has another name in `schema`.
    pub(crate) fn renamed_in(&self, schema: &Schema) -> Option<&str> {
        let is_renamed = |(id, field): &&(FieldId, FieldRef)| {
            schema.by_id(*id).is_none_or(|now| now.name() != field.name())
        };
        self.columns.iter().find(is_renamed).map(|(_, field)| field.name().as_str())
    }

    /// Fails unless every row of `new` passes. It must have the filter's [`fields`](Self::fields).
    pub(crate) fn check_all_pass(&self, new: &RecordBatch) -> Result<()> {
        let passing = self.condition.evaluate(new).map_err(Error::invalid)?;
        let Some(row) = passing.iter().position(|passes| !passes) else { return Ok(()) };
        Err(Error::invalid(format!(
            "a new row{} does not pass the filter {}, so it is outside what the overwrite replaces",
            show_row(new, row)?,
            self.filter
        )))
    }

    /// Returns false if none of `rows` passes in `head`.
    pub(super) fn may_pass(&self, head: &Snapshot, rows: &RowSet) -> Result<bool> {
        let mut columns = vec![Column::row_id()];
        for (id, field) in &self.columns {
            // A transaction may have added or retyped the column, which the committed rows then lack.
            match head.column(*id) {
                Some(now) if now.field().data_type() == field.data_type() => columns.push(now),
                _ => return Ok(true),
            }
        }
        let fields = Vec::from_iter(self.columns.iter().map(|(_, field)| field.clone()));
        let schema = Arc::new(ArrowSchema::new(fields));
        let plan = head.reader_in(Some(SearchMode::Full)).plan(columns, None, false)?;
        let bytes = head.table.database.settings.scan_bytes();
        for batch in plan.within(Some(rows.clone())).holding(bytes).run()? {
            let batch = batch?;
            let batch = batch_of(schema.clone(), batch.columns()[1..].to_vec(), batch.num_rows())?;
            // If the filter fails on a row, the next attempt reads that row and reports the error.
            if !self.condition.evaluate(&batch).is_ok_and(|passing| passing.count_set_bits() == 0) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
