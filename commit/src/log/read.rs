//! Finding the head, and any version before it.

use std::sync::Arc;

use fragmenta_format::{Flaw, Result, Version};

use super::names::{CHECKPOINTS, ENTRIES, MARKERS, missing, read_if_present};
use super::{Entry, Log, State};

/// A handle that is this far behind looks for a checkpoint rather than replaying on.
const REPLAY_LIMIT: u64 = 256;

impl<S: State> Log<S> {
    /// The latest version. It is at least as new as every commit acknowledged before this call.
    pub(crate) fn head(&self) -> Result<Arc<S>> {
        if let Some(known) = self.last_seen() {
            // A vacuum never deletes the last entry, so if none is listed after this one, the floor does not matter.
            if self.folder.store().is_remote()
                && ENTRIES.list_after(&self.folder, known.version(), 1)?.is_empty()
            {
                return Ok(known);
            }
            let first = known.version().next();
            let limit = Version::new(first.get().saturating_add(REPLAY_LIMIT));
            let replayed = self.replay(known, limit);
            // Below the floor, an empty slot proves nothing, and a full one may be a stalled writer's.
            if first >= self.floor()?
                && !replayed.as_ref().is_ok_and(|state| state.version() == limit)
            {
                return replayed.inspect(|state| self.remember(state));
            }
        }
        let state = self.at_most(Version::new(u64::MAX))?;
        self.remember(&state);
        Ok(state)
    }

    /// The latest version that is not after `wanted`, by way of a checkpoint.
    pub(crate) fn at_most(&self, wanted: Version) -> Result<Arc<S>> {
        loop {
            let floor = self.floor()?;
            let state = self.replay_from_checkpoint(wanted, floor);
            if self.floor()? == floor {
                return state;
            }
        }
    }

    fn replay_from_checkpoint(&self, wanted: Version, floor: Version) -> Result<Arc<S>> {
        let start =
            match CHECKPOINTS.list(&self.folder)?.into_iter().rfind(|version| *version <= wanted) {
                Some(version) => self.checkpoint(version)?,
                None => S::default(),
            };
        if start.version() < wanted && start.version().next() < floor {
            return Err(missing(&CHECKPOINTS.path(&self.folder, wanted.min(floor.previous()))));
        }
        let state = self.replay(Arc::new(start), wanted)?;

        // To take a lost entry for the end of the log would hide commits, and then overwrite them.
        let gap = state.version().next();
        if gap <= wanted && self.entry(gap.next())?.is_some() && self.entry(gap)?.is_none() {
            return Err(missing(&ENTRIES.path(&self.folder, gap)));
        }
        Ok(state)
    }

    pub(crate) fn checkpoint(&self, version: Version) -> Result<S> {
        let path = CHECKPOINTS.path(&self.folder, version);
        let state = S::load(&self.folder, &path)?;
        Flaw::unless(state.version() == version, "it holds another version")
            .map_err(|flaw| flaw.in_file(&path))?;
        Ok(state)
    }

    fn replay(&self, mut state: Arc<S>, until: Version) -> Result<Arc<S>> {
        while state.version() < until {
            let (entries, is_all) = self.following(state.version(), until)?;
            for entry in entries {
                let in_file =
                    |flaw: Flaw| flaw.in_file(&ENTRIES.path(&self.folder, entry.stamp().version));
                Arc::make_mut(&mut state).apply(&entry).map_err(in_file)?;
            }
            if is_all {
                break;
            }
        }
        Ok(state)
    }

    /// Some of the entries that follow `after` without a gap, and whether no more do. From a remote store, they come at once.
    fn following(&self, after: Version, until: Version) -> Result<(Vec<S::Entry>, bool)> {
        let (mut versions, mut most) = (vec![after.next()], 1);
        if self.folder.store().is_remote() {
            most = REPLAY_LIMIT as usize;
            let listed = ENTRIES
                .list_after(&self.folder, after, most)?
                .into_iter()
                .zip(after.next().get()..=until.get());
            versions = listed
                .map_while(|(listed, next)| (listed.get() == next).then_some(listed))
                .collect();
        }
        let entries = self.folder.each(&versions, |version| self.entry(*version))?;
        let entries: Vec<S::Entry> = entries.into_iter().map_while(|entry| entry).collect();
        let is_all = entries.len() < most;
        Ok((entries, is_all))
    }

    /// The entries after `after`, up to and including `until`, which must be committed.
    /// `None` if a vacuum may have deleted some of them.
    pub(crate) fn entries(&self, after: Version, until: Version) -> Result<Option<Vec<S::Entry>>> {
        if after >= until {
            return Ok(Some(Vec::new()));
        }
        let required = |version: &Version| {
            self.entry(*version)?.ok_or_else(|| missing(&ENTRIES.path(&self.folder, *version)))
        };
        let entries = self
            .folder
            .each(&Vec::from_iter((after.next().get()..=until.get()).map(Version::new)), required);
        if after.next() < self.floor()? { Ok(None) } else { entries.map(Some) }
    }

    pub(super) fn entry(&self, version: Version) -> Result<Option<S::Entry>> {
        let path = ENTRIES.path(&self.folder, version);
        let parse = |bytes: &[u8]| {
            let entry = S::Entry::from_bytes(bytes)?;
            Flaw::unless(entry.stamp().version == version, "it holds another version")
                .map(|()| entry)
        };
        read_if_present(&self.folder, &path)?
            .map(|bytes| parse(&bytes).map_err(|flaw| flaw.in_file(&path)))
            .transpose()
    }

    /// The first version whose entry is sure to be there.
    pub(crate) fn floor(&self) -> Result<Version> {
        Ok(MARKERS.list(&self.folder)?.last().copied().unwrap_or(Version::new(1)))
    }
}
