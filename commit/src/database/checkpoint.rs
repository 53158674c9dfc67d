//! Checkpoints of the database, and trimming its log behind them.

use std::sync::Arc;

use fragmenta_format::{Catalog, Result, Version};

use super::DatabaseLog;
use crate::files::{CHECKPOINTS, MARKERS, in_log, list_log, put_shared, raise_floor, split_number};

/// Whoever commits a multiple of this position writes a checkpoint.
const CHECKPOINT_EVERY: u64 = 64;

impl DatabaseLog {
    /// Does the upkeep that falls to the writer of the entry that `head` ends with. A failure costs only time.
    pub(super) fn follow_up(&self, head: &Catalog) {
        let position = head.position();
        let outcome = match position.get() {
            // The marker shows that there was a log, should all its entries be lost.
            1 => put_shared(&self.folder, &MARKERS.path(&self.folder, position), &[]),
            number if number.is_multiple_of(CHECKPOINT_EVERY) => self.checkpoint(head),
            _ => Ok(()),
        };
        if let Err(error) = outcome {
            tracing::warn!(%position, %error, "the commit stands, but has no checkpoint");
        }
    }

    /// Leaves nothing in the database's log of any commit before this call. Their edits are then in the tables' own logs.
    pub fn trim(self: &Arc<Self>) -> Result<()> {
        // The log is kept from the checkpoint before the latest, so it takes two.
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
        let (position, mut catalog) = (head.position(), head.clone());
        let mut earlier = CHECKPOINTS.list(&self.folder)?;
        earlier.retain(|checkpoint| *checkpoint < position);
        let previous = earlier.pop();
        catalog.mark_copied(previous.unwrap_or_default());

        let edited = catalog.recently_edited().filter(|id| !catalog.discarded().contains(id));
        self.folder.each(&Vec::from_iter(edited), |id| self.history(*id).copy_recent(&catalog))?;
        catalog.mark_copied(position);
        put_shared(&self.folder, &CHECKPOINTS.path(&self.folder, position), &catalog.to_bytes())?;

        let Some(previous) = previous else { return Ok(()) };
        // Deleting an entry frees its name, so the marker that warns stalled writers comes first.
        let mut old = raise_floor(&self.folder, previous.next())?;
        old.extend(
            earlier.into_iter().map(|checkpoint| CHECKPOINTS.path(&self.folder, checkpoint)),
        );
        let is_old = |name: &&String| {
            split_number(name).is_some_and(|(at, rest)| {
                at <= previous || (at < position && rest.starts_with("receipt-"))
            })
        };
        let names = list_log(&self.folder, Version::default(), usize::MAX)?;
        old.extend(names.iter().filter(is_old).map(|name| in_log(&self.folder, name)));
        Ok(self.store.delete_all(&old)?)
    }

    /// The paths of the files in the tables' own logs that tell of later versions than `catalog` has.
    ///
    /// An unfinished backup leaves such files, and so does the loss of entries. They must go before new commits
    /// take those version numbers.
    pub(super) fn files_ahead_of(&self, catalog: &Catalog) -> Result<Vec<String>> {
        let ids = catalog.tables().map(|(_, id)| id).chain(catalog.dropped().keys());
        let tables = Vec::from_iter(ids.filter_map(|id| Some((*id, catalog.latest(*id)?))));
        let paths = self
            .folder
            .each(&tables, |(id, latest)| self.history(*id).files_after(latest.version))?;
        Ok(paths.concat())
    }
}
