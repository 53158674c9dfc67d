//! A table's log.

mod retention;
mod state;

use std::sync::Arc;

use fragmenta_coverage::RowSet;
use fragmenta_format::{Edit, Error, FileRef, Folder, Manifest, Result, Version};

pub use self::retention::Retention;
use crate::log::{Log, Proposal, Slot};
use crate::resolve::{Interim, resolve};
use crate::{Backoff, Committed, Environment, Transaction};

/// Reads a table's versions, and commits new ones. Share one handle between threads, since it
/// remembers the head.
#[derive(Debug)]
pub struct TableLog(Log<Manifest>);

impl TableLog {
    /// The log in `folder`. Nothing is read yet.
    pub fn new(folder: Folder, environment: Arc<dyn Environment>) -> Self {
        Self(Log::new(folder, environment))
    }

    /// The table's folder.
    pub fn folder(&self) -> &Folder {
        &self.0.folder
    }

    /// The latest version, which is 0 if the table does not exist. It is at least as new as every
    /// commit that was acknowledged, in any process, before this call.
    pub fn head(&self) -> Result<Arc<Manifest>> {
        self.0.head()
    }

    /// The table as it was at `version`.
    pub fn at(&self, version: Version) -> Result<Arc<Manifest>> {
        let head = self.head()?;
        head.check_retained(version)?;
        if version == head.version() { Ok(head) } else { self.0.at_most(version) }
    }

    /// The edits that are still in the log, oldest first, up to and including `until`.
    pub fn history(&self, until: Version) -> Result<Vec<Edit>> {
        loop {
            if let Some(edits) = self.edits(self.0.floor()?.previous(), until)? {
                return Ok(edits);
            }
        }
    }

    /// The edits after `after`, up to and including `until`, or `None` if a vacuum has trimmed some.
    pub fn edits(&self, after: Version, until: Version) -> Result<Option<Vec<Edit>>> {
        self.0.entries(after, until)
    }

    /// Rebases `transaction` over whatever was committed since it read, and commits it durably.
    ///
    /// Losing the race for a version is no error: it tries the next. If the transaction comes to
    /// nothing, no version is made. Any new value in a field that it watches is a conflict.
    pub fn commit(&self, transaction: &Transaction) -> Result<Committed> {
        self.commit_checked(transaction, |_, _| {
            Err(Error::conflict("a column that it watches has new values"))
        })
    }

    /// Like [`commit`](Self::commit), but `check` reads the rows that have new values in a watched field,
    /// at the version given, and fails if one of them matters.
    pub fn commit_checked(
        &self,
        transaction: &Transaction,
        check: impl Fn(&Arc<Manifest>, &RowSet) -> Result<()>,
    ) -> Result<Committed> {
        let (own, outside): (Vec<&FileRef>, Vec<&FileRef>) =
            transaction.files().partition(|file| file.base.is_none());
        let files: Vec<String> = own.iter().map(|file| self.folder().path(&file.name)).collect();
        let mut interim = Interim::since(transaction.read);
        let mut backoff = Backoff::new(self.0.environment.as_ref());
        loop {
            let mut turn = Some(self.0.take_turn());
            let head = self.head()?;
            if let Some(own) = self.catch_up(&mut interim, transaction, &head)? {
                self.0.confirm(own.stamp.version)?;
                return Ok(Committed { manifest: head, edit: Some(own), warnings: Vec::new() });
            }
            let resolved =
                resolve(transaction, &interim, &head, self.0.stamp_after(&head, transaction.id)?)?;
            let Some(edit) = &resolved.edit else { return Ok(resolved) };
            if let Some(rows) = transaction
                .watch
                .as_ref()
                .map(|watch| interim.to_check(watch, &head))
                .filter(|rows| !rows.is_empty())
            {
                // The check reads on other threads, which may themselves be waiting for a turn.
                turn.take();
                check(&head, &rows)?;
            }
            let proposal = Proposal { entry: edit, state: &resolved.manifest, files: &files };
            match self
                .folder()
                .sync(outside.iter().copied())
                .and_then(|()| self.0.propose(&proposal))
            {
                Ok(Slot::Ours) => return Ok(resolved),
                Ok(Slot::Theirs) => {}
                // A vacuum may just have taken one of its files, which the next round reports as a conflict.
                Err(Error::Io(_)) if self.head()?.floors() != head.floors() => {}
                Err(error) => return Err(error),
            }
            drop(turn);
            backoff.wait();
        }
    }

    /// Brings `interim` up to `head`, unless the transaction's own edit is on the way.
    fn catch_up(
        &self,
        interim: &mut Interim,
        transaction: &Transaction,
        head: &Manifest,
    ) -> Result<Option<Edit>> {
        if interim.until() > head.version() {
            return Err(Error::invalid(format!(
                "the transaction read version {}, which the table does not have",
                transaction.read
            )));
        }
        let trimmed = || {
            Error::conflict(format!(
                "a vacuum has trimmed the log past version {}",
                transaction.read
            ))
        };
        for edit in self.0.entries(interim.until(), head.version())?.ok_or_else(trimmed)? {
            if edit.stamp.transaction == transaction.id {
                return Ok(Some(edit));
            }
            interim.absorb(&edit);
        }
        Ok(None)
    }
}
