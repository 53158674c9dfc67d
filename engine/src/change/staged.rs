//! Distributed writes: many processes stage rows, and one process commits them all.

use std::collections::HashSet;

use fragmenta_commit::{Action, NewFragment};
use fragmenta_format::TransactionId;

use crate::{Outcome, Pending, Result, Rows, Snapshot, StagedRows, Table, WriteOptions};

impl Table {
    /// Writes `rows` durably without committing them. Any process can commit the result with
    /// [`append_staged`](Self::append_staged). A vacuum eventually removes files that are never
    /// committed.
    pub fn stage<'a>(
        &self,
        rows: impl Into<Rows<'a>>,
        options: &WriteOptions,
    ) -> Result<StagedRows> {
        self.with_cleanup(|table| {
            let head = table.snapshot()?;
            let files = head.write_fragments(head.new_rows(rows.into()), options)?;
            self.folder().sync(files.iter().map(|new| &new.data.file))?;
            Ok(StagedRows::new(
                self.origin(head.manifest()),
                files.into_iter().map(|new| (new.partition, new.data)).collect(),
            ))
        })
    }

    /// Appends staged rows in one commit. Repeating the call with the same rows has no effect.
    pub fn append_staged(&self, staged: impl IntoIterator<Item = StagedRows>) -> Result<Outcome> {
        self.commit_blind(
            "append",
            self.resume(staged, |read, files| Ok(Pending::new(read, vec![Action::Append(files)])))?,
        )
    }

    /// Like [`append_staged`](Self::append_staged), but replaces existing rows as
    /// [`overwrite`](Self::overwrite) does.
    pub fn overwrite_staged(
        &self,
        staged: impl IntoIterator<Item = StagedRows>,
    ) -> Result<Outcome> {
        self.overwrite_staged_with(staged, &WriteOptions::new())
    }

    /// Like [`overwrite_staged`](Self::overwrite_staged), with options for the commit.
    pub fn overwrite_staged_with(
        &self,
        staged: impl IntoIterator<Item = StagedRows>,
        options: &WriteOptions,
    ) -> Result<Outcome> {
        let change = self.resume(staged, |read, files| read.overwrite_with(files, options))?;
        self.commit_blind("overwrite", change)
    }

    /// Builds the change that commits `staged`. Its transaction id is derived from the staged ids,
    /// which makes the commit idempotent.
    fn resume(
        &self,
        staged: impl IntoIterator<Item = StagedRows>,
        prepare: impl FnOnce(&Snapshot, Vec<NewFragment>) -> Result<Pending>,
    ) -> Result<Pending> {
        let mut seen = HashSet::new();
        let staged: Vec<StagedRows> =
            staged.into_iter().filter(|part| seen.insert(part.origin.transaction)).collect();
        staged.iter().try_for_each(|part| self.check_origin(&part.origin))?;
        let oldest = staged.iter().map(|part| part.origin).min_by_key(|origin| origin.version);
        let read = match (oldest, self.snapshot()?) {
            // Only this version's manifest is needed, so it does not matter if a vacuum has removed
            // its files.
            (Some(origin), head) if origin.version < head.version() => {
                self.pin(self.state.log.rebuild(origin.version)?)
            }
            (Some(origin), _) => self.pinned(&origin)?,
            (None, head) => head,
        };

        let files = staged
            .into_iter()
            .flat_map(|part| part.files)
            .map(|(partition, data)| NewFragment::new(partition, data))
            .collect();
        let change = prepare(&read, files)?;
        let id = seen.iter().map(|id| id.get()).reduce(u128::wrapping_add);
        Ok(Pending { id: id.map_or(change.id, TransactionId::new), ..change })
    }
}
