//! Lets a scan skip the rows that a join or a top k above it would discard.

use std::sync::Arc;

use fragmenta_filter::{Condition, KeyFilter, Leaf, Predicate, Query, col};
use fragmenta_format::Result;

use crate::plan::Hint;
use crate::{Column, ScanPlan};

/// Looking up one key in an index costs about as much as scanning this many rows.
const ROWS_PER_LOOKUP: u64 = 1024;

/// This many keys are always looked up, however small the table is.
const FEW_KEYS: u64 = 64;

impl ScanPlan {
    /// Allows the scan to leave out the rows whose value in `column` is not among `keys`. A few keys are looked up in an
    /// index on the column, or among the partitions if it is a partition column.
    pub fn hint_keys(mut self, column: &str, keys: &Arc<KeyFilter>) -> Result<Self> {
        let stored = Column::named(self.reader.manifest.schema(), column)?;
        let leaf = |set| Leaf {
            operand: col(column),
            field: stored.field.clone(),
            query: Query::Keys(set),
        };
        let is_served =
            |set| self.reader.path(Condition::Leaf(leaf(set)), self.indexes()).search.is_some();
        let max_keys =
            FEW_KEYS.max(self.reader.manifest.fragments().live().len() / ROWS_PER_LOOKUP);
        let is_stored = stored.id().is_some_and(|id| self.reader.files.on_read(id).is_none());
        match keys.key_set(max_keys as usize) {
            Some(set) if set.ranges().is_empty() => {
                return Ok(self.within(Some(Default::default())));
            }
            Some(set) if is_stored && is_served(set.clone()) => {
                self.path = Some(self.path_and(leaf(set)));
            }
            _ => self.hints.push(Hint::Keys(stored, keys.clone())),
        }
        Ok(self)
    }

    /// Allows the scan to leave out the rows that fail `test`, which must be cheap and unable to fail.
    pub fn hint(mut self, test: &Predicate) -> Result<Self> {
        let condition = test.bind(self.reader.readable_schema());
        self.hints.push(Hint::Passing(condition.map_err(|error| self.reader.filter_error(error))?));
        Ok(self)
    }
}
