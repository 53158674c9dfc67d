//! Claiming the next version, and learning whether that worked.

use std::sync::Arc;

use fragmenta_format::{Error, Result, Stamp, TransactionId, Version};
use fragmenta_store::StoreError;

use super::names::{CHECKPOINTS, ENTRIES, put_shared};
use super::{Entry, Log, State};
use crate::Backoff;

const CHECKPOINT_EVERY: u64 = 64;

/// How often a store that keeps failing is asked, before the outcome is called unknown.
const ATTEMPTS: usize = 8;

/// An entry for the next version.
pub(crate) struct Proposal<'a, S: State> {
    pub(crate) entry: &'a S::Entry,
    /// The state once it is applied.
    pub(crate) state: &'a Arc<S>,
    /// The paths of the files that it brings.
    pub(crate) files: &'a [String],
}

/// Who has a version.
#[derive(PartialEq)]
pub(crate) enum Slot {
    Ours,
    Theirs,
}

impl<S: State> Log<S> {
    /// The stamp for an entry that follows `head`, unless this release must not write one.
    pub(crate) fn stamp_after(&self, head: &S, transaction: TransactionId) -> Result<Stamp> {
        head.features().check_writer().map_err(|flaw| flaw.in_file(self.folder.prefix()))?;
        let timestamp = self.environment.now().max(head.stamp().timestamp);
        Ok(Stamp { version: head.version().next(), transaction, timestamp })
    }

    pub(crate) fn propose(&self, proposal: &Proposal<'_, S>) -> Result<Slot> {
        let version = proposal.state.version();
        let slot = self.claim(proposal)?;
        // A vacuum frees the names of old entries, so a slot below the floor may have been won twice.
        match self.patiently(|| self.floor()) {
            Ok(floor) if floor <= version => {}
            Ok(_) => {
                return Err(self.unknown(version, "a vacuum has since trimmed the log past it"));
            }
            Err(error) => return Err(self.unknown(version, error)),
        }
        if slot == Slot::Ours {
            self.remember(proposal.state);
            if version.get().is_multiple_of(CHECKPOINT_EVERY)
                && let Err(error) = self.write_checkpoint(proposal.state)
            {
                tracing::warn!(log = self.folder.prefix(), %version, %error, "the commit stands, but has no checkpoint");
            }
        }
        Ok(slot)
    }

    fn claim(&self, Proposal { entry, files, .. }: &Proposal<'_, S>) -> Result<Slot> {
        let (store, Stamp { version, transaction, .. }) = (self.folder.store(), entry.stamp());
        let (path, bytes) = (ENTRIES.path(&self.folder, version), entry.to_bytes());
        let mut is_first_put = true;
        let attempt = || -> Result<Result<Slot>> {
            let failure = match (
                store.put_if_absent(&path, &bytes, files),
                std::mem::take(&mut is_first_put),
            ) {
                (Ok(()), _) => return Ok(Ok(Slot::Ours)),
                (Err(StoreError::NotWritten(cause)), true) => return Ok(Err((*cause).into())),
                (Err(failure), _) => failure,
            };
            // Even "already exists" may be our own put, which the store's client had sent twice.
            match self.entry(version)? {
                Some(found) if found.stamp().transaction != transaction => Ok(Ok(Slot::Theirs)),
                Some(_) => Ok(store.sync(std::slice::from_ref(&path)).map(|()| Ok(Slot::Ours))?),
                // The put may still land, so the only way to find out is to put the same bytes again.
                None => Err(failure.into()),
            }
        };
        self.patiently(attempt).unwrap_or_else(|error| Err(self.unknown(version, error)))
    }

    /// Makes sure that an entry which an earlier attempt left is durable, before it is reported as committed.
    pub(crate) fn confirm(&self, version: Version) -> Result<()> {
        let path = [ENTRIES.path(&self.folder, version)];
        self.patiently(|| Ok(self.folder.store().sync(&path)?))
            .map_err(|error| self.unknown(version, error))
    }

    fn patiently<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let mut backoff = Backoff::new(self.environment.as_ref());
        for _ in 1..ATTEMPTS {
            match attempt() {
                Ok(outcome) => return Ok(outcome),
                Err(_) => backoff.wait(),
            }
        }
        attempt()
    }

    fn unknown(&self, version: Version, cause: impl ToString) -> Error {
        Error::UnknownOutcome {
            log: self.folder.prefix().to_owned(),
            version,
            cause: cause.to_string(),
        }
    }

    pub(crate) fn write_checkpoint(&self, state: &S) -> Result<()> {
        let previous = CHECKPOINTS
            .list(&self.folder)?
            .into_iter()
            .rfind(|version| *version <= state.version());
        let previous = previous.map(|version| CHECKPOINTS.path(&self.folder, version));
        let root = state.save(&self.folder, previous.as_deref())?;
        put_shared(&self.folder, &CHECKPOINTS.path(&self.folder, state.version()), &root)
    }
}
