//! Finds the files that a table still needs, and trims its log. A vacuum uses both.

use std::collections::{BTreeMap, BTreeSet};

use fragmenta_format::{Error, FileRef, Floors, Manifest, Result, Version, catch_damage};

use super::TableLog;
use crate::files::{CHECKPOINTS, raise_floor};

/// The files that a table's versions refer to, by name.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Retention {
    /// The files of the retained versions.
    pub needed: BTreeMap<String, FileRef>,
    /// The files of earlier versions, as far back as the log goes. Some of them are also in
    /// `needed`.
    pub committed: BTreeSet<String>,
}

impl TableLog {
    /// Returns the files of the versions from `floors` up to `head` and of the tagged versions, and
    /// the files that only earlier versions may need.
    pub fn retention(&self, head: &Manifest, floors: Floors) -> Result<Retention> {
        let log_floor = self.floor()?;
        let first = floors.version.max(Version::new(1));
        let edits =
            self.edits(log_floor.previous(), head.version())?.filter(|_| log_floor <= first);
        let edits = edits.ok_or_else(|| Error::conflict("another vacuum has trimmed the log"))?;

        let mut retention = Retention::default();
        let named = |file: &FileRef| (file.name.clone(), file.clone());
        for version in head.tags().values().chain([&first]) {
            retention.needed.extend(self.rebuild(*version)?.files().map(named));
        }
        for edit in &edits {
            match edit.stamp.version > first {
                true => retention.needed.extend(edit.files().map(named)),
                false => retention.committed.extend(edit.files().map(|file| file.name.clone())),
            }
        }
        // A partly deleted checkpoint cannot be read. Its files are then collected like those of
        // abandoned writes.
        for version in
            CHECKPOINTS.list(self.folder())?.into_iter().filter(|version| *version < log_floor)
        {
            retention.committed.extend(
                catch_damage(self.history.read_checkpoint(version))?
                    .iter()
                    .flat_map(Manifest::files)
                    .map(|file| file.name.clone()),
            );
        }
        Ok(retention)
    }

    /// Makes every commit that this handle has seen durable, including other writers' commits.
    pub fn confirm(&self) -> Result<()> {
        self.database.confirm(self.catalog()?.position())
    }

    /// Raises the floor of the table's own log towards the version floor of `head`, keeping at
    /// least the last `keep` edits.
    ///
    /// Returns the paths that may then be deleted: the files that hold an edit below the new floor,
    /// and the checkpoints below it, except those of tagged versions and of the version just before
    /// the floor.
    pub fn trim(&self, head: &Manifest, keep: u64) -> Result<Vec<String>> {
        let first_kept = Version::new(head.version().next().get().saturating_sub(keep.max(1)));
        let wanted = head.floors().version.min(first_kept);
        if wanted <= Version::new(1) || wanted < self.floor()? {
            return Ok(Vec::new());
        }
        let tagged = head.tags().values().copied().filter(|tagged| *tagged < wanted);
        let kept: BTreeSet<Version> = tagged.chain([wanted.previous()]).collect();
        for version in &kept {
            self.history.ensure_checkpoint(&*self.rebuild(*version)?)?;
        }
        let mut paths = raise_floor(self.folder(), wanted)?;
        paths.extend(self.history.log_files_below(wanted)?);
        paths.extend(self.history.checkpoint_files_below(wanted, &kept)?);
        Ok(paths)
    }
}
