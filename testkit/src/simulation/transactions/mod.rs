//! A seeded simulation of transactions over several tables.
//!
//! This file schedules the clients. `generate` chooses their statements, `client` and `execute` run them on the
//! engine, and `record` describes what happened. `check` then judges that record, with `model`, `transaction`
//! and `conflicts`. `recovery` restores and repairs what the history has left.

mod check;
mod client;
mod conflicts;
mod execute;
mod generate;
mod model;
mod record;
mod recovery;
mod transaction;

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fragmenta::{BackupOptions, Error, Result};

pub use self::check::TransactionCounts;
use self::client::{Client, Faults, Stall};
use self::generate::Generator;
use self::record::{Event, Maintenance, Operation, Outcome, PARTITIONED, PLAIN, VisibleTables};
use super::database::damage_in;
use super::trace::Trace;
use crate::{Fault, TestEnvironment, TestStore};

const CLIENTS: usize = 3;
const BACKUPS: usize = 2;

/// The databases that histories start from. Copying one is faster than building its indexes again.
static FIRST_DATABASES: LazyLock<[TestStore; 2]> = LazyLock::new(|| {
    [false, true].map(|has_layers| {
        let store = TestStore::new();
        let client = Client::new(&store, &Arc::new(TestEnvironment::new(u64::MAX)));
        execute::create_tables(&client.database, has_layers).expect("the store works");
        store
    })
});

/// Interleaves the transactions of several clients with single statements and maintenance. Any operation may
/// stall while the others work, have its requests fail, or be killed, and the power may be cut. At the end, backups run
/// while the clients work, and a copy of the database is restored and repaired.
///
/// A checker that shares no code with the engine then looks for lost updates, torn and stale reads, half
/// commits, duplicate keys, serializable transactions that fit no serial order, and conflicts without a reason.
///
/// ```
/// let counts = fragmenta_testkit::TransactionHistory::new(7, 30).check();
/// assert!(counts.committed > 0);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TransactionHistory {
    seed: u64,
    steps: usize,
}

impl TransactionHistory {
    /// Creates a history of `steps` steps, which the seed determines.
    pub fn new(seed: u64, steps: usize) -> Self {
        Self { seed, steps }
    }

    /// Runs the history on a store in memory, and returns how its transactions ended.
    ///
    /// # Panics
    /// If the engine misbehaves. The history's events are printed.
    pub fn check(self) -> TransactionCounts {
        let mut trace = Trace::new(self);
        let world = World::new(self.seed);
        let first = world.visible.clone();
        let shared = Shared(Arc::new(Mutex::new(world)));
        (0..self.steps).for_each(|_| shared.step(true));
        let target = TestStore::new();
        let mut options = BackupOptions::default();
        options.history = self.seed.is_multiple_of(2);
        let backups = (0..BACKUPS).try_for_each(|_| shared.back_up(&target, &options));
        let mut world = shared.world();
        let ending = backups.and_then(|()| world.finish());
        let verdict = check::check(&first, &world.events);
        verdict
            .and_then(|counts| ending.map(|()| counts).map_err(|error| error.to_string()))
            .unwrap_or_else(|anomaly| {
                let events = world.events.iter().enumerate();
                events.for_each(|(index, event)| trace.push(format!("{index}: {event:?}")));
                panic!("{self:?}: {anomaly}")
            })
    }
}

struct World {
    generator: Generator,
    environment: Arc<TestEnvironment>,
    store: TestStore,
    /// A client is taken out while it runs an operation.
    clients: [Option<Client>; CLIENTS],
    /// The process that reads the tables after each operation.
    observer: Client,
    visible: VisibleTables,
    events: Vec<Event>,
    /// Set once an operation has stalled: the number of events then, and what it had made visible.
    stalled: Option<(usize, Option<VisibleTables>)>,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut generator = Generator::new(seed);
        let environment = Arc::new(TestEnvironment::new(seed));
        let store = FIRST_DATABASES[generator.random.below(2)].copy();
        let mut world = Self {
            generator,
            clients: std::array::from_fn(|_| Some(Client::new(&store, &environment))),
            observer: Client::new(&store, &environment),
            environment,
            store,
            visible: VisibleTables::new(),
            events: Vec::new(),
            stalled: None,
        };
        world.observe();
        world
    }

    /// Returns the tables, if one has a new version.
    fn observe(&mut self) -> Option<VisibleTables> {
        self.environment.advance(Duration::from_secs(1));
        let visible = execute::observe(&self.observer.database, &self.visible);
        let visible = visible.expect("the latest versions can be read")?;
        self.visible = visible.clone();
        Some(visible)
    }

    fn new_client(&self) -> Client {
        Client::new(&self.store, &self.environment)
    }

    /// Puts `client` back after an operation with `faults`. If it died, the power may be cut too.
    fn recover(&mut self, index: usize, client: Client, faults: Option<Faults>, outcome: &Outcome) {
        self.clients[index] = Some(client);
        let Some(faults) = faults else { return };
        self.store.land_late_puts();
        let has_died = faults.fault == Fault::Die;
        // Other clients may have read an entry that is not durable yet, so no cut follows a stall.
        let is_cut = (has_died || *outcome == Outcome::Unknown)
            && self.stalled.is_none()
            && self.generator.random.one_in(3);
        if is_cut {
            self.store.client().crash();
            self.observer = self.new_client();
        } else if *outcome == Outcome::Unknown {
            self.store.settle();
        }
        for other in (0..CLIENTS).filter(|other| is_cut || (has_died && *other == index)) {
            let new = self.new_client();
            self.clients[other].replace(new).into_iter().for_each(Client::kill);
        }
    }

    /// Records an operation that has ended. One that became visible before it stalled goes before the work
    /// that ran during the stall.
    fn record(&mut self, mut event: Event) {
        if let Some((index, visible @ Some(_))) = self.stalled.take() {
            self.events.insert(index, Event { visible, ..event.clone() });
            // The events that began since then have moved by one.
            self.events[index + 1..].iter_mut().for_each(|later| later.start += 1);
            if !matches!(event.operation, Operation::Maintain(..)) {
                event.operation = Operation::Observe;
            }
        }
        event.visible = self.observe();
        self.events.push(event);
    }

    /// Reads the tables at some earlier times and at the end, verifies one, and checks their recovery.
    fn finish(&mut self) -> Result<()> {
        let database = self.new_client().database;
        let tables = [database.table(PLAIN)?, database.table(PARTITIONED)?];
        let is_vacuumed = (self.events.iter()).any(|event| {
            matches!(event.operation, Operation::Maintain(_, Maintenance::Vacuum { .. }))
        });
        let mut times = Vec::new();
        for table in &tables {
            let history = table.history()?;
            times.extend(history.last().map(|last| last.timestamp));
            times.push(self.generator.random.pick(&history).timestamp);
        }
        for time in times {
            let read = [PLAIN, PARTITIONED].into_iter().zip(&tables).map(|(name, table)| {
                Ok((name, execute::contents(&table.snapshot_at_time(time)?)?))
            });
            let operation = match read.collect::<Result<_>>() {
                Err(Error::InvalidInput { .. } | Error::NotFound { .. }) if is_vacuumed => continue,
                found => Operation::TimeTravel(found?),
            };
            self.record_read(self.events.len(), operation);
        }
        self.generator.random.pick(&tables).verify()?.pop().map_or(Ok(()), Err)?;
        recovery::check_recovery(&self.store, &mut self.generator.random)
    }

    /// Records what a process other than the clients has read.
    fn record_read(&mut self, start: usize, operation: Operation) {
        let outcome = Outcome::Done;
        self.events.push(Event { client: CLIENTS, start, operation, outcome, visible: None });
    }
}

