//! Stores an entry with put-if-absent, and finds out whether that committed it.
//!
//! A put that reports an error may still have been stored, so the writer reads the position back.
//! Its own stamp there means that it won, and another stamp means that it lost. An empty position
//! proves nothing, because the put may still arrive, so the writer repeats the put with the same
//! bytes.
//!
//! Finally the writer reads the log floor. Entries below the floor have been deleted, so a put
//! there can succeed although another entry once held the position.

use fragmenta_format::{CatalogEdit, Error, Result, Stamp, Version};
use fragmenta_store::{StoreError, both};

use super::DatabaseLog;
use super::listing::receipt_path;
use crate::Backoff;
use crate::files::{ENTRIES, floor, write_unsynced};

/// The maximum number of attempts at a request that fails with I/O errors. If a put uses them up,
/// its outcome is reported as unknown.
const ATTEMPTS: usize = 8;

/// The outcome of putting an entry.
pub(super) enum Put {
    /// The entry is committed and durable. The value is the log floor.
    Won(Version),
    /// Another entry has the position.
    Lost {
        /// Whether the entry's files were made durable, so that a retry need not sync them again.
        is_synced: bool,
    },
    /// The position is taken, but it is below the log floor or the floor could not be read. Only
    /// the head can tell whether the entry's commits happened.
    InDoubt,
    /// Nothing was stored, and nothing will be.
    Refused(Error),
    /// The entry may have been stored, or may still be.
    Unknown(Error),
}

impl DatabaseLog {
    /// Makes `files` durable, puts `entry`, and writes its receipt if it won.
    pub(super) fn put(&self, entry: &CatalogEdit, files: &[String]) -> Put {
        let Stamp { version: position, transaction: id, .. } = entry.stamp;
        let bytes = entry.to_bytes();
        let mut is_synced = false;
        let is_won = match self.claim(entry.stamp, &bytes, files, &mut is_synced) {
            Ok(Ok(is_won)) => is_won,
            Ok(Err(refusal)) => return Put::Refused(refusal),
            Err(error) => return Put::Unknown(error),
        };
        let write_receipt = || {
            let path = receipt_path(&self.folder, position, id);
            if is_won && let Err(error) = write_unsynced(&self.folder, &path, &bytes) {
                tracing::warn!(%position, %error, "the commit stands, but has no receipt");
            }
        };
        match both(self.store.as_ref(), || self.with_retries(|| floor(&self.folder)), write_receipt)
            .0
        {
            Ok(floor) if floor <= position && is_won => Put::Won(floor),
            Ok(floor) if floor <= position => Put::Lost { is_synced },
            _ => Put::InDoubt,
        }
    }

    /// Puts the entry and returns whether its position now holds it. `Ok(Err(_))` means that the entry was certainly not stored.
    /// `Err(_)` means that it may have been.
    fn claim(
        &self,
        stamp: Stamp,
        bytes: &[u8],
        files: &[String],
        is_synced: &mut bool,
    ) -> Result<Result<bool>> {
        let path = ENTRIES.path(&self.folder, stamp.version);
        let mut is_first_put = true;
        self.with_retries(|| {
            let put = self.store.put_if_absent(&path, bytes, files);
            *is_synced |= matches!(put, Err(StoreError::AlreadyExists { .. }));
            let failure = match (put, std::mem::take(&mut is_first_put)) {
                (Ok(()), _) => return Ok(Ok(true)),
                (Err(StoreError::NotWritten(cause)), true) => return Ok(Err((*cause).into())),
                (Err(failure), _) => failure,
            };
            // Even "already exists" may be our own put, which the store's client had sent twice.
            match self.entry(stamp.version)? {
                Some(found) if found.stamp != stamp => Ok(Ok(false)),
                Some(_) => Ok(self.store.sync(std::slice::from_ref(&path)).map(|()| Ok(true))?),
                // The put may still land, so the only way to find out is to put the same bytes again.
                None => Err(failure.into()),
            }
        })
    }

    /// Makes the log durable up to `position`, which another attempt or process wrote.
    pub fn confirm(&self, position: Version) -> Result<()> {
        let path = [ENTRIES.path(&self.folder, position)];
        self.with_retries(|| match self.store.sync(&path) {
            // An entry is trimmed only behind a durable checkpoint.
            Err(StoreError::NotFound { .. }) => Ok(()),
            synced => Ok(synced?),
        })
    }

    /// Runs `attempt`, and retries it with backoff after I/O errors.
    fn with_retries<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let mut backoff = Backoff::new(self.environment.as_ref());
        for _ in 1..ATTEMPTS {
            match attempt() {
                Err(Error::Io(_)) => backoff.wait(),
                outcome => return outcome,
            }
        }
        attempt()
    }

    pub(super) fn unknown(&self, position: Version, cause: &Error) -> Error {
        Error::UnknownOutcome {
            log: self.folder.prefix().to_owned(),
            version: position,
            cause: cause.to_string(),
        }
    }
}
