//! The open transaction of a session: its modes, its named savepoints, and the engine's transactions beneath it.
//!
//! The engine's transaction starts with the first statement that needs the database. Until then the modes may change.
//! Methods that start, end or roll back a transaction block.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::common::config::ConfigOptions;
use fragmenta::{
    Database, Error, Isolation, Result, Savepoint, Timestamp, Transaction, TransactionOptions,
};
use fragmenta_views::ViewCache;

/// An isolation level by its name in SQL. All but the last run under snapshot isolation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Level {
    ReadUncommitted,
    ReadCommitted,
    #[default]
    RepeatableRead,
    Serializable,
}

impl Level {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::ReadUncommitted => "read uncommitted",
            Self::ReadCommitted => "read committed",
            Self::RepeatableRead => "repeatable read",
            Self::Serializable => "serializable",
        }
    }
}

/// The modes that were asked for. The others have their defaults.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Modes {
    pub(crate) level: Option<Level>,
    pub(crate) is_read_only: Option<bool>,
}

impl Modes {
    pub(crate) fn level(self) -> Level {
        self.level.unwrap_or_default()
    }

    pub(crate) fn is_read_only(self) -> bool {
        self.is_read_only.unwrap_or_default()
    }
}

impl From<TransactionOptions> for Modes {
    fn from(options: TransactionOptions) -> Self {
        let level = (options.isolation == Isolation::Serializable).then_some(Level::Serializable);
        Self { level, is_read_only: Some(options.is_read_only) }
    }
}

/// A handle to a database, and the arrangements that go with its versions.
pub(crate) type Access = (Database, Arc<ViewCache>);

/// Everything that `SET` and `USE` can change, as it was at the start of a transaction or at a savepoint.
#[derive(Clone, Debug)]
pub(crate) struct SavedSettings {
    pub(crate) options: Arc<ConfigOptions>,
    pub(crate) memory_limit: u64,
    /// The table properties that the session overrides.
    pub(crate) properties: BTreeMap<String, String>,
    pub(crate) cluster: String,
    pub(crate) reads_current_views: bool,
}

/// A transaction that a session shares with the forks that were made inside it. Dropping it rolls it back.
#[derive(Debug)]
pub(crate) struct OpenTransaction {
    pub(crate) started_at: Timestamp,
    /// The settings that a rollback restores.
    pub(crate) settings: SavedSettings,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    modes: Modes,
    status: Status,
    stored: Option<Started>,
    /// The transaction on the temporary tables.
    temporary: Option<Started>,
    savepoints: Vec<NamedSavepoint>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Status {
    #[default]
    Open,
    Failed,
    Ended,
}

#[derive(Debug)]
struct Started {
    transaction: Transaction,
    /// The state before the first statement, for the savepoints that were set before it.
    start: Savepoint,
    /// Arrangements are identified by version numbers, which in a transaction are provisional. So no other transaction
    /// may share these, and a rollback to a savepoint discards them.
    cache: Arc<ViewCache>,
}

#[derive(Debug)]
struct NamedSavepoint {
    name: String,
    modes: Modes,
    settings: SavedSettings,
    stored: Option<Savepoint>,
    temporary: Option<Savepoint>,
}

impl Started {
    fn new(database: &Database, isolation: Isolation) -> Result<Self> {
        let transaction = database.begin_with(isolation)?;
        Ok(Self { start: transaction.savepoint()?, transaction, cache: Arc::default() })
    }

    fn access(&self) -> Access {
        (Database::clone(&self.transaction), self.cache.clone())
    }

    fn roll_back_to(&mut self, savepoint: Option<&Savepoint>) -> Result<()> {
        self.cache = Arc::default();
        self.transaction.rollback_to(savepoint.unwrap_or(&self.start))
    }
}

impl State {
    fn check_open(&self) -> Result<()> {
        match self.status {
            Status::Open => Ok(()),
            Status::Failed => Err(Error::invalid(
                "the transaction has failed, and takes only a rollback: run ROLLBACK, or ROLLBACK TO a savepoint",
            )),
            Status::Ended => Err(Error::invalid("the transaction has ended")),
        }
    }

    fn enforce_read_only(&self) {
        if let Some(stored) = self.stored.as_ref().filter(|_| self.modes.is_read_only()) {
            stored.transaction.make_read_only();
        }
    }

    /// Returns the position of the newest savepoint called `name`.
    fn find(&self, name: &str) -> Result<usize> {
        let position = self.savepoints.iter().rposition(|savepoint| savepoint.name == name);
        position.ok_or_else(|| Error::invalid(format!("savepoint '{name}' does not exist")))
    }

