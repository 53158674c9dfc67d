//! Reports how current each source is.

use std::time::{Duration, Instant};

use fragmenta::sources::Source;
use fragmenta::{Database, Result, TableName};

use crate::client::Client;
use crate::connection::Connection;
use crate::slot::{show_position, unusable};
use crate::start::publication;
use crate::subsource::Subsource;

/// How long the upstream database may take to say where its log ends.
const PATIENCE: Duration = Duration::from_secs(5);

/// The state of a source.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SourceStatus {
    /// The source's name.
    pub name: String,
    /// The name of its connection.
    pub connection: String,
    /// The upstream publication.
    pub publication: String,
    /// The upstream replication slot.
    pub slot: String,
    /// `running` while a process follows it, and else `idle`, `copying`, `paused` or `stalled`.
    pub status: &'static str,
    /// Its position in the upstream log, as PostgreSQL writes one.
    pub position: Option<String>,
    /// How much of the upstream log it has not applied, if the upstream database has answered.
    pub lag_bytes: Option<u64>,
    /// An upper bound on the age of any change that it has not applied.
    pub lag: Option<Duration>,
    /// Why it cannot be followed, or else why one of its subsources has stopped.
    pub error: Option<String>,
}

/// The state of a subsource.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SubsourceStatus {
    /// The table.
    pub name: TableName,
    /// The upstream table, with its schema.
    pub upstream: String,
    /// `following`, `copying` or `stopped`.
    pub status: &'static str,
    /// Why it has stopped.
    pub error: Option<String>,
}

/// Returns the state of each subsource of `source`.
pub fn subsources(source: &Source) -> Result<Vec<SubsourceStatus>> {
    let describe = |subsource: Subsource| SubsourceStatus {
        upstream: format!("{}.{}", subsource.upstream.schema, subsource.upstream.name),
        status: match subsource.error {
            None => "following",
            Some(_) if subsource.awaits_first_copy() => "copying",
            Some(_) => "stopped",
        },
        error: subsource.stop_reason().map(str::to_owned),
        name: subsource.name,
    };
    Ok(Subsource::all_of(source)?.into_iter().map(describe).collect())
}

/// What the upstream database says about a source.
struct Sighting {
    end_of_log: u64,
    is_streaming: bool,
    has_slot: bool,
}

fn look(database: &Database, source: &Source) -> Result<Sighting> {
    let mut client =
        Client::for_queries(&Connection::new(&source.connection.options)?, database.monitor())?;
    client.deadline = Some(Instant::now() + PATIENCE);
    let is_active = client.is_slot_active(&source.progress.slot)?;
    Ok(Sighting {
        end_of_log: client.end_of_log()?,
        is_streaming: is_active == Some(true),
        has_slot: is_active.is_some(),
    })
}

/// Returns the state of `source`. It asks the upstream database for the lag, and does without if that fails.
pub fn status(database: &Database, source: &Source) -> Result<SourceStatus> {
    let (name, progress) = (source.definition.object.name(), &source.progress);
    let sighting = (!progress.is_paused).then(|| look(database, source).ok()).flatten();
    database.monitor().check()?;
    let lag_bytes = sighting
        .as_ref()
        .zip(progress.position)
        .map(|(seen, position)| seen.end_of_log.saturating_sub(position));
    let age = progress.current_at.map(|time| {
        Duration::from_micros(database.now().get().saturating_sub(time.get()).max(0) as u64)
    });
    let has_lost_slot =
        progress.position.is_some() && sighting.as_ref().is_some_and(|seen| !seen.has_slot);
    let error = has_lost_slot
        .then(|| unusable(&name, &progress.slot, "is missing").to_string())
        .or(progress.error.clone());
    let stopped = subsources(source)?.into_iter().find_map(|subsource| {
        Some(format!("subsource '{}' has stopped: {}", subsource.name, subsource.error?))
    });
    Ok(SourceStatus {
        status: match sighting {
            _ if progress.is_paused => "paused",
            _ if error.is_some() => "stalled",
            _ if progress.position.is_none() => "copying",
            Some(Sighting { is_streaming: true, .. }) => "running",
            _ => "idle",
        },
        name,
        connection: source.connection.object.name(),
        publication: publication(source).to_owned(),
        slot: progress.slot.clone(),
        position: progress.position.map(show_position),
        lag: if lag_bytes == Some(0) { Some(Duration::ZERO) } else { age },
        lag_bytes,
        error: error.or(stopped),
    })
}
