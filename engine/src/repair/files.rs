//! Repairing a table that has damaged layers or segments.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::Schema;
use fragmenta_commit::Action;
use fragmenta_coverage::RowSet;
use fragmenta_format::{FieldId, FileRef, Layer, catch_damage, counted};
use fragmenta_planner::{CompactionPlan, Staleness};

use super::{Finding, REPAIR, RepairOptions};
use crate::{Error, Pending, Result, RowId, Snapshot, Table, Version};

/// Number of rows per batch when writing a layer of NULLs.
const BATCH_ROWS: usize = 8192;

impl Table {
    /// Finds the damaged files and, if `options` allow it, stops using them. Rows with an
    /// unreadable stored cell are deleted. Computed cells and segments are rebuilt.
    pub(super) fn repair_files(&self, options: &RepairOptions) -> Result<Option<Finding>> {
        let head = self.snapshot()?;
        let (files, errors): (Vec<FileRef>, Vec<Error>) = head.damaged_files()?.into_iter().unzip();
        if files.is_empty() {
            return Ok(None);
        }
        let mut lost = RowSet::new();
        let mut stale = BTreeMap::<FieldId, RowSet>::new();
        let mut losses = Vec::new();
        for file in files.iter().filter(|file| file.name.starts_with("data/")) {
            let mut rows = RowSet::new();
            let cells = head.cells_in(file);
            for (field, held) in &cells {
                let is_computed = head.manifest().computed_by_id(*field).is_some();
                let unreadable = head.unreadable(*field, &(held - &rows))?;
                *(if is_computed { stale.entry(*field).or_default() } else { &mut rows }) |=
                    &unreadable;
            }
            rows -= &lost;
            losses.extend((!rows.is_empty()).then(|| describe(&rows)));
            lost |= &rows;
            losses.extend(head.versions_with(file)?);
        }
        let damage = errors.iter().map(Error::to_string).collect();
        let is_mended = options.allows(!losses.is_empty());
        if is_mended {
            let cleared =
                stale.into_iter().map(|(field, rows)| head.null_layer(field, &rows - &lost));
            let cleared = cleared.filter_map(Result::transpose).collect::<Result<_>>()?;
            self.commit(
                REPAIR,
                [head.prepare_delete(lost.iter()), head.prepare_abandon(&files, cleared)],
            )?;
            self.rebuild_around(&head, &files)?;
        }
        Ok(Some(Finding { table: Some(self.name().clone()), damage, losses, is_mended }))
    }

    /// Rewrites the fragments that still reference one of the abandoned `files`, and refreshes the
    /// columns and indexes that have lost coverage since `before`.
    pub(super) fn rebuild_around(&self, before: &Snapshot, files: &[FileRef]) -> Result<()> {
        self.retrying(|table| {
            let head = table.head()?;
            let is_damaged = |layer: &Arc<Layer>| files.contains(&layer.data.file);
            let fragments =
                head.fragments().iter().filter(|fragment| fragment.layers.iter().any(is_damaged));
            table.run_compaction(&CompactionPlan::per_fragment(table.origin(&head), fragments))
        })?;
        let head = self.snapshot()?;
        for column in Staleness::refreshable(head.manifest(), &|generator| {
            self.database.can_compute(generator)
        }) {
            if Staleness::named(before.manifest(), &column.name)
                .is_ok_and(|old| !column.stale.is_subset(&old.stale))
            {
                self.refresh_single_column(&column.name)?;
            }
        }
        let head = self.snapshot()?;
        let old = before.reader.indexes();
        for index in head.reader.indexes() {
            let old = old.iter().find(|old| old.index.id == index.index.id);
            if old.is_some_and(|old| {
                !index.stale(head.manifest()).is_subset(&old.stale(before.manifest()))
            }) {
                self.refresh_index(&index.index.definition.name)?;
            }
        }
        Ok(())
    }
}

impl Snapshot {
    pub(super) fn prepare_abandon(&self, files: &[FileRef], cleared: Vec<Arc<Layer>>) -> Pending {
        let files = files.iter().map(|file| file.name.clone()).collect();
        Pending::new(self, vec![Action::Abandon { files, cleared }])
    }

