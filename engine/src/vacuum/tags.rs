//! Checking for tags that would keep the data that a purge must erase.

use std::sync::Arc;

use fragmenta_coverage::RowSet;
use fragmenta_format::Manifest;
use fragmenta_planner::Purge;
use fragmenta_scan::{Column, ids_in};

use crate::{Error, Result, Snapshot, Table};

impl Table {
    /// Returns the latest manifest. Fails if a tagged version holds rows or values that the latest
    /// version does not.
    pub(super) fn check_tags(&self) -> Result<Arc<Manifest>> {
        let head = self.snapshot()?;
        let purge = Purge::new(head.manifest());
        let mut holding = Vec::new();
        for (tag, version) in head.tags() {
            let tagged = self.snapshot_at(*version)?;
            let is_current = match purge.rows_to_compare(head.manifest(), tagged.manifest()) {
                Some(rows) => tagged.has_same_cells(&head, rows)?,
                None => false,
            };
            holding.extend((!is_current).then(|| format!("'{tag}'")));
        }
        let (noun, verb) = match holding.len() {
            0 => return Ok(head.manifest().clone()),
            1 => ("tag", "holds"),
            _ => ("tags", "hold"),
        };
        Err(Error::invalid(format!(
            "the {noun} {} of '{}' {verb} deleted rows or old values, which a purge would erase; drop the {noun} first",
            holding.join(", "),
            self.name()
        )))
    }
}

impl Snapshot {
    /// Returns whether `later` stores the same values for `rows`, which must be live in both
    /// versions.
    fn has_same_cells(&self, later: &Self, rows: RowSet) -> Result<bool> {
        let columns: Vec<Column> = Column::all(self.manifest().schema()).collect();
        let with_ids = std::iter::once(Column::row_id()).chain(columns.clone()).collect();
        for batch in self.read_stored(with_ids, Some(rows))? {
            self.table.monitor().check()?;
            let batch = batch?;
            let now =
                later.reader.take(&Vec::from_iter(ids_in(batch.column(0))), columns.clone())?;
            if now.columns() != &batch.columns()[1..] {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
