//! Steps through the commits that change a subscription's tables.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use fragmenta::{
    Database, DatabaseSnapshot, Error, ObjectId, Result, Snapshot, Timestamp, Version,
};
use fragmenta_format::Definition;

use crate::cache::ViewCache;
use crate::snapshot::StatementSnapshot;

/// A subscriber that is further behind than this many commits gets an error.
const MAX_BACKLOG: usize = 10_000;

/// With more commits waiting than this, a step takes several, so that a subscriber can catch up.
const SINGLE_STEPS: usize = 500;

/// The milliseconds between two steps of a query that reads the clock. A subscription also waits this long past
/// `UP TO` for a commit that is under way.
const CLOCK_STEP: i64 = 1000;

pub(super) struct Timeline {
    database: Database,
    cache: Arc<ViewCache>,
    definition: Arc<Definition>,
    /// The last position that was read from the log. It is durable.
    head: DatabaseSnapshot,
    /// The query's tables in `head`.
    latest: Vec<Snapshot>,
    /// The commits up to `head` that no step has reached: by tick, the new version of each table.
    backlog: BTreeMap<i64, Vec<(ObjectId, Version)>>,
    /// The versions that the last step reached.
    versions: HashMap<ObjectId, Version>,
    time: i64,
    now: Timestamp,
    /// The wall clock's time just before the log was last read.
    polled: i64,
    follows_clock: bool,
}

fn milliseconds(time: Timestamp) -> i64 {
    time.get().div_euclid(1000)
}

impl Timeline {
    /// Returns the timeline at `as_of`, or else at the last commit, and the tables at that time.
    pub(super) fn start(
        database: &Database,
        definition: Arc<Definition>,
        as_of: Option<i64>,
    ) -> Result<(Self, Arc<StatementSnapshot>)> {
        let (now, head) = (database.now(), database.snapshot_all()?);
        let mut timeline = Self {
            database: database.clone(),
            cache: Arc::default(),
            definition,
            latest: Vec::new(),
            backlog: BTreeMap::new(),
            versions: HashMap::new(),
            time: as_of.unwrap_or(head.tick()),
            now: as_of.map_or(now, |time| Timestamp::new(time.saturating_mul(1000))),
            polled: milliseconds(now),
            follows_clock: false,
            head: head.clone(),
        };
        if timeline.time > head.tick().max(timeline.polled) {
            return Err(Error::invalid(format!("AS OF {} is in the future", timeline.time)));
        }
        timeline.pin(head)?;
        for table in timeline.latest.clone().iter().filter(|_| as_of.is_some()) {
            let commits = table.ticks_after(None)?;
            let reached = commits.iter().rfind(|(tick, _)| *tick <= timeline.time).ok_or_else(|| {
                Error::invalid(format!(
                    "table '{}' has no version as old as AS OF: it did not exist, or a vacuum has removed it",
                    table.table().name()
                ))
            })?;
            timeline.versions.insert(table.table().object_id(), reached.1);
        }
        timeline.find_backlog()?;
        let snapshot = timeline.snapshot()?;
        Ok((timeline, snapshot))
    }

    /// From now on, also takes steps as time passes.
    pub(super) fn follow_clock(&mut self) {
        self.follows_clock = true;
        self.time = self.time.max(milliseconds(self.now));
    }

    /// Returns the time of the last step.
    pub(super) fn time(&self) -> i64 {
        self.time
    }

    /// Returns the frontier: every later step has at least this time.
    pub(super) fn complete_before(&self) -> i64 {
        self.backlog.keys().next().copied().unwrap_or_default().max(self.time + 1)
    }

    /// Returns whether every step before `end` has been taken, and no commit before `end` can still arrive.
    pub(super) fn has_passed(&self, end: i64) -> bool {
        self.complete_before() >= end || self.polled - CLOCK_STEP >= end
    }

    /// Takes the next step that lies before `end`, if there is one yet. Returns the tables after it.
    pub(super) fn next(&mut self, end: i64) -> Result<Option<Arc<StatementSnapshot>>> {
        if self.backlog.is_empty() {
            self.read_log()?;
        }
        let mut reached = None;
        for _ in 0..=self.backlog.len() / SINGLE_STEPS * 10 {
            let Some(commit) = self
                .backlog
                .first_entry()
                .filter(|commit| (self.time + 1).max(*commit.key()) < end)
            else {
                break;
            };
            reached = Some(*commit.key());
            self.versions.extend(commit.remove());
        }
        let Some(tick) = reached else { return Ok(None) };
        self.time = tick.max(self.time + 1);
        self.now = self.now.max(Timestamp::new(self.time.saturating_mul(1000)));
        self.snapshot().map(Some)
    }

    fn read_log(&mut self) -> Result<()> {
        self.polled = milliseconds(self.database.now());
        let head = self.database.snapshot_all()?;
        if head.tick() != self.head.tick() {
            self.pin(head)?;
            self.find_backlog()?;
            // A view may have been replaced, which changes no table.
            self.backlog.entry(self.head.tick()).or_default();
        } else if self.follows_clock && self.polled >= self.time + CLOCK_STEP {
            self.backlog.entry(self.polled).or_default();
        }
        Ok(())
    }

    /// Makes `head` the last position that was read.
    fn pin(&mut self, head: DatabaseSnapshot) -> Result<()> {
        head.confirm()?;
        self.head = head;
        let latest = self.with_tables(Vec::new());
        // This pins every table that the query reads.
        latest.lineage(&self.definition)?;
        let mut named = latest.tables_of(&self.definition)?.into_iter();
        if let Some((table, _)) =
            named.find(|(table, needed)| table.table().object_id() != needed.id)
        {
            return Err(Error::invalid(format!("table '{}' was dropped", table.table().name())));
        }
        self.latest = latest.pinned();
        Ok(())
    }

    fn find_backlog(&mut self) -> Result<()> {
        for table in &self.latest {
            let id = table.table().object_id();
            let reached = *self.versions.entry(id).or_insert(table.version());
            let behind = table.version().get().saturating_sub(reached.get());
            if behind > MAX_BACKLOG as u64 {
                return Err(Error::invalid(format!(
                    "the subscriber is more than {MAX_BACKLOG} commits behind, which is the limit; subscribe again, with a snapshot"
                )));
            }
            if behind > 0 {
                for (tick, version) in table.ticks_after(Some(reached))? {
                    self.backlog.entry(tick).or_default().push((id, version));
                }
            }
        }
        Ok(())
    }

    fn snapshot(&self) -> Result<Arc<StatementSnapshot>> {
        let reached = |latest: &Snapshot| match self.versions[&latest.table().object_id()] {
            version if version == latest.version() => Ok(latest.clone()),
            version => latest.table().snapshot_at(version),
        };
        Ok(self.with_tables(self.latest.iter().map(reached).collect::<Result<_>>()?))
    }

    fn with_tables(&self, tables: Vec<Snapshot>) -> Arc<StatementSnapshot> {
        StatementSnapshot::rewound(
            self.database.clone(),
            self.cache.clone(),
            self.head.clone(),
            tables,
            self.now,
        )
    }
}
