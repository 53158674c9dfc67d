//! Version 3.0 of PostgreSQL's protocol: the socket, and the messages in each direction.

mod backend;
mod frontend;

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use fragmenta_postgres::Fields;
use fragmenta_postgres::error::{Failure, PAST_LIMIT, Result};
use rustls::{ServerConfig, ServerConnection};

pub(crate) use self::backend::{Outbox, Signal};
pub(crate) use self::frontend::{Message, StartupMessage, Target};

/// The size of one read, and the amount of output that is sent without waiting for more.
const BUFFER_BYTES: usize = 64 << 10;

/// A client's connection, which may be encrypted.
pub(crate) struct Wire {
    socket: Arc<TcpStream>,
    tls: Option<ServerConnection>,
    input: Vec<u8>,
    /// The part of `input` that has been used.
    consumed: usize,
    scratch: Box<[u8]>,
    /// The largest message that is accepted.
    pub(crate) max_bytes: usize,
    pub(crate) out: Outbox,
}

impl Wire {
    pub(crate) fn new(socket: Arc<TcpStream>, max_bytes: usize) -> Self {
        let scratch = vec![0; BUFFER_BYTES].into();
        Self {
            socket,
            tls: None,
            input: Vec::new(),
            consumed: 0,
            scratch,
            max_bytes,
            out: Outbox::default(),
        }
    }

    pub(crate) fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    pub(crate) fn start_tls(&mut self, config: Arc<ServerConfig>) -> Result<()> {
        // An attacker could have injected these bytes, and they would be treated as if they had been encrypted.
        if !self.unread().is_empty() {
            return Err(Failure::protocol("unencrypted data came after the request for TLS"));
        }
        self.tls = Some(ServerConnection::new(config).map_err(Failure::protocol)?);
        Ok(())
    }

    /// Reads a message of the kind that opens a connection, which has no type.
    pub(crate) fn startup_message(&mut self) -> Result<StartupMessage> {
        StartupMessage::parse(self.frame(0)?)
    }

    pub(crate) fn message(&mut self) -> Result<Message> {
        let kind = self.next_kind()?;
        Message::parse(kind, self.frame(1)?)
    }

    /// Waits for the next message, and returns its type without consuming it.
    pub(crate) fn next_kind(&mut self) -> Result<u8> {
        self.fill(1)?;
        Ok(self.unread()[0])
    }

    /// Consumes a message whose length stands after `skipped` bytes, and returns what follows the length.
    fn frame(&mut self, skipped: usize) -> Result<&[u8]> {
        self.fill(skipped + 4)?;
        let length = Fields::new(&self.unread()[skipped..]).int32()? as u32 as usize;
        if length < 4 {
            return Err(Failure::protocol("a message is shorter than its header"));
        } else if length > self.max_bytes {
            let message =
                format!("a message has {length} bytes, and the limit is {}", self.max_bytes);
            return Err(Failure::fatal(PAST_LIMIT, message));
        }
        self.fill(skipped + length)?;
        self.consumed += skipped + length;
        Ok(&self.input[self.consumed - (length - 4)..self.consumed])
    }

    fn unread(&self) -> &[u8] {
        &self.input[self.consumed..]
    }

    /// Waits until `bytes` bytes are unread. Memory grows with what has arrived, and not with what was announced.
    fn fill(&mut self, bytes: usize) -> Result<()> {
        while self.unread().len() < bytes {
            self.receive()?;
        }
        Ok(())
    }

    fn receive(&mut self) -> io::Result<()> {
        self.input.drain(..std::mem::take(&mut self.consumed));
        if self.input.is_empty() {
            self.input.shrink_to(BUFFER_BYTES);
        }
        let mut socket = &*self.socket;
        let read = match &mut self.tls {
            Some(tls) => rustls::Stream::new(tls, &mut socket).read(&mut self.scratch),
            None => socket.read(&mut self.scratch),
        };
        match read {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(count) => self.input.extend_from_slice(&self.scratch[..count]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Fails if the client has gone. It does not wait.
    pub(crate) fn check_open(&mut self) -> Result<()> {
        self.socket.set_nonblocking(true)?;
        let received = if self.unread().len() < self.max_bytes { self.receive() } else { Ok(()) };
        self.socket.set_nonblocking(false)?;
        match received {
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error.into()),
            _ => Ok(()),
        }
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        let mut socket = &*self.socket;
        let bytes = &mut self.out.bytes;
        let sent = match &mut self.tls {
            Some(tls) => {
                let mut stream = rustls::Stream::new(tls, &mut socket);
                stream.write_all(bytes).and_then(|()| stream.flush())
            }
            None => socket.write_all(bytes),
        };
        bytes.clear();
        bytes.shrink_to(2 * BUFFER_BYTES);
        Ok(sent?)
    }

    pub(crate) fn flush_if_full(&mut self) -> Result<()> {
        if self.out.bytes.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }
}
