//! Verifies a table's log and checkpoints.

use std::sync::Arc;

use fragmenta_format::{Error, Manifest, Result, Version, catch_damage};

use super::TableLog;
use crate::files::CHECKPOINTS;

impl TableLog {
    /// Replays the table's whole log, and returns the damage found in it and in its checkpoints.
    pub fn verify(&self) -> Result<Vec<Error>> {
        loop {
            let first = self.floor()?;
            let mut damage = Vec::new();
            let broken = catch_damage(self.replay_checking(first, &mut damage))?.err();
            damage.extend(broken);
            if damage.is_empty() || self.floor()? == first {
                return Ok(damage);
            }
        }
    }

    fn replay_checking(&self, first: Version, damage: &mut Vec<Error>) -> Result<()> {
        let checkpoints = CHECKPOINTS.list(self.folder())?;
        let catalog = self.database.head()?;
        let mut state = match first > Version::new(1) {
            true => Arc::new(self.history.read_checkpoint(first.previous())?),
            false => Arc::<Manifest>::default(),
        };
        let latest = self.history.latest(&catalog)?;
        let edits = self.history.edits(&catalog, state.version(), latest.version)?;
        let trimmed = || Error::corrupt(&self.history.describe(first), "it is missing");
        for edit in edits.ok_or_else(trimmed)? {
            state = self.history.replay(state, std::slice::from_ref(&edit))?;
            if checkpoints.binary_search(&state.version()).is_ok() {
                let path = CHECKPOINTS.path(self.folder(), state.version());
                match catch_damage(self.history.read_checkpoint(state.version()))? {
                    Ok(stored) if stored == *state => {}
                    Ok(_) => damage.push(Error::corrupt(
                        &path,
                        "it differs from the result of replaying the table's log",
                    )),
                    Err(error) => damage.push(error),
                }
            }
        }
        if state.floors().version.max(Version::new(1)) < first {
            damage.push(Error::corrupt(&self.history.describe(first.previous()), "it is missing"));
        }
        for tagged in state.tags().values().filter(|tagged| **tagged < first) {
            damage.extend(catch_damage(self.rebuild(*tagged))?.err());
        }
        let name = self.history.describe(latest.version);
        if state.stamp() != latest {
            return Err(Error::corrupt(
                &name,
                "it is not the commit that the database's log names",
            ));
        }
        state.check().map_err(|error| error.in_file(&name))
    }
}
