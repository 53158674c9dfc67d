//! A seeded simulation of several clients that work on one table.
//!
//! Each operation is a job of one or more steps, such as plan, run and commit. The simulation runs one step of a random
//! job at a time, so other jobs can commit between the steps of a job.

mod check;
mod computed;
mod database;
mod jobs;
mod scope;
mod table;
mod trace;
mod transactions;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use fragmenta::store::{MemoryStore, Store};
use fragmenta::{Database, DatabaseOptions, Error, IndexSpec, Table, Version, WriteOptions};

use self::computed::{CHAIN, Definition, FACTORS, scale};
pub use self::database::DatabaseHistory;
use self::jobs::{Effect, Job, Next};
use self::trace::Trace;
pub use self::transactions::{TransactionCounts, TransactionHistory};
use crate::{Fault, Model, Random, TestEnvironment, TestStore};

/// Interleaves the plan, run and commit steps of every kind of operation, on a store that fails and
/// crashes, and compares the table with a [`Model`] after each step.
///
/// The model applies each change at its commit, to the rows as they are then. So a lost update, or any commit that
/// should have been a conflict, shows up as a difference from the model.
///
/// ```
/// fragmenta_testkit::History::new(7, 30).check();
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct History {
    seed: u64,
    steps: usize,
}

impl History {
    /// Creates a history of `steps` steps, which the seed determines.
    pub fn new(seed: u64, steps: usize) -> Self {
        Self { seed, steps }
    }

    /// Runs the history on a store in memory.
    ///
    /// # Panics
    /// If the engine misbehaves. The steps that led to the failure are printed.
    pub fn check(self) {
        self.check_on(MemoryStore::new);
    }

    /// Like [`check`](Self::check), but keeps every file in a store of your own. Faults are injected above that store.
    ///
    /// # Panics
    /// If the engine or the store misbehaves, or if `new_store` returns a store that is not empty.
    pub fn check_on<S: Store + 'static>(self, new_store: impl FnOnce() -> S) {
        let mut world = World::new(self, TestStore::over(assert_empty(new_store())));
        (0..self.steps).for_each(|_| world.step());
        world.check_files();
    }
}

/// The state that the table should have at one version.
#[derive(Clone)]
struct Expected {
    model: Model,
    tags: BTreeMap<String, Version>,
    floor: Version,
    /// The scope of the scoped index, if that index exists.
    scope: Option<scope::Scope>,
    /// The definitions of the computed columns, in the order of [`CHAIN`].
    definitions: [Definition; 2],
}

struct World {
    random: Random,
    environment: Arc<TestEnvironment>,
    store: TestStore,
    clients: Vec<(TestStore, Table)>,
    expected: Expected,
    /// The expected state of each version, starting at version 1.
    versions: Vec<Expected>,
    /// The partition column and the definition of the scoped index. Half of all histories have them.
    partitioned: Option<(&'static str, IndexSpec)>,
    jobs: Vec<Job>,
    /// The number of crashes and vacuums so far. Either can delete the files of a job that has not committed yet.
    file_losses: usize,
    trace: Trace,
}

impl World {
    fn new(history: History, store: TestStore) -> Self {
        let mut random = Random::new(history.seed);
        let environment = Arc::new(TestEnvironment::new(history.seed));
        let rows = table::rows(&mut random, 9);
        let column = random.pick(&[None, None, Some("a"), Some("b")]);
        open(&store, &environment)
            .create_table_with(
                "t",
                rows.clone(),
                &WriteOptions::new().rows_per_fragment(3).partition_by(column),
            )
            .expect("the store works");
        let mut model = Model::new(&rows.schema()).partitioned_by(column.as_slice());
        model.append(&rows);
        let definitions = [Definition { factor: FACTORS[0], since: 0 }; 2];
        let expected = Expected {
            model,
            tags: BTreeMap::new(),
            floor: Version::new(1),
            scope: None,
            definitions,
        };
        let versions = vec![expected.clone()];
        let partitioned = column.zip(Some(table::index(&mut random)));
        let mut world = Self {
            random,
            environment,
            store,
            clients: Vec::new(),
            expected,
            versions,
            partitioned,
            jobs: Vec::new(),
            file_losses: 0,
            trace: Trace::new(history),
        };
        world.restart_clients();
        let first = world.clients[0].1.clone();
        for (column, input) in CHAIN {
            first
                .add_computed_column(column, scale(FACTORS[0]).of([input]))
                .expect("the store works");
            world.expected.model.add_column(column);
            world.versions.push(world.expected.clone());
        }
        for name in jobs::INDEXES {
            first.create_index(name, table::index(&mut world.random)).expect("the store works");
            world.versions.push(world.expected.clone());
        }
        world
    }

