//! Reports how current each source is.

use std::time::{Duration, Instant};

use fragmenta::sources::Source;
use fragmenta::{Database, Result, TableName};

use crate::client::Client;
use crate::slot::{show_position, unusable};
use crate::start::publication;
use crate::subsource::Subsource;

/// How long the upstream database may take to say where its log ends.
const TIMEOUT: Duration = Duration::from_secs(5);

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
    /// The generated columns that it lacks, because PostgreSQL does not publish them.
    pub omitted_columns: Vec<String>,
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
        omitted_columns: subsource.upstream.omitted,
    };
    Ok(Subsource::all_of(source)?.into_iter().map(describe).collect())
}

/// What the upstream database says about a source.
struct UpstreamState {
    end_of_log: u64,
    is_streaming: bool,
    has_slot: bool,
}

fn ask_upstream(database: &Database, source: &Source) -> Result<UpstreamState> {
    let mut client = Client::for_queries(database, &source.connection)?;
    client.deadline = Some(Instant::now() + TIMEOUT);
    let is_active = client.is_slot_active(&source.progress.slot)?;
    Ok(UpstreamState {
        end_of_log: client.end_of_log()?,
        is_streaming: is_active == Some(true),
        has_slot: is_active.is_some(),
    })
}

/// Returns the state of `source`. If the upstream database does not answer, `lag_bytes` is `None`.
pub fn status(database: &Database, source: &Source) -> Result<SourceStatus> {
    let (name, progress) = (source.definition.object.name(), &source.progress);
    let upstream = (!progress.is_paused).then(|| ask_upstream(database, source).ok()).flatten();
    database.monitor().check()?;
    let lag_bytes = upstream
        .as_ref()
        .zip(progress.position)
        .map(|(state, position)| state.end_of_log.saturating_sub(position));
    let age = progress.current_at.map(|time| {
        Duration::from_micros(database.now().get().saturating_sub(time.get()).max(0) as u64)
    });
    let has_lost_slot =
        progress.position.is_some() && upstream.as_ref().is_some_and(|state| !state.has_slot);
    let error = has_lost_slot
        .then(|| unusable(&name, &progress.slot, "is missing").to_string())
        .or(progress.error.clone());
    let stopped = Subsource::all_of(source)?.iter().find_map(Subsource::stop_message);
    Ok(SourceStatus {
        status: match upstream {
            _ if progress.is_paused => "paused",
            _ if error.is_some() => "stalled",
            _ if progress.position.is_none() => "copying",
            Some(UpstreamState { is_streaming: true, .. }) => "running",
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