    /// Returns, for each column, the live rows whose current cell is stored in `file`.
    fn cells_in(&self, file: &FileRef) -> BTreeMap<FieldId, RowSet> {
        let schema = self.manifest().schema();
        let mut cells = BTreeMap::<FieldId, RowSet>::new();
        for fragment in self.manifest().fragments().iter() {
            let Some(position) = fragment.layers.iter().position(|layer| layer.data.file == *file)
            else {
                continue;
            };
            let layer = &fragment.layers[position];
            for field in layer.data.fields.iter().filter(|id| schema.by_id(**id).is_some()) {
                let mut rows = &*layer.effective_rows() & &fragment.live();
                for above in fragment.layers[position + 1..]
                    .iter()
                    .filter(|above| above.data.fields.contains(field))
                {
                    rows -= &above.effective_rows();
                }
                *cells.entry(*field).or_default() |= &rows;
            }
        }
        cells.retain(|_, rows| !rows.is_empty());
        cells
    }

    /// Finds by bisection the `rows` whose cell in `field` cannot be read. All those cells must be
    /// in one file.
    fn unreadable(&self, field: FieldId, rows: &RowSet) -> Result<RowSet> {
        let damage_in = |rows: &[RowId]| {
            let rows = rows.iter().copied().collect();
            let mut batches = self.read_stored(Vec::from_iter(self.column(field)), Some(rows))?;
            let read = catch_damage(batches.try_for_each(|batch| batch.map(drop)));
            read.map(|read| read.err().map(|damage| damage.to_string()))
        };
        let rows = Vec::from_iter(rows.iter());
        let mut unreadable = RowSet::new();
        let mut suspects = Vec::from_iter((!rows.is_empty()).then_some(&rows[..]));
        while let Some(part) = suspects.pop() {
            self.table.monitor().check()?;
            if damage_in(part)?.is_none() {
                continue;
            }
            // If the first and the last row fail at the same block, so do those between.
            let first = damage_in(&part[..1])?;
            if first.is_some() && first == damage_in(&part[part.len() - 1..])? {
                unreadable |= &part.iter().copied().collect();
            } else if part.len() > 1 {
                suspects.extend(part.chunks(part.len().div_ceil(2)));
            }
        }
        Ok(unreadable)
    }

    /// Describes the earlier versions and tags that need `file` for a column that is not computed.
    fn versions_with(&self, file: &FileRef) -> Result<Option<String>> {
        let log = &self.table.state.log;
        let head = self.manifest();
        let is_needed_by = |version: Version| -> Result<bool> {
            let old = self.table.pin(log.at(version)?);
            Ok(old
                .cells_in(file)
                .keys()
                .any(|field| old.manifest().computed_by_id(*field).is_none()))
        };
        let added = log
            .history(head.version())?
            .into_iter()
            .find(|edit| edit.files().any(|other| other == file));
        let first = added
            .map(|edit| edit.stamp.version)
            .unwrap_or_default()
            .max(head.floors().version)
            .max(Version::new(1));
        let mut end = first.get();
        let mut beyond = head.version().get();
        while end < beyond {
            let middle = end.midpoint(beyond);
            if is_needed_by(Version::new(middle))? { end = middle + 1 } else { beyond = middle }
        }
        let mut parts =
            Vec::from_iter((end > first.get()).then(|| first.up_to(Version::new(end - 1))));
        for (tag, version) in head.tags() {
            parts.extend(is_needed_by(*version)?.then(|| format!("the tag '{tag}'")));
        }
        Ok((!parts.is_empty())
            .then(|| format!("time travel to some rows of {}", parts.join(" and of "))))
    }

    fn null_layer(&self, field: FieldId, rows: RowSet) -> Result<Option<Arc<Layer>>> {
        let Some(column) = self.manifest().schema().by_id(field) else { return Ok(None) };
        let schema = Arc::new(Schema::new([column.clone()]));
        let count = rows.len() as usize;
        let batches = (0..count).step_by(BATCH_ROWS).map(|start| {
            let nulls = new_null_array(column.data_type(), BATCH_ROWS.min(count - start));
            Ok(RecordBatch::try_new(schema.clone(), vec![nulls])?)
        });
        self.write_layer(rows, &[(field, column.clone())], batches)
    }
}

/// Formats row ids for a report, as in `3 rows, whose _rowid is 4 to 5 or 9`.
fn describe(rows: &RowSet) -> String {
    let mut runs: Vec<(u64, u64)> = Vec::new();
    for row in rows.iter().map(RowId::get) {
        match runs.last_mut() {
            Some((_, last)) if *last + 1 == row => *last = row,
            _ => runs.push((row, row)),
        }
    }
    let run = |&(first, last): &(u64, u64)| {
        if first == last { first.to_string() } else { format!("{first} to {last}") }
    };
    let runs = Vec::from_iter(runs.iter().map(run));
    format!("{}, whose {} is {}", counted(rows.len(), "row"), crate::ROW_ID, runs.join(" or "))
}
