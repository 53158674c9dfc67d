//! Tables of format 1, which older releases commit to through the table's own log.
//!
//! Before this release commits to such a table, it writes a *fence*: an edit that takes the name of
//! the table's next version and requires a feature that older releases refuse. A fence is not a
//! version of the table. It repeats the id and the time of the last real version.

use fragmenta_format::{Catalog, Change, Edit, Features, Result, Stamp, Version};
use fragmenta_store::StoreError;

use super::History;
use crate::files::{CHECKPOINTS, ENTRIES, missing};

pub(super) fn is_fence(edit: &Edit) -> bool {
    matches!(&edit.changes[..], [Change::RequireFeatures(features)] if features.has_one_log())
}

fn last_commit(last: &Edit) -> Stamp {
    let version = last.stamp.version;
    Stamp { version: if is_fence(last) { version.previous() } else { version }, ..last.stamp }
}

impl History {
    /// Returns whether the table exists and its latest version is recorded only in its own log.
    pub(crate) fn is_format_1(&self, catalog: &Catalog) -> bool {
        catalog.latest(self.id).is_none()
            && (catalog.name_of(self.id).is_some() || catalog.dropped().contains_key(&self.id))
    }

    pub(super) fn latest_in_own_log(&self) -> Result<Stamp> {
        Ok(last_commit(&self.last_single_edit()?))
    }

    fn last_single_edit(&self) -> Result<Edit> {
        let checkpoint = CHECKPOINTS.list(&self.folder)?.pop().unwrap_or_default();
        for first in [checkpoint, Version::default()] {
            let files = self.log_files(first, usize::MAX)?;
            let Some(file) = files.into_iter().rfind(|file| !file.is_batch) else { continue };
            if let Some(last) = self.read_file(file)?.pop()
                && (file.last >= checkpoint || is_fence(&last))
            {
                return Ok(last);
            }
        }
        Err(missing(&ENTRIES.path(&self.folder, checkpoint.max(Version::new(1)))))
    }

    /// Stops every process from committing to the table's own log, and returns the last commit
    /// there.
    pub(crate) fn fence(&self) -> Result<Stamp> {
        loop {
            let last = self.last_single_edit()?;
            if is_fence(&last) {
                self.folder.store().sync(&[ENTRIES.path(&self.folder, last.stamp.version)])?;
                return Ok(last_commit(&last));
            }
            let stamp = Stamp { version: last.stamp.version.next(), ..last.stamp };
            let changes = vec![Change::RequireFeatures(Features::one_log())];
            let fence = Edit::new(stamp, "fence", last.counters, changes).to_bytes();
            // Even a successful put is checked by listing again, because a vacuum may have freed
            // this name.
            match self.folder.store().put_if_absent(
                &ENTRIES.path(&self.folder, stamp.version),
                &fence,
                &[],
            ) {
                Ok(()) | Err(StoreError::AlreadyExists { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}
