//! A store in a folder of a local disk.
//!
//! A put writes its content to a *draft*, a temporary file with a random name, and syncs it. It then hard-links the
//! draft to the final name. The link fails if that name exists, and a reader never sees a partial file.

mod durability;
mod listing;
mod listing_cache;
mod turn;
mod upload;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use self::durability::Folders;
use self::listing_cache::ListingCache;
use self::turn::Turn;
use self::upload::LocalUpload;
use crate::{Bytes, Listed, Result, Store, StoreError, Upload, check_path};

/// A store that keeps its files below a folder. The first write creates the folder.
///
/// Any number of processes may share the folder. Its file system must have hard links, which are
/// what makes [`put_if_absent`](Store::put_if_absent) atomic.
#[derive(Debug)]
pub struct LocalStore {
    root: PathBuf,
    folders: Folders,
    listings: ListingCache,
}

impl LocalStore {
    /// Opens the store at `root`, without creating anything.
    pub fn new(root: impl AsRef<Path>) -> Result<Self> {
        let given = root.as_ref();
        let root = std::path::absolute(given).map_err(failure(given))?;
        if root.exists() && !root.is_dir() {
            return Err(failure(given)(ErrorKind::NotADirectory.into()));
        }
        Ok(Self { root, folders: Folders::default(), listings: ListingCache::default() })
    }

    fn resolve(&self, path: &str) -> Result<PathBuf> {
        check_path(path)?;
        Ok(self.root.join(path))
    }

    fn create_new(&self, file: &Path) -> Result<File> {
        let created = match File::create_new(file) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.folders.create(folder_of(file))?;
                File::create_new(file)
            }
            created => created,
        };
        created.map_err(failure(file))
    }

    /// Returns the files in `paths` and their folders, which must all be synced for the files to survive a crash.
    fn with_folders(&self, paths: &[String]) -> Result<Vec<PathBuf>> {
        let mut all = Vec::with_capacity(paths.len() * 2);
        for path in paths {
            let file = self.resolve(path)?;
            self.folders.sync_ancestors(&self.root, folder_of(&file))?;
            all.extend([folder_of(&file).to_owned(), file]);
        }
        all.sort_unstable();
        all.dedup();
        Ok(all)
    }

    /// Writes `data` to the file `draft`, and makes that file and the files in `after` durable.
    fn write_draft(&self, draft: &Path, data: &[u8], after: &[String]) -> Result<()> {
        self.create_new(draft)?.write_all(data).map_err(failure(draft))?;
        self.folders.sync_ancestors(&self.root, folder_of(draft))?;
        let mut to_sync = self.with_folders(after)?;
        to_sync.push(draft.to_owned());
        durability::sync_concurrently(&to_sync)
    }
}

