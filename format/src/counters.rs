//! The counters from which a table allocates its ids.

use fragmenta_coverage::{FragmentId, RowId, RowList, RowSet};

use crate::{Error, FieldId, IndexId, Result};

/// The next unused id of each kind. Counters only increase, so no id is assigned twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// The next row id.
    pub row: RowId,
    /// The next fragment id.
    pub fragment: FragmentId,
    /// The next field id.
    pub field: FieldId,
    /// The next index id.
    pub index: IndexId,
}

impl Counters {
    /// Allocates ids for `count` new rows. Fails if `count` is 0.
    pub fn take_rows(&mut self, count: u32) -> Result<RowList> {
        let end = self.row.get().checked_add(count.into()).ok_or_else(|| exhausted("row"))?;
        let first = std::mem::replace(&mut self.row, RowId::new(end));
        RowList::new(RowSet::consecutive(first, count.into()))
            .ok_or_else(|| Error::invalid("a fragment must have at least one row"))
    }

    /// Allocates the id of a new fragment.
    pub fn take_fragment(&mut self) -> Result<FragmentId> {
        let next = FragmentId::new(successor(self.fragment.get(), "fragment")?);
        Ok(std::mem::replace(&mut self.fragment, next))
    }

    /// Allocates the id of a new column.
    pub fn take_field(&mut self) -> Result<FieldId> {
        let next = FieldId::new(successor(self.field.get(), "field")?);
        Ok(std::mem::replace(&mut self.field, next))
    }

    /// Allocates the id of a new index.
    pub fn take_index(&mut self) -> Result<IndexId> {
        let next = IndexId::new(successor(self.index.get(), "index")?);
        Ok(std::mem::replace(&mut self.index, next))
    }

    pub(crate) fn is_at_least(&self, other: &Self) -> bool {
        self.row >= other.row
            && self.fragment >= other.fragment
            && self.field >= other.field
            && self.index >= other.index
    }
}

fn successor(id: u32, kind: &str) -> Result<u32> {
    id.checked_add(1).ok_or_else(|| exhausted(kind))
}

fn exhausted(kind: &str) -> Error {
    Error::invalid(format!("the table has used up its {kind} ids"))
}
