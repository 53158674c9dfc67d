//! Purge: permanently erasing deleted rows, old values and dropped columns.
//!
//! A purge refreshes everything that was derived from the table, rewrites each file that still
//! holds old data, and then vacuums all earlier versions.

use std::collections::BTreeSet;

use arrow::compute::{filter, is_not_null};
use fragmenta_commit::Action;
use fragmenta_coverage::RowSet;
use fragmenta_format::{Change, Edit, Floors, IndexId, Manifest, Scope};
use fragmenta_planner::{IndexCoverage, Purge, Staleness};
use fragmenta_scan::{Column, ids_in};

use super::derived::DerivedTables;
use super::{LATEST, VACUUM, VacuumOutcome};
use crate::handle::Refresher;
use crate::{
    ColumnOptions, Error, IndexOptions, IndexPlan, ObjectId, Result, Snapshot, Table,
    VacuumOptions, Version,
};

const PURGE: &str = "purge";

impl Table {
    /// Purges this table and the views derived from it. Each step commits separately, and an
    /// interrupted purge can be run again.
    pub(super) fn purge(&self, options: &VacuumOptions) -> Result<VacuumOutcome> {
        let DerivedTables { tables, ids: derived } = self.derived_tables()?;
        // Run every check that can reject the purge before removing any version.
        for table in &tables {
            table.check_tags()?;
            table.check_no_time_travel_views()?;
            table.outdated_cells()?;
        }
        if !options.dry_run {
            for table in &tables {
                table.refresh_derived_data()?;
                table.check_tags()?;
            }
        }

        let mut rewritten = Vec::new();
        for table in &tables {
            if !options.dry_run {
                table.refresh_derived_data()?;
            }
            let start = table.check_tags()?;
            let purge = Purge::new(&start);
            let floor = if options.dry_run { LATEST } else { table.rewrite_for(&purge)? };
            rewritten.push((table, start, purge, floor));
        }

        let mut outcome = VacuumOutcome::default();
        let mut removal = options.clone();
        // Trim the logs last, because their checkpoints may need the space that deleting files
        // frees.
        (removal.delete_unverified, removal.log_entries) = (true, u64::MAX);
        for (table, start, purge, floor) in &rewritten {
            removal.before_version = Some(*floor);
            let removed = table.vacuum_own_files(&removal)?;
            outcome.include(removed);
            if table.id() == self.id() {
                outcome.old_versions = removed.old_versions;
            }
            match options.dry_run {
                true => outcome.include(table.files_to_rewrite(purge)?),
                false => table.check_erased(purge, start, *floor)?,
            }
        }

        // The state tables of format 1 have been dropped by now.
        let derived = &derived | &self.derived_tables()?.ids;
        outcome.include(
            self.database
                .remove_orphans(&removal, |orphan| derived.contains(&ObjectId::from(orphan.id)))?,
        );
        if !options.dry_run {
            self.database.shared.catalog.trim()?;
            for log in rewritten.iter().map(|(table, ..)| &table.state.log) {
                self.database.store().delete_all(&log.trim(&*log.head()?, 1)?)?;
            }
        }
        Ok(outcome)
    }

    /// Returns, for each computed column, the rows whose stored value was computed from an old
    /// input. Fails if this handle cannot recompute them.
    fn outdated_cells(&self) -> Result<Vec<(String, RowSet)>> {
        let head = self.snapshot()?;
        let computable = Staleness::refreshable(head.manifest(), &|generator| {
            self.database.can_compute(generator)
        });
        let mut outdated = Vec::new();
        for column in Staleness::of_all(head.manifest()) {
            let rows = head.rows_with_values(&column)?;
            if rows.is_empty() {
                continue;
            }
            if !computable
                .iter()
                .any(|other| other.name == column.name && rows.is_subset(&other.stale))
            {
                return Err(Error::invalid(format!(
                    "column '{}' of '{}' holds values that were computed from old ones; refresh it from a program that has its function, and purge again",
                    column.name,
                    self.name()
                )));
            }
            outdated.push((column.name, rows));
        }
        Ok(outdated)
    }

    /// Refreshes a view's rows and the computed columns, so that they depend only on
    /// current values.
    fn refresh_derived_data(&self) -> Result<()> {
        if self.snapshot()?.changed_sources()?.is_some_and(|(_, changed)| !changed.is_empty()) {
            self.refresher_for_purge()?.refresh(self).map_err(|error| match error {
                Error::NotFound { .. } | Error::InvalidInput { .. } => Error::invalid(format!(
                    "a purge must refresh materialized view '{}', so fix or drop the view first: {error}",
                    self.name()
                )),
                other => other,
            })?;
        }
        self.drop_state_tables()?;
        for (column, rows) in self.outdated_cells()? {
            self.refresh_column_with(&column, &ColumnOptions::new().rows(rows.iter()))?;
        }
        Ok(())
    }

