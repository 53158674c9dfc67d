//! The Tokio runtime that runs all requests to object stores. It is private to this crate, so a store can be called
//! from any thread, including a thread of another runtime.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};

use tokio::runtime::{Builder, Handle};

use crate::cancel::{Cancellation, watched};

const THREADS: usize = 2;

/// The id of the process that started the runtime, and its handle. A forked process inherits no threads, so it must
/// start a new runtime.
static RUNTIME: Mutex<Option<(u32, Handle)>> = Mutex::new(None);

pub(super) fn handle() -> io::Result<Handle> {
    let mut known = RUNTIME.lock().unwrap_or_else(PoisonError::into_inner);
    match &*known {
        Some((process, handle)) if *process == std::process::id() => Ok(handle.clone()),
        _ => {
            let runtime = Builder::new_multi_thread()
                .worker_threads(THREADS)
                .thread_name("fragmenta-store")
                .enable_all()
                .build()?;
            Ok(known
                .insert((std::process::id(), Box::leak(Box::new(runtime)).handle().clone()))
                .1
                .clone())
        }
    }
}

/// What happens to a request when its work is cancelled.
#[derive(Clone, Copy)]
pub(super) enum OnCancel {
    /// The request ends at once.
    AtOnce,
    /// The request may continue until the grace period is over.
    AfterGrace,
}

impl OnCancel {
    /// Whether a request of this thread must end now.
    pub(super) fn is_due(self) -> bool {
        match self {
            Self::AtOnce => watched().iter().any(Cancellation::is_cancelled),
            Self::AfterGrace => Cancellation::is_overdue(),
        }
    }
}

/// Blocks until `request` is done. If it is cancelled first, it is dropped and the result is `None`.
pub(super) fn wait<T: Send + 'static>(
    on_cancel: OnCancel,
    request: impl Future<Output = T> + Send + 'static,
) -> io::Result<Option<T>> {
    if on_cancel.is_due() {
        return Ok(None);
    }
    let (sender, receiver) = mpsc::channel();
    let task = handle()?.spawn(async move { sender.send(request.await).is_ok() });
    loop {
        match receiver.recv_timeout(Cancellation::CHECK_INTERVAL) {
            Ok(outcome) => return Ok(Some(outcome)),
            Err(RecvTimeoutError::Timeout) if on_cancel.is_due() => {
                task.abort();
                return Ok(None);
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                return Err(io::Error::other("the request was dropped"));
            }
        }
    }
}