    fn end(&mut self) -> Self {
        std::mem::replace(self, Self { status: Status::Ended, ..Self::default() })
    }
}

impl OpenTransaction {
    pub(crate) fn new(modes: Modes, started_at: Timestamp, settings: SavedSettings) -> Arc<Self> {
        Arc::new(Self {
            started_at,
            settings,
            state: Mutex::new(State { modes, ..State::default() }),
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn modes(&self) -> Modes {
        self.state().modes
    }

    /// Fails if the transaction has failed or ended.
    pub(crate) fn check_open(&self) -> Result<()> {
        self.state().check_open()
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.state().status == Status::Failed
    }

    pub(crate) fn fail(&self) {
        let mut state = self.state();
        if state.status == Status::Open {
            state.status = Status::Failed;
            state.stored.iter().for_each(|stored| stored.transaction.fail());
        }
    }

    /// Returns the transaction's handle to the stored database, if it has taken its snapshot.
    pub(crate) fn started(&self) -> Option<Access> {
        self.state().stored.as_ref().map(Started::access)
    }

    /// Returns the transaction's handle to the stored `database`. The first call takes the snapshot.
    pub(crate) fn stored(&self, database: &Database) -> Result<Access> {
        let mut state = self.state();
        state.check_open()?;
        if let Some(stored) = &state.stored {
            return Ok(stored.access());
        }
        let isolation = match state.modes.level() {
            Level::Serializable => Isolation::Serializable,
            _ => Isolation::Snapshot,
        };
        let access = state.stored.insert(Started::new(database, isolation)?).access();
        state.enforce_read_only();
        Ok(access)
    }

    /// Like [`stored`](Self::stored), for the temporary `database`. As in PostgreSQL, it is never read-only.
    pub(crate) fn temporary(&self, database: &Database) -> Result<Access> {
        let mut state = self.state();
        state.check_open()?;
        Ok(match &state.temporary {
            Some(temporary) => temporary.access(),
            None => state.temporary.insert(Started::new(database, Isolation::Snapshot)?).access(),
        })
    }

    pub(crate) fn set_modes(&self, wanted: Modes) -> Result<()> {
        let mut state = self.state();
        let current = state.modes;
        let modes = Modes {
            level: wanted.level.or(current.level),
            is_read_only: wanted.is_read_only.or(current.is_read_only),
        };
        let too_late = |what: &str| {
            Err(Error::invalid(format!(
                "{what} must be set before the transaction's first query or savepoint"
            )))
        };
        if state.stored.is_some() || !state.savepoints.is_empty() {
            if modes.level() != current.level() {
                return too_late("the isolation level");
            }
            if current.is_read_only() && !modes.is_read_only() {
                return too_late("READ WRITE");
            }
        }
        state.modes = modes;
        state.enforce_read_only();
        Ok(())
    }

    pub(crate) fn set_savepoint(&self, name: String, settings: SavedSettings) -> Result<()> {
        let mut state = self.state();
        let save = |started: &Option<Started>| {
            started.as_ref().map(|started| started.transaction.savepoint()).transpose()
        };
        let (stored, temporary) = (save(&state.stored)?, save(&state.temporary)?);
        let savepoint = NamedSavepoint { name, modes: state.modes, settings, stored, temporary };
        state.savepoints.push(savepoint);
        Ok(())
    }

    /// Forgets a savepoint and all later ones, and keeps their changes.
    pub(crate) fn release(&self, name: &str) -> Result<()> {
        let mut state = self.state();
        let position = state.find(name)?;
        state.savepoints.truncate(position);
        Ok(())
    }

    /// Undoes the changes since a savepoint, and clears a failure. That savepoint stays, and later ones are forgotten.
    /// Returns the settings that the session had at the savepoint.
    pub(crate) fn roll_back_to(&self, name: &str) -> Result<SavedSettings> {
        let state = &mut *self.state();
        let position = state.find(name)?;
        state.savepoints.truncate(position + 1);
        let savepoint = &state.savepoints[position];
        for (started, point) in
            [(&mut state.stored, &savepoint.stored), (&mut state.temporary, &savepoint.temporary)]
        {
            started.iter_mut().try_for_each(|started| started.roll_back_to(point.as_ref()))?;
        }
        (state.modes, state.status) = (savepoint.modes, Status::Open);
        state.enforce_read_only();
        Ok(savepoint.settings.clone())
    }

    pub(crate) fn roll_back(&self) {
        // The files are deleted after the lock is released.
        let ended = self.state().end();
        drop(ended);
    }

    /// Commits with the monitor and other settings of `database`. The transaction ends whatever the outcome.
    pub(crate) fn commit(&self, database: &Database) -> Result<()> {
        let ended = self.state().end();
        if ended.status == Status::Failed {
            return Err(Error::invalid(
                "the transaction had failed, so it was rolled back and nothing was committed",
            ));
        }
        ended.check_open()?;
        if let Some(Started { mut transaction, .. }) = ended.stored {
            transaction.use_settings_of(database);
            transaction.commit()?;
        }
        let temporary = ended.temporary.map_or(Ok(()), |started| started.transaction.commit());
        // This error must not be a conflict, or the caller would retry and repeat the stored changes.
        temporary.map_err(|cause| {
            let cause = if let Error::Conflict { .. } = cause {
                "a fork of the session changed them meanwhile".to_owned()
            } else {
                cause.to_string()
            };
            Error::invalid(format!(
                "the transaction was committed, except for its changes to temporary tables and views: {cause}"
            ))
        })
    }
}
