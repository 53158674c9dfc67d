//! Runs one session after another for a source, and records why the last one failed.

use std::time::Duration;

use fragmenta::sources::{Follower, Source};
use fragmenta::{Database, Error, Result};

use crate::client::Client;
use crate::connection::Connection;
use crate::session::{Carried, Session};
use crate::subsource::Subsource;

/// The pause after a conflict, and between two looks at a source that another process follows.
const PAUSE: Duration = Duration::from_millis(100);

/// Follows sources for [`Database::maintenance`].
#[derive(Clone, Copy, Debug)]
pub struct PostgresFollower;

impl Follower for PostgresFollower {
    fn catch_up(&self, database: &Database, source: &str) -> Result<bool> {
        let has_written = run(database, source, true)?;
        check_subsources(&database.source(source)?).map(|()| has_written)
    }

    fn follow(&self, database: &Database, source: &str) -> Result<()> {
        run(database, source, false).and_then(|_| check_subsources(&database.source(source)?))
    }
}

fn check_subsources(source: &Source) -> Result<()> {
    let subsources = Subsource::all_of(source)?;
    let stopped = subsources.iter().filter_map(|subsource| {
        Some(format!("subsource '{}' has stopped: {}", subsource.name, subsource.stop_reason()?))
    });
    let stopped = Vec::from_iter(stopped);
    if stopped.is_empty() { Ok(()) } else { Err(Error::invalid(stopped.join("; "))) }
}

/// Follows the source `name`. With `is_once`, it returns when all that had committed upstream is stored, by this process
/// or another. Returns whether this process has written a subsource.
pub(crate) fn run(database: &Database, name: &str, is_once: bool) -> Result<bool> {
    let (mut carried, mut goal) = (Carried::default(), None);
    loop {
        match attempt(database, name, is_once.then_some(&mut goal), &mut carried) {
            Ok(()) => return Ok(carried.has_written),
            Err(Error::Conflict { .. }) => std::thread::sleep(PAUSE),
            Err(Error::Cancelled) => return Err(Error::Cancelled),
            Err(error) => {
                // The caller gets the error in any case.
                record(database, name, &error).unwrap_or_default();
                return Err(error);
            }
        }
    }
}

/// Runs one session. A `goal` is set by the first attempt that reaches the server.
fn attempt(
    database: &Database,
    name: &str,
    goal: Option<&mut Option<u64>>,
    carried: &mut Carried,
) -> Result<()> {
    let source = database.source(name)?;
    let slot = source.progress.slot;
    if source.progress.is_paused {
        return Err(Error::invalid(format!(
            "source '{name}' is paused, since this database is a backup. Run ALTER SOURCE {name} RESTART"
        )));
    }
    let mut client =
        Client::for_replication(&Connection::new(&source.connection.options)?, database.monitor())?;
    let goal = match goal {
        Some(goal @ None) => Some(*goal.insert(client.goal()?)),
        goal => goal.and_then(|goal| *goal),
    };
    loop {
        let has_lock = client.try_lock(&slot)?;
        let source = database.source(name)?;
        if source.progress.slot != slot {
            return Err(Error::conflict("the source was replaced"));
        } else if has_lock {
            return Session::start(database, client, source, carried)?.run(goal);
        } else if goal.is_some()
            && source.progress.position >= goal
            && !Subsource::all_of(&source)?.iter().any(Subsource::awaits_first_copy)
        {
            return Ok(());
        }
        std::thread::sleep(if goal.is_some() { PAUSE } else { PAUSE * 5 });
    }
}

fn record(database: &Database, name: &str, error: &Error) -> Result<()> {
    let mut source = database.source(name)?;
    let message = Some(error.to_string());
    if std::mem::replace(&mut source.progress.error, message) == source.progress.error {
        Ok(())
    } else {
        database.advance_source(&mut source)
    }
}
