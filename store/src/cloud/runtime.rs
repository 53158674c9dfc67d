//! The threads that talk to object stores. They are the store's own, so that it can be called from any other.

use std::io;
use std::sync::{Mutex, PoisonError, mpsc};

use tokio::runtime::{Builder, Handle};

const THREADS: usize = 2;

/// The runtime, and the process that started it. A forked one has none of its threads.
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

/// Blocks until `request` is done.
pub(super) fn wait<T: Send + 'static>(
    request: impl Future<Output = object_store::Result<T>> + Send + 'static,
) -> object_store::Result<T> {
    let failed =
        |cause: io::Error| object_store::Error::Generic { store: "runtime", source: cause.into() };
    let (sender, receiver) = mpsc::channel();
    handle().map_err(failed)?.spawn(async move { sender.send(request.await).is_ok() });
    receiver.recv().map_err(|_| failed(io::Error::other("the request was dropped")))?
}
