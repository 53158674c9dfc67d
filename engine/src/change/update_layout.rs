//! Telling the column that identifies the rows of an update from the columns that hold its values.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, UInt64Type};
use fragmenta_coverage::RowAddress;
use fragmenta_format::Fragment;

use crate::conform::convert;
use crate::{Error, ROW_ADDRESS, ROW_ID, Result, RowId, Snapshot};

/// The positions of the columns in the input of an update.
pub(super) struct UpdateLayout {
    /// The `_rowid` or `_rowaddr` column.
    locator: usize,
    pub(super) values: Vec<usize>,
}

impl UpdateLayout {
    /// Fails unless `given` has `_rowid` or `_rowaddr`, and at least one other column.
    ///
    /// If `table` has an ordinary column with one of those names, that name holds values. But if nothing else
    /// identifies the rows, the first `_rowid` of the type `UInt64` does.
    pub(super) fn new(given: &Schema, table: &Schema) -> Result<Self> {
        let name = |position: usize| given.field(position).name().as_str();
        let is_hidden = |name: &str| {
            [ROW_ID, ROW_ADDRESS].contains(&name) && table.fields().find(name).is_none()
        };
        let find = |name: &str| Some(given.fields().find(name)?.0);
        let hidden =
            [ROW_ID, ROW_ADDRESS].into_iter().filter(|name| is_hidden(name)).find_map(find);
        let has_ids =
            |field: &FieldRef| field.name() == ROW_ID && *field.data_type() == DataType::UInt64;
        let locator = hidden.or_else(|| given.fields().iter().position(has_ids));
        let is_value = |position: &usize| Some(*position) != locator && !is_hidden(name(*position));
        let values = Vec::from_iter((0..given.fields().len()).filter(is_value));
        match locator {
            Some(locator) if !values.is_empty() => Ok(Self { locator, values }),
            _ => Err(Error::invalid(format!(
                "the rows must have the column {ROW_ID} or {ROW_ADDRESS}, and at least one column to write"
            ))),
        }
    }

    /// Returns the id of each row in `batch`. It is `None` for a NULL, and for an address that does not exist.
    pub(super) fn row_ids(
        &self,
        snapshot: &Snapshot,
        batch: &RecordBatch,
    ) -> Result<Vec<Option<RowId>>> {
        let name = batch.schema_ref().field(self.locator).name();
        let numbers =
            convert(batch.column(self.locator), &Field::new(name, DataType::UInt64, true))?;
        let numbers = numbers.as_primitive::<UInt64Type>().iter();
        if name == ROW_ID {
            return Ok(numbers.map(|id| id.map(RowId::new)).collect());
        }
        let mut last: Option<&Arc<Fragment>> = None;
        let mut row_at = |address: RowAddress| {
            last = last
                .filter(|last| last.id == address.fragment())
                .or_else(|| snapshot.manifest().fragments().get(address.fragment()));
            let offset = address.offset();
            last?.rows.iter_at(std::iter::once(offset..offset.saturating_add(1))).next()
        };
        Ok(numbers.map(|address| row_at(address?.into())).collect())
    }
}
