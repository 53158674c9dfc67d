//! Committing a blind write: an append or overwrite that does not depend on existing rows.
//!
//! After a conflict, the files that were already written are committed on the new head, so the
//! input does not have to be read again.

use std::cell::Cell;

use fragmenta_commit::Action;
use fragmenta_format::{FileKind, FileRef};
use fragmenta_store::StoreError;

use crate::keys::Guard;
use crate::{Error, Outcome, Pending, Result, Rows, Snapshot, Table, Version};

/// Size of the buffer with which a file is copied.
const COPY_BYTES: u64 = 8 << 20;

impl Table {
    /// Commits the change that `prepare` builds from `rows`. If a vacuum deletes the new files and
    /// `rows` are in memory, they are written again.
    ///
    /// The first attempt is prepared on `read`, if given. Other attempts use the latest version.
    pub(crate) fn write_blind(
        &self,
        operation: &str,
        read: Option<&Snapshot>,
        rows: Rows<'_>,
        prepare: impl Fn(&Snapshot, Rows<'_>) -> Result<Pending>,
    ) -> Result<Outcome> {
        let first = Cell::new(read);
        let write = |rows: Rows<'_>| {
            self.with_cleanup(|table| {
                let given =
                    first.take().map(|read| Snapshot { table: table.clone(), ..read.clone() });
                let head = given.map_or_else(|| table.snapshot(), Ok)?;
                table.commit_blind(operation, prepare(&head, rows)?)
            })
        };
        rows.write_with_retries(write)
    }

    /// Commits `change`, rebasing it after each conflict. Fails with a conflict only if its files are
    /// gone or no longer fit the table, or the attempts run out.
    pub(crate) fn commit_blind(&self, operation: &str, change: Pending) -> Result<Outcome> {
        let mut first = Some(change.clone());
        let outcome = self.retrying(|table| {
            let rebased = match first.take() {
                Some(change) => Ok(change),
                None => change.rebased_on(&table.snapshot()?)?,
            };
            match rebased {
                Ok(change) => table.commit(operation, [change]).map(Ok),
                Err(lost) => Ok(Err(lost)),
            }
        })?;
        outcome.map_err(|reason| {
            Error::conflict(format!(
                "{reason} during this write to '{}'; write the rows again",
                self.name()
            ))
        })
    }

    /// Copies `file` to a name that carries the version `read`. The writer floor rejects files
    /// whose names carry an older version.
    fn copy_file(&self, file: &FileRef, read: Version) -> Result<FileRef> {
        let folder = self.folder();
        let mut copy = file.clone();
        copy.name = self.new_file_name(FileKind::Layer, read);
        if copy.content.is_some() {
            return Ok(copy);
        }
        let mut upload = folder.store().create(&folder.path(&copy.name))?;
        for start in (0..file.size).step_by(COPY_BYTES as usize) {
            self.monitor().check()?;
            let range = start..file.size.min(start + COPY_BYTES);
            upload.write(&folder.store().read_range(&folder.path(&file.name), range)?)?;
        }
        upload.finish()?;
        Ok(copy)
    }
}

impl Pending {
    /// Returns this change as if it had been prepared on `snapshot`, or the reason why its rows
    /// must be written again.
    pub(super) fn rebased_on(&self, snapshot: &Snapshot) -> Result<Result<Self, String>> {
        let then = self.snapshot.manifest();
        let now = snapshot.manifest();
        if let Some((_, dropped)) =
            then.schema().columns().find(|(id, _)| now.schema().by_id(*id).is_none())
        {
            return Err(Error::invalid(format!(
                "column '{}' was dropped during the write; no row was written, so write the rows again",
                dropped.name()
            )));
        }
        if then.schema().partition() != now.schema().partition() {
            return Err(Error::invalid(
                "the table was replaced during the write; no row was written, so write the rows again",
            ));
        }
        if let Some(column) = now.schema().column_changed_since(then.schema()) {
            return Ok(Err(format!("{column} was changed")));
        }
        let mut rebased = Self { snapshot: snapshot.clone(), ..self.clone() };
        if let Some(Guard::Filter(guarded)) = &self.guard
            && let Some(column) = guarded.renamed_in(now.schema())
        {
            return Ok(Err(format!("column '{column}' was renamed")));
        }
        rebased.rebase_overwrite()?;

        let files = rebased.actions.iter_mut().flat_map(|action| match action {
            Action::Append(files) | Action::Overwrite { files, .. } => &mut files[..],
            _ => &mut [],
        });
        let is_fenced =
            |file: &&mut FileRef| FileKind::version_in(&file.name) < Some(now.floors().writer);
        let mut files: Vec<&mut FileRef> =
            files.map(|new| &mut new.data.file).filter(is_fenced).collect();
        let copied = snapshot.table.with_cleanup(|table| {
            files
                .iter_mut()
                .try_for_each(|file| table.copy_file(file, now.version()).map(|copy| **file = copy))
        });
        match copied {
            Err(Error::Io(StoreError::NotFound { .. })) => {
                return Ok(Err(
                    "a vacuum with delete_unverified or purge deleted the new files".to_owned()
                ));
            }
            copied => copied?,
        }
        snapshot.table.adopt(files.into_iter().map(|file| &*file))?;
        Ok(Ok(rebased))
    }
}
