//! The files of a log, which are named by version.

use fragmenta_format::{Error, Folder, Result, Version};
use fragmenta_store::{Bytes, StoreError};

/// Files in one subfolder, one for each of some versions.
pub(crate) struct Series {
    folder: &'static str,
    extension: &'static str,
}

pub(crate) const ENTRIES: Series = Series { folder: "log", extension: "edit" };
pub(crate) const CHECKPOINTS: Series = Series { folder: "checkpoints", extension: "root" };

/// The highest of these empty files is the log floor: entries below it may have been deleted.
pub(crate) const MARKERS: Series = Series { folder: "floors", extension: "marker" };

impl Series {
    pub(crate) fn path(&self, folder: &Folder, version: Version) -> String {
        format!("{}/{}/{}", folder.prefix(), self.folder, self.name(version))
    }

    /// The versions that have a file, ascending.
    pub(crate) fn list(&self, folder: &Folder) -> Result<Vec<Version>> {
        Ok(self.versions(&folder.store().list(&folder.path(self.folder))?))
    }

    /// The first so many of those that come after one.
    pub(crate) fn list_after(
        &self,
        folder: &Folder,
        after: Version,
        most: usize,
    ) -> Result<Vec<Version>> {
        Ok(self.versions(&folder.store().list_after(
            &folder.path(self.folder),
            &self.name(after),
            most,
        )?))
    }

    fn name(&self, version: Version) -> String {
        format!("{:020}.{}", version.get(), self.extension)
    }

    fn versions(&self, names: &[String]) -> Vec<Version> {
        let version = |name: &String| {
            name.strip_suffix(self.extension)?.strip_suffix('.')?.parse().ok().map(Version::new)
        };
        names.iter().filter_map(version).collect()
    }
}

pub(crate) fn read_if_present(folder: &Folder, path: &str) -> Result<Option<Bytes>> {
    match folder.store().read(path) {
        Err(StoreError::NotFound { .. }) => Ok(None),
        read => Ok(Some(read?)),
    }
}

/// Reads a file that something else points to, so its absence is damage.
pub(crate) fn read_referenced(folder: &Folder, path: &str) -> Result<Bytes> {
    read_if_present(folder, path)?.ok_or_else(|| missing(path))
}

pub(crate) fn missing(path: &str) -> Error {
    Error::corrupt(path, "it is missing")
}

/// Writes a file that any process may have written already, with the same meaning.
pub(crate) fn put_shared(folder: &Folder, path: &str, bytes: &[u8]) -> Result<()> {
    match folder.store().put_if_absent(path, bytes, &[]) {
        // Its writer may have died between creating it and making it durable.
        Err(StoreError::AlreadyExists { .. }) => Ok(folder.store().sync(&[path.to_owned()])?),
        put => Ok(put?),
    }
}
