//! Overwriting a table, or only the partitions that the new rows are in.

use std::collections::BTreeSet;

use fragmenta_commit::{Action, NewFragment};
use fragmenta_coverage::RowSet;

use crate::{Outcome, Pending, Result, Rows, Snapshot, Table, WriteOptions};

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

    pub(super) fn overwrite_with(
        &self,
        files: Vec<NewFragment>,
        options: &WriteOptions,
    ) -> Result<Pending> {
        let manifest = self.manifest();
        let is_dynamic = !manifest.schema().partition().is_empty()
            && options.overwrites_dynamically(manifest.engine_properties());
        let change = if is_dynamic {
            let delete = Action::Delete(self.rows_in_partitions_of(&files));
            let actions =
                [vec![delete], options.actions_with_properties(Action::Append(files))?].concat();
            // The delete alone would miss a row that another writer adds to one of the partitions.
            Pending::new(self, actions).guarding_all()
        } else {
            let replaced = manifest.fragments().live().clone();
            Pending::new(
                self,
                options.actions_with_properties(Action::Overwrite { files, replaced })?,
            )
        };
        Ok(change.refreshing(options.refreshes))
    }

    /// Adjusts the `actions` of an overwrite that was prepared on an earlier version, so that they
    /// replace the rows of this version.
    pub(super) fn rebase_overwrite(&self, actions: &mut [Action]) {
        match actions {
            [Action::Overwrite { replaced, .. }, ..] => {
                *replaced = self.manifest().fragments().live().clone();
            }
            [Action::Delete(replaced), Action::Append(files), ..] => {
                *replaced = self.rows_in_partitions_of(files);
            }
            _ => {}
        }
    }

    fn rows_in_partitions_of(&self, files: &[NewFragment]) -> RowSet {
        let written: BTreeSet<_> = files.iter().map(|file| &file.partition).collect();
        self.manifest().fragments().live_where(|partition| written.contains(partition))
    }
}

impl Table {
    /// Replaces all rows with `rows`. Indexes remain defined, but cover no rows until they are
    /// refreshed.
    ///
    /// A [dynamic](WriteOptions::dynamic_overwrite) overwrite replaces only the partitions that
    /// `rows` are in. If `rows` were [read from](Rows::read_from) this table, the overwrite
    /// conflicts with any change since that read.
    pub fn overwrite<'a>(
        &self,
        rows: impl Into<Rows<'a>>,
        options: &WriteOptions,
    ) -> Result<Outcome> {
        let rows = rows.into();
        if let Some(source) = self.source_of(&rows) {
            return self.with_cleanup(|table| {
                let read = table.pin(source);
                table.commit("overwrite", [read.prepare_overwrite(rows, options)?])
            });
        }
        self.write_blind("overwrite", None, rows, |head, rows| {
            head.prepare_overwrite(rows, options)
        })
    }
}
