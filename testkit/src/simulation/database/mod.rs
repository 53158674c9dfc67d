//! A seeded simulation of several clients on several tables, which share one log.

mod damage;
mod operations;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use fragmenta::arrow::datatypes::{DataType, Field, Schema};
use fragmenta::store::{MemoryStore, Store};
use fragmenta::{BackupOptions, Database, DatabaseOptions, Error, Result};

use self::operations::{DatabaseModel, FILLER, Kind, Operation, Tables, observe};
use super::assert_empty;
use super::trace::Trace;
use crate::{Fault, Random, Request, TestEnvironment, TestStore};

/// Creates, replaces, changes, drops and backs up tables, and compares the database with a model after each step.
///
/// Requests fail, puts are refused or land late, the disk fills up, the power is cut, files are lost, and a
/// writer stalls at its commit while another goes on. Some statements read the table that they replace.
///
/// ```
/// fragmenta_testkit::DatabaseHistory::new(7, 20).check();
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DatabaseHistory {
    seed: u64,
    steps: usize,
}

impl DatabaseHistory {
    /// So many steps, which follow from the seed.
    pub fn new(seed: u64, steps: usize) -> Self {
        Self { seed, steps }
    }

    /// Runs it.
    ///
    /// # Panics
    /// If the engine does anything that it should not, with the steps that led there.
    pub fn check(self) {
        self.check_on(MemoryStore::new);
    }

    /// Like [`check`](Self::check), but keeps every file in stores of your own. Faults are injected above those stores.
    ///
    /// `new_store` must return a separate, empty store on each call: one for the database, one for its backup, and one
    /// for a copy that is damaged and repaired.
    ///
    /// # Panics
    /// If the engine or a store misbehaves, or if a store is not empty.
    pub fn check_on<S: Store + 'static>(self, mut new_store: impl FnMut() -> S) {
        let mut new_store = || assert_empty(new_store());
        let mut world =
            World::new(self, TestStore::over(new_store()), TestStore::over(new_store()));
        for step in 0..self.steps {
            match world.random.below(12) {
                0 => world.back_up(),
                _ => world.step(2 * step as i64),
            }
        }
        let database = world.open(&world.store.client());
        let damage = damage::damage_in(&database).expect("the store works");
        assert!(damage.is_empty(), "{damage:?}");
        // After a fault the newest entry may lack its receipt, and nothing would show its loss.
        database
            .table(FILLER)
            .and_then(|filler| filler.set_properties(&[("last", Some(""))]))
            .expect("the store works");
        damage::check_loss(
            &world.store.copy_to(new_store()),
            &mut world.random,
            &world.model.tables,
        );
    }
}

struct World {
    history: DatabaseHistory,
    random: Random,
    environment: Arc<TestEnvironment>,
    store: TestStore,
    clients: Vec<(TestStore, Database)>,
    model: DatabaseModel,
    /// The backup, and what it holds once it has been made.
    backup: (TestStore, Option<Tables>),
    trace: Trace,
}

impl World {
    fn new(history: DatabaseHistory, store: TestStore, backup: TestStore) -> Self {
        let mut world = Self {
            history,
            random: Random::new(history.seed),
            environment: Arc::new(TestEnvironment::new(history.seed)),
            store,
            clients: Vec::new(),
            model: DatabaseModel::default(),
            backup: (backup, None),
            trace: Trace::new(history),
        };
        world.restart_clients();
        let schema = Schema::new(vec![Field::new("n", DataType::Int64, true)]);
        world.clients[0].1.create_table(FILLER, schema).expect("the store works");
        world
    }

    fn open(&self, store: &TestStore) -> Database {
        let options =
            DatabaseOptions::new().cache_bytes(1 << 20).environment(self.environment.clone());
        Database::with_store(Arc::new(store.clone()), options)
    }

    fn restart_clients(&mut self) {
        self.clients = Vec::from_iter(
            [self.store.client(), self.store.client()]
                .map(|store| (store.clone(), self.open(&store))),
        );
    }

    /// Makes some of a client's requests go wrong.
    fn inject_faults(&mut self, store: &TestStore) {
        let (chance, odds) = (
            Mutex::new(Random::new(self.random.below(usize::MAX) as u64)),
            self.random.pick(&[6, 12, 60]),
        );
        store.script(move |request| {
            let mut chance = chance.lock().unwrap_or_else(PoisonError::into_inner);
            let faults =
                [Fault::Fail, Fault::Refuse, Fault::LandThenFail, Fault::LandLate, Fault::Die];
            chance
                .one_in(if request.is_commit() { odds / 3 } else { odds })
                .then(|| chance.pick(&faults))
        });
    }

