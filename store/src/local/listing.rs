//! Lists local folders, while other processes may be adding and removing files.

use std::fs::{self, DirEntry};
use std::io::ErrorKind;
use std::path::Path;

use super::{DRAFT_PREFIX, failure};
use crate::{Listed, Result};

/// Returns the entries of `folder` with their names. A missing folder has none. Names that are not UTF-8 are skipped,
/// because no store writes such a name.
fn entries(folder: &Path) -> Result<impl Iterator<Item = Result<(String, DirEntry)>>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        entries => Some(entries.map_err(failure(folder))?),
    };
    Ok(entries.into_iter().flatten().filter_map(move |entry| match entry {
        Ok(entry) => Some(Ok((entry.file_name().into_string().ok()?, entry))),
        Err(error) => Some(Err(failure(folder)(error))),
    }))
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_ok_and(|kind| kind.is_dir())
}

/// The names of the finished files in `folder` that sort after `after`, ascending.
pub(super) fn names_after(folder: &Path, after: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in entries(folder)? {
        let (name, entry) = entry?;
        if name.as_str() > after && !name.starts_with(DRAFT_PREFIX) && !is_folder(&entry) {
            names.push(name);
        }
    }
    names.sort_unstable();
    Ok(names)
}

/// The names of the folders in `folder`, ascending.
pub(super) fn folders(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in entries(folder)? {
        let (name, entry) = entry?;
        names.extend(is_folder(&entry).then_some(name));
    }
    names.sort_unstable();
    Ok(names)
}

/// Returns every file below `folder`, which is relative to `root` and may be empty. Symbolic links are not followed.
pub(super) fn inventory(root: &Path, folder: &str) -> Result<Vec<Listed>> {
    let mut files = Vec::new();
    let mut pending = vec![folder.to_owned()];
    while let Some(folder) = pending.pop() {
        for entry in entries(&root.join(&folder))? {
            let (name, entry) = entry?;
            let path = if folder.is_empty() { name } else { format!("{folder}/{name}") };
            if is_folder(&entry) {
                pending.push(path);
                continue;
            }
            match entry.metadata().and_then(|file| Ok((file.len(), file.modified()?))) {
                Ok((size, modified)) => files.push(Listed { path, size, modified }),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(failure(&entry.path())(error)),
            }
        }
    }
    files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}
