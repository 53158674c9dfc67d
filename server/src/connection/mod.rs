//! Serves one client: reads its messages, and keeps its session, statements and portals.

mod copy;
mod extended;
mod portal;
mod rows;
mod run;
mod set;
mod transaction;

use std::collections::HashMap;
use std::rc::Rc;

use fragmenta_postgres::error::{CANCELLED, Failure, INTERNAL, Result};
use fragmenta_sql::{BlockingSession, Parameters, Role};

use self::extended::Prepared;
use self::portal::Portal;
use self::set::with_options;
use self::transaction::SavedSettings;
use crate::login::{Authenticator, Handshake, WRONG_PASSWORD};
use crate::metrics::{Counter, Metrics};
use crate::registry::{Client, Registry};
use crate::settings::Settings;
use crate::wire::{Message, Signal, Wire};
use crate::{commands, limits};

/// The state that all connections share.
pub(crate) struct Shared {
    authenticator: Authenticator,
    /// Each client's session starts as a copy of this one.
    template: BlockingSession,
    is_read_only: bool,
    pub(crate) registry: Registry,
    pub(crate) metrics: Metrics,
}

impl Shared {
    /// Returns the role that a user has on this server.
    fn limit(&self, role: Role) -> Role {
        if self.is_read_only { Role::Reader } else { role }
    }

    pub(crate) fn new(
        authenticator: Authenticator,
        template: BlockingSession,
        is_read_only: bool,
    ) -> Self {
        Self {
            authenticator,
            template,
            is_read_only,
            registry: Registry::default(),
            metrics: Metrics::default(),
        }
    }
}

struct Connection<'a> {
    shared: &'a Shared,
    client: &'a Client,
    wire: &'a mut Wire,
    user: String,
    role: Role,
    session: BlockingSession,
    settings: Settings,
    /// The settings that the client sent when it connected. `DISCARD ALL` applies them again.
    startup_parameters: Vec<(String, String)>,
    /// The values that `RESET` restores.
    initial_settings: Settings,
    saved_settings: SavedSettings,
    statements: HashMap<String, Rc<Prepared>>,
    /// The portals and the cursors, which share their names.
    portals: HashMap<String, Portal>,
    /// Whether the open transaction is one that the server began, to join the statements of one request.
    is_implicit: bool,
}

/// Serves `client` until it leaves.
pub(crate) fn serve(shared: &Shared, client: &Client) {
    let peer = client.socket.peer_addr().map(|address| address.to_string()).unwrap_or_default();
    let mut wire = Wire::new(client.socket.clone(), limits::LOGIN_MESSAGE_BYTES);
    let Err(mut failure) = log_in_and_run(shared, client, &mut wire, &peer) else { return };
    if shared.registry.is_stopping() {
        failure = Failure::new("57P01", "the server is stopping");
    } else if client.is_late() {
        failure = Failure::new(
            CANCELLED,
            format!("a login must take under {} seconds", limits::LOGIN_TIME.as_secs()),
        );
    } else if failure.is_lost_connection() {
        return tracing::debug!(connection = client.number, peer, cause = failure.message, "lost");
    } else if failure.code == WRONG_PASSWORD {
        shared.metrics.add(Counter::FailedLogins, 1);
    }
    tracing::warn!(
        connection = client.number,
        peer,
        code = failure.code,
        cause = failure.message,
        "closed"
    );
    wire.out.error(&Failure { is_fatal: true, ..failure });
    // The client may have gone.
    let _ = wire.flush();
}

fn log_in_and_run(shared: &Shared, client: &Client, wire: &mut Wire, peer: &str) -> Result<()> {
    client.socket.set_nodelay(true)?;
    let (user, role, parameters) = match shared.authenticator.receive(wire)? {
        Handshake::User { name, role, settings } => (name, shared.limit(role), settings),
        Handshake::Cancel { process, key } => {
            shared.registry.cancel(process, key);
            return Ok(());
        }
    };
    shared.registry.admit(client)?;
    shared.metrics.add(Counter::Logins, 1);
    tracing::info!(
        connection = client.number,
        peer,
        user,
        role = role.name(),
        tls = wire.is_encrypted(),
        "logged in"
    );
    wire.max_bytes = limits::MESSAGE_BYTES;
    wire.out.authentication(0, &[]);
    let mut connection = Connection {
        shared,
        client,
        wire,
        user,
        role,
        session: shared.template.connect(role),
        settings: Settings::new()?,
        startup_parameters: with_options(parameters)?,
        initial_settings: Settings::new()?,
        saved_settings: SavedSettings::default(),
        statements: HashMap::new(),
        portals: HashMap::new(),
        is_implicit: false,
    };
    connection.reset()?;
    connection.wire.out.cancel_key(client.number, client.key);
    connection.run()
}