    fn step(&mut self, number: i64) {
        self.environment.advance(Duration::from_secs(1));
        let (operation, client) =
            (Operation::any(&mut self.random, &self.model, number, None), self.random.below(2));
        let ((store, database), rival) =
            (self.clients[client].clone(), self.clients[1 - client].1.clone());
        let (is_faulty, is_full) = (self.random.one_in(5), self.random.one_in(12));
        if is_faulty {
            self.inject_faults(&store);
        }
        if is_full {
            store.set_quota(Some(store.used_bytes() + self.random.pick(&[0, 300, 900, 2000])));
        }

        // While this client's first commit is on its way, the other does one or two things.
        let mut meanwhile = Vec::new();
        if !is_full && self.random.one_in(3) {
            meanwhile.push(Operation::any(
                &mut self.random,
                &self.model,
                number + 1,
                Some(operation),
            ));
            meanwhile.extend(self.random.one_in(8).then(Operation::long_fill));
        }
        let (done, environment) = (Arc::new(Mutex::new(Vec::new())), self.environment.clone());
        let record = done.clone();
        store.stall(Request::is_commit, move || {
            environment.advance(Duration::from_secs(1));
            let outcomes = meanwhile.iter().map(|operation| (*operation, operation.run(&rival)));
            record.lock().unwrap_or_else(PoisonError::into_inner).extend(outcomes);
        });
        let outcome = operation.run(&database);
        store.stall(|_| false, || {});
        store.set_quota(None);
        self.clients.iter().for_each(|(store, _)| drop(store.take_requests()));
        let done = std::mem::take(&mut *done.lock().unwrap_or_else(PoisonError::into_inner));
        self.trace.push(format!(
            "{operation:?}, faults {is_faulty}, full {is_full}, beside {done:?}: {outcome:?}"
        ));
        if is_faulty {
            self.recover();
        }

        let read = self.model.clone();
        for (operation, outcome) in &done {
            let applied = operation.applied(&self.model, &self.model);
            assert_eq!(
                applied.is_some(),
                outcome.is_ok(),
                "the rival's outcome is not the model's"
            );
            self.model = applied.unwrap_or_else(|| self.model.clone());
        }
        self.judge(operation, &read, outcome, is_faulty || is_full, !done.is_empty());
    }

    /// Lets what is in flight land or be lost, and restarts every client.
    fn recover(&mut self) {
        self.store.land_late_puts();
        if self.random.one_in(2) {
            self.store.crash();
        }
        self.store.settle();
        self.restart_clients();
    }

    /// Compares the database with the model, and moves the model on if the operation has happened.
    fn judge(
        &mut self,
        operation: Operation,
        read: &DatabaseModel,
        outcome: Result<()>,
        is_faulty: bool,
        has_rival: bool,
    ) {
        let reader = self.random.pick(&self.clients).1;
        let (found, applied) = (
            observe(&reader).expect("the database can be read"),
            operation.applied(&self.model, read),
        );
        match outcome {
            Ok(()) => match applied {
                Some(applied) => self.model = applied,
                // Upkeep that had nothing left to do, or that had begun before its table was dropped.
                None => assert!(
                    has_rival && matches!(operation.kind, Kind::Compact | Kind::Vacuum),
                    "it should have failed"
                ),
            },
            Err(Error::UnknownOutcome { .. }) => {
                assert!(is_faulty || has_rival, "an outcome is unknown for no reason");
                if let Some(applied) =
                    applied.filter(|applied| applied.tables == found && found != self.model.tables)
                {
                    self.model = applied;
                }
            }
            Err(Error::Corrupt { .. }) => panic!("a sound database is called damaged"),
            Err(Error::Io(_)) => assert!(is_faulty, "the store failed for no reason"),
            Err(_) => assert!(applied.is_none() || has_rival, "an error has no cause"),
        }
        assert_eq!(found, self.model.tables);
    }

    /// A backup that fails leaves the one before it, or the new one.
    fn back_up(&mut self) {
        let (target, mut options) = (self.backup.0.client(), BackupOptions::default());
        options.history = self.history.seed.is_multiple_of(2);
        if self.random.one_in(2) {
            self.inject_faults(&target);
        }
        let outcome = self.clients[0].1.backup(&self.open(&target), &options);
        self.trace.push(format!("backup with {options:?}: {outcome:?}"));
        assert!(matches!(outcome, Ok(_) | Err(Error::Io(_) | Error::UnknownOutcome { .. })));
        target.land_late_puts();
        target.crash();
        let backup = self.open(&target.client());
        if backup.check_exists().is_ok() {
            let found = observe(&backup).expect("the backup can be read");
            assert!(
                found == self.model.tables
                    || (outcome.is_err() && Some(&found) == self.backup.1.as_ref()),
                "{found:?}"
            );
            let damage = damage::damage_in(&backup).expect("the store works");
            assert!(damage.is_empty(), "the backup is damaged: {damage:?}");
            self.backup.1 = Some(found);
        } else {
            assert!(outcome.is_err() && self.backup.1.is_none(), "the backup is gone");
        }
    }
}
