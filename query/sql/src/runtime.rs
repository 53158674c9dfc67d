//! The one Tokio runtime, which serves every caller that does not bring its own.

use std::sync::LazyLock;
use std::{io, thread};

use fragmenta::Result;
use fragmenta_provider::bridge::STACK_BYTES;
use fragmenta_provider::no_thread;
use tokio::runtime::{Builder, Runtime};

/// Returns the runtime, which starts on first use and lives as long as the process.
pub(crate) fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
        Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_time().build()
    });
    RUNTIME.as_ref().map_err(no_thread)
}

/// Runs blocking `work` inside the runtime's context.
///
/// The work gets a thread of its own, because the caller may be on an async task, where it could not wait for a future.
pub(crate) fn with_runtime<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let runtime = runtime()?;
    thread::scope(|scope| {
        let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || {
            let _entered = runtime.enter();
            work()
        });
        worker
            .map_err(|cause| no_thread(&cause))?
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
