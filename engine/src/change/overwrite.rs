//! Overwriting a table, the partitions that the new rows are in, or the rows that pass a filter.

use std::sync::Arc;

use fragmenta_commit::{Action, NewFragment};
use fragmenta_coverage::RowSet;
use fragmenta_format::{Options, Properties};

use crate::keys::Guard;
use crate::{
    Error, Outcome, Pending, Predicate, Result, Rows, Snapshot, Table, Warning, WriteOptions,
};

impl Snapshot {
    /// Prepares to replace this version's rows with `rows`. See [`Table::overwrite`]. The commit
    /// conflicts if a concurrent write changes the replaced rows.
    pub fn prepare_overwrite<'a>(
        &self,
        rows: impl Into<Rows<'a>>,
        options: &WriteOptions,
    ) -> Result<Pending> {
        self.overwrite_with(self.write_fragments(self.new_rows(rows.into()), options)?, options)
    }

    /// Prepares to replace the rows that pass `filter` with `rows`. See [`Table::overwrite_where`]. The
    /// commit conflicts if a concurrent write changes a replaced row, or makes another row pass `filter`.
    pub fn prepare_overwrite_where<'a>(
        &self,
        filter: &Predicate,
        rows: impl Into<Rows<'a>>,
        options: &WriteOptions,
    ) -> Result<Pending> {
        let guard = self.guard_of_overwrite(filter, options)?;
        let files = self.write_fragments(self.passing(&guard, rows.into()), options)?;
        self.replacing(guard, files, options)
    }

    pub(super) fn guard_of_overwrite(
        &self,
        filter: &Predicate,
        options: &WriteOptions,
    ) -> Result<Guard> {
        if options.overwrites_dynamically(Properties::new(&Options::new())) {
            return Err(Error::invalid("an overwrite with a filter cannot also be dynamic"));
        }
        Guard::of_filter(self, filter)
    }

    /// Returns `rows` as new rows of the table. They fail at the first one that does not pass the filter of `guard`.
    pub(super) fn passing<'a>(&'a self, guard: &'a Guard, rows: Rows<'a>) -> Rows<'a> {
        let rows = self.new_rows(rows);
        let schema = rows.schema().clone();
        let checked = rows.map(move |batch| {
            let batch = batch?;
            if let Guard::Filter(guarded) = guard {
                let (cells, stale) = self.cells_after(None, &batch, &guarded.fields())?;
                Warning::refuse_stale(&stale)?;
                guarded.check_all_pass(&cells)?;
            }
            Ok(batch)
        });
        Rows::new(schema, checked)
    }

    pub(super) fn overwrite_with(
        &self,
        files: Vec<NewFragment>,
        options: &WriteOptions,
    ) -> Result<Pending> {
        let manifest = self.manifest();
        let columns = manifest.schema().partition();
        if !columns.is_empty() && options.overwrites_dynamically(manifest.engine_properties()) {
            let partitions = files.iter().map(|file| file.partition.clone()).collect();
            let guard = Guard::Partitions(columns.to_vec(), Arc::new(partitions));
            return self.replacing(guard, files, options);
        }
        let replaced = manifest.fragments().live().clone();
        let actions = options.actions_with_properties(Action::Overwrite { files, replaced })?;
        Ok(Pending::new(self, actions).refreshing(options.refreshes))
    }

    /// Returns the change that replaces the rows that `guard` protects with `files`. The delete alone would
    /// miss a row that another writer adds among them.
    pub(super) fn replacing(
        &self,
        guard: Guard,
        files: Vec<NewFragment>,
        options: &WriteOptions,
    ) -> Result<Pending> {
        let mut actions = options.actions_with_properties(Action::Append(files))?;
        actions.insert(0, Action::Delete(RowSet::new()));
        let mut change = Pending { guard: Some(guard), ..Pending::new(self, actions) };
        change.rebase_overwrite()?;
        Ok(change.refreshing(options.refreshes))
    }
}