impl Store for LocalStore {
    /// The identity is the folder's inode and creation time. A move or a link keeps them. A copy changes them, even if
    /// it is put at the same path.
    fn identity(&self, folder: &str) -> Result<Option<String>> {
        let folder = self.resolve(folder)?;
        let metadata = match folder.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            metadata => metadata.map_err(failure(&folder))?,
        };
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(&metadata);
        #[cfg(not(unix))]
        let inode = 0;
        let birth = metadata
            .created()
            .ok()
            .and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        Ok(Some(match birth {
            Some(birth) => format!("{inode} {}", birth.as_nanos()),
            None => {
                format!("{inode} {}", folder.canonicalize().map_err(failure(&folder))?.display())
            }
        }))
    }

    fn read(&self, path: &str) -> Result<Bytes> {
        let file = self.resolve(path)?;
        fs::read(&file).map(Bytes::from).map_err(failure(&file))
    }

    fn read_range(&self, path: &str, range: Range<u64>) -> Result<Bytes> {
        let file = self.resolve(path)?;
        File::open(&file).and_then(|open| read_exactly(&open, range)).map_err(failure(&file))
    }

    fn read_ranges(&self, path: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let file = self.resolve(path)?;
        let read_each =
            |open: File| ranges.iter().map(|range| read_exactly(&open, range.clone())).collect();
        File::open(&file).and_then(read_each).map_err(failure(&file))
    }

    fn size(&self, path: &str) -> Result<u64> {
        let file = self.resolve(path)?;
        Ok(file.metadata().map_err(failure(&file))?.len())
    }

    fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        let file = self.resolve(path)?;
        Ok(Box::new(LocalUpload::new(self.create_new(&file)?, file)))
    }

    fn sync(&self, paths: &[String]) -> Result<()> {
        durability::sync_concurrently(&self.with_folders(paths)?)
    }

    fn put_if_absent(&self, path: &str, data: &[u8], after: &[String]) -> Result<()> {
        let file = self.resolve(path)?;
        // The name includes the process id, because a forked process repeats its parent's random numbers.
        let draft_name = format!("{DRAFT_PREFIX}{}-{:016x}", std::process::id(), fastrand::u64(..));
        let draft = file.with_file_name(draft_name);
        let publish = || {
            let _turn = Turn::wait_for(&file);
            if file.exists() {
                self.sync(after).map_err(StoreError::not_written)?;
                return Err(failure(&file)(ErrorKind::AlreadyExists.into()));
            }
            self.write_draft(&draft, data, after).map_err(StoreError::not_written)?;
            fs::hard_link(&draft, &file).map_err(failure(&file))
        };
        let mut published = publish();
        // A vacuum cannot tell this draft from one that a killed process left, and may delete it. If so, retry.
        for _ in 1..DRAFT_ATTEMPTS {
            if !published.as_ref().is_err_and(is_not_found) || draft.exists() {
                break;
            }
            published = publish();
        }
        // A draft that cannot be removed only wastes a little space.
        let _ = fs::remove_file(&draft);
        published?;
        durability::sync(folder_of(&file))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.list_after(folder, "", usize::MAX)
    }

    fn list_after(&self, folder: &str, after: &str, limit: usize) -> Result<Vec<String>> {
        let mut names = self.listings.names_after(&self.resolve(folder)?, after)?;
        names.truncate(limit);
        Ok(names)
    }

    fn folders(&self, folder: &str) -> Result<Vec<String>> {
        listing::folders(&self.resolve(folder)?)
    }

    fn inventory(&self, folder: &str) -> Result<Vec<Listed>> {
        if !folder.is_empty() {
            check_path(folder)?;
        }
        listing::inventory(&self.root, folder)
    }

    fn delete(&self, path: &str) -> Result<()> {
        let file = self.resolve(path)?;
        ignore_missing(fs::remove_file(&file)).map_err(failure(&file))
    }

    fn delete_folder(&self, folder: &str) -> Result<()> {
        let folder = self.resolve(folder)?;
        ignore_missing(fs::remove_dir_all(&folder)).map_err(failure(&folder))
    }
}

fn ignore_missing(removed: io::Result<()>) -> io::Result<()> {
    removed.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

const DRAFT_PREFIX: &str = ".draft-";

/// The maximum number of times that a put writes its draft, if a vacuum keeps deleting it.
const DRAFT_ATTEMPTS: usize = 16;

fn is_not_found(error: &StoreError) -> bool {
    match error {
        StoreError::NotWritten(cause) => is_not_found(cause),
        other => matches!(other, StoreError::NotFound { .. }),
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

fn read_exactly(file: &File, range: Range<u64>) -> io::Result<Bytes> {
    /// A read of more bytes than this is checked against the file's size before its buffer is allocated.
    const TRUSTED_LEN: u64 = 1 << 20;

    let len = range.end.checked_sub(range.start).ok_or(ErrorKind::UnexpectedEof)?;
    if len > TRUSTED_LEN && range.end > file.metadata()?.len() {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    let mut data = vec![0; len as usize];
    #[cfg(unix)]
    std::os::unix::fs::FileExt::read_exact_at(file, &mut data, range.start)?;
    #[cfg(not(unix))]
    io::Seek::seek(&mut &*file, io::SeekFrom::Start(range.start))
        .and_then(|_| io::Read::read_exact(&mut &*file, &mut data))?;
    Ok(data.into())
}

fn failure(path: &Path) -> impl Fn(io::Error) -> StoreError {
    move |source| {
        let path = path.display().to_string();
        match source.kind() {
            ErrorKind::NotFound => StoreError::NotFound { path },
            ErrorKind::AlreadyExists => StoreError::AlreadyExists { path },
            ErrorKind::UnexpectedEof => StoreError::Truncated { path },
            _ => StoreError::Io { path, source },
        }
    }
}