/// The world, which a stalled operation shares with the work that runs during its stall.
#[derive(Clone)]
struct Shared(Arc<Mutex<World>>);

impl Shared {
    fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets one client, which is not stalled, take its next step.
    fn step(&self, may_disturb: bool) {
        let (index, operations) = {
            let World { clients, generator, .. } = &mut *self.world();
            let idle =
                clients.iter().enumerate().filter_map(|(at, client)| Some((at, client.as_ref()?)));
            let (index, client) = generator.random.pick(&Vec::from_iter(idle));
            (index, client.choose(generator))
        };
        for operation in operations {
            if !self.run(index, operation, may_disturb) {
                break;
            }
        }
    }

    /// Runs and records one operation, and returns whether the client then has an open transaction.
    fn run(&self, index: usize, operation: Operation, may_disturb: bool) -> bool {
        let mut world = self.world();
        let mut client = world.clients[index].take().expect("the client is not stalled");
        let (start, outer_stall) = (world.events.len(), world.stalled.take());
        let random = &mut world.generator.random;
        let commits = matches!(
            operation,
            Operation::Commit | Operation::Autocommit(_) | Operation::Maintain(..)
        );
        let is_disturbed = may_disturb && random.one_in(if commits { 2 } else { 12 });
        let faults = (is_disturbed && random.one_in(3)).then(|| Faults::any(random, commits));
        // A transaction that stalls as it begins may have either snapshot.
        let stalls = is_disturbed && !matches!(operation, Operation::Begin { .. });
        let stall = (stalls && (faults.is_none() || random.one_in(2)))
            .then(|| [Stall::Put, Stall::Request(random.below(6))][random.below(2)]);
        let (shared, steps) = (self.clone(), 1 + random.below(4));
        drop(world);

        client.disturb(faults, stall, move || shared.work_during_stall(steps));
        let result = client.run(&operation);
        client.calm();

        let mut world = self.world();
        let was_stalled = world.stalled.is_some();
        let mut outcome = result
            .unwrap_or_else(|error| execute::outcome_of(error, faults.is_some(), was_stalled));
        let is_abandoned = matches!(
            (&operation, &outcome),
            (Operation::Rollback, _) | (Operation::Commit, Outcome::Conflict(_))
        );
        if is_abandoned
            && faults.is_none()
            && let Some(path) = client.leftover()
        {
            outcome = Outcome::Unexpected(format!("{path} was not deleted"));
        }
        world.recover(index, client, faults, &outcome);
        world.record(Event { client: index, start, operation, outcome, visible: None });
        world.stalled = outer_stall;
        world.clients[index].as_ref().is_some_and(Client::is_in_transaction)
    }

    /// Updates the backup in `target`. The clients work while it stalls at one of its requests there.
    fn back_up(&self, target: &TestStore, options: &BackupOptions) -> Result<()> {
        let mut world = self.world();
        let (start, source) = (world.events.len(), world.new_client());
        let target = Client::new(target, &world.environment);
        let (stall, shared) = (Stall::Request(world.generator.random.below(12)), self.clone());
        drop(world);

        target.disturb(None, Some(stall), move || (0..4).for_each(|_| shared.step(false)));
        source.database.backup(&target.database, options)?;
        target.store.script(|_| None);
        let tables = execute::observe(&target.database, &VisibleTables::new())?.into_iter();
        let found = tables.flatten().map(|(name, table)| (name, table.contents)).collect();
        self.world().record_read(start, Operation::Backup(found));
        damage_in(&target.database)?.pop().map_or(Ok(()), Err)
    }

    fn work_during_stall(&self, steps: usize) {
        let mut world = self.world();
        let visible = world.observe();
        world.stalled = Some((world.events.len(), visible));
        drop(world);
        (0..steps).for_each(|_| self.step(false));
    }
}
