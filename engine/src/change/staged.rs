//! Distributed writes: many processes stage rows, and one process commits them all.

use std::collections::HashSet;

use fragmenta_commit::{Action, NewFragment, Transaction};
use fragmenta_format::{Schema, TransactionId};

use crate::{
    Error, Outcome, Pending, Predicate, Result, Rows, Snapshot, StagedRows, Table, Version,
    WriteOptions,
};

impl Snapshot {
    /// Like [`Table::stage`], but for this version, and with a result for each new fragment.
    ///
    /// With a `filter`, the call fails if a row does not pass it. Give the filter of the
    /// [overwrite](Self::prepare_overwrite_staged) that the rows are for.
    pub fn stage_fragments<'a>(
        &self,
        rows: impl Into<Rows<'a>>,
        filter: Option<&Predicate>,
        options: &WriteOptions,
    ) -> Result<Vec<StagedRows>> {
        let guard = filter.map(|filter| self.guard_of_overwrite(filter, options)).transpose()?;
        let rows = match &guard {
            Some(guard) => self.passing(guard, rows.into()),
            None => self.new_rows(rows.into()),
        };
        self.stage_with(self.manifest().schema(), rows, options)
    }

    /// Writes `rows` durably with `schema`, and returns a result for each file.
    pub(crate) fn stage_with(
        &self,
        schema: &Schema,
        rows: Rows<'_>,
        options: &WriteOptions,
    ) -> Result<Vec<StagedRows>> {
        self.table.with_cleanup(|table| {
            let files = table.write_fragments(self.version(), schema, rows, options)?;
            table.folder().sync(files.iter().map(|new| &new.data.file))?;
            let staged = |new: NewFragment| {
                StagedRows::new(table.origin(self.manifest()), vec![(new.partition, new.data)])
            };
            Ok(files.into_iter().map(staged).collect())
        })
    }

    /// Prepares to replace this version's rows, or those that pass `filter`, with staged rows. Unlike
    /// [`Table::overwrite_staged`], the commit conflicts if a concurrent write changes the replaced rows.
    pub fn prepare_overwrite_staged(
        &self,
        staged: impl IntoIterator<Item = StagedRows>,
        filter: Option<&Predicate>,
        options: &WriteOptions,
    ) -> Result<Pending> {
        let change = self.table.resume(staged, |read, files| match filter {
            Some(filter) => {
                read.replacing(read.guard_of_overwrite(filter, options)?, files, options)
            }
            None => read.overwrite_with(files, options),
        })?;
        match change.snapshot.version() == self.version() {
            true => Ok(change),
            false => change.rebased_on(self)?.map_err(Error::conflict),
        }
    }
}

impl Table {
    /// Writes `rows` durably without committing them. Any process can commit the result with
    /// [`append_staged`](Self::append_staged). A vacuum eventually removes files that are never
    /// committed.
    pub fn stage<'a>(
        &self,
        rows: impl Into<Rows<'a>>,
        options: &WriteOptions,
    ) -> Result<StagedRows> {
        let head = self.snapshot()?;
        let files =
            head.stage_fragments(rows, None, options)?.into_iter().flat_map(|one| one.files);
        Ok(StagedRows::new(self.origin(head.manifest()), files.collect()))
    }

    /// Appends staged rows in one commit. Repeating the call with the same rows has no effect.
    pub fn append_staged(&self, staged: impl IntoIterator<Item = StagedRows>) -> Result<Outcome> {
        let whole = self.resume_append(staged)?;
        // A repeated call reports the rows that the first call added.
        let same_id = Transaction::new(whole.id, whole.snapshot.version(), "append", Vec::new());
        let is_repeated = matches!(self.state.log.preview(&same_id), Ok(None));
        self.commit_blind("append", if is_repeated { whole } else { self.without_present(whole)? })
    }

    /// Prepares to append staged rows, so that they can be committed together with other changes.
    pub fn prepare_staged(&self, staged: impl IntoIterator<Item = StagedRows>) -> Result<Pending> {
        self.without_present(self.resume_append(staged)?)
    }

    fn resume_append(&self, staged: impl IntoIterator<Item = StagedRows>) -> Result<Pending> {
        self.resume(staged, |read, files| Ok(Pending::new(read, vec![Action::Append(files)])))
    }

    /// Removes from `change` the files that the table has already. The transaction id does not catch a staged fragment
    /// that is committed a second time together with different ones.
    fn without_present(&self, mut change: Pending) -> Result<Pending> {
        let head = self.head()?;
        let layers = head.fragments().iter().flat_map(|fragment| &fragment.layers);
        let present: HashSet<&String> = layers.map(|layer| &layer.data.file.name).collect();
        if let [Action::Append(files)] = &mut change.actions[..] {
            files.retain(|new| !present.contains(&new.data.file.name));
        }
        Ok(change)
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

    /// Deletes the files of changes that will not be committed, which would otherwise stay until a vacuum. Files that a
    /// commit refers to are kept. No commit of these changes may still be running.
    pub fn discard(&self, changes: impl IntoIterator<Item = Pending>) -> Result<()> {
        let mut actions = Vec::new();
        for change in changes {
            self.check_prepared_here(&change)?;
            // While that version is retained, the history has every commit that may refer to the files.
            self.head()?.check_retained(change.snapshot.version()).map_err(Error::conflict)?;
            actions.extend(change.actions);
        }
        let edits = self.state.log.history(self.head()?.version())?;
        let committed: HashSet<&String> =
            edits.iter().flat_map(|edit| edit.files()).map(|file| &file.name).collect();
        let discarded = self.transaction(Version::default(), "discard", actions);
        let unused = discarded
            .files()
            .filter(|file| file.content.is_none() && !committed.contains(&file.name));
        let paths = Vec::from_iter(unused.map(|file| self.folder().path(&file.name)));
        Ok(self.folder().store().delete_all(&paths)?)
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