    fn restart_clients(&mut self) {
        let client = |_| {
            let store = self.store.client();
            let table = open(&store, &self.environment).table("t").expect("the catalog is durable");
            (store, table)
        };
        self.clients = (0..2).map(client).collect();
    }

    fn head(&self) -> Version {
        Version::new(self.versions.len() as u64)
    }

    fn step(&mut self) {
        self.environment.advance(Duration::from_secs(self.random.pick(&[1, 1, 1, 300_000])));
        let job = match self.jobs.len() {
            waiting if self.random.below(4) < waiting.min(3) => {
                self.jobs.swap_remove(self.random.below(waiting))
            }
            _ => jobs::any(self),
        };
        let ((store, table), is_faulty) = (self.random.pick(&self.clients), self.random.one_in(8));
        if is_faulty {
            let chance = Mutex::new(Random::new(self.random.below(usize::MAX) as u64));
            let odds = self.random.pick(&[2, 3, 8]);
            store.script(move |request| {
                let mut chance = chance.lock().unwrap_or_else(PoisonError::into_inner);
                let faults = [
                    Fault::Fail,
                    Fault::Refuse,
                    Fault::LandThenFail,
                    Fault::LandThenFail,
                    Fault::LandLate,
                    Fault::Die,
                ];
                chance
                    .one_in(if request.is_commit() { 2 } else { odds * 4 })
                    .then(|| chance.pick(&faults))
            });
        }
        let Job { name, read, file_losses, effect, run } = job;
        let outcome = run(&table);
        store.take_requests();
        self.trace.push(format!(
            "{name} from {read} at {}{}: {:?}",
            self.head(),
            if is_faulty { ", with faults" } else { "" },
            outcome.as_ref().map(Next::describe)
        ));
        if is_faulty {
            self.recover();
        }

        let latest = self.clients[0].1.snapshot().expect("the head can be read").version();
        let has_committed = latest != self.head();
        assert!(!has_committed || latest == self.head().next(), "one step made several versions");
        match outcome {
            Ok(Next::Then(run)) => {
                self.jobs.push(Job { name, read, file_losses, effect: effect.clone(), run })
            }
            Ok(Next::Done(version)) => assert!(
                version.is_none_or(|version| version == latest),
                "an acknowledged commit is lost"
            ),
            Err(Error::UnknownOutcome { .. }) => {
                assert!(
                    is_faulty || file_losses < self.file_losses,
                    "an outcome is unknown for no reason"
                )
            }
            Err(error) => {
                assert!(
                    !has_committed || name == jobs::VACUUM,
                    "a commit that failed has happened"
                );
                let is_contention = matches!(error, Error::Conflict { .. }) && read < self.head();
                assert!(
                    is_faulty
                        || is_contention
                        || file_losses < self.file_losses
                        || name.ends_with('?'),
                    "an error has no cause"
                );
            }
        }
        if has_committed {
            self.apply(&effect);
            self.file_losses += usize::from(name == jobs::VACUUM);
        }
        self.check_step();
    }

    /// Lands the delayed puts, crashes the store half of the time, and restarts every client.
    fn recover(&mut self) {
        self.store.land_late_puts();
        if self.random.one_in(2) {
            self.store.crash();
            self.file_losses += 1;
        }
        self.store.settle();
        self.restart_clients();
    }

    fn apply(&mut self, effect: &Effect) {
        effect(&mut self.expected, &self.versions);
        self.versions.push(self.expected.clone());
    }
}

/// Returns `store` if it has no files. A simulation damages and deletes files, so it must not be given real data.
fn assert_empty<S: Store>(store: S) -> S {
    let files = store.inventory("").expect("the store works");
    assert!(files.is_empty(), "a simulation needs an empty store");
    store
}

fn open(store: &TestStore, environment: &Arc<TestEnvironment>) -> Database {
    let options = DatabaseOptions::new().cache_bytes(4 << 20).environment(environment.clone());
    FACTORS
        .into_iter()
        .fold(Database::with_store(Arc::new(store.clone()), options), |db, factor| {
            db.with_function(scale(factor))
        })
}
