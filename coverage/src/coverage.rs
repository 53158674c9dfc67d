//! The rows for which something derived is current.

use std::sync::Arc;

use crate::{RowList, RowSet};

/// The rows for which something derived from a table, such as an index segment, is current.
///
/// A segment's only shrinks. A coverage may keep rows that were deleted, since their ids never come back,
/// so whoever counts rows masks it with the live ones. Clones share their rows until one shrinks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage(Arc<RowSet>);

impl Coverage {
    /// Covers exactly `rows`.
    pub fn new(rows: RowSet) -> Self {
        Self(Arc::new(rows))
    }

    /// Covers exactly the rows of `list`, and shares their memory.
    pub fn of_list(list: &RowList) -> Self {
        Self(list.shared_set())
    }

    /// The covered rows.
    pub fn rows(&self) -> &RowSet {
        &self.0
    }

    /// Those of `rows` that are covered: a read may trust what was derived for these.
    pub fn mask(&self, rows: &RowSet) -> RowSet {
        rows & self.rows()
    }

    /// Those of `rows` that are not covered: a refresh builds these, and a read scans them.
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

/// Collects what several coverages cover between them.
impl<'a> FromIterator<&'a Coverage> for Coverage {
    fn from_iter<I: IntoIterator<Item = &'a Coverage>>(parts: I) -> Self {
        Self::new(parts.into_iter().map(Coverage::rows).collect())
    }
}