fn text_of(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| Failure::new("22021", "a statement is not UTF-8"))
}

impl Connection<'_> {
    fn run(&mut self) -> Result<()> {
        self.finish_request(false)?;
        // After an error in the extended protocol, the messages up to the next `Sync` are ignored.
        let mut is_skipping = false;
        loop {
            let message = self.wire.message()?;
            let ends_request = matches!(message, Message::Sync)
                || (!is_skipping && matches!(message, Message::Query(_) | Message::FunctionCall));
            let outcome = match message {
                Message::Terminate => return Ok(()),
                Message::Flush => self.wire.flush(),
                // These are the rest of a `COPY` that has failed.
                Message::CopyData(_) | Message::CopyDone | Message::CopyFail(_) => Ok(()),
                Message::Sync => Ok(()),
                _ if is_skipping => Ok(()),
                Message::Query(text) => self.simple_query(&text),
                Message::Parse { name, text, types } => self.parse(name, &text, types),
                Message::Bind { portal, statement, formats, values, result_formats } => {
                    self.bind(portal, &statement, (&formats, values), result_formats)
                }
                Message::Describe(target) => self.describe(target),
                Message::Execute { portal, max_rows } => self.execute_portal(&portal, max_rows),
                Message::Close(target) => {
                    self.close(&target);
                    Ok(())
                }
                Message::FunctionCall => {
                    Err(Failure::new("0A000", "a fast-path call is not supported"))
                }
                Message::Password(_) => Err(Failure::protocol("the client has logged in already")),
            };
            if let Err(failure) = outcome {
                self.report(failure)?;
                is_skipping = true;
            }
            self.client.end();
            if ends_request {
                self.finish_request(std::mem::take(&mut is_skipping))?;
            }
            self.wire.flush_if_full()?;
        }
    }

    fn simple_query(&mut self, text: &[u8]) -> Result<()> {
        let commands = commands::parse(text_of(text)?)?;
        if commands.is_empty() {
            self.wire.out.signal(Signal::EmptyQuery);
        }
        let count = commands.len();
        for (position, command) in commands.into_iter().enumerate() {
            let mut portal =
                Portal::new(Rc::new(Prepared::simple(command)), Parameters::default(), Vec::new());
            self.start(&mut portal, position + 1 < count)?;
            if let Some(columns) = portal.columns() {
                self.wire.out.columns(Some(columns));
            }
            self.finish(&mut portal, None)?;
        }
        Ok(())
    }

    /// Sends an error, which also fails the open transaction. An error that ends the connection is returned.
    fn report(&mut self, mut failure: Failure) -> Result<()> {
        if failure.is_fatal || self.shared.registry.is_stopping() {
            return Err(failure);
        } else if failure.code == CANCELLED
            && failure.message == fragmenta::Error::Cancelled.to_string()
        {
            let cause = if self.client.is_late() { "statement timeout" } else { "user request" };
            failure.message = format!("canceling statement due to {cause}");
        }
        // Other messages may quote the user's data.
        let cause = (failure.code == INTERNAL).then_some(&failure.message);
        tracing::info!(connection = self.client.number, code = failure.code, cause, "error");
        self.shared.metrics.add(Counter::Errors, 1);
        self.session.fail_transaction();
        self.wire.out.error(&failure);
        self.wire.flush()
    }

    /// Ends an implicit transaction, and tells the client that the server is ready.
    fn finish_request(&mut self, has_failed: bool) -> Result<()> {
        self.end_implicit_transaction(has_failed)?;
        self.wire.out.ready(
            match (self.session.is_in_transaction(), self.session.has_failed_transaction()) {
                (false, _) => b'I',
                (true, false) => b'T',
                (true, true) => b'E',
            },
        );
        self.wire.flush()
    }
}
