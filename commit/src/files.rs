//! Names, reads and writes the files of a log, which are numbered by version or by position.

use fragmenta_format::{Error, Folder, Result, Version};
use fragmenta_store::{Bytes, StoreError};

/// The subfolder that holds a log.
pub(crate) const LOG: &str = "log";

/// A kind of file that is named by its version, such as an entry or a checkpoint.
pub(crate) struct Series {
    folder: &'static str,
    extension: &'static str,
}

pub(crate) const ENTRIES: Series = Series { folder: LOG, extension: "edit" };
pub(crate) const CHECKPOINTS: Series = Series { folder: "checkpoints", extension: "root" };

/// The highest of these empty files is the log floor: entries below it may have been deleted.
pub(crate) const MARKERS: Series = Series { folder: "floors", extension: "marker" };

impl Series {
    pub(crate) fn path(&self, folder: &Folder, version: Version) -> String {
        folder.path(&format!("{}/{}", self.folder, numbered(version, self.extension)))
    }

    /// Returns the paths of the files for the versions after `latest`.
    pub(crate) fn paths_after(&self, folder: &Folder, latest: Version) -> Result<Vec<String>> {
        let later = self.list(folder)?.into_iter().filter(|version| *version > latest);
        Ok(later.map(|version| self.path(folder, version)).collect())
    }

    /// Returns the versions that have a file, in ascending order.
    pub(crate) fn list(&self, folder: &Folder) -> Result<Vec<Version>> {
        let names = folder.store().list(&folder.path(self.folder))?;
        let parsed = names.iter().filter_map(|name| split_number(name));
        Ok(parsed.filter(|(_, rest)| *rest == self.extension).map(|(version, _)| version).collect())
    }
}

/// Returns a file name that sorts by `version`.
pub(crate) fn numbered(version: Version, rest: &str) -> String {
    format!("{:020}.{rest}", version.get())
}

/// Splits a [`numbered`] name into its version and the rest.
pub(crate) fn split_number(name: &str) -> Option<(Version, &str)> {
    let (number, rest) = name.split_once('.')?;
    Some((Version::new(number.parse().ok()?), rest))
}

pub(crate) fn in_log(folder: &Folder, name: &str) -> String {
    folder.path(&format!("{LOG}/{name}"))
}

/// Returns up to `limit` names in a log, in ascending order from the version `first`.
pub(crate) fn list_log(folder: &Folder, first: Version, limit: usize) -> Result<Vec<String>> {
    Ok(folder.store().list_after(&folder.path(LOG), &numbered(first, ""), limit)?)
}

/// Returns the log floor: the first version whose entry cannot have been trimmed.
pub(crate) fn floor(folder: &Folder) -> Result<Version> {
    Ok(MARKERS.list(folder)?.last().copied().unwrap_or(Version::new(1)))
}

/// Raises the log floor, and returns the paths of the markers that are no longer needed.
pub(crate) fn raise_floor(folder: &Folder, floor: Version) -> Result<Vec<String>> {
    put_shared(folder, &MARKERS.path(folder, floor), &[])?;
    // A listing may miss a marker that is being created, so the previous marker is kept too.
    let old = MARKERS.list(folder)?.into_iter().filter(|marker| *marker < floor).rev().skip(1);
    Ok(old.map(|marker| MARKERS.path(folder, marker)).collect())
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

/// Durably writes a file that another process may already have written with equivalent contents.
pub(crate) fn put_shared(folder: &Folder, path: &str, bytes: &[u8]) -> Result<()> {
    match folder.store().put_if_absent(path, bytes, &[]) {
        // The other writer may have died between creating the file and making it durable.
        Err(StoreError::AlreadyExists { .. }) => Ok(folder.store().sync(&[path.to_owned()])?),
        put => Ok(put?),
    }
}

/// Writes a file under a name that nobody else will choose, without waiting for the disk.
pub(crate) fn write_unsynced(folder: &Folder, path: &str, bytes: &[u8]) -> Result<()> {
    let mut file = folder.store().create(path)?;
    file.write(bytes)?;
    Ok(file.finish()?)
}
