//! One session with the upstream database: reads the stream, and decides when to commit.
//!
//! PostgreSQL does not stream changes to a table's definition. So the session compares the subsources with the upstream
//! catalog, both when the stream describes a table and at intervals. If anything differs, it ends with a conflict and
//! commits nothing more. The next session deals with the difference when it [starts](crate::start).

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use fragmenta::sources::Source;
use fragmenta::{Database, Error, ObjectId, Result, Table};

use crate::batch::Batch;
use crate::client::Client;
use crate::pgoutput::{Event, Relation};
use crate::start::{Copies, publication, start};
use crate::stream::Stream;
use crate::subsource::Verdict;
use crate::upstream;

/// The least time between two commits once the follower has caught up. Changes that come meanwhile share a commit.
const SHORT_PAUSE: Duration = Duration::from_millis(200);

/// The least time between two commits while the follower is behind, or while only its position changes.
const LONG_PAUSE: Duration = Duration::from_secs(2);

/// The time between two checks of the upstream catalog, and of the source's own definition.
const CHECK_EVERY: Duration = Duration::from_secs(2);

/// The state that a follower keeps from one session to the next.
#[derive(Default)]
pub(crate) struct FollowerState {
    /// The subsources whose columns in the stream differed from those in the catalog. They must be copied again.
    mismatched: BTreeSet<ObjectId>,
    pub(crate) has_written: bool,
}

pub(crate) struct Session<'a> {
    database: &'a Database,
    state: &'a mut FollowerState,
    source: Source,
    stream: Stream,
    /// A second connection, for reading the catalog while the first one streams.
    catalog_client: Client,
    batch: Batch,
    copies: Option<Copies>,
    /// Every transaction that committed before this position is stored or in the batch.
    position: u64,
    /// The tables as the stream has described them before the `copies` began to take its changes.
    relations: Vec<Relation>,
    committed: Instant,
    checked: Instant,
}

impl<'a> Session<'a> {
    /// `client` must hold the lock of the source's slot, and `source` must have been read after it took that.
    pub(crate) fn start(
        database: &'a Database,
        mut client: Client,
        mut source: Source,
        state: &'a mut FollowerState,
    ) -> Result<Self> {
        let catalog_client = Client::for_queries(database, &source.connection)?;
        let (batch, copies) = start(database, &mut client, &mut source, &state.mismatched)?;
        let position = source.progress.position.unwrap_or_default();
        let stream = Stream::start(client, &source.progress.slot, publication(&source), position)?;
        let now = Instant::now();
        Ok(Self {
            database,
            state,
            source,
            stream,
            catalog_client,
            batch,
            copies,
            position,
            relations: Vec::new(),
            committed: now,
            checked: now,
        })
    }

    /// Follows the stream until `goal` is stored, or until a subsource stops.
    pub(crate) fn run(mut self, goal: Option<u64>) -> Result<()> {
        let stopped = |session: &Self| {
            session.batch.subsources.iter().filter(|subsource| subsource.error.is_some()).count()
        };
        let stopped_before = stopped(&self);
        let (mut is_in_transaction, mut is_caught_up, mut is_urgent) = (false, false, true);
        loop {
            if self.copies.as_ref().is_some_and(|copies| self.position >= copies.position) {
                self.finish_copies()?;
            }
            if !is_in_transaction && self.copies.is_none() {
                let has_arrived = goal.is_some_and(|goal| self.position >= goal);
                let pause =
                    if is_caught_up && !self.batch.is_empty() { SHORT_PAUSE } else { LONG_PAUSE };
                if self.checked.elapsed() >= CHECK_EVERY {
                    self.check_source()?;
                    self.check_upstream(None)?;
                    self.checked = Instant::now();
                }
                if has_arrived
                    || std::mem::take(&mut is_urgent)
                    || self.committed.elapsed() >= pause
                {
                    self.commit()?;
                    if has_arrived || (goal.is_none() && stopped(&self) > stopped_before) {
                        self.stream.close();
                        return Ok(());
                    }
                }
            }
            let Some((event, bytes)) = self.stream.poll()? else { continue };
            match event {
                Event::Begin { position } => {
                    (is_in_transaction, is_caught_up) = (true, false);
                    self.position = self.position.max(position);
                }
                Event::Commit { end, time } => {
                    is_in_transaction = false;
                    self.position = self.position.max(end);
                    self.source.progress.current_at =
                        self.source.progress.current_at.max(Some(time));
                }
                Event::Keepalive { end, time, wants_reply } if !is_in_transaction => {
                    // A server that is shutting down waits until all that it has sent is confirmed.
                    (is_caught_up, is_urgent) = (true, is_urgent || wants_reply);
                    self.position = self.position.max(end);
                    if !wants_reply {
                        self.source.progress.current_at =
                            self.source.progress.current_at.max(Some(time));
                    }
                }
                Event::Relation(relation) => self.set_relation(relation)?,
                Event::Change(oid, change) => self.batch.push(oid, change, bytes)?,
                Event::Truncate(oids) => {
                    oids.into_iter().try_for_each(|oid| self.batch.truncate(oid))?
                }
                Event::Keepalive { .. } | Event::Other => {}
            }
        }
    }

