//! Verifies the database's log and its checkpoints.

use fragmenta_format::{Error, Result, Version, catch_damage};

use super::DatabaseLog;
use super::listing::Listing;
use crate::files::{CHECKPOINTS, ENTRIES, MARKERS, floor, missing};

impl DatabaseLog {
    /// Reads every entry and checkpoint that the log should have, and returns all the damage found.
    /// Call it on a new handle, so that no cached state hides damage.
    pub fn verify(&self) -> Result<Vec<Error>> {
        loop {
            let first = floor(&self.folder)?;
            let mut checkpoints = CHECKPOINTS.list(&self.folder)?;
            let (listing, last) = self.extent()?;
            checkpoints.retain(|position| *position >= first);
            checkpoints.extend((first > Version::new(1)).then(|| first.previous()));
            let mut damage = self.folder.each(&checkpoints, |position| {
                Ok(catch_damage(self.read_checkpoint(*position))?.err())
            })?;
            // Check the listed entries, and the first position of each gap.
            let following = listing.entries.iter().map(|position| position.next());
            let mut positions =
                Vec::from_iter(following.chain(listing.entries.iter().copied()).chain([first]));
            positions.retain(|position| (first..=last).contains(position));
            positions.sort();
            positions.dedup();
            damage.extend(self.folder.each(&positions, |position| {
                let lost = || missing(&ENTRIES.path(&self.folder, *position));
                Ok(catch_damage(self.entry(*position))?
                    .and_then(|entry| entry.ok_or_else(lost))
                    .err())
            })?);
            let mut damage = Vec::from_iter(damage.into_iter().flatten());
            if damage.is_empty() {
                damage.extend(catch_damage(self.head())?.err());
            }
            if damage.is_empty() || floor(&self.folder)? == first {
                return Ok(damage);
            }
        }
    }

    /// Returns the log's listing, and the highest position that any file refers to.
    pub(super) fn extent(&self) -> Result<(Listing, Version)> {
        let witness = MARKERS.list(&self.folder)?.pop().max(CHECKPOINTS.list(&self.folder)?.pop());
        let listing = Listing::from(&self.folder, Version::default())?;
        let last = listing.last().max(witness.unwrap_or_default());
        Ok((listing, last))
    }
}
