//! Claiming the next position, and learning whether that worked.

use fragmenta_format::{CatalogEdit, Error, Result, Stamp, Version};
use fragmenta_store::{StoreError, both};

use super::DatabaseLog;
use super::listing::receipt_path;
use crate::Backoff;
use crate::files::{ENTRIES, floor, write_unsynced};

/// How often a store that keeps failing is asked, before the outcome is called unknown.
const ATTEMPTS: usize = 8;

/// What came of putting an entry.
pub(super) enum Put {
    /// The entry is committed and durable, and the log floor is at this position.
    Won(Version),
    /// Another entry has the position.
    Lost {
        /// Whether the files that were to be made durable first are.
        is_synced: bool,
    },
    /// The slot is taken, but its name may have been freed and used twice. The head tells which commits happened.
    InDoubt,
    /// Nothing was stored, and nothing will be.
    Refused(Error),
    /// The entry may have been stored, or may still be.
    Unknown(Error),
}

impl DatabaseLog {
    /// Puts `entry`, after `files` are durable.
    pub(super) fn put(&self, entry: &CatalogEdit, files: &[String]) -> Put {
        let (Stamp { version: position, transaction: id, .. }, bytes) =
            (entry.stamp, entry.to_bytes());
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
        match both(self.store.as_ref(), || self.patiently(|| floor(&self.folder)), write_receipt).0
        {
            Ok(floor) if floor <= position && is_won => Put::Won(floor),
            Ok(floor) if floor <= position => Put::Lost { is_synced },
            _ => Put::InDoubt,
        }
    }

    /// Whether the slot holds this entry. The inner error means that it surely does not.
    fn claim(
        &self,
        stamp: Stamp,
        bytes: &[u8],
        files: &[String],
        is_synced: &mut bool,
    ) -> Result<Result<bool>> {
        let (path, mut is_first_put) = (ENTRIES.path(&self.folder, stamp.version), true);
        self.patiently(|| {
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

    /// Makes sure that the log up to `position`, which another attempt or process wrote, survives a crash.
    pub(crate) fn confirm(&self, position: Version) -> Result<()> {
        let path = [ENTRIES.path(&self.folder, position)];
        self.patiently(|| match self.store.sync(&path) {
            // An entry is trimmed only behind a durable checkpoint.
            Err(StoreError::NotFound { .. }) => Ok(()),
            synced => Ok(synced?),
        })
    }

    fn patiently<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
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
