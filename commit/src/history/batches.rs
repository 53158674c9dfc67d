//! A table's own log: files that each hold a range of its edits.
//!
//! Writers that checkpoint at the same time may copy the same edit twice, so ranges can overlap.

use std::ops::RangeInclusive;
use std::sync::Arc;

use fragmenta_format::{Edit, EditBatch, Error, FormatError, Result, Version, catch_damage};

use super::History;
use super::format_1::is_fence;
use crate::files::{
    LOG, floor, in_log, list_log, numbered, put_shared, read_referenced, split_number,
};

/// One file of the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LogFile {
    pub(super) last: Version,
    /// False for a file of format 1, which holds a single edit.
    pub(super) is_batch: bool,
    pub(super) first: Version,
}

impl LogFile {
    fn parse(name: &str) -> Option<Self> {
        let (last, rest) = split_number(name)?;
        if rest == "edit" {
            return Some(Self { last, is_batch: false, first: last });
        }
        let first = rest.strip_prefix("from-")?.strip_suffix(".edits")?.parse().ok()?;
        Some(Self { last, is_batch: true, first: Version::new(first) })
    }

    fn name(self) -> String {
        match self.is_batch {
            true => numbered(self.last, &format!("from-{}.edits", self.first)),
            false => numbered(self.last, "edit"),
        }
    }
}

impl History {
    /// Returns up to `limit` files that end at the version `first` or later, ordered by their last
    /// version.
    pub(super) fn log_files(&self, first: Version, limit: usize) -> Result<Vec<LogFile>> {
        let names = list_log(&self.folder, first, limit)?;
        Ok(names.iter().filter_map(|name| LogFile::parse(name)).collect())
    }

    pub(super) fn path_of(&self, file: LogFile) -> String {
        in_log(&self.folder, &file.name())
    }

    pub(crate) fn write_batch(&self, first: Version, batch: &EditBatch) -> Result<()> {
        let last = Version::new(first.previous().get() + batch.0.len() as u64);
        let path = self.path_of(LogFile { last, is_batch: true, first });
        put_shared(&self.folder, &path, &batch.to_bytes())
    }

    pub(super) fn read_file(&self, file: LogFile) -> Result<Vec<Edit>> {
        let path = self.path_of(file);
        let bytes = read_referenced(&self.folder, &path)?;
        let parse = || {
            let bodies = if file.is_batch { EditBatch::from_bytes(&bytes)?.0 } else { vec![bytes] };
            let edits = bodies.iter().map(|body| Edit::from_bytes(body));
            let edits = edits.collect::<Result<Vec<Edit>, FormatError>>()?;
            let versions = edits.iter().map(|edit| edit.stamp.version.get());
            FormatError::ensure(
                versions.eq(file.first.get()..=file.last.get()),
                "it holds another version",
            )
            .map(|()| edits)
        };
        parse().map_err(|error| error.in_file(&path))
    }

    /// Returns the edits after `after`, up to and including `until`, or `None` if a vacuum has
    /// trimmed some.
    pub(super) fn read_own_log(
        &self,
        after: Version,
        until: Version,
    ) -> Result<Option<Vec<Arc<Edit>>>> {
        if after >= until {
            return Ok(Some(Vec::new()));
        }
        let wanted = usize::try_from(until.get() - after.get()).unwrap_or(usize::MAX);
        let list = || self.log_files(after.next(), wanted.saturating_mul(2).saturating_add(16));
        let mut files = list()?;
        loop {
            let read = catch_damage(self.read_range(&files, after, until))?;
            // Below the floor, a single-edit file may come from a stalled writer that reused a name
            // which a vacuum had freed.
            let is_certain = read.is_ok() && files.iter().all(|file| file.is_batch);
            if !is_certain && after.next() < floor(&self.folder)? {
                return Ok(None);
            }
            // A vacuum may have replaced a batch with a shorter one, so retry if the listing has
            // changed.
            if read.is_ok() || std::mem::replace(&mut files, list()?) == files {
                return read.map(Some);
            }
        }
    }

    fn read_range(
        &self,
        files: &[LogFile],
        after: Version,
        until: Version,
    ) -> Result<Vec<Arc<Edit>>> {
        let chosen = cover(files, after, until).map_err(|gap| self.lost(files, gap, until))?;
        let mut edits: Vec<Arc<Edit>> = Vec::new();
        for edit in self.folder.each(&chosen, |file| self.read_file(*file))?.into_iter().flatten() {
            let next = edits.last().map_or(after, |last| last.stamp.version).next();
            if edit.stamp.version == next && next <= until {
                if is_fence(&edit) {
                    return Err(self.lost(files, next, until));
                }
                edits.push(Arc::new(edit));
            }
        }
        Ok(edits)
    }

    /// Returns the error for a gap in the log that starts at the version `first`.
    fn lost(&self, files: &[LogFile], first: Version, until: Version) -> Error {
        let resumes = files.iter().map(|file| file.first).filter(|start| *start > first).min();
        let last = resumes.map_or(until, |start| start.previous().min(until));
        let detail =
            format!("{} {} missing", first.up_to(last), if first == last { "is" } else { "are" });
        Error::corrupt(&self.folder.path(LOG), detail)
    }

    /// Returns the paths of the files that hold an edit below `floor`. Any later edits in those
    /// files are first copied to new batches.
    pub(crate) fn log_files_below(&self, floor: Version) -> Result<Vec<String>> {
        let mut files = self.log_files(Version::default(), usize::MAX)?;
        // The fence is never deleted. It is the last single-edit file.
        if let Some(last_single) = files.iter().rposition(|file| !file.is_batch) {
            files.remove(last_single);
        }
        files.retain(|file| file.first < floor);
        for file in files.iter().filter(|file| file.last >= floor) {
            self.copy_part(*file, floor..=file.last)?;
        }
        Ok(files.into_iter().map(|file| self.path_of(file)).collect())
    }

    /// Returns the paths of the batches that hold an edit after `latest`. Any earlier edits in
    /// those batches are first copied to new ones.
    pub(super) fn batches_after(&self, latest: Version) -> Result<Vec<String>> {
        let mut files = self.log_files(latest.next(), usize::MAX)?;
        files.retain(|file| file.is_batch);
        for file in files.iter().filter(|file| file.first <= latest) {
            // A damaged batch holds nothing that can be kept.
            _ = catch_damage(self.copy_part(*file, file.first..=latest))?;
        }
        Ok(files.into_iter().map(|file| self.path_of(file)).collect())
    }

    /// Copies the given `versions` of `file` to a new batch.
    fn copy_part(&self, file: LogFile, versions: RangeInclusive<Version>) -> Result<()> {
        let edits = self.read_file(file)?.into_iter();
        let kept = edits.filter(|edit| versions.contains(&edit.stamp.version));
        self.write_batch(
            *versions.start(),
            &EditBatch(kept.map(|edit| edit.to_bytes().into()).collect()),
        )
    }
}

/// Returns the fewest `files` that hold the versions after `after` up to `until`. The error is the
/// first version that no file holds.
fn cover(files: &[LogFile], after: Version, until: Version) -> Result<Vec<LogFile>, Version> {
    let mut files = files.to_vec();
    files.sort_by_key(|file| file.first);
    let mut files = files.into_iter().peekable();
    let mut chosen = Vec::new();
    let mut next = after.next();
    while next <= until {
        let longest = std::iter::from_fn(|| files.next_if(|file| file.first <= next)).max();
        let file = longest.filter(|file| file.last >= next).ok_or(next)?;
        chosen.push(file);
        next = file.last.next();
    }
    Ok(chosen)
}
