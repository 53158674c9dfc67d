//! Opens a session: the startup message, and the proof of the password.

use std::time::Instant;

use bytes::BytesMut;
use fragmenta::{Database, Error, Result};
use fragmenta_format::Definition;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;

use super::socket::{Socket, TIMEOUT, failed};
use super::{Client, Message};
use crate::connection::Connection;

const OLDEST_VERSION: u32 = 13;

/// The settings of every session. They make the text of values independent of the server's defaults, and let a long copy
/// run to its end. With `row_security` off, a policy fails the copy instead of hiding rows from it.
const SETTINGS: [(&str, &str); 13] = [
    ("application_name", "fragmenta"),
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO"),
    ("IntervalStyle", "postgres"),
    ("TimeZone", "UTC"),
    ("bytea_output", "hex"),
    ("extra_float_digits", "3"),
    ("search_path", ""),
    ("row_security", "off"),
    ("statement_timeout", "0"),
    ("idle_in_transaction_session_timeout", "0"),
    ("jit", "off"),
    ("tcp_keepalives_idle", "30"),
];

impl Client {
    /// Opens a session that can only run SQL.
    pub(crate) fn for_queries(database: &Database, connection: &Definition) -> Result<Self> {
        Self::connect(database, connection, "false")
    }

    /// Opens a session that can also create a slot, and stream from one.
    pub(crate) fn for_replication(database: &Database, connection: &Definition) -> Result<Self> {
        Self::connect(database, connection, "database")
    }

    fn connect(database: &Database, connection: &Definition, replication: &str) -> Result<Self> {
        let connection = &Connection::new(&connection.options)?;
        let mut client = Self {
            connection: connection.clone(),
            monitor: database.monitor().clone(),
            version: 0,
            socket: Socket::open(connection).map_err(|cause| failed(connection, cause))?,
            input: BytesMut::new(),
            deadline: Some(Instant::now() + TIMEOUT),
        };
        let login = [
            ("user", connection.user.as_str()),
            ("database", &connection.database),
            ("replication", replication),
        ];
        client.send(|out| frontend::startup_message(login.into_iter().chain(SETTINGS), out))?;
        client.authenticate()?;
        while client.receive()?.kind != b'Z' {}
        let [version] = client.query_one("SHOW server_version_num")?;
        client.version = version.parse::<u32>().map_err(|_| client.not_postgres())? / 10_000;
        if client.version < OLDEST_VERSION {
            return Err(Error::unsupported(format!(
                "a source on a version of PostgreSQL before {OLDEST_VERSION}"
            )));
        }
        // This setting would end a long copy too. Older versions refuse a login that names it.
        if client.version >= 17 {
            client.execute("SET transaction_timeout = 0")?;
        }
        client.deadline = None;
        Ok(client)
    }

    fn authenticate(&mut self) -> Result<()> {
        let connection = self.connection.clone();
        let io = |cause| failed(&connection, cause);
        // Set until the server has proved that it knows the password too.
        let mut scram: Option<ScramSha256> = None;
        loop {
            let Message { kind, body } = self.receive()?;
            let Some((method, data)) = body.split_first_chunk().filter(|_| kind == b'R') else {
                return Err(self.not_postgres());
            };
            match (u32::from_be_bytes(*method), &mut scram) {
                (0, None) => return Ok(()),
                (3, None) if connection.is_private() => {
                    let password = connection.password()?;
                    self.send(|out| frontend::password_message(password.as_bytes(), out))?;
                }
                (3, None) => {
                    return Err(Error::invalid(format!(
                        "{} asks for the password as plain text, which needs SSL MODE 'verify-full'",
                        connection.address()
                    )));
                }
                (5, None) if let Ok(salt) = data.try_into() => {
                    let hash = md5_hash(
                        connection.user.as_bytes(),
                        connection.password()?.as_bytes(),
                        salt,
                    );
                    self.send(|out| frontend::password_message(hash.as_bytes(), out))?;
                }
                (10, None) => {
                    let exchange = scram.insert(ScramSha256::new(
                        connection.password()?.as_bytes(),
                        ChannelBinding::unsupported(),
                    ));
                    self.send(|out| {
                        frontend::sasl_initial_response(SCRAM_SHA_256, exchange.message(), out)
                    })?;
                }
                (11, Some(exchange)) => {
                    exchange.update(data).map_err(io)?;
                    self.send(|out| frontend::sasl_response(exchange.message(), out))?;
                }
                (12, Some(exchange)) => {
                    exchange.finish(data).map_err(io)?;
                    scram = None;
                }
                _ => {
                    return Err(Error::unsupported(format!(
                        "the authentication method that {} asks for",
                        connection.address()
                    )));
                }
            }
        }
    }
}
