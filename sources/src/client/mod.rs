//! A client of PostgreSQL's protocol, with the simple queries that a replication connection allows.

mod errors;
mod login;
mod socket;

use std::time::Instant;

use bytes::{Buf, Bytes, BytesMut};
use fragmenta::{Error, Monitor, Result};
use fragmenta_postgres::Fields;
use fragmenta_postgres::error::Failure;
use postgres_protocol::message::frontend;

use self::socket::Socket;
use crate::connection::Connection;

/// The values of a row as text, in which `None` is NULL.
pub(crate) type Row = Vec<Option<Bytes>>;

/// A session with the upstream database. After an error it must be dropped.
pub(crate) struct Client {
    pub(crate) connection: Connection,
    pub(crate) monitor: Monitor,
    /// The server's major version.
    pub(crate) version: u32,
    socket: Socket,
    input: BytesMut,
    /// The time by which the server must have answered.
    pub(crate) deadline: Option<Instant>,
}

/// One message from the server.
pub(crate) struct Message {
    pub(crate) kind: u8,
    pub(crate) body: Bytes,
}

pub(crate) fn malformed(failure: Failure) -> Error {
    Error::invalid(format!("PostgreSQL sent a malformed message: {}", failure.message))
}

impl Client {
    /// Sends the message that `write` encodes.
    pub(crate) fn send(
        &mut self,
        write: impl FnOnce(&mut BytesMut) -> std::io::Result<()>,
    ) -> Result<()> {
        let mut message = BytesMut::new();
        write(&mut message)
            .and_then(|()| self.socket.write(&message))
            .map_err(|cause| socket::failed(&self.connection, cause))
    }

    /// Returns the next message, or `None` if none has come for a moment. An error message is an error.
    pub(crate) fn poll(&mut self) -> Result<Option<Message>> {
        loop {
            if let [kind, a, b, c, d, ..] = self.input[..] {
                let length = u32::from_be_bytes([a, b, c, d]) as usize;
                if !(4..=1 << 30).contains(&length) {
                    return Err(self.not_postgres());
                } else if self.input.len() > length {
                    let mut body = self.input.split_to(length + 1).freeze();
                    body.advance(5);
                    match kind {
                        b'E' => return Err(errors::explain(&self.connection, &body)),
                        b'N' => continue,
                        _ => return Ok(Some(Message { kind, body })),
                    }
                }
            }
            self.monitor.check()?;
            if !self
                .socket
                .read(&mut self.input, self.deadline)
                .map_err(|cause| socket::failed(&self.connection, cause))?
            {
                return Ok(None);
            }
        }
    }

    /// Waits for the next message.
    pub(crate) fn receive(&mut self) -> Result<Message> {
        loop {
            if let Some(message) = self.poll()? {
                return Ok(message);
            }
        }
    }

    fn not_postgres(&self) -> Error {
        let Connection { host, port, .. } = &self.connection;
        Error::invalid(format!("the server at {host}:{port} does not answer as PostgreSQL does"))
    }

    /// Starts `sql`. Its rows must be read to the end before the next query.
    pub(crate) fn start(&mut self, sql: &str) -> Result<()> {
        self.send(|out| frontend::query(sql, out))
    }

    /// Returns the next row of the query that is running, or `None` once it has ended.
    pub(crate) fn next_row(&mut self) -> Result<Option<Row>> {
        loop {
            match self.receive()? {
                Message { kind: b'D', body } => {
                    let value = |fields: &mut Fields<'_>| {
                        Ok(fields.value()?.map(|value| body.slice_ref(value)))
                    };
                    return Fields::new(&body).list(value).map(Some).map_err(malformed);
                }
                Message { kind: b'Z', .. } => return Ok(None),
                _ => {}
            }
        }
    }

    /// Runs `sql`, and returns the first `N` values of each row. A NULL is empty.
    pub(crate) fn query<const N: usize>(&mut self, sql: &str) -> Result<Vec<[String; N]>> {
        self.start(sql)?;
        let text = |row: &Row, at: usize| {
            row.get(at)
                .and_then(Option::as_deref)
                .map(String::from_utf8_lossy)
                .unwrap_or_default()
                .into_owned()
        };
        let rows = std::iter::from_fn(|| self.next_row().transpose());
        rows.map(|row| row.map(|row| std::array::from_fn(|at| text(&row, at)))).collect()
    }

    /// Runs a query that has one row.
    pub(crate) fn query_one<const N: usize>(&mut self, sql: &str) -> Result<[String; N]> {
        self.query(sql)?.pop().ok_or_else(|| self.not_postgres())
    }

    pub(crate) fn execute(&mut self, sql: &str) -> Result<()> {
        self.query::<0>(sql).map(drop)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // Without `Terminate`, the server logs a lost connection. A failure to send it is harmless.
        let _ = self.socket.write(b"X\0\0\0\x04");
    }
}
