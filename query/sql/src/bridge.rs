//! Between the engine, which blocks, and DataFusion, which does not.

use std::error::Error as StdError;
use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::sql::sqlparser::parser::ParserError;
use fragmenta::store::StoreError;
use fragmenta::{Error, Monitor, Result, Rows};
use futures::StreamExt;
use tokio::runtime::{Builder, Handle, Runtime};

/// Planning recurses as deep as a query nests.
const STACK_BYTES: usize = 64 << 20;

/// Runs blocking `work` that needs a runtime, for a caller that may have none, or be on one's own thread.
pub(crate) fn with_a_runtime<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_time().build()
    });
    let runtime = RUNTIME.as_ref().map_err(no_thread)?;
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

/// Calls the engine on a thread that may block.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    match tokio::task::spawn_blocking(work).await {
        Ok(outcome) => outcome,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        Err(_) => Err(Error::Cancelled),
    }
}

/// Like [`blocking`], for work that must report to the monitor that it is given.
///
/// A thread cannot be dropped as a future can, so dropping this future cancels that monitor.
pub(crate) async fn cancellable<T: Send + 'static>(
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
    // The outcome may hold tables, which go on reading under that monitor.
    guard.0 = None;
    outcome
}

/// Runs `work`, which cannot be interrupted and changes nothing, on a thread of its own. Once `monitor` is
/// cancelled, this call returns and the thread is left to end by itself. It blocks.
pub(crate) fn abandonable<T: Send + 'static>(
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

/// Awaits a step of planning. DataFusion never yields in one, so a step that `is_large` is [`abandonable`].
pub(crate) async fn planning<T: Send + 'static>(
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

fn no_thread(cause: &io::Error) -> Error {
    Error::invalid(format!("a thread cannot be started: {cause}"))
}

/// A query's rows, for a thread that may block. It waits by itself, since the user's runtime may have no timers.
pub(crate) fn rows(mut stream: SendableRecordBatchStream, monitor: Monitor) -> Rows<'static> {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let (runtime, schema) = (Handle::current(), stream.schema());
    let next = move || {
        let (_entered, waker) = (runtime.enter(), Waker::from(Arc::new(Unpark(thread::current()))));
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

/// Feeds a query's rows to a write.
pub(crate) async fn write<T: Send + 'static>(
    stream: SendableRecordBatchStream,
    monitor: &Monitor,
    work: impl FnOnce(Rows<'_>, Monitor) -> Result<T> + Send + 'static,
) -> Result<T> {
    cancellable(monitor, move |monitor| work(rows(stream, monitor.clone()), monitor)).await
}

pub(crate) fn to_datafusion(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// Gives back an error of the engine's as it was. Any other is the statement's fault.
pub(crate) fn from_datafusion(error: DataFusionError) -> Error {
    match error {
        DataFusionError::External(cause) => match cause.downcast::<DataFusionError>() {
            Ok(inner) => from_datafusion(*inner),
            Err(cause) => cause.downcast().map_or_else(Error::invalid, |own| *own),
        },
        DataFusionError::Context(_, inner) | DataFusionError::Diagnostic(_, inner) => {
            from_datafusion(*inner)
        }
        DataFusionError::Shared(inner) => {
            from_datafusion(Arc::try_unwrap(inner).unwrap_or_else(|shared| copy_of_cause(&shared)))
        }
        // The only files that DataFusion opens are those that it spills to.
        DataFusionError::IoError(source) => spill_failed(source),
        DataFusionError::Collection(mut errors) if !errors.is_empty() => {
            from_datafusion(errors.remove(0))
        }
        DataFusionError::ArrowError(error, _) => match *error {
            // Arrow has several wordings for a number that a cast cannot hold.
            ArrowError::CastError(detail) | ArrowError::InvalidArgumentError(detail)
                if detail.starts_with("Can't cast value")
                    || detail.contains("to store in a Decimal") =>
            {
                Error::invalid(format!("overflow: {detail}"))
            }
            ArrowError::ExternalError(cause) => from_datafusion(DataFusionError::External(cause)),
            ArrowError::IoError(_, source) => spill_failed(source),
            other => other.into(),
        },
        DataFusionError::ResourcesExhausted(message) => Error::MemoryLimit { message },
        DataFusionError::SQL(error, _) => from_parser(*error),
        // DataFusion's text for a subquery that it could not turn into a join is a dump of its plan.
        DataFusionError::NotImplemented(what) if what.contains("<subquery>") => {
            Error::unsupported("a correlated subquery of this shape, which a join could replace,")
        }
        DataFusionError::NotImplemented(_) => Error::invalid(error.strip_backtrace()),
        // Its advice for a name in another case ends with a setting that cannot be changed here.
        other => Error::invalid(other.message().replace(
            " or disable the datafusion.sql_parser.enable_ident_normalization configuration",
            "",
        )),
    }
}

/// A copy of the cause of an error that several partitions share, such as those of a join or a repartition.
fn copy_of_cause(shared: &DataFusionError) -> DataFusionError {
    let mut causes = std::iter::successors(Some(shared as &dyn StdError), |&error| error.source());
    if let Some(own) = causes.find_map(|cause| cause.downcast_ref::<Error>()) {
        return to_datafusion(own.clone());
    }
    let copy = |cause: &io::Error| {
        DataFusionError::IoError(io::Error::new(cause.kind(), cause.to_string()))
    };
    match shared.find_root() {
        DataFusionError::ResourcesExhausted(detail) => {
            DataFusionError::ResourcesExhausted(detail.clone())
        }
        DataFusionError::IoError(cause) => copy(cause),
        root @ DataFusionError::ArrowError(error, _) => match &**error {
            ArrowError::IoError(_, cause) => copy(cause),
            ArrowError::CastError(detail) => ArrowError::CastError(detail.clone()).into(),
            ArrowError::InvalidArgumentError(detail) => {
                ArrowError::InvalidArgumentError(detail.clone()).into()
            }
            _ => to_datafusion(Error::invalid(root.message())),
        },
        root => to_datafusion(Error::invalid(root.message())),
    }
}

fn spill_failed(source: io::Error) -> Error {
    let other = |source| StoreError::Io { path: "a temporary file".to_owned(), source }.into();
    source.downcast().unwrap_or_else(other)
}

pub(crate) fn from_parser(error: ParserError) -> Error {
    match error {
        ParserError::TokenizerError(detail) | ParserError::ParserError(detail) => {
            Error::invalid(format!("syntax error: {detail}"))
        }
        ParserError::RecursionLimitExceeded => Error::invalid("the statement is nested too deeply"),
    }
}
