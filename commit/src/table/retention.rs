//! Which files a table still needs, and trimming its log.

use std::collections::{BTreeMap, BTreeSet};

use fragmenta_format::{Error, FileRef, Floors, Manifest, Removals, Result, Version, catch_damage};

use super::TableLog;
use crate::files::{CHECKPOINTS, raise_floor};

/// The files that versions have pointed to, by name.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Retention {
    /// Those of the versions that are kept.
    pub needed: BTreeMap<String, FileRef>,
    /// Those of the versions before, as far back as the log still tells. Some are needed too.
    pub committed: BTreeSet<String>,
}

impl TableLog {
    /// What is needed by the versions from `floors` up to `head`, and by those that `head` has tags for.
    pub fn retention(&self, head: &Manifest, floors: Floors) -> Result<Retention> {
        let (log_floor, first) = (self.floor()?, floors.version.max(Version::new(1)));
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
        // A checkpoint that a vacuum began to delete cannot be read. Its files then go as unfinished writes do.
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

    /// Makes sure that every commit which this handle has seen, whoever made it, will survive a crash.
    pub fn confirm(&self) -> Result<()> {
        self.database.confirm(self.catalog()?.position())
    }

    /// Raises the floor of the table's own log as far as `head`'s version floor, keeping at least the last `keep` edits,
    /// and gives the paths of the log's files that may then be deleted. Those are all that hold an edit below the floor, or an
    /// untagged version before the last of those edits.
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

impl Removals for TableLog {
    fn explain(&self, name: &str) -> Option<Error> {
        match self.why_removed(name) {
            Ok(reason) => reason.map(Error::conflict),
            Err(Error::Corrupt { .. }) => None,
            Err(error) => Some(error),
        }
    }
}

impl TableLog {
    fn why_removed(&self, name: &str) -> Result<Option<&'static str>> {
        let catalog = self.database.head()?;
        if catalog.discarded().contains(&self.history.id)
            || self.history.latest(&catalog)?.version == Version::default()
        {
            return Ok(Some(
                "the table was dropped, and its files were removed while it was being read",
            ));
        }
        let head = self.history.head(&catalog)?;
        let is_needed = head.floors() == Floors::default()
            || head.files().any(|file| file.name == name)
            || self.retention(&head, head.floors())?.needed.contains_key(name);
        Ok((!is_needed)
            .then_some("a vacuum removed the version that was being read; read the latest one"))
    }
}
