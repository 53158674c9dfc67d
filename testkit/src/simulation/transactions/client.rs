//! A simulated process, with its own handle and at most one open transaction.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use fragmenta::{Database, DatabaseOptions, Isolation, Result, Savepoint, Transaction};

use super::execute::{execute, maintain};
use super::generate::Generator;
use super::record::{Operation, Outcome, Statement};
use crate::{Fault, Random, Request, TestEnvironment, TestStore, Verb};

pub(super) struct Client {
    pub(super) store: TestStore,
    pub(super) database: Database,
    transaction: Option<Transaction>,
    savepoints: Vec<Savepoint>,
    /// The transaction's last statement.
    previous: Option<Statement>,
    /// The data and index files that were written since the last transaction began.
    uploads: Vec<String>,
}

/// Which of an operation's requests fail, and how.
#[derive(Clone, Copy, Debug)]
pub(super) struct Faults {
    pub(super) fault: Fault,
    /// Whether only the puts of the log's entries count.
    is_in_commit: bool,
    first: usize,
    count: usize,
}

impl Faults {
    pub(super) fn any(random: &mut Random, commits: bool) -> Self {
        use Fault::*;
        let is_in_commit = commits && random.one_in(2);
        Self {
            fault: random.pick(&[Fail, Refuse, LandThenFail, LandLate, Die, Die]),
            is_in_commit,
            first: if is_in_commit { 0 } else { random.below(12) },
            count: random.pick(&[1, 2, 1000]),
        }
    }
}

/// Where an operation stalls while other clients work.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stall {
    /// Before the request with this number.
    Request(usize),
    /// Within the put of its entry, after its files were made durable.
    Put,
}

impl Client {
    pub(super) fn new(store: &TestStore, environment: &Arc<TestEnvironment>) -> Self {
        let store = store.client();
        let options = DatabaseOptions::new().cache_bytes(1 << 20).environment(environment.clone());
        Self {
            database: Database::with_store(Arc::new(store.clone()), options),
            store,
            transaction: None,
            savepoints: Vec::new(),
            previous: None,
            uploads: Vec::new(),
        }
    }

    /// Chooses what this client does next.
    pub(super) fn choose(&self, generator: &mut Generator) -> Vec<Operation> {
        let number = generator.random.below(20);
        let mut statements = |previous: Option<&Statement>| {
            Vec::from_iter(generator.statements(previous).into_iter().map(Operation::Execute))
        };
        match (self.transaction.is_some(), number) {
            (false, 0..15) => {
                let begin = Operation::Begin { is_serializable: number.is_multiple_of(2) };
                [vec![begin], statements(None), statements(None)].concat()
            }
            (false, 15..18) => vec![Operation::Autocommit(generator.statement(None))],
            (false, _) => {
                let (table, maintenance) = generator.maintenance();
                vec![Operation::Maintain(table, maintenance)]
            }
            (true, 0..8) => vec![Operation::Commit],
            (true, 8) => vec![Operation::Rollback],
            (true, 9..11) => {
                [vec![Operation::Savepoint], statements(self.previous.as_ref())].concat()
            }
            (true, 11..16) if !self.savepoints.is_empty() => {
                vec![Operation::RollbackTo(generator.random.below(self.savepoints.len()))]
            }
            (true, _) => statements(self.previous.as_ref()),
        }
    }

    pub(super) fn is_in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    pub(super) fn run(&mut self, operation: &Operation) -> Result<Outcome> {
        const IS_OPEN: &str = "the operation was chosen for an open transaction";
        match operation {
            Operation::Begin { is_serializable } => {
                let isolation =
                    if *is_serializable { Isolation::Serializable } else { Isolation::Snapshot };
                (self.savepoints, self.uploads) = (Vec::new(), Vec::new());
                self.transaction = Some(self.database.begin_with(isolation)?);
            }
            Operation::Execute(statement) => {
                self.previous = Some(statement.clone());
                return execute(self.transaction.as_ref().expect(IS_OPEN), statement);
            }
            Operation::Savepoint => {
                self.savepoints.push(self.transaction.as_ref().expect(IS_OPEN).savepoint()?);
            }
            Operation::RollbackTo(index) => {
                self.savepoints.truncate(index + 1);
                self.transaction.as_ref().expect(IS_OPEN).rollback_to(&self.savepoints[*index])?;
            }
            Operation::Rollback => self.transaction.take().expect(IS_OPEN).rollback(),
            Operation::Commit => self.transaction.take().expect(IS_OPEN).commit()?,
            Operation::Autocommit(statement) => return execute(&self.database, statement),
            Operation::Maintain(table, maintenance) => {
                maintain(&self.database, table, *maintenance)?
            }
            Operation::Observe | Operation::TimeTravel(_) | Operation::Backup(_) => {}
        }
        Ok(Outcome::Done)
    }

    /// Injects `faults` into the next operation, and runs `concurrent_work` when it reaches `stall`.
    pub(super) fn disturb(
        &self,
        faults: Option<Faults>,
        stall: Option<Stall>,
        concurrent_work: impl FnOnce() + Send + 'static,
    ) {
        let mut work = Some(concurrent_work);
        if let Some(work) = work.take_if(|_| matches!(stall, Some(Stall::Put))) {
            self.store.stall(Request::is_commit, work);
        }
        let work = Mutex::new(work);
        let (stall_points, fault_points) = (AtomicUsize::new(0), AtomicUsize::new(0));
        self.store.script(move |request| {
            // A read of a table's file may hold a lock that the client's other threads need.
            if let Some(Stall::Request(number)) = stall
                && !(request.verb == Verb::Read && request.path.starts_with("tables/"))
                && stall_points.fetch_add(1, Ordering::SeqCst) == number
            {
                let work = work.lock().unwrap_or_else(PoisonError::into_inner).take();
                work.into_iter().for_each(|work| work());
            }
            let Faults { fault, first, count, .. } =
                faults.filter(|faults| request.is_commit() || !faults.is_in_commit)?;
            (first..first + count)
                .contains(&fault_points.fetch_add(1, Ordering::SeqCst))
                .then_some(fault)
        });
    }

    /// Ends the faults and the stall of [`disturb`](Self::disturb).
    pub(super) fn calm(&mut self) {
        self.store.script(|_| None);
        self.store.stall(|_| false, || {});
        let requests = self.store.take_requests().into_iter();
        let uploads =
            requests.filter(|request| request.verb == Verb::Upload).map(|request| request.path);
        self.uploads.extend(uploads.filter(|path| path.starts_with("tables/")));
    }

    /// Returns a file of the last transaction that still exists.
    pub(super) fn leftover(&self) -> Option<&String> {
        self.uploads.iter().find(|path| self.store.file(path).is_some())
    }

    /// Ends the process without letting it clean up.
    pub(super) fn kill(self) {
        self.store.script(|_| Some(Fault::Die));
    }
}
