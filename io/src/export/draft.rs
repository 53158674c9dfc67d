//! Atomic output: a file or folder is built in a temporary folder, and then renamed to its target.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use walkdir::WalkDir;

/// An unfinished file or folder. It is deleted if it is dropped before it is published.
pub(super) struct Draft {
    /// A hidden folder next to the target. Only its owner can enter it, so other users cannot read the draft.
    _temp_dir: TempDir,
    path: PathBuf,
    target: PathBuf,
    replaced: Option<Metadata>,
}

impl Draft {
    pub(super) fn of_file(target: &Path) -> io::Result<Self> {
        Self::new(target, |replaced| match replaced.is_file() {
            true => Ok(()),
            false => Err(io::Error::other("it exists, and is not a regular file")),
        })
    }

    /// Starts a folder. An existing target must be empty, or readers would mix its old files with the new ones.
    pub(super) fn of_folder(target: &Path) -> io::Result<Self> {
        let draft = Self::new(target, |_| match target.read_dir()?.next() {
            None => Ok(()),
            Some(_) => Err(io::Error::other("the folder is not empty; remove it or name another")),
        })?;
        fs::create_dir(&draft.path).map(|()| draft)
    }

    fn new(target: &Path, check: impl FnOnce(&Metadata) -> io::Result<()>) -> io::Result<Self> {
        let replaced = match target.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            found => Some(found?),
        };
        // If the target is a symbolic link, keep the link and replace what it points to.
        let target = match &replaced {
            Some(replaced) => check(replaced).and_then(|()| target.canonicalize())?,
            None => std::path::absolute(target)?,
        };
        let folder = target.parent().unwrap_or(&target);
        // Check the parent folder first, because the builder's error would show the random temporary name.
        folder.metadata()?;
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let temp_dir =
            builder.prefix(".fragmenta-").tempdir_in(folder).map_err(|error| error.kind())?;
        Ok(Self { path: temp_dir.path().join("draft"), _temp_dir: temp_dir, target, replaced })
    }

    /// Returns the path at which the caller builds the file or folder.
    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Moves the draft to its target, durably. The caller must have synced the content of its files.
    pub(super) fn publish(self) -> io::Result<()> {
        for entry in
            WalkDir::new(&self.path).into_iter().filter_entry(|entry| entry.file_type().is_dir())
        {
            File::open(entry?.path())?.sync_all()?;
        }
        if let Some(replaced) = &self.replaced {
            inherit(&self.path, replaced)?;
        }
        fs::rename(&self.path, &self.target)?;
        match File::open(self.target.parent().unwrap_or(&self.target)) {
            // A folder that its user may write to but not list cannot be synced.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
            folder => folder?.sync_all(),
        }
    }
}

/// Gives `path` the permissions of the file that it replaces, and also its owner and group where that is allowed.
#[cfg(unix)]
fn inherit(path: &Path, replaced: &Metadata) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
    // If the group cannot be kept, clear the group's permissions, so that a different group does not gain them.
    let kept = if chown(path, None, Some(replaced.gid())).is_ok() { 0o777 } else { 0o707 };
    fs::set_permissions(path, fs::Permissions::from_mode(replaced.mode() & kept))?;
    // Only the superuser may give a file away.
    let _ = chown(path, Some(replaced.uid()), None);
    Ok(())
}

#[cfg(not(unix))]
fn inherit(path: &Path, replaced: &Metadata) -> io::Result<()> {
    fs::set_permissions(path, replaced.permissions())
}
