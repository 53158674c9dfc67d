//! Accounts for the memory that is held under one limit.

use std::fmt::Display;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fragmenta_format::{Error, Result};

use crate::{SpillFile, format_size};

/// A memory limit, and how much of it is reserved. Clones share the count.
///
/// Work that can spill stops growing once half of the limit is reserved. The other half is left for work that cannot
/// spill, and for batches in flight between operators, which are not counted.
#[derive(Clone, Debug)]
pub struct Memory(Arc<Pool>);

#[derive(Debug)]
struct Pool {
    limit: usize,
    reserved: AtomicUsize,
    /// The total size of all allowances, in bytes.
    allowed: Mutex<usize>,
    file: SpillFile,
}

impl Memory {
    /// Creates a limit of `limit` bytes, with nothing reserved.
    pub fn new(limit: u64) -> Self {
        let limit = usize::try_from(limit).unwrap_or(usize::MAX);
        Self(Arc::new(Pool {
            limit,
            reserved: AtomicUsize::new(0),
            allowed: Mutex::new(0),
            file: SpillFile::default(),
        }))
    }

    /// The limit in bytes.
    pub fn limit(&self) -> usize {
        self.0.limit
    }

    /// The total size of all reservations, in bytes.
    pub fn reserved(&self) -> usize {
        self.0.reserved.load(Relaxed)
    }

    /// The size in bytes of a batch that an operator may hold without reserving it.
    pub fn batch_bytes(&self) -> usize {
        (self.limit() / 64).min(4 << 20)
    }

    /// The file to which work under this limit spills.
    pub fn file(&self) -> &SpillFile {
        &self.0.file
    }

    /// Creates an empty reservation.
    pub fn reservation(&self) -> Reservation {
        Reservation { memory: self.clone(), bytes: 0 }
    }

    /// Grants a budget to work that sizes its buffers when it starts, such as an index build.
    ///
    /// The budget is the largest of three amounts. The first is the part of the limit that reservations and other
    /// allowances leave free. The second is half of what they leave free of 125% of the limit, so that work which
    /// starts when the limit is used up still gets some room. The third is one batch.
    pub fn allowance(&self) -> Allowance {
        let limit = self.limit();
        let mut allowed = self.allowed();
        let taken = self.reserved().saturating_add(*allowed);
        let overdraft = limit.saturating_add(limit / 4).saturating_sub(taken) / 2;
        let bytes = limit.saturating_sub(taken).max(overdraft).max(self.batch_bytes());
        *allowed += bytes;
        Allowance { memory: self.clone(), bytes }
    }

    fn allowed(&self) -> MutexGuard<'_, usize> {
        self.0.allowed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the error for work that cannot spill and does not fit. `what` names the work, such as "a join".
    pub fn exceeded(&self, what: impl Display) -> Error {
        Error::MemoryLimit {
            message: format!(
                "{what} needs more memory than the memory_limit of {} allows; raise the limit, as with SET memory_limit = '{}'",
                format_size(self.limit() as u64),
                format_size((self.limit() as u64).saturating_mul(2)),
            ),
        }
    }
}

/// A memory budget for one task. While it exists, later allowances are smaller.
///
/// Allowances do not reduce what can be reserved. Most index builds use a small part of their budget, and a query must
/// not fail because of the unused part.
#[derive(Debug)]
pub struct Allowance {
    memory: Memory,
    bytes: usize,
}

impl Allowance {
    /// The budget in bytes.
    pub fn bytes(&self) -> u64 {
        self.bytes as u64
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        *self.memory.allowed() -= self.bytes;
    }
}

/// Bytes that count against a limit until they are released or the reservation is dropped.
#[derive(Debug)]
pub struct Reservation {
    memory: Memory,
    bytes: usize,
}

impl Reservation {
    /// The bytes that are reserved.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Tries to reserve `more` bytes for work that can spill, and returns whether it succeeded. A reservation may
    /// always grow to the size of one batch, so that small work never touches the disk.
    pub fn try_grow(&mut self, more: usize) -> bool {
        let is_small = self.bytes.saturating_add(more) <= self.memory.batch_bytes();
        self.grow_within(more, if is_small { usize::MAX } else { self.memory.limit() / 2 })
    }

    /// Reserves `more` bytes for work that cannot spill, or fails with an error about `what`.
    pub fn grow(&mut self, more: usize, what: impl Display) -> Result<()> {
        match self.grow_within(more, self.memory.limit()) {
            true => Ok(()),
            false => Err(self.memory.exceeded(what)),
        }
    }

    /// Reserves `more` bytes unless all reservations together would exceed `total`. Returns whether it succeeded.
    pub fn grow_within(&mut self, more: usize, total: usize) -> bool {
        let grown = |reserved: usize| reserved.checked_add(more).filter(|sum| *sum <= total);
        let fits =
            more == 0 || self.memory.0.reserved.fetch_update(Relaxed, Relaxed, grown).is_ok();
        self.bytes += if fits { more } else { 0 };
        fits
    }

    /// Sets the reserved bytes without checking the limit. Use it to record memory that is already allocated, or to
    /// release memory.
    pub fn resize(&mut self, bytes: usize) {
        let reserved = &self.memory.0.reserved;
        match bytes.checked_sub(self.bytes) {
            Some(more) => reserved.fetch_add(more, Relaxed),
            None => reserved.fetch_sub(self.bytes - bytes, Relaxed),
        };
        self.bytes = bytes;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}
