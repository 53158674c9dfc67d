//! Tells a file that a concurrent vacuum or drop has removed, which is a conflict, from a lost file, which is damage.

use fragmenta_format::{Error, Floors, Removals, Result, Version};

use super::TableLog;
use crate::files::floor;

impl Removals for TableLog {
    fn explain(&self, name: &str) -> Option<Error> {
        match self.database.check_open().and_then(|()| self.committed().why_removed(name)) {
            Ok(reason) => reason.map(Error::conflict),
            Err(Error::Corrupt { .. }) => None,
            Err(error) => Some(error),
        }
    }
}

impl TableLog {
    /// Returns a conflict if `version` could not be read because a vacuum has just removed it, and
    /// `damage` otherwise.
    pub(super) fn unless_vacuumed(&self, version: Version, damage: Error) -> Error {
        let version = self.database.last_committed(self.history.id, version);
        let Self { database, history } = self.committed();
        let is_vacuumed = || -> Result<bool> {
            let catalog = database.head()?;
            if catalog.discarded().contains(&history.id)
                || history.latest(&catalog)?.version < version
            {
                return Ok(true);
            }
            let is_trimmed = version.next() < floor(self.folder())?;
            Ok(is_trimmed && history.head(&catalog)?.check_retained(version).is_err())
        };
        match is_vacuumed() {
            Ok(true) => Error::conflict(format!(
                "a vacuum removed version {version} while it was being read"
            )),
            _ => damage,
        }
    }

    /// Returns why the layer or segment `name` is gone, or `None` if it should exist.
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
