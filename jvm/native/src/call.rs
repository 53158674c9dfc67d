//! A request that runs on a thread of its own, and the channels between that thread and Java.
//!
//! The thread has the large stack that planning needs, and lets Java wait in short steps, so that an interrupt cancels
//! the work. It also decodes or encodes one batch while Java works on the next.

use std::io::{self, Cursor, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use fragmenta::{Error, Executor, Monitor, Result, Rows, Task};
use serde_json::{Value, json};

use crate::handles::locked;
use crate::values::base64;

const STACK_BYTES: usize = 64 << 20;

/// The number of buffers that Java may write ahead. A column of a batch is up to three.
const INPUT_BUFFERS: usize = 64;

/// What the worker sends: any number of messages, then any number of bytes of a stream, and then its outcome.
enum Frame {
    Message(Value),
    Bytes(Vec<u8>),
    End(Result<()>),
}

/// Java's end of a call.
pub(crate) struct Call {
    monitor: Monitor,
    input: SyncSender<Vec<u8>>,
    output: Mutex<Output>,
    worker: Mutex<Option<JoinHandle<()>>>,
}

struct Output {
    frames: Receiver<Frame>,
    unread: Cursor<Vec<u8>>,
    outcome: Option<Result<()>>,
}

impl Output {
    /// Returns the next frame, or `None` if none arrives soon. The last frame repeats.
    fn next(&mut self) -> Option<Frame> {
        if let Some(outcome) = &self.outcome {
            return Some(Frame::End(outcome.clone()));
        }
        let frame = match self.frames.recv_timeout(Monitor::CHECK_INTERVAL) {
            Ok(frame) => frame,
            Err(RecvTimeoutError::Timeout) => return None,
            Err(RecvTimeoutError::Disconnected) => Frame::End(Err(Error::Cancelled)),
        };
        if let Frame::End(outcome) = &frame {
            self.outcome = Some(outcome.clone());
        }
        Some(frame)
    }
}

/// Runs `work`, and turns a panic into an error.
pub(crate) fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        Err(Error::internal(text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic")))
    })
}

impl Call {
    pub(crate) fn start(
        work: impl FnOnce(&Arc<Port>) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let monitor = Monitor::new();
        let (input, received) = mpsc::sync_channel(INPUT_BUFFERS);
        let (sent, frames) = mpsc::sync_channel(1);
        let port =
            Port { monitor: monitor.clone(), input: Mutex::new(Some(received)), output: sent };
        let run = move || {
            let port = Arc::new(port);
            let outcome = without_panic(|| port.monitor.watch(|| work(&port)));
            // This wakes a writer that waits for room.
            locked(&port.input).take();
            port.output.send(Frame::End(outcome)).unwrap_or_default();
        };
        let thread =
            thread::Builder::new().name("fragmenta-call".to_owned()).stack_size(STACK_BYTES);
        let worker = thread.spawn(run).map_err(Error::internal)?;
        let output = Output { frames, unread: Cursor::default(), outcome: None };
        Ok(Self { monitor, input, output: Mutex::new(output), worker: Mutex::new(Some(worker)) })
    }

    /// Returns the next message, or `None` if none arrives soon.
    pub(crate) fn receive(&self) -> Result<Option<Value>> {
        match locked(&self.output).next() {
            None => Ok(None),
            Some(Frame::Message(message)) => Ok(Some(message)),
            Some(Frame::End(Err(error))) => Err(error),
            Some(_) => Err(Error::invalid("the call has no more messages")),
        }
    }

    /// Copies bytes of the stream to `buffer`. Returns their number, which is 0 if none arrive soon, or `None` at the end.
    pub(crate) fn read(&self, buffer: &mut [u8]) -> Result<Option<usize>> {
        let mut output = locked(&self.output);
        if output.unread.position() == output.unread.get_ref().len() as u64 {
            match output.next() {
                None => return Ok(Some(0)),
                Some(Frame::Bytes(bytes)) => output.unread = Cursor::new(bytes),
                Some(Frame::End(outcome)) => return outcome.map(|()| None),
                Some(Frame::Message(_)) => {
                    return Err(Error::invalid("the call has a message to receive"));
                }
            }
        }
        output.unread.read(buffer).map(Some).map_err(Error::internal)
    }

