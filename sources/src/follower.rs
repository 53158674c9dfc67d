//! Runs one session after another for a source, and records why the last one failed.

use std::time::Duration;

use fragmenta::sources::{Follower, Source};
use fragmenta::{Database, Error, Result};

use crate::client::Client;
use crate::session::{FollowerState, Session};
use crate::subsource::Subsource;

/// The pause after a conflict, and between two checks of a source that another process follows.
pub(crate) const PAUSE: Duration = Duration::from_millis(100);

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
    let stopped = Vec::from_iter(subsources.iter().filter_map(Subsource::stop_message));
    if stopped.is_empty() { Ok(()) } else { Err(Error::invalid(stopped.join("; "))) }
}

/// Follows the source `name`. With `is_once`, it returns when all that had committed upstream is stored, by this process
/// or another. Returns whether this process has written a subsource.
pub(crate) fn run(database: &Database, name: &str, is_once: bool) -> Result<bool> {
    let (mut state, mut goal) = (FollowerState::default(), None);
    loop {
        match attempt(database, name, is_once.then_some(&mut goal), &mut state) {
            Ok(()) => return Ok(state.has_written),
            Err(Error::Conflict { .. }) => std::thread::sleep(PAUSE),
            Err(Error::Cancelled) => return Err(Error::Cancelled),
            Err(error) => {
                // The caller gets `error` even if it cannot be stored.
                store_error(database, name, &error).unwrap_or_default();
                return Err(error);
            }
        }
    }
}

/// Runs one session. `goal` is present if the caller only catches up. It holds the position to reach, which the first
/// attempt that connects to the server sets.
fn attempt(
    database: &Database,
    name: &str,
    goal: Option<&mut Option<u64>>,
    state: &mut FollowerState,
) -> Result<()> {
    let source = database.source(name)?;
    let slot = source.progress.slot;
    if source.progress.is_paused {
        return Err(Error::invalid(format!(
            "source '{name}' is paused, since this database is a backup. Run ALTER SOURCE {name} RESTART"
        )));
    }
    let mut client = Client::for_replication(database, &source.connection)?;
    let goal = match goal {
        Some(goal @ None) => Some(*goal.insert(client.catch_up_position()?)),
        goal => goal.and_then(|goal| *goal),
    };
    loop {
        let has_lock = client.try_lock(&slot)?;
        let source = database.source(name)?;
        if source.progress.slot != slot {
            return Err(Error::conflict("the source was replaced"));
        } else if has_lock {
            return Session::start(database, client, source, state)?.run(goal);
        } else if goal.is_some()
            && source.progress.position >= goal
            && !Subsource::all_of(&source)?.iter().any(Subsource::awaits_first_copy)
        {
            return Ok(());
        }
        std::thread::sleep(if goal.is_some() { PAUSE } else { PAUSE * 5 });
    }
}

fn store_error(database: &Database, name: &str, error: &Error) -> Result<()> {
    let mut source = database.source(name)?;
    let message = Some(error.to_string());
    if source.progress.error == message {
        return Ok(());
    }
    source.progress.error = message;
    database.advance_source(&mut source)
}
