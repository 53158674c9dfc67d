//! Streams a slot's changes, and tells the server how far they are stored.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use fragmenta::{Error, Result};
use postgres_protocol::escape::escape_identifier;
use postgres_protocol::message::frontend::{self, CopyData};

use crate::client::{Client, Message, malformed};
use crate::pgoutput::{self, Event};
use crate::slot::show_position;

/// The time between two reports. The server drops a follower that is silent for its `wal_sender_timeout`.
const REPORT_EVERY: Duration = Duration::from_millis(500);

/// How long to wait for the server to end a stream.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Stream(Arc<Mutex<Link>>);

struct Link {
    client: Client,
    stored: u64,
    reported: Instant,
}

impl Link {
    fn report(&mut self) -> Result<()> {
        self.reported = Instant::now();
        let position = self.stored.to_be_bytes();
        // The positions that are written, flushed and applied; then no time, and no request for a reply.
        let status = [&b"r"[..], &position, &position, &position, &[0; 9]].concat();
        self.client.send(|out| CopyData::new(&status[..]).map(|message| message.write(out)))
    }

    fn report_if_due(&mut self) -> Result<()> {
        if self.reported.elapsed() < REPORT_EVERY { Ok(()) } else { self.report() }
    }
}

impl Stream {
    /// Starts with the first transaction that committed at or after `position`.
    pub(crate) fn start(
        mut client: Client,
        slot: &str,
        publication: &str,
        position: u64,
    ) -> Result<Self> {
        client.start(&format!(
            "START_REPLICATION SLOT {} LOGICAL {} (proto_version '1', publication_names '{}')",
            escape_identifier(slot),
            show_position(position),
            escape_identifier(publication).replace('\'', "''")
        ))?;
        while client.receive()?.kind != b'W' {}
        let link =
            Arc::new(Mutex::new(Link { client, stored: position, reported: Instant::now() }));
        let weak = Arc::downgrade(&link);
        std::thread::spawn(move || report_during_writes(&weak));
        Ok(Self(link))
    }

    fn link(&self) -> MutexGuard<'_, Link> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the next event and its size in bytes, or `None` if none has come for a moment.
    pub(crate) fn poll(&self) -> Result<Option<(Event, usize)>> {
        let mut link = self.link();
        link.report_if_due()?;
        match link.client.poll()? {
            Some(Message { kind: b'd', body }) => {
                Ok(Some((pgoutput::parse(&body).map_err(malformed)?, body.len())))
            }
            Some(Message { kind: b'c' | b'C', .. }) => Err(Error::invalid(format!(
                "{} is shutting down",
                link.client.connection.address()
            ))),
            _ => Ok(None),
        }
    }

    /// Lets the server discard its log before `position`, which must be stored.
    pub(crate) fn confirm(&self, position: u64) -> Result<()> {
        let mut link = self.link();
        link.stored = position;
        link.report()
    }

    /// Ends the stream, and gives the server a moment to take the last confirmation and to release the slot.
    pub(crate) fn close(self) {
        let client = &mut self.link().client;
        client.deadline = Some(Instant::now() + CLOSE_TIMEOUT);
        // Everything is stored, so after a failure the slot merely lags until the next run.
        let _ = client.send(|out| {
            frontend::copy_done(out);
            Ok(())
        });
        while client.receive().is_ok_and(|message| message.kind != b'Z') {}
    }
}

/// Keeps reporting while the follower's own thread writes to its tables. It ends with the stream.
fn report_during_writes(link: &Weak<Mutex<Link>>) {
    loop {
        std::thread::sleep(REPORT_EVERY);
        let Some(link) = link.upgrade() else { return };
        // The follower gets the same error at its next read.
        let _ = link.try_lock().map(|mut link| link.report_if_due());
    }
}
