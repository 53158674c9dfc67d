//! Turns the server's error messages into errors that say what to do about them.

use fragmenta::Error;
use postgres_protocol::escape::escape_identifier;

use crate::connection::Connection;

pub(super) fn explain(connection: &Connection, message: &[u8]) -> Error {
    let field = |tag: u8| {
        let text = message.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(&[tag]));
        String::from_utf8_lossy(text.unwrap_or_default())
    };
    let (said, user) = (field(b'M'), escape_identifier(&connection.user));
    let advice = match &*field(b'C') {
        // The process of a follower that has just died still holds the slot.
        "55006" => return Error::conflict(said),
        "28P01" => format!(
            ". Put the right password in {}, or run upstream: ALTER ROLE {user} PASSWORD '…'",
            connection.secret.as_deref().unwrap_or("the connection's secret")
        ),
        "28000" => format!(
            ". Allow the user in pg_hba.conf, and if it is missing, run upstream: CREATE ROLE {user} LOGIN REPLICATION"
        ),
        "42501" if said.contains("row-level") => {
            format!(". Run upstream: ALTER ROLE {user} BYPASSRLS")
        }
        "42501" => format!(
            ". Run upstream: ALTER ROLE {user} REPLICATION; GRANT USAGE ON SCHEMA … TO {user}; GRANT SELECT ON … TO {user}"
        ),
        "53400" => {
            ". Run upstream, and then restart it: ALTER SYSTEM SET max_replication_slots = …"
                .to_owned()
        }
        "42704" => ". Once that is mended upstream, ALTER SOURCE … RESTART copies the tables again"
            .to_owned(),
        _ => String::new(),
    };
    Error::invalid(format!("{} says: {said}{advice}", connection.address()))
}
