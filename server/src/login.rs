//! Handles the start of a connection: encryption, the startup message and authentication.

use std::path::PathBuf;
use std::sync::Arc;

use fragmenta_postgres::error::{Failure, Result};
use fragmenta_sql::Role;
use rustls::ServerConfig;

use crate::Users;
use crate::scram::{self, Exchange, MECHANISM, Verifier};
use crate::wire::{Message, StartupMessage, Wire};

pub(crate) const WRONG_PASSWORD: &str = "28P01";

/// Where the users are listed.
pub(crate) enum Accounts {
    /// A file, which is read again at each login.
    File(PathBuf),
    Fixed(Users),
}

/// Negotiates TLS, and checks passwords.
pub(crate) struct Authenticator {
    accounts: Accounts,
    tls: Option<Arc<ServerConfig>>,
    needs_tls: bool,
    /// The key from which the decoy salts of unknown users are derived.
    secret: [u8; 32],
}

/// What a new connection turns out to be.
pub(crate) enum Handshake {
    /// A request to cancel the statement of another connection.
    Cancel {
        process: i32,
        key: i32,
    },
    User {
        name: String,
        role: Role,
        settings: Vec<(String, String)>,
    },
}

impl Authenticator {
    pub(crate) fn new(accounts: Accounts, tls: Option<Arc<ServerConfig>>, needs_tls: bool) -> Self {
        Self { accounts, tls, needs_tls, secret: scram::random() }
    }

    pub(crate) fn users(&self) -> fragmenta::Result<Users> {
        match &self.accounts {
            Accounts::Fixed(users) => Ok(users.clone()),
            Accounts::File(path) => Users::load(path),
        }
    }

    pub(crate) fn receive(&self, wire: &mut Wire) -> Result<Handshake> {
        // A client may ask for each of two kinds of encryption first.
        for _ in 0..3 {
            match wire.startup_message()? {
                StartupMessage::Cancel { process, key } => {
                    return Ok(Handshake::Cancel { process, key });
                }
                StartupMessage::Startup { minor_version, parameters } => {
                    return self.start(wire, minor_version, parameters);
                }
                request => {
                    let tls = self
                        .tls
                        .clone()
                        .filter(|_| matches!(request, StartupMessage::Tls) && !wire.is_encrypted());
                    wire.out.encryption(tls.is_some());
                    wire.flush()?;
                    tls.map_or(Ok(()), |config| wire.start_tls(config))?;
                }
            }
        }
        Err(Failure::protocol("too many requests for encryption"))
    }

    fn start(
        &self,
        wire: &mut Wire,
        minor_version: u16,
        mut settings: Vec<(String, String)>,
    ) -> Result<Handshake> {
        if self.needs_tls && !wire.is_encrypted() {
            return Err(Failure::fatal("28000", "this server takes only connections with TLS"));
        }
        let unknown = settings.extract_if(.., |(name, _)| name.starts_with("_pq_."));
        let unknown = Vec::from_iter(unknown.map(|(name, _)| name));
        if minor_version > 0 || !unknown.is_empty() {
            wire.out.negotiate(&unknown);
        }
        let name = settings.extract_if(.., |(name, _)| name == "user").last();
        let (_, name) =
            name.ok_or_else(|| Failure::fatal("28000", "the client has named no user"))?;
        // The server has one database, which goes by any name.
        settings.retain(|(name, _)| name != "database");
        let role = self.authenticate(wire, &name)?;
        Ok(Handshake::User { name, role, settings })
    }

    fn authenticate(&self, wire: &mut Wire, name: &str) -> Result<Role> {
        let users = self.users().inspect_err(|error| tracing::error!(%error, "nobody can log in"));
        let (role, verifier) = users.ok().and_then(|users| users.find(name)).unzip();
        let verifier = verifier.unwrap_or_else(|| Verifier::decoy(name, &self.secret));

        let first = ask(wire, 10, format!("{MECHANISM}\0\0").as_bytes())?;
        let exchange = match Message::sasl_start(&first)? {
            (mechanism, data) if mechanism == MECHANISM => Exchange::start(verifier, data)?,
            _ => return Err(Failure::protocol(format!("the only mechanism is {MECHANISM}"))),
        };
        let last = ask(wire, 11, exchange.challenge.as_bytes())?;
        let Some((signature, role)) = exchange.finish(&last).zip(role) else {
            return Err(Failure::fatal(
                WRONG_PASSWORD,
                format!("password authentication failed for user \"{name}\""),
            ));
        };
        wire.out.authentication(12, signature.as_bytes());
        Ok(role)
    }
}

/// Sends one step of the authentication, and returns the client's answer.
fn ask(wire: &mut Wire, step: i32, data: &[u8]) -> Result<Vec<u8>> {
    wire.out.authentication(step, data);
    wire.flush()?;
    match wire.message()? {
        Message::Password(answer) => Ok(answer),
        _ => Err(Failure::protocol("the client has not logged in")),
    }
}
