//! What a write does after its commit: an optional refresh, and an optional wait until indexes
//! cover the new rows.

use std::time::Duration;

use fragmenta_commit::Committed;
use fragmenta_coverage::RowSet;
use fragmenta_format::{Change, Edit, Index, IndexId, Manifest, TableId};

use crate::{Database, Error, Result, Table};

/// The first pause between two polls of the table. It doubles up to [`LAST_PAUSE`].
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LAST_PAUSE: Duration = Duration::from_millis(100);

impl Database {
    /// Runs after a transaction has committed to the table `id`. If the table asks for it, this waits until the
    /// written rows are indexed.
    pub(crate) fn after_transaction(&self, id: TableId, committed: &Committed) -> Result<()> {
        self.restore_reserve();
        let Committed { manifest, edit, .. } = committed;
        let waits = manifest.engine_properties().visibility_wait().is_some();
        let catalog = self.shared.catalog.last_seen().unwrap_or_default();
        match edit.as_ref().filter(|_| waits).and_then(|edit| Some((edit, catalog.name_of(id)?))) {
            Some((edit, name)) => {
                self.table_in(&catalog, name)?.after_commit(manifest, edit, manifest, false)
            }
            None => Ok(()),
        }
    }
}

impl Table {
    /// Runs the refresh and the wait for `edit`, which was prepared on `before` and is part of
    /// `after`. The edit stays committed even if this fails, so any failure becomes
    /// [`Error::Unindexed`].
    pub(super) fn after_commit(
        &self,
        before: &Manifest,
        edit: &Edit,
        after: &Manifest,
        refreshes: bool,
    ) -> Result<()> {
        let refreshed = if refreshes { self.refresh_after(edit) } else { Ok(()) };
        let waited = refreshed.and_then(|()| match after.engine_properties().visibility_wait() {
            // No other process can index the rows of an open transaction.
            Some(_) if self.database.is_in_transaction() => Ok(()),
            Some(timeout) => self.wait_for(&awaited(before, edit, after), timeout),
            None => Ok(()),
        });
        waited.map_err(|cause| Error::Unindexed {
            table: self.name().to_string(),
            version: edit.stamp.version,
            cause: cause.to_string(),
        })
    }

    /// Refreshes the table. Fails if this handle cannot compute a column in a row that `edit` added
    /// or made stale.
    fn refresh_after(&self, edit: &Edit) -> Result<()> {
        self.refresh()?;
        let touched = edit.changes.iter().filter_map(|change| match change {
            Change::AddFragment(fragment) => Some(fragment.rows.set()),
            Change::UncoverColumn { rows, .. } => Some(rows),
            _ => None,
        });
        let head = self.snapshot()?;
        head.check_computable(&(&touched.collect() & head.manifest().fragments().live()))
    }

    /// Polls until each index covers its `awaited` rows. Deleted rows, rows that leave the index's
    /// scope and dropped indexes are not waited for.
    fn wait_for(&self, awaited: &[(IndexId, RowSet)], timeout: Duration) -> Result<()> {
        let environment = &self.database.shared.environment;
        let start = environment.now();
        let mut pause = FIRST_PAUSE;
        loop {
            let head = self.snapshot()?;
            let lacking = head.reader.indexes().iter().find(|index| {
                let mut of_index = awaited.iter().filter(|(id, _)| *id == index.index.id);
                of_index.any(|(_, rows)| !rows.is_disjoint(&index.stale(head.manifest())))
            });
            let Some(index) = lacking else { return Ok(()) };
            let waited = self.database.shared.environment.elapsed(start);
            if waited >= timeout {
                return Err(Error::invalid(format!(
                    "the wait for index '{}' timed out after {timeout:?}; is `fragmenta maintain --watch` running?",
                    index.index.definition.name
                )));
            }
            self.monitor().check()?;
            environment.sleep(pause.min(timeout - waited));
            pause = (pause * 2).min(LAST_PAUSE);
        }
    }
}

/// Returns, for each index, the rows whose keys `edit` wrote, in the partitions where the index
/// already covers a row.
fn awaited(before: &Manifest, edit: &Edit, after: &Manifest) -> Vec<(IndexId, RowSet)> {
    let rows = |index: &Index| {
        let written = edit.changes.iter().filter_map(|change| match change {
            Change::AddFragment(fragment) => Some(fragment.rows.set()),
            Change::AddLayer { layer, .. } => index
                .definition
                .fields()
                .any(|field| layer.data.fields.contains(&field))
                .then(|| layer.rows.set()),
            _ => None,
        });
        let served = |manifest: &Manifest| {
            let segments =
                manifest.index_by_id(index.id).into_iter().flat_map(|index| &index.segments);
            manifest
                .fragments()
                .partitions_of(&segments.map(|segment| segment.coverage.rows()).collect())
        };
        let served = &served(before) | &served(after);
        &written.collect::<RowSet>()
            & &after.fragments().live_where(|partition| served.contains(partition))
    };
    after.indexes().iter().map(|index| (index.id, rows(index))).collect()
}