impl Pending {
    /// If this change is an overwrite, makes it replace the rows that are in its snapshot.
    pub(super) fn rebase_overwrite(&mut self) -> Result<()> {
        let manifest = self.snapshot.manifest();
        for action in &mut self.actions {
            match (action, &self.guard) {
                (Action::Overwrite { replaced, .. }, _) => {
                    *replaced = manifest.fragments().live().clone();
                    continue;
                }
                (Action::Delete(replaced), Some(Guard::Partitions(_, partitions))) => {
                    *replaced = manifest.fragments().live_where(|one| partitions.contains(one));
                }
                (Action::Delete(replaced), Some(Guard::Filter(guarded))) => {
                    *replaced =
                        self.snapshot.scan_matching(guarded.filter.clone()).row_ids_to_change()?;
                }
                _ => continue,
            }
            // The new rows may derive from any cell of the rows that they replace.
            let columns = manifest.schema().ids().iter().copied();
            self.read_fields =
                columns.filter(|id| manifest.computed_by_id(*id).is_none()).collect();
        }
        Ok(())
    }
}

impl Table {
    /// Replaces all rows with `rows`. Indexes remain defined, but cover no rows until they are
    /// refreshed.
    ///
    /// A [dynamic](WriteOptions::dynamic_overwrite) overwrite replaces only the partitions that
    /// `rows` are in. If `rows` were [read from](Rows::read_from) this table, the overwrite
    /// conflicts with any change to the replaced rows or partitions since that read.
    pub fn overwrite<'a>(
        &self,
        rows: impl Into<Rows<'a>>,
        options: &WriteOptions,
    ) -> Result<Outcome> {
        self.overwrite_by(rows.into(), options, |head, rows| head.prepare_overwrite(rows, options))
    }

    /// Replaces the rows that pass `filter` with `rows`, in one commit. Fails if one of `rows` does not
    /// pass `filter`. All other rows keep their ids and their coverage.
    ///
    /// If `rows` were [read from](Rows::read_from) this table, the overwrite conflicts if a row that passes
    /// `filter` was inserted, updated or deleted since that read.
    ///
    /// ```
    /// use fragmenta::arrow::array::record_batch;
    /// use fragmenta::{Database, WriteOptions, col};
    ///
    /// let table = Database::in_memory().create_table("t", record_batch!(("day", Int32, [1, 1, 2]))?)?;
    /// let done = table.overwrite_where(col("day").eq(1), record_batch!(("day", Int32, [1]))?, &WriteOptions::new())?;
    /// assert_eq!((done.rows_deleted, done.rows_inserted), (2, 1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn overwrite_where<'a>(
        &self,
        filter: Predicate,
        rows: impl Into<Rows<'a>>,
        options: &WriteOptions,
    ) -> Result<Outcome> {
        self.overwrite_by(rows.into(), options, |head, rows| {
            head.prepare_overwrite_where(&filter, rows, options)
        })
    }

    /// Deletes all rows, without reading any. The columns, constraints and indexes stay, and identities go
    /// on counting.
    pub fn truncate(&self) -> Result<Outcome> {
        let options = WriteOptions::new().dynamic_overwrite(false);
        self.retrying(|table| {
            table.commit("truncate", [table.snapshot()?.overwrite_with(Vec::new(), &options)?])
        })
    }

    /// Commits the overwrite that `prepare` builds, on the version that `rows` were read from if there is one.
    fn overwrite_by(
        &self,
        rows: Rows<'_>,
        options: &WriteOptions,
        prepare: impl Fn(&Snapshot, Rows<'_>) -> Result<Pending>,
    ) -> Result<Outcome> {
        if self.lacks_columns_of(&rows, options)? {
            return self.write_with_new_columns("overwrite", rows, prepare);
        }
        match self.source_of(&rows) {
            Some(source) => self.with_cleanup(|table| {
                table.commit("overwrite", [prepare(&table.pin(source), rows)?])
            }),
            None => self.write_blind("overwrite", None, rows, prepare),
        }
    }
}
