//! The replication slot of a source, and the lock that lets one process at a time use it.

use fragmenta::{Error, Result};
use postgres_protocol::escape::{escape_identifier, escape_literal};

use crate::client::Client;

/// Returns a name that no other slot has.
pub(crate) fn new_name() -> Result<String> {
    let random = getrandom::u64().map_err(Error::internal)?;
    Ok(format!("fragmenta_{random:016x}"))
}

/// Formats a position in the log as PostgreSQL does.
pub(crate) fn show_position(position: u64) -> String {
    format!("{:X}/{:X}", position >> 32, position as u32)
}

fn parse_position(text: &str) -> Result<u64> {
    let half = |digits: &str| u32::from_str_radix(digits, 16).ok().map(u64::from);
    let position =
        text.split_once('/').and_then(|(high, low)| Some(half(high)? << 32 | half(low)?));
    position
        .ok_or_else(|| Error::invalid(format!("PostgreSQL gave '{text}' as a position in its log")))
}

/// The two keys of the advisory lock for `slot`.
fn lock_keys(slot: &str) -> String {
    format!("hashtext('fragmenta') & 2147483647, hashtext({}) & 2147483647", escape_literal(slot))
}

impl Client {
    pub(crate) fn check_wal_level(&mut self) -> Result<()> {
        match self.query_one("SHOW wal_level")? {
            [level] if level == "logical" => Ok(()),
            [level] => Err(Error::invalid(format!(
                "{} has wal_level '{level}'. Run upstream, and then restart it: ALTER SYSTEM SET wal_level = logical",
                self.connection.address()
            ))),
        }
    }

    /// Takes the lock of `slot` until this session ends. Returns `false` if another session has it.
    pub(crate) fn try_lock(&mut self, slot: &str) -> Result<bool> {
        Ok(self.query_one(&format!("SELECT pg_try_advisory_lock({})", lock_keys(slot)))? == ["t"])
    }

    /// Takes the lock of `slot`, and ends any session that has it.
    pub(crate) fn seize_lock(&mut self, slot: &str) -> Result<()> {
        while !self.try_lock(slot)? {
            self.execute(&format!(
                "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND granted \
                 AND (classid::int8, objid::int8, objsubid) = ({}, 2); SELECT pg_sleep(0.02)",
                lock_keys(slot)
            ))?;
        }
        Ok(())
    }

    /// Starts a transaction that sees the database as it was at the start of a new `slot`. Returns that position.
    pub(crate) fn create_slot(&mut self, slot: &str, is_temporary: bool) -> Result<u64> {
        self.execute("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ")?;
        let temporary = if is_temporary { "TEMPORARY" } else { "" };
        let [_, position] = self.query_one(&format!(
            "CREATE_REPLICATION_SLOT {} {temporary} LOGICAL pgoutput USE_SNAPSHOT",
            escape_identifier(slot)
        ))?;
        parse_position(&position)
    }

    /// Drops `slot`, if it exists.
    pub(crate) fn drop_slot(&mut self, slot: &str) -> Result<()> {
        match self.is_slot_active(slot)? {
            Some(_) => {
                self.execute(&format!("DROP_REPLICATION_SLOT {} WAIT", escape_identifier(slot)))
            }
            None => Ok(()),
        }
    }

    /// Returns the server's system id and timeline. They change if the server is replaced, or restored to an earlier time.
    pub(crate) fn timeline(&mut self) -> Result<String> {
        Ok(self.query_one::<2>("IDENTIFY_SYSTEM")?.join("/"))
    }

    /// Returns the end of the log.
    pub(crate) fn end_of_log(&mut self) -> Result<u64> {
        let [end] = self.query_one("SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END")?;
        parse_position(&end)
    }

    /// Returns a position that follows every commit so far, and that the stream is sure to reach.
    ///
    /// Only the flushed part of the log is streamed, and an asynchronous commit may lie beyond it. In that case an empty
    /// message is committed, which flushes the log.
    pub(crate) fn catch_up_position(&mut self) -> Result<u64> {
        let [goal] = self.query_one(
            "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() \
             WHEN pg_current_wal_insert_lsn() > pg_current_wal_flush_lsn() THEN pg_logical_emit_message(true, 'fragmenta', '') \
             ELSE pg_current_wal_flush_lsn() END",
        )?;
        parse_position(&goal)
    }

    /// Returns whether a session is streaming from `slot`, or `None` if there is no such slot.
    pub(crate) fn is_slot_active(&mut self, slot: &str) -> Result<Option<bool>> {
        let query = format!(
            "SELECT active FROM pg_replication_slots WHERE slot_name = {}",
            escape_literal(slot)
        );
        Ok(self.query(&query)?.pop().map(|[is_active]| is_active == "t"))
    }

    /// Returns why `slot` cannot give the changes from `position` on, if it cannot.
    pub(crate) fn slot_problem(
        &mut self,
        slot: &str,
        position: u64,
    ) -> Result<Option<&'static str>> {
        let query = format!(
            "SELECT confirmed_flush_lsn, wal_status FROM pg_replication_slots WHERE slot_name = {}",
            escape_literal(slot)
        );
        Ok(match self.query(&query)?.pop() {
            None => Some("is missing"),
            Some([_, status]) if status == "lost" => {
                Some("was invalidated upstream, for example by max_slot_wal_keep_size")
            }
            Some([confirmed, _]) => (parse_position(&confirmed)? > position)
                .then_some("is ahead of this database, since something else has read from it"),
        })
    }
}

/// Returns the error for a source whose `slot` has a `problem`.
pub(crate) fn unusable(source: &str, slot: &str, problem: &str) -> Error {
    Error::invalid(format!(
        "replication slot '{slot}' {problem}, so changes may have been missed. To see the slots, run upstream: \
         SELECT * FROM pg_replication_slots. ALTER SOURCE {source} RESTART makes a new slot and copies the tables again"
    ))
}
