//! Tracks the rows for which derived data is up to date.

use std::sync::Arc;

use crate::{RowList, RowSet};

/// The rows for which derived data, such as an index segment or a computed column, is up to date.
///
/// A segment's coverage only shrinks. A coverage may still contain deleted rows, which is harmless
/// because row ids are never reused. To count covered rows, first [`mask`](Self::mask) the live
/// rows. Clones share their memory until one of them shrinks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage(Arc<RowSet>);

impl Coverage {
    /// Creates a coverage of exactly `rows`.
    pub fn new(rows: RowSet) -> Self {
        Self(Arc::new(rows))
    }

    /// Creates a coverage of the rows in `list`, without copying them.
    pub fn of_list(list: &RowList) -> Self {
        Self(list.shared_set())
    }

    /// The covered rows.
    pub fn rows(&self) -> &RowSet {
        &self.0
    }

    /// Returns the subset of `rows` that is covered. A read may trust the derived data for these
    /// rows.
    pub fn mask(&self, rows: &RowSet) -> RowSet {
        rows & self.rows()
    }

    /// Returns the subset of `rows` that is not covered. A refresh builds these rows, and a read
    /// scans them.
    pub fn missing(&self, rows: &RowSet) -> RowSet {
        rows - self.rows()
    }

    /// Stops covering `rows`.
    pub fn shrink(&mut self, rows: &RowSet) {
        if !self.0.is_disjoint(rows) {
            *Arc::make_mut(&mut self.0) -= rows;
        }
    }
}

/// Collects the union of several coverages.
impl<'a> FromIterator<&'a Coverage> for Coverage {
    fn from_iter<I: IntoIterator<Item = &'a Coverage>>(parts: I) -> Self {
        Self::new(parts.into_iter().map(Coverage::rows).collect())
    }
}
