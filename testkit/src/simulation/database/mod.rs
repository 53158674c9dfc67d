//! A seeded simulation of several clients on several tables, which share one log.

mod damage;
mod operations;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use fragmenta::arrow::datatypes::{DataType, Field, Schema};
use fragmenta::store::{MemoryStore, Store};
use fragmenta::{BackupOptions, Database, DatabaseOptions, Error, Result};

pub(super) use self::damage::damage_in;
use self::operations::{DatabaseModel, FILLER, Kind, Operation, Tables, observe};
use super::assert_empty;
use super::trace::Trace;
use crate::{Fault, Random, Request, TestEnvironment, TestStore};

/// Creates, replaces, changes, drops and backs up tables, and compares the database with a model after each step.
///
/// Requests fail, puts are refused or land late, the disk fills up, the power is cut, files are lost, and a writer
/// stalls at its commit while another writer commits. Some statements read the table that they replace.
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
    /// Creates a history of `steps` steps, which the seed determines.
    pub fn new(seed: u64, steps: usize) -> Self {
        Self { seed, steps }
    }

    /// Runs the history on stores in memory.
    ///
    /// # Panics
    /// If the engine misbehaves. The steps that led to the failure are printed.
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
        let damage = damage_in(&database).expect("the store works");
        assert!(damage.is_empty(), "{damage:?}");
        // After a fault the newest entry may lack its receipt, so losing it would go undetected. Commit once more.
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
    /// The backup's store, and the tables that it should hold once a backup has succeeded.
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

    /// Makes some of a client's requests fail, at random.
    fn inject_faults(&mut self, store: &TestStore) {
        let chance = Mutex::new(Random::new(self.random.below(usize::MAX) as u64));
        let odds = self.random.pick(&[6, 12, 60]);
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
        let operation = Operation::any(&mut self.random, &self.model, number, None);
        let client = self.random.below(2);
        let ((store, database), other_client) =
            (self.clients[client].clone(), self.clients[1 - client].1.clone());
        let is_faulty = self.random.one_in(5);
        let is_full = self.random.one_in(12);
        if is_faulty {
            self.inject_faults(&store);
        }
        if is_full {
            store.set_quota(Some(store.used_bytes() + self.random.pick(&[0, 300, 900, 2000])));
        }

        // While this client's first commit is stalled, the other client runs one or two operations.
        let mut concurrent = Vec::new();
        if !is_full && self.random.one_in(3) {
            concurrent.push(Operation::any(
                &mut self.random,
                &self.model,
                number + 1,
                Some(operation),
            ));
            concurrent.extend(self.random.one_in(8).then(Operation::long_fill));
        }
        let done = Arc::new(Mutex::new(Vec::new()));
        let environment = self.environment.clone();
        let record = done.clone();
        store.stall(Request::is_commit, move || {
            environment.advance(Duration::from_secs(1));
            let outcomes =
                concurrent.iter().map(|operation| (*operation, operation.run(&other_client)));
            record.lock().unwrap_or_else(PoisonError::into_inner).extend(outcomes);
        });
        let outcome = operation.run(&database);
        store.stall(|_| false, || {});
        store.set_quota(None);
        self.clients.iter().for_each(|(store, _)| drop(store.take_requests()));
        let done = std::mem::take(&mut *done.lock().unwrap_or_else(PoisonError::into_inner));
        self.trace.push(format!(
            "{operation:?}, faults {is_faulty}, full {is_full}, concurrent {done:?}: {outcome:?}"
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
                "the concurrent operation's outcome differs from the model's"
            );
            self.model = applied.unwrap_or_else(|| self.model.clone());
        }
        self.check_outcome(operation, &read, outcome, is_faulty || is_full, !done.is_empty());
    }

    /// Lands the delayed puts, crashes the store half of the time, and restarts every client.
    fn recover(&mut self) {
        self.store.land_late_puts();
        if self.random.one_in(2) {
            self.store.crash();
        }
        self.store.settle();
        self.restart_clients();
    }

    /// Applies the operation to the model if it took effect, and compares the database with the model.
    fn check_outcome(
        &mut self,
        operation: Operation,
        read: &DatabaseModel,
        outcome: Result<()>,
        is_faulty: bool,
        has_concurrent: bool,
    ) {
        let reader = self.random.pick(&self.clients).1;
        let found = observe(&reader).expect("the database can be read");
        let applied = operation.applied(&self.model, read);
        match outcome {
            Ok(()) => match applied {
                Some(applied) => self.model = applied,
                // A compaction or vacuum that had nothing left to do, or that began before its table was dropped.
                None => assert!(
                    has_concurrent && matches!(operation.kind, Kind::Compact | Kind::Vacuum),
                    "it should have failed"
                ),
            },
            Err(Error::UnknownOutcome { .. }) => {
                assert!(is_faulty || has_concurrent, "an outcome is unknown for no reason");
                if let Some(applied) =
                    applied.filter(|applied| applied.tables == found && found != self.model.tables)
                {
                    self.model = applied;
                }
            }
            Err(Error::Corrupt { .. }) => panic!("an intact database is reported as corrupt"),
            Err(Error::Io(_)) => assert!(is_faulty, "the store failed for no reason"),
            Err(_) => assert!(applied.is_none() || has_concurrent, "an error has no cause"),
        }
        assert_eq!(found, self.model.tables);
    }

    /// Makes a backup and checks it. A backup that fails must leave either the previous backup or the new one intact.
    fn back_up(&mut self) {
        let target = self.backup.0.client();
        let mut options = BackupOptions::default();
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
            let damage = damage_in(&backup).expect("the store works");
            assert!(damage.is_empty(), "the backup is damaged: {damage:?}");
            self.backup.1 = Some(found);
        } else {
            assert!(outcome.is_err() && self.backup.1.is_none(), "the backup is gone");
        }
    }
}
