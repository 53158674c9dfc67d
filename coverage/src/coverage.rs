//! The rows for which something derived is current.

use crate::RowSet;

/// The rows for which something derived from a table, such as an index segment, is current.
///
/// A segment's only shrinks. A coverage may keep rows that were deleted, since their ids never come back,
/// so whoever counts rows masks it with the live ones.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage(RowSet);

impl Coverage {
    /// Covers exactly `rows`.
    pub fn new(rows: RowSet) -> Self {
        Self(rows)
    }

    /// The covered rows.
    pub fn rows(&self) -> &RowSet {
        &self.0
    }

    /// Those of `rows` that are covered: a read may trust what was derived for these.
    pub fn mask(&self, rows: &RowSet) -> RowSet {
        rows & &self.0
    }

    /// Those of `rows` that are not covered: a refresh builds these, and a read scans them.
    pub fn missing(&self, rows: &RowSet) -> RowSet {
        rows - &self.0
    }

    /// Stops covering `rows`.
    pub fn shrink(&mut self, rows: &RowSet) {
        self.0 -= rows;
    }
}

/// Collects what several coverages cover between them.
impl<'a> FromIterator<&'a Coverage> for Coverage {
    fn from_iter<I: IntoIterator<Item = &'a Coverage>>(parts: I) -> Self {
        Self(parts.into_iter().map(Coverage::rows).collect())
    }
}
