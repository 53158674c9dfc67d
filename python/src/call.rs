//! Calling the engine without the GIL, and stopping it on Ctrl-C.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use fragmenta::{Error, Monitor, Result};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::runtime::{Builder, Runtime};

use crate::error::to_python;

/// Planning recurses as deep as a statement nests.
const STACK_BYTES: usize = 64 << 20;

/// Runs `work` on a thread of its own, while this one looks for signals. After one, `work`'s monitor is cancelled.
pub(crate) fn call<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(Monitor) -> Result<T> + Send,
) -> PyResult<T> {
    call_asking(py, |_| Ok(()), |monitor, _| work(monitor))
}

/// [`call`], for work that needs values which only this thread can get. Each time that `work` asks,
/// `answer` runs here. An exception from `answer` cancels the work, and is raised.
pub(crate) fn call_asking<A: Send, T: Send>(
    py: Python<'_>,
    mut answer: impl FnMut(Python<'_>) -> PyResult<A> + Send,
    work: impl FnOnce(Monitor, &dyn Fn() -> Result<A>) -> Result<T> + Send,
) -> PyResult<T> {
    let monitor = Monitor::new();
    py.detach(|| {
        std::thread::scope(|scope| {
            let ((asks, asked), (answers, answered)) = (mpsc::channel(), mpsc::channel());
            let own = monitor.clone();
            let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(
                scope,
                move || {
                    with_threads(move || {
                        let ask = || asks.send(()).ok().and_then(|()| answered.recv().ok()?);
                        own.watch(|| work(own.clone(), &|| ask().ok_or(Error::Cancelled)))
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
                        py.check_signals().and_then(|()| is_asked.then(|| answer(py)).transpose())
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
                    // The worker waits for this, unless it has panicked, which the join reports.
                    _ = answers.send(value);
                }
            }
            let outcome = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            raised.map_or_else(|| outcome.map_err(to_python), Err)
        })
    })
}

/// Runs short `work` that needs little stack on this thread, which spares it some 100 µs. Work that `is_remote`
/// may wait for an object store, so it goes through [`call`].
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

/// Waits for `future`. Once `monitor` is cancelled, the future has `grace` to end by itself, and is then dropped.
pub(crate) fn block_on<T>(
    monitor: &Monitor,
    grace: Duration,
    future: impl Future<Output = Result<T>>,
) -> Result<T> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_time().build()
    });
    check_not_forked()?;
    RUNTIME.as_ref().map_err(Error::invalid)?.block_on(async {
        let mut future = std::pin::pin!(future);
        loop {
            if let Ok(outcome) = tokio::time::timeout(Monitor::CHECK_INTERVAL, &mut future).await {
                return outcome;
            }
            if let Err(cancelled) = monitor.check() {
                return tokio::time::timeout(grace, future).await.unwrap_or(Err(cancelled));
            }
        }
    })
}

/// SQL computes on threads that a fork does not bring along, and would wait for them forever.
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

/// Threads in the place of those that stayed in the parent, as a worker of a process pool needs.
fn pool_after_fork() -> Result<Option<Arc<ThreadPool>>> {
    static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);
    if !is_forked() {
        return Ok(None);
    }
    let mut known = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    if known.as_ref().is_none_or(|(process, _)| *process != std::process::id()) {
        let pool =
            ThreadPoolBuilder::new().stack_size(STACK_BYTES).build().map_err(Error::invalid)?;
        std::mem::forget(known.replace((std::process::id(), Arc::new(pool))));
    }
    Ok(known.as_ref().map(|(_, pool)| pool.clone()))
}
