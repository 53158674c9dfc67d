//! A SQL session that Python's threads share, and the rules for who may use its transaction.
//!
//! Every statement runs on a fork of the session, so the session's lock is held only briefly. If a statement changes
//! the session's state, its fork then becomes the session. A transaction that one script begins and ends is therefore
//! never visible to other threads.

use std::sync::{Arc, Mutex, Weak};

use fragmenta::{Database, Error, Monitor, Result, TransactionOptions};
use fragmenta_sql::{BlockingOutput, BlockingSession, Statement};

use crate::lock::locked;

/// Identifies the Python thread that made a call, whichever thread does the work.
pub(crate) struct Caller(Weak<()>);

impl Caller {
    pub(crate) fn current() -> Self {
        thread_local!(static ALIVE: Arc<()> = Arc::new(()));
        Self(ALIVE.try_with(Arc::downgrade).unwrap_or_default())
    }
}

pub(crate) struct SharedSession {
    state: Mutex<State>,
    /// Held while a fork is being changed, so that two changes cannot overwrite each other.
    changing: Mutex<()>,
    /// Whether this is the session of a `fragmenta.Transaction`, which refuses all work once the transaction has ended.
    is_transaction: bool,
}

struct State {
    session: BlockingSession,
    /// The process that made the last change, and so the one that began the open transaction, if there is one.
    process: u32,
    /// The thread whose `BEGIN` is open. Any thread may use a `fragmenta.Transaction`, so that has no owner.
    owner: Option<Weak<()>>,
}

impl State {
    fn has_inherited_transaction(&self) -> bool {
        self.session.is_in_transaction() && self.process != std::process::id()
    }

    fn is_owned_by_other_than(&self, caller: &Caller) -> bool {
        self.owner.as_ref().is_some_and(|owner| !owner.ptr_eq(&caller.0))
    }

    fn roll_back(&mut self) -> Result<()> {
        self.owner = None;
        self.session.rollback()
    }
}

impl SharedSession {
    pub(crate) fn new(session: BlockingSession) -> Self {
        Self {
            is_transaction: session.is_in_transaction(),
            state: Mutex::new(State { session, process: std::process::id(), owner: None }),
            changing: Mutex::default(),
        }
    }

    /// Returns a new session that is bound to a new transaction.
    pub(crate) fn begin(
        &self,
        caller: &Caller,
        options: TransactionOptions,
        monitor: &Monitor,
    ) -> Result<Self> {
        let mut session = self.fork(caller, monitor)?;
        session.begin(options)?;
        session.set_monitor(Monitor::new());
        Ok(Self::new(session))
    }

    pub(crate) fn commit(&self, caller: &Caller, monitor: &Monitor) -> Result<()> {
        self.change(caller, monitor, BlockingSession::commit)
    }

    /// Rolls back the open transaction, and returns whether there was one.
    pub(crate) fn abandon(&self) -> Result<bool> {
        let mut state = locked(&self.state);
        if !state.session.is_in_transaction() || state.has_inherited_transaction() {
            return Ok(false);
        }
        state.roll_back().map(|()| true)
    }

    /// Fails the open transaction, unless it belongs to another thread.
    pub(crate) fn fail_transaction(&self, caller: &Caller) {
        let state = locked(&self.state);
        if !state.is_owned_by_other_than(caller) {
            state.session.fail_transaction();
        }
    }

    pub(crate) fn is_in_transaction(&self) -> bool {
        locked(&self.state).session.is_in_transaction()
    }

    pub(crate) fn configure(&self, change: impl FnOnce(&Database) -> Database) {
        let _changing = locked(&self.changing);
        locked(&self.state).session.configure(change);
    }

    /// Returns the database's handle, unless a transaction is involved. It does not block.
    pub(crate) fn database_outside_transaction(&self) -> Option<Database> {
        let session = &locked(&self.state).session;
        (!self.is_transaction && !session.is_in_transaction()).then(|| session.database().clone())
    }

    /// Returns the handle of the open transaction, or else of the database.
    pub(crate) fn database(&self, caller: &Caller) -> Result<Database> {
        self.fork(caller, &Monitor::new())?.current_database()
    }

    /// Runs `statement` if it is a quick lookup, and `caller` may use the session. See [`BlockingSession::try_lookup`].
    pub(crate) fn try_lookup(
        &self,
        caller: &Caller,
        statement: &Statement,
    ) -> Option<BlockingOutput> {
        // Forking for another thread may roll back a transaction, and that error must reach the caller.
        let is_foreign = locked(&self.state).is_owned_by_other_than(caller);
        (!is_foreign).then(|| self.fork(caller, &Monitor::new()).ok())??.try_lookup(statement)
    }

    /// Calls `run` for each statement, up to the first error.
    pub(crate) fn run_script(
        &self,
        caller: &Caller,
        monitor: &Monitor,
        mut statements: impl Iterator<Item = Result<Statement>>,
        mut run: impl FnMut(&mut BlockingSession, Statement) -> Result<()>,
    ) -> Result<()> {
        while let Some(statement) = statements.next().transpose()? {
            if !statement.is_setting() {
                run(&mut self.fork(caller, monitor)?, statement)?;
                continue;
            }
            self.change(caller, monitor, |session| {
                run(session, statement)?;
                while session.is_in_transaction()
                    && let Some(statement) = statements.next().transpose()?
                {
                    run(session, statement)?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Runs `work` on a fork, which then becomes the session, even if `work` fails.
    fn change(
        &self,
        caller: &Caller,
        monitor: &Monitor,
        work: impl FnOnce(&mut BlockingSession) -> Result<()>,
    ) -> Result<()> {
        let _changing = locked(&self.changing);
        let mut session = self.fork(caller, monitor)?;
        let outcome = work(&mut session);
        // Later calls must not inherit this call's monitor, which may have been cancelled.
        session.set_monitor(Monitor::new());
        let owner = (session.is_in_transaction() && !self.is_transaction).then(|| caller.0.clone());
        *locked(&self.state) = State { session, process: std::process::id(), owner };
        outcome
    }

    /// Returns a fork of the session. Fails if the work of `caller` would end up in the wrong transaction, or in none.
    pub(crate) fn fork(&self, caller: &Caller, monitor: &Monitor) -> Result<BlockingSession> {
        let mut state = locked(&self.state);
        let refusal = if self.is_transaction && !state.session.is_in_transaction() {
            "the transaction has ended; use the database, or start another transaction"
        } else if state.has_inherited_transaction() {
            "the transaction belongs to the process that this one was forked from; connect again"
        } else if !state.is_owned_by_other_than(caller) {
            let mut session = state.session.fork();
            session.set_monitor(monitor.clone());
            return Ok(session);
        } else if state.owner.as_ref().is_some_and(|owner| owner.strong_count() > 0) {
            "another thread has run BEGIN on this connection; threads that share a connection must use db.transaction()"
        } else {
            state.roll_back()?;
            "the thread that ran BEGIN on this connection has ended, so its transaction was rolled back"
        };
        Err(Error::invalid(refusal))
    }
}

impl Drop for SharedSession {
    fn drop(&mut self) {
        let state = locked(&self.state);
        if state.has_inherited_transaction() {
            // Dropping the last fork would delete files that the parent process is going to commit.
            std::mem::forget(state.session.fork());
        }
    }
}
