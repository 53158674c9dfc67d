//! Which files a table still needs, and trimming its log.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use fragmenta_format::{ChunkName, Error, FileRef, Floors, Manifest, Result, Version};

use super::TableLog;
use super::state::{CHUNKS, chunk_path, read_root};
use crate::log::{CHECKPOINTS, ENTRIES, MARKERS, put_shared};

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
        let (log_floor, first) = (self.0.floor()?, floors.version.max(Version::new(1)));
        let edits =
            self.edits(log_floor.previous(), head.version())?.filter(|_| log_floor <= first);
        let edits = edits.ok_or_else(|| Error::conflict("another vacuum has trimmed the log"))?;

        let mut retention = Retention::default();
        let named = |file: &FileRef| (file.name.clone(), file.clone());
        for version in head.tags().values().chain([&first]) {
            retention.needed.extend(self.0.at_most(*version)?.files().map(named));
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
                self.0
                    .checkpoint(version)
                    .iter()
                    .flat_map(Manifest::files)
                    .map(|file| file.name.clone()),
            );
        }
        Ok(retention)
    }

    /// Makes sure that `head`, which someone else may have committed, will survive a crash.
    pub fn confirm(&self, head: &Manifest) -> Result<()> {
        self.0.confirm(head.version())
    }

    /// Raises the log floor as far as `head`'s version floor, keeping at least the last `keep` entries,
    /// and gives the paths of the log's files that may then be deleted, in a safe order.
    ///
    /// Deleting an entry frees its name, so the marker that warns stalled writers comes first, and
    /// before that the checkpoints that readers will need.
    pub fn trim(&self, head: &Manifest, keep: u64) -> Result<Vec<String>> {
        let folder = self.folder();
        let floor = head
            .floors()
            .version
            .min(Version::new(head.version().next().get().saturating_sub(keep.max(1))));
        if floor <= Version::new(1) || floor < self.0.floor()? {
            return Ok(Vec::new());
        }
        let kept: BTreeSet<Version> = head
            .tags()
            .values()
            .copied()
            .filter(|tagged| *tagged < floor)
            .chain([floor.previous()])
            .collect();
        let mut chunks: HashSet<ChunkName> = HashSet::new();
        for version in &kept {
            self.0.write_checkpoint(&*self.0.at_most(*version)?)?;
            chunks.extend(read_root(folder, &CHECKPOINTS.path(folder, *version))?.chunks());
        }
        put_shared(folder, &MARKERS.path(folder, floor), &[])?;

        // A listing may miss a marker that is being created, so the one before stays too.
        let markers =
            MARKERS.list(folder)?.into_iter().filter(|marker| *marker < floor).rev().skip(1);
        let entries = ENTRIES.list(folder)?.into_iter().filter(|entry| *entry < floor);
        let roots = CHECKPOINTS
            .list(folder)?
            .into_iter()
            .filter(|root| *root < floor && !kept.contains(root));
        let mut paths: Vec<String> = markers.map(|version| MARKERS.path(folder, version)).collect();
        paths.extend(
            entries
                .map(|version| ENTRIES.path(folder, version))
                .chain(roots.map(|version| CHECKPOINTS.path(folder, version))),
        );
        // An old chunk that any later version has, the last trimmed one has too, under the same name.
        let stored = folder.store().list(&folder.path(CHUNKS))?;
        let old = stored
            .iter()
            .filter_map(|name| ChunkName::parse(name))
            .filter(|name| name.changed_at < floor && !chunks.contains(name));
        paths.extend(old.map(|name| chunk_path(folder, name)));
        Ok(paths)
    }

    /// Replays the whole log, and gives all that is wrong with it or with a checkpoint that it needs.
    pub fn verify(&self) -> Result<Vec<Error>> {
        let (head, floor) = (self.head()?, self.0.floor()?);
        let checkpoints = CHECKPOINTS.list(self.folder())?;
        let mut damage = Vec::new();
        let mut replay = || -> Result<()> {
            let mut state = if floor > Version::new(1) {
                self.0.checkpoint(floor.previous())?
            } else {
                Manifest::default()
            };
            for edit in self.history(head.version())? {
                let (version, path) =
                    (edit.stamp.version, ENTRIES.path(self.folder(), edit.stamp.version));
                state.apply(&edit).map_err(|flaw| flaw.in_file(&path))?;
                if checkpoints.contains(&version) {
                    let differs = || {
                        Error::corrupt(
                            &CHECKPOINTS.path(self.folder(), version),
                            "it is not what the log adds up to",
                        )
                    };
                    damage.extend(
                        self.0
                            .checkpoint(version)
                            .map_or_else(Some, |stored| (stored != state).then(differs)),
                    );
                }
            }
            state
                .check()
                .map_err(|flaw| flaw.in_file(&ENTRIES.path(self.folder(), state.version())))
        };
        let broken = replay().err();
        damage.extend(broken);
        if ENTRIES
            .list(self.folder())?
            .last()
            .is_some_and(|last| self.head().is_ok_and(|head| head.version() < *last))
        {
            damage.push(Error::corrupt(
                &ENTRIES.path(self.folder(), head.version().next()),
                "it is missing, and later entries are not",
            ));
        }
        Ok(damage)
    }
}
