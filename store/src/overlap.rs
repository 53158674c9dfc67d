//! Making requests at the same time, where each takes long.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::Store;
use crate::cancel::{watched, watching};

/// One call makes at most so many requests at a time, and all calls in the process start so many threads.
const MOST_AT_ONCE: usize = 64;
const MOST_THREADS: usize = 256;

static THREADS: AtomicUsize = AtomicUsize::new(0);

/// One of the process's threads, until it is dropped.
struct Permit;

impl Permit {
    fn take() -> Option<Self> {
        let (is_free, permit) = (THREADS.fetch_add(1, Ordering::Relaxed) < MOST_THREADS, Self);
        is_free.then_some(permit)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        THREADS.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Does `work` for each of `items`: at the same time if `store` is remote, and otherwise in turn.
/// It gives the outcomes in order, or the first error. Calls may nest.
pub fn overlapped<T: Sync, R: Send, E: Send>(
    store: &dyn Store,
    items: &[T],
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    if items.len() < 2 || !store.is_remote() {
        return items.iter().map(work).collect();
    }
    let next = AtomicUsize::new(0);
    let share = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|at| *at < items.len());
        let outcome = |at: usize| {
            work(&items[at]).inspect_err(|_| next.store(items.len(), Ordering::Relaxed))
        };
        numbers.map(|at| (at, outcome(at))).collect::<Vec<_>>()
    };
    let cancellations = watched();
    let mut outcomes = std::thread::scope(|scope| {
        let start = |permit: Permit| {
            std::thread::Builder::new()
                .spawn_scoped(scope, || (watching(&cancellations, share), permit).0)
                .ok()
        };
        let helpers: Vec<_> =
            (1..items.len().min(MOST_AT_ONCE)).map_while(|_| start(Permit::take()?)).collect();
        let mut outcomes = share();
        for helper in helpers {
            outcomes.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        outcomes
    });
    outcomes.sort_by_key(|(at, _)| *at);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

/// Like [`overlapped`], for work that holds memory. Items run at the same time only while their `bytes` add up to
/// at most `most_bytes`, and a larger item runs alone.
pub fn overlapped_within<T: Sync, R: Send, E: Send>(
    store: &dyn Store,
    most_bytes: u64,
    mut items: &[T],
    bytes: impl Fn(&T) -> u64,
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let mut outcomes = Vec::with_capacity(items.len());
    while !items.is_empty() {
        let mut total = 0u64;
        let fitting = items.iter().take_while(|item| {
            total = total.saturating_add(bytes(item));
            total <= most_bytes
        });
        let (batch, rest) = items.split_at(fitting.count().max(1));
        outcomes.extend(overlapped(store, batch, &work)?);
        items = rest;
    }
    Ok(outcomes)
}

/// Like [`overlapped`], for work that streams whole files, each of a known `size`. It holds about 64 MiB in all.
pub fn overlapped_transfers<T: Sync, R: Send, E: Send>(
    store: &dyn Store,
    files: &[T],
    size: impl Fn(&T) -> u64,
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    const BYTES_IN_ALL: u64 = 64 << 20;
    const BYTES_PER_FILE: u64 = 16 << 20;
    overlapped_within(store, BYTES_IN_ALL, files, |file| size(file).min(BYTES_PER_FILE), work)
}

/// Does two things, at the same time if `store` is remote.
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
