//! Runs requests to a remote store concurrently, to hide its latency.
//!
//! The threads mostly wait for the network, so they are started for each call and not taken from the compute pool.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::Store;
use crate::cancel::{watched, watching};

/// The maximum number of items that one call works on concurrently.
const MAX_CONCURRENT_ITEMS: usize = 64;

/// The maximum number of helper threads of all calls in the process. Nested calls would otherwise multiply them.
const MAX_THREADS: usize = 256;

static THREADS: AtomicUsize = AtomicUsize::new(0);

/// The right to run one of the [`MAX_THREADS`] helper threads. Dropping the permit releases it.
struct Permit;

impl Permit {
    fn take() -> Option<Self> {
        let is_free = THREADS.fetch_add(1, Ordering::Relaxed) < MAX_THREADS;
        let permit = Self;
        is_free.then_some(permit)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        THREADS.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Runs `work` on each of `items`: concurrently if `store` is remote, and otherwise one after another. Returns the
/// results in the order of `items`, or the first error. Calls may nest.
pub fn overlapped<T: Sync, R: Send, E: Send>(
    store: &dyn Store,
    items: &[T],
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    if items.len() < 2 || !store.is_remote() {
        return items.iter().map(work).collect();
    }
    let next = AtomicUsize::new(0);
    let run_items = || {
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|index| *index < items.len());
        let outcome = |index: usize| {
            work(&items[index]).inspect_err(|_| next.store(items.len(), Ordering::Relaxed))
        };
        indexes.map(|index| (index, outcome(index))).collect::<Vec<_>>()
    };
    let cancellations = watched();
    let mut outcomes = std::thread::scope(|scope| {
        let start = |permit: Permit| {
            std::thread::Builder::new()
                .spawn_scoped(scope, || (watching(&cancellations, run_items), permit).0)
                .ok()
        };
        let helpers: Vec<_> = (1..items.len().min(MAX_CONCURRENT_ITEMS))
            .map_while(|_| start(Permit::take()?))
            .collect();
        let mut outcomes = run_items();
        for helper in helpers {
            outcomes.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        outcomes
    });
    outcomes.sort_by_key(|(index, _)| *index);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

/// Like [`overlapped`], for work that holds memory. Items run concurrently only while their `bytes` add up to at most
/// `max_bytes`. An item that is larger than that runs alone.
pub fn overlapped_within<T: Sync, R: Send, E: Send>(
    store: &dyn Store,
    max_bytes: u64,
    mut items: &[T],
    bytes: impl Fn(&T) -> u64,
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let mut outcomes = Vec::with_capacity(items.len());
    while !items.is_empty() {
        let mut total = 0u64;
        let fitting = items.iter().take_while(|item| {
            total = total.saturating_add(bytes(item));
            total <= max_bytes
        });
        let (batch, rest) = items.split_at(fitting.count().max(1));
        outcomes.extend(overlapped(store, batch, &work)?);
        items = rest;
    }
    Ok(outcomes)
}

/// Like [`overlapped`], for work that streams whole files of known `size`. The transfers that run at once buffer about
/// 64 MiB in total.
pub fn overlapped_transfers<T: Sync, R: Send, E: Send>(
    store: &dyn Store,
    files: &[T],
    size: impl Fn(&T) -> u64,
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    const TOTAL_BYTES: u64 = 64 << 20;
    const BYTES_PER_FILE: u64 = 16 << 20;
    overlapped_within(store, TOTAL_BYTES, files, |file| size(file).min(BYTES_PER_FILE), work)
}

/// Runs two functions and returns both results. They run concurrently if `store` is remote.
pub fn both<A, B: Send>(
    store: &dyn Store,
    first: impl FnOnce() -> A,
    second: impl Fn() -> B + Sync,
) -> (A, B) {
    if !store.is_remote() {
        return (first(), second());
    }
    let cancellations = watched();
    std::thread::scope(|scope| {
        let helper =
            std::thread::Builder::new().spawn_scoped(scope, || watching(&cancellations, &second));
        let first = first();
        (
            first,
            helper.map_or_else(
                |_| second(),
                |helper| helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            ),
        )
    })
}
