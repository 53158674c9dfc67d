//! The Tokio runtime that all sessions share, and ways to run work on a large stack.
//!
//! Parsing, planning and running a statement all recurse as deep as the statement nests, which can be more than a
//! caller's thread has room for. Every thread here has a stack of [`STACK_BYTES`].

use std::future::poll_fn;
use std::sync::LazyLock;
use std::{io, thread};

use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use fragmenta::Result;
use fragmenta_provider::bridge::STACK_BYTES;
use fragmenta_provider::{no_thread, to_datafusion};
use futures::{FutureExt, StreamExt, stream};
use tokio::runtime::{Builder, Runtime};

/// A deep statement holds one blocking thread while it waits for another, so a full pool would deadlock. Tokio's default
/// of 512 is within reach of a busy server.
const MAX_BLOCKING_THREADS: usize = 1 << 15;

/// Returns the runtime, which starts on first use and lives as long as the process.
pub(crate) fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
        Builder::new_multi_thread()
            .thread_stack_size(STACK_BYTES)
            .max_blocking_threads(MAX_BLOCKING_THREADS)
            .enable_time()
            .build()
    });
    RUNTIME.as_ref().map_err(no_thread)
}

/// Runs `work` on a new thread, and blocks until it ends.
pub(crate) fn on_new_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| {
        let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        worker
            .map_err(|cause| no_thread(&cause))?
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Runs blocking `work` inside the runtime's context.
///
/// The work gets a thread of its own, because the caller may be on an async task, where it could not wait for a future.
pub(crate) fn with_runtime<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let runtime = runtime()?;
    on_new_thread(|| {
        let _entered = runtime.enter();
        work()
    })
}

/// Awaits `future` on the caller's thread. The tasks that it spawns go to our runtime, and not to the caller's.
///
/// This and a few other futures are boxed because they are large, and a debug build copies them into each caller's frame.
pub(crate) fn in_runtime<T>(
    future: impl Future<Output = Result<T>>,
) -> impl Future<Output = Result<T>> {
    let mut future = Box::pin(future);
    poll_fn(move |context| {
        let _entered = runtime()?.enter();
        future.as_mut().poll(context)
    })
}

/// Awaits `future` on one of the runtime's blocking threads. Dropping the result drops `future`.
pub(crate) fn on_large_stack<T: Send + 'static>(
    future: impl Future<Output = Result<T>> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let (task, outcome) = future.boxed().remote_handle();
    async {
        let runtime = runtime()?;
        runtime.spawn_blocking(|| runtime.block_on(task));
        outcome.await
    }
}

/// Returns a stream that computes each batch of `rows` [`on_large_stack`].
pub(crate) fn rows_on_large_stack(rows: SendableRecordBatchStream) -> SendableRecordBatchStream {
    let schema = rows.schema();
    let batches = stream::try_unfold(rows, |rows| async {
        let next = on_large_stack(rows.into_future().map(Ok)).await;
        let (batch, rest) = next.map_err(to_datafusion)?;
        Ok(batch.transpose()?.map(|batch| (batch, rest)))
    });
    Box::pin(RecordBatchStreamAdapter::new(schema, batches.fuse()))
}