    /// Commits the copies, which the other subsources have now caught up with, and lets them take the stream's changes.
    fn finish_copies(&mut self) -> Result<()> {
        self.commit()?;
        self.state.mismatched.clear();
        let copied = self.copies.take().map(|copies| copies.subsources).unwrap_or_default();
        self.batch.route(&[]);
        // The stream describes a table again before its first change under other columns, so a mismatch here is harmless.
        for relation in std::mem::take(&mut self.relations) {
            if copied.iter().any(|at| self.batch.subsources[*at].upstream.oid == relation.oid) {
                self.batch.set_relation(&relation)?;
            }
        }
        Ok(())
    }

    /// Handles the stream's description of a table. Conflicts if the table is not as its subsources have recorded.
    fn set_relation(&mut self, relation: Relation) -> Result<()> {
        match self.copies {
            // `start` has checked the catalog as of the copies' position, which the stream has not reached yet.
            Some(_) => self.relations.push(relation.clone()),
            None if self.batch.follows(relation.oid) => self.check_upstream(Some(relation.oid))?,
            None => {}
        }
        let mismatched = self.batch.set_relation(&relation)?;
        if mismatched.is_empty() {
            return Ok(());
        }
        self.state.mismatched.extend(mismatched);
        Err(Error::conflict("a table's columns were changed upstream"))
    }

    /// Conflicts if a followed table, or the one with `oid`, is not as its subsource has recorded.
    fn check_upstream(&mut self, oid: Option<u32>) -> Result<()> {
        let published =
            upstream::describe(&mut self.catalog_client, publication(&self.source), oid)?;
        let mut followed = self.batch.subsources.iter().filter(|subsource| {
            subsource.error.is_none() && oid.is_none_or(|oid| oid == subsource.upstream.oid)
        });
        match followed.find(|subsource| subsource.compare(&published, false) != Verdict::Unchanged)
        {
            Some(changed) => Err(Error::conflict(format!(
                "the upstream table of '{}' was altered",
                changed.name
            ))),
            None => Ok(()),
        }
    }

    /// Conflicts if a statement has changed the source or its set of subsources.
    fn check_source(&self) -> Result<()> {
        let stored = self.database.source(&self.source.definition.object.name())?;
        let identity = |source: &Source| {
            (
                source.definition.id,
                source.progress.revision,
                Vec::from_iter(source.tables.iter().map(Table::object_id)),
            )
        };
        if identity(&stored) == identity(&self.source) {
            Ok(())
        } else {
            Err(Error::conflict("the source was changed"))
        }
    }

    fn commit(&mut self) -> Result<()> {
        let progress = &mut self.source.progress;
        let had_error = progress.error.take().is_some();
        let has_moved = progress.position.replace(self.position) != Some(self.position);
        let has_changes = !self.batch.is_empty();
        if has_changes || has_moved || had_error || self.copies.is_some() {
            self.batch.commit(&mut self.source)?;
            self.state.has_written |= has_changes;
            self.committed = Instant::now();
            self.stream.confirm(self.position)?;
        }
        Ok(())
    }
}