    /// Passes bytes to the worker. Returns `false` if it has ended.
    pub(crate) fn write(&self, bytes: Vec<u8>) -> bool {
        self.input.send(bytes).is_ok()
    }

    /// Asks the worker to stop. Its outcome still arrives, and says whether a write was committed.
    pub(crate) fn cancel(&self) {
        self.monitor.cancel();
    }

    /// Cancels the worker, and waits until it has ended, and so has deleted the files that it will not commit.
    pub(crate) fn end(&self) {
        self.cancel();
        while !matches!(locked(&self.output).next(), Some(Frame::End(_))) {}
        locked(&self.worker).take().map(JoinHandle::join);
    }
}

/// The worker's end of a call.
#[derive(Debug)]
pub(crate) struct Port {
    pub(crate) monitor: Monitor,
    input: Mutex<Option<Receiver<Vec<u8>>>>,
    output: SyncSender<Frame>,
}

impl Port {
    pub(crate) fn reply(&self, message: Value) -> Result<()> {
        self.send(Frame::Message(message))
    }

    fn send(&self, frame: Frame) -> Result<()> {
        self.output.send(frame).map_err(|_| Error::Cancelled)
    }

    /// Sends rows as an IPC stream. This must follow the reply.
    pub(crate) fn send_rows(
        &self,
        schema: &Schema,
        batches: impl IntoIterator<Item = Result<RecordBatch>>,
    ) -> Result<()> {
        let mut stream = StreamWriter::try_new(Vec::new(), schema)?;
        let flush = |bytes: &mut Vec<u8>| self.send(Frame::Bytes(std::mem::take(bytes)));
        flush(stream.get_mut())?;
        for batch in batches {
            let batch = batch?;
            self.monitor.check()?;
            if batch.num_rows() > 0 {
                stream.write(&batch)?;
                flush(stream.get_mut())?;
            }
        }
        stream.finish()?;
        flush(stream.get_mut())
    }

    /// Waits for the next bytes that Java writes.
    fn next_input(&self) -> Result<Vec<u8>> {
        let input = locked(&self.input);
        let input = input.as_ref().ok_or(Error::Cancelled)?;
        loop {
            self.monitor.check()?;
            match input.recv_timeout(Monitor::CHECK_INTERVAL) {
                Ok(bytes) => return Ok(bytes),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(Error::Cancelled),
            }
        }
    }

    /// Returns the rows of the IPC stream that Java writes. Each batch is validated. The rows end only at the stream's
    /// marker, so a writer that gives up midway causes an error.
    pub(crate) fn rows(&self) -> Result<Rows<'_>> {
        let failure = |cause| self.monitor.check().err().unwrap_or_else(|| Error::invalid(cause));
        let input = Input { port: self, unread: Cursor::default() };
        let stream = StreamReader::try_new(input, None).map_err(failure)?;
        Ok(Rows::new(stream.schema(), stream.map(move |batch| batch.map_err(failure))))
    }
}

struct Input<'a> {
    port: &'a Port,
    unread: Cursor<Vec<u8>>,
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.position() == self.unread.get_ref().len() as u64 && !buffer.is_empty() {
            self.unread = Cursor::new(self.port.next_input().map_err(io::Error::other)?);
        }
        self.unread.read(buffer)
    }
}

/// Sends tasks to Java as a message. Java runs them on the thread that made the call, and writes each result.
#[derive(Debug)]
pub(crate) struct JavaExecutor {
    pub(crate) port: Arc<Port>,
    pub(crate) workers: usize,
}

impl Executor for JavaExecutor {
    fn workers(&self) -> usize {
        self.workers
    }

    fn run(&self, tasks: &[Task], done: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let sent = Vec::from_iter(tasks.iter().map(|task| base64(&task.to_bytes())));
        self.port.reply(json!({ "tasks": sent }))?;
        // All results are taken first, so that none is left over for a later round if `done` fails.
        let results = tasks.iter().map(|_| self.port.next_input()).collect::<Result<Vec<_>>>()?;
        results.iter().try_for_each(|result| done(result))
    }
}
