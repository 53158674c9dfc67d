//! Connects the engine, whose calls block, with DataFusion, which is asynchronous.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use fragmenta::{Error, Monitor, Result, Rows};
use futures::StreamExt;
use tokio::runtime::Handle;

use crate::errors::{from_datafusion, no_thread};

/// The stack size of threads that plan queries. Planning recurses once per level of a query's
/// nesting.
pub const STACK_BYTES: usize = 64 << 20;

/// Runs `work` on a thread that may block.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    match tokio::task::spawn_blocking(work).await {
        Ok(outcome) => outcome,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        Err(_) => Err(Error::Cancelled),
    }
}

/// Like [`blocking`], for work that can be cancelled. `work` receives a child of `monitor`.
///
/// Dropping a future cannot stop a thread, so dropping this future cancels that child monitor.
pub async fn cancellable<T: Send + 'static>(
    monitor: &Monitor,
    work: impl FnOnce(Monitor) -> Result<T> + Send + 'static,
) -> Result<T> {
    struct CancelOnDrop(Option<Monitor>);
    impl Drop for CancelOnDrop {
        fn drop(&mut self) {
            self.0.iter().for_each(Monitor::cancel);
        }
    }

    let monitor = monitor.child();
    let mut guard = CancelOnDrop(Some(monitor.clone()));
    let outcome = blocking(move || monitor.watch(|| work(monitor.clone()))).await;
    // Disarm the guard: the result may hold tables that keep reading under this monitor.
    guard.0 = None;
    outcome
}

/// Runs `work` on a new thread, and blocks until it finishes or `monitor` is cancelled. After a
/// cancellation the thread keeps running and its result is discarded, so `work` must have no side
/// effects.
pub fn abandonable<T: Send + 'static>(
    monitor: &Monitor,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, outcome) = mpsc::channel();
    let worker =
        thread::Builder::new().stack_size(STACK_BYTES).spawn(move || drop(sender.send(work())));
    let worker = worker.map_err(|cause| no_thread(&cause))?;
    loop {
        match outcome.recv_timeout(Monitor::CHECK_INTERVAL) {
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Timeout) => monitor.check()?,
            Err(RecvTimeoutError::Disconnected) => {
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                return Err(Error::Cancelled);
            }
        }
    }
}

/// Awaits a planning step. DataFusion never yields while it plans, so if the plan `is_large`, the
/// step runs through [`abandonable`] to stay cancellable.
pub async fn planning<T: Send + 'static>(
    monitor: &Monitor,
    is_large: bool,
    step: impl Future<Output = Result<T, DataFusionError>> + Send + 'static,
) -> Result<T> {
    monitor.check()?;
    let step = async { step.await.map_err(from_datafusion) };
    if !is_large {
        return step.await;
    }
    let runtime = Handle::current();
    cancellable(monitor, move |monitor| abandonable(&monitor, move || runtime.block_on(step))).await
}

/// Converts a query's stream to a blocking iterator. The iterator parks its own thread between
/// checks for cancellation, because the user's runtime may have no timers.
pub fn rows(mut stream: SendableRecordBatchStream, monitor: Monitor) -> Rows<'static> {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let runtime = Handle::current();
    let schema = stream.schema();
    let next = move || {
        let _entered = runtime.enter();
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        loop {
            if let Err(cancelled) = monitor.check() {
                return Some(Err(cancelled));
            }
            match stream.poll_next_unpin(&mut Context::from_waker(&waker)) {
                Poll::Ready(batch) => return batch.map(|batch| batch.map_err(from_datafusion)),
                Poll::Pending => thread::park_timeout(Monitor::CHECK_INTERVAL),
            }
        }
    };
    Rows::new(schema, std::iter::from_fn(next))
}

/// Runs the write `work` on a blocking thread, with the rows of `stream` as its input.
pub async fn write<T: Send + 'static>(
    stream: SendableRecordBatchStream,
    monitor: &Monitor,
    work: impl FnOnce(Rows<'_>, Monitor) -> Result<T> + Send + 'static,
) -> Result<T> {
    cancellable(monitor, move |monitor| work(rows(stream, monitor.clone()), monitor)).await
}