    fn refresher_for_purge(&self) -> Result<&dyn Refresher> {
        self.database.settings.refresher.as_deref().ok_or_else(|| {
            Error::invalid(format!(
                "a purge must refresh materialized view '{}', which needs a database from fragmenta_sql::with_sql",
                self.name()
            ))
        })
    }

    /// Rewrites the files that `purge` erases, and returns a version that references none of them.
    fn rewrite_for(&self, purge: &Purge) -> Result<Version> {
        loop {
            let before = self.head()?;
            self.retrying(|table| {
                let head = table.head()?;
                table.run_compaction(&purge.compaction(table.origin(&head), &head))
            })?;
            for index in before.indexes() {
                self.retrying(|table| table.rebuild_segments(purge, index.id, &before))?;
            }
            if before
                .view_state()
                .is_some_and(|state| state.files.iter().any(|file| purge.erases(file)))
            {
                self.refresher_for_purge()?.compact_state(self)?;
            }
            // A writer that read an earlier version could bring erased values back, so raise the
            // writer floor to reject its commit.
            let fence = Action::RaiseFloors(Floors { version: Version::default(), writer: LATEST });
            let version = self.alter(VACUUM, |_| Ok(vec![fence.clone()]))?;
            if !self.state.log.at(version)?.files().any(|file| purge.erases(file)) {
                return Ok(version);
            }
        }
    }

    /// Rebuilds the segments of an index that `purge` erases, and restores any coverage that the
    /// index has lost since `before`.
    fn rebuild_segments(&self, purge: &Purge, id: IndexId, before: &Manifest) -> Result<()> {
        let head = self.head()?;
        let Some(index) = head.index_by_id(id) else { return Ok(()) };
        let name = &index.definition.name;
        let inputs = purge.segments(index);
        let covered = |manifest: &Manifest| {
            manifest.index_by_id(id).map(|index| IndexCoverage::of(manifest, index).covered_rows)
        };
        if !inputs.is_empty() || covered(&head) < covered(before) {
            let removals = inputs
                .iter()
                .map(|name| Change::RemoveSegment { index: id, segment: name.clone() });
            let mut without = Manifest::clone(&head);
            without.extend(&Vec::from_iter(removals), head.counters()).map_err(Error::internal)?;
            let workers = self.workers().unwrap_or(1);
            let plan = IndexPlan::refresh(
                self.origin(&head),
                &without,
                name,
                &IndexOptions::new(),
                workers,
            )?;
            let removal =
                Action::MergeSegments { index: id, name: name.clone(), inputs, merged: Vec::new() };
            self.commit_index_after(vec![removal], &plan, self.run_index_plan(&plan)?)?;
        }

        // An index's scope stores partition values, so empty partitions must be removed from it.
        let empty = Purge::empty_partitions(&head, index);
        if !empty.is_empty() {
            let action = match index.definition.scope {
                Scope::Only(_) => Action::NarrowIndex(name.clone(), empty),
                Scope::AllBut(_) => {
                    Action::WidenIndex { index: id, name: name.clone(), scope: Scope::Only(empty) }
                }
            };
            self.commit_transaction(&self.transaction(head.version(), PURGE, vec![action]))?;
        }
        Ok(())
    }

    /// Fails if an old version was tagged or restored between the purge's `start` and the removal
    /// of the old versions.
    fn check_erased(&self, purge: &Purge, start: &Manifest, floor: Version) -> Result<()> {
        let head = self.head()?;
        let since = self.state.log.edits(floor, head.version())?.unwrap_or_default();
        let is_restored = since.iter().flat_map(Edit::files).any(|file| purge.erases(file));
        let mut old_tags = head.tags().iter().filter(|(_, version)| **version < floor);
        if is_restored || old_tags.any(|(tag, version)| start.tags().get(tag) != Some(version)) {
            return Err(Error::conflict(format!(
                "an old version of '{}' was restored or tagged during the purge; run the purge again",
                self.name()
            )));
        }
        Ok(())
    }

    fn files_to_rewrite(&self, purge: &Purge) -> Result<VacuumOutcome> {
        let head = self.head()?;
        let layers = purge
            .fragments(&head)
            .flat_map(|fragment| &fragment.layers)
            .map(|layer| &layer.data.file);
        let files = layers.chain(head.files().filter(|file| purge.erases(file)));
        let files: BTreeSet<(&String, u64)> = files.map(|file| (&file.name, file.size)).collect();
        Ok(VacuumOutcome::of_files(files.into_iter().map(|(_, size)| size)))
    }
}

impl Snapshot {
    /// Returns the stale rows of a computed column whose stored cell is not NULL.
    fn rows_with_values(&self, Staleness { column, stale, .. }: &Staleness) -> Result<RowSet> {
        let columns = std::iter::once(Column::row_id()).chain(self.column(column.field)).collect();
        let mut rows = RowSet::new();
        for batch in self.read_stored(columns, Some(stale.clone()))? {
            let batch = batch?;
            let ids = filter(batch.column(0), &is_not_null(batch.column(1))?)?;
            rows |= &ids_in(&ids).collect();
        }
        Ok(rows)
    }
}
