//! Calls the engine without holding the GIL, and cancels it on Ctrl-C.
//!
//! Python runs signal handlers only when its main thread asks for them. So long work runs on a new thread, while
//! the calling thread polls for signals.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock};

use fragmenta::store::StoreError;
use fragmenta::{Database, Error, Monitor, Result};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::to_python;
use crate::lock::locked;
use crate::progress::Reports;

/// The stack size of worker threads. Planning recurses as deeply as a statement is nested.
const STACK_BYTES: usize = 64 << 20;

/// The maximum length of SQL that is parsed on the caller's thread. Text this short cannot be nested deeply enough to
/// need a large stack.
pub(crate) const SHALLOW_BYTES: usize = 400;

/// Runs `work` on a new thread, while this thread polls for signals. A signal cancels the monitor that `work` gets.
pub(crate) fn call<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(Monitor) -> Result<T> + Send,
) -> PyResult<T> {
    call_under(py, &Monitor::new(), work)
}

/// Like [`call`], but a signal cancels an existing `monitor`, such as that of a running query.
pub(crate) fn call_under<T: Send>(
    py: Python<'_>,
    monitor: &Monitor,
    work: impl FnOnce(Monitor) -> Result<T> + Send,
) -> PyResult<T> {
    call_asking(py, monitor, |_| Ok(()), |monitor, _| work(monitor))
}

/// Like [`call`], for work that needs values which only this thread can produce. Each time `work` calls its second
/// argument, `answer` runs on this thread. An exception from `answer` cancels the work, and is then raised.
pub(crate) fn call_asking<A: Send, T: Send>(
    py: Python<'_>,
    monitor: &Monitor,
    mut answer: impl FnMut(Python<'_>) -> PyResult<A> + Send,
    work: impl FnOnce(Monitor, &dyn Fn() -> Result<A>) -> Result<T> + Send,
) -> PyResult<T> {
    let (mut reports, monitor) = Reports::of(monitor);
    py.detach(|| {
        std::thread::scope(|scope| {
            let (asks, asked) = mpsc::channel();
            let (answers, answered) = mpsc::channel();
            let worker_monitor = monitor.clone();
            let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(
                scope,
                move || {
                    with_threads(move || {
                        let ask = || asks.send(()).ok().and_then(|()| answered.recv().ok()?);
                        worker_monitor.watch(|| {
                            work(worker_monitor.clone(), &|| ask().ok_or(Error::Cancelled))
                        })
                    })
                },
            )?;
            let mut raised = None;
            loop {
                let is_asked = match asked.recv_timeout(Monitor::CHECK_INTERVAL) {
                    Ok(()) => true,
                    Err(RecvTimeoutError::Timeout) => false,
                    Err(RecvTimeoutError::Disconnected) => break,
                };
                let mut value = None;
                if raised.is_none() {
                    let step = Python::attach(|py| {
                        py.check_signals()?;
                        reports.show(py)?;
                        is_asked.then(|| answer(py)).transpose()
                    });
                    match step {
                        Ok(answered) => value = answered,
                        Err(error) => {
                            raised = Some(error);
                            monitor.cancel();
                        }
                    }
                }
                if is_asked {
                    // The send fails only if the worker has panicked, which the join below reports.
                    _ = answers.send(value);
                }
            }
            let outcome = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            raised.map_or_else(|| outcome.map_err(to_python), Err)
        })
    })
}

/// Runs `work` on this thread, which saves about 100 µs over [`call`]. The work must be short and need little stack.
/// If `is_remote`, the work may wait for an object store, so it goes through [`call`] to stay interruptible.
pub(crate) fn call_short<T: Send>(
    py: Python<'_>,
    is_remote: bool,
    work: impl FnOnce() -> Result<T> + Send,
) -> PyResult<T> {
    if is_remote {
        return call(py, |_| work());
    }
    py.check_signals()?;
    py.detach(|| with_threads(work)).map_err(to_python)
}

/// Fails if `database` is a transaction that has failed or ended, since its files may have been deleted.
pub(crate) fn check_readable(database: &Database) -> Result<()> {
    if database.is_in_transaction() { database.snapshot_all().map(drop) } else { Ok(()) }
}

/// Fails in a forked child. SQL runs on threads that a fork does not copy, and would wait for them forever.
pub(crate) fn check_not_forked() -> Result<()> {
    match is_forked() {
        true => Err(Error::invalid(
            "this process was forked from one that had used fragmenta; start it with the method 'spawn' or 'forkserver'",
        )),
        false => Ok(()),
    }
}

fn is_forked() -> bool {
    static FIRST: OnceLock<u32> = OnceLock::new();
    *FIRST.get_or_init(std::process::id) != std::process::id()
}

fn with_threads<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    match pool_after_fork()? {
        Some(pool) => pool.install(work),
        None => work(),
    }
}

/// In a forked child, such as a worker of a process pool, returns a new thread pool: the threads of rayon's global
/// pool exist only in the parent. Returns `None` in the original process.
fn pool_after_fork() -> Result<Option<Arc<ThreadPool>>> {
    static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);
    if !is_forked() {
        return Ok(None);
    }
    let mut known = locked(&POOL);
    if known.as_ref().is_none_or(|(process, _)| *process != std::process::id()) {
        let pool = ThreadPoolBuilder::new().stack_size(STACK_BYTES).build().map_err(|cause| {
            StoreError::Io { path: "a thread".to_owned(), source: std::io::Error::other(cause) }
        })?;
        // A pool that was inherited from the parent has no threads here, so it must not be dropped.
        std::mem::forget(known.replace((std::process::id(), Arc::new(pool))));
    }
    Ok(known.as_ref().map(|(_, pool)| pool.clone()))
}
