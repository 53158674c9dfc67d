//! The limits on what one client can take. `docs/server.md` lists them.

use std::time::Duration;

/// The most clients that are logged in at once.
pub(crate) const CONNECTIONS: usize = 400;

/// The most clients that are logging in at once. One more disconnects the one that has taken longest.
pub(crate) const LOGINS: usize = 256;

pub(crate) const LOGIN_TIME: Duration = Duration::from_secs(10);

/// The size of a message from a client that has not logged in.
pub(crate) const LOGIN_MESSAGE_BYTES: usize = 10_000;

/// The size of any other message, and of one row of `COPY`.
pub(crate) const MESSAGE_BYTES: usize = 64 << 20;

/// The prepared statements of one connection.
pub(crate) const STATEMENTS: usize = 10_000;

/// The open cursors and portals of one connection.
pub(crate) const PORTALS: usize = 100;

/// How long a stopping server waits for its clients to take their last message.
pub(crate) const STOP_TIME: Duration = Duration::from_secs(3);
