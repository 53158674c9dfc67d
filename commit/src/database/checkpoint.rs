//! Writes checkpoints of the catalog, and trims the database's log behind them.
//!
//! A checkpoint bounds the number of entries that a new reader must replay. Before an entry is
//! deleted, the table edits in it are copied to the tables' own logs.

use std::sync::Arc;

use fragmenta_format::{Catalog, Result, Version};

use super::{DatabaseLog, stored_tables};
use crate::files::{CHECKPOINTS, MARKERS, in_log, list_log, put_shared, raise_floor, split_number};

/// The writer of an entry whose position is a multiple of this number writes a checkpoint.
const CHECKPOINT_EVERY: u64 = 64;

impl DatabaseLog {
    /// Writes the marker or checkpoint that is due after the last entry of `head`, which this
    /// thread committed. A failure is only logged, because the commit is already durable.
    pub(super) fn after_commit(&self, head: &Catalog) {
        let position = head.position();
        let outcome = match position.get() {
            // If every entry is lost later, this marker shows that the database was not empty.
            1 => put_shared(&self.folder, &MARKERS.path(&self.folder, position), &[]),
            number if number.is_multiple_of(CHECKPOINT_EVERY) => self.checkpoint(head),
            _ => Ok(()),
        };
        if let Err(error) = outcome {
            tracing::warn!(%position, %error, "the commit stands, but has no checkpoint");
        }
    }

    /// Removes every earlier commit from the database's log. Their edits move to the tables' own
    /// logs.
    pub fn trim(self: &Arc<Self>) -> Result<()> {
        // The log is trimmed only up to the second-latest checkpoint, so two are needed.
        for _ in 0..2 {
            self.commit(Vec::new())?;
            let head = self.head()?;
            self.confirm(head.position())?;
            self.checkpoint(&head)?;
        }
        Ok(())
    }

    /// Copies the edits up to `head` to their tables' own logs, and writes a checkpoint. It then trims the log up to
    /// the checkpoint before that one, so that the loss of any one file leaves another way to the head.
    pub(super) fn checkpoint(&self, head: &Catalog) -> Result<()> {
        let position = head.position();
        let mut catalog = head.clone();
        let mut earlier = CHECKPOINTS.list(&self.folder)?;
        earlier.retain(|checkpoint| *checkpoint < position);
        let previous = earlier.pop();
        catalog.mark_copied(previous.unwrap_or_default());

        let edited = catalog.recently_edited().filter(|id| !catalog.discarded().contains(id));
        self.folder.each(&Vec::from_iter(edited), |id| self.history(*id).copy_recent(&catalog))?;
        catalog.mark_copied(position);
        put_shared(&self.folder, &CHECKPOINTS.path(&self.folder, position), &catalog.to_bytes())?;

        let Some(previous) = previous else { return Ok(()) };
        // Deleting an entry frees its name for a stalled writer's put. The floor is raised first,
        // so that such a writer can tell that its put proves nothing.
        let mut old = raise_floor(&self.folder, previous.next())?;
        old.extend(
            earlier.into_iter().map(|checkpoint| CHECKPOINTS.path(&self.folder, checkpoint)),
        );
        let is_old = |name: &&String| {
            split_number(name).is_some_and(|(number, rest)| {
                number <= previous || (number < position && rest.starts_with("receipt-"))
            })
        };
        let names = list_log(&self.folder, Version::default(), usize::MAX)?;
        old.extend(names.iter().filter(is_old).map(|name| in_log(&self.folder, name)));
        Ok(self.store.delete_all(&old)?)
    }

    /// Returns the paths of the files in the tables' own logs that belong to later versions than
    /// `catalog` has.
    ///
    /// An unfinished backup leaves such files, and so does the loss of entries. They must be
    /// deleted before new commits reuse those version numbers.
    pub(super) fn files_ahead_of(&self, catalog: &Catalog) -> Result<Vec<String>> {
        let ids = stored_tables(catalog);
        let tables = Vec::from_iter(ids.filter_map(|id| Some((*id, catalog.latest(*id)?))));
        let paths = self
            .folder
            .each(&tables, |(id, latest)| self.history(*id).files_after(latest.version))?;
        Ok(paths.concat())
    }
}
