//! Begins and ends the transaction of a session.

use std::sync::Arc;

use fragmenta::{Database, Error, Result, TransactionOptions, Warning};
use fragmenta_provider::bridge::{blocking, cancellable};
use fragmenta_provider::formula::CompilerAt;

use super::{Connection, Session};
use crate::clock;
use crate::output::{Output, texts};
use crate::runtime::in_runtime;
use crate::syntax::TransactionCommand;
use crate::transaction::{Access, Modes, OpenTransaction};
use crate::views::with_shared_cache;

impl Connection {
    pub(super) fn outside_transaction(&self) -> Access {
        (self.database.clone(), self.cache.clone())
    }

    /// Gives a handle the session's settings and the transaction's time, and makes it refresh views with the arrangements in `cache`.
    pub(super) fn configured(&self, (database, cache): Access) -> Access {
        let database = with_shared_cache(&database.with_settings_of(&self.database), cache.clone());
        match &self.transaction {
            Some(open) => (database.with_compiler(Arc::new(CompilerAt(open.started_at))), cache),
            None => (database, cache),
        }
    }

    /// Returns the handle to the stored database. Inside a transaction, the first call takes the snapshot.
    pub(super) async fn stored(&self) -> Result<Access> {
        let Some(transaction) = self.transaction.clone() else {
            return Ok(self.outside_transaction());
        };
        transaction.check_open()?;
        let database = self.database.clone();
        Ok(self.configured(match transaction.started() {
            Some(access) => access,
            None => blocking(move || transaction.stored(&database)).await?,
        }))
    }
}

impl Session {
    /// Starts a transaction, and takes its snapshot at once. Fails if a transaction is open.
    pub async fn begin(&mut self, options: impl Into<TransactionOptions>) -> Result<()> {
        if self.is_in_transaction() {
            return Err(Error::invalid(Warning::AlreadyInTransaction));
        }
        let transaction = self.new_transaction(options.into().into())?;
        let connection = Connection { transaction: Some(transaction), ..self.connection.clone() };
        connection.stored().await?;
        self.connection = connection;
        Ok(())
    }

    /// Commits the open transaction. The transaction ends even if this fails.
    ///
    /// A transaction that [has failed](Self::has_failed_transaction) is rolled back, and the result is an error. After
    /// [`Error::Conflict`], nothing was committed and the transaction may be run again.
    pub async fn commit(&mut self) -> Result<()> {
        let transaction =
            self.take_transaction().ok_or_else(|| Error::invalid(Warning::NoTransaction))?;
        let Connection { database, temporary, .. } = self.connection.clone();
        let ending = transaction.clone();
        let outcome = in_runtime(cancellable(self.monitor(), move |monitor| {
            ending.commit(&database.with_monitor(monitor))?;
            temporary.purge_dropped();
            Ok(())
        }))
        .await;
        if outcome.is_err() {
            self.restore_settings(&transaction.settings).await?;
        }
        outcome
    }

    /// Rolls back the open transaction, if there is one. That also undoes its `SET` and `USE` statements.
    pub async fn rollback(&mut self) -> Result<()> {
        let Some(transaction) = self.take_transaction() else { return Ok(()) };
        let ended = blocking(move || {
            transaction.roll_back();
            Ok(transaction)
        });
        self.restore_settings(&ended.await?.settings).await
    }

    /// Returns whether a transaction is open, even one that has failed.
    pub fn is_in_transaction(&self) -> bool {
        self.connection.transaction.is_some()
    }

    /// Returns whether the open transaction takes only a rollback, because of an error.
    pub fn has_failed_transaction(&self) -> bool {
        self.connection.transaction.as_ref().is_some_and(|transaction| transaction.has_failed())
    }

    /// Makes the open transaction, if there is one, take only a rollback. A client calls this after an error that the
    /// session did not see, such as a syntax error from a [`Script`](crate::Script).
    pub fn fail_transaction(&self) {
        self.connection.transaction.iter().for_each(|transaction| transaction.fail());
    }

    /// Returns the handle that the next statement would use. If the open transaction has no snapshot yet, this takes it.
    pub async fn current_database(&self) -> Result<Database> {
        Ok(self.connection.stored().await?.0)
    }

    fn new_transaction(&self, modes: Modes) -> Result<Arc<OpenTransaction>> {
        match self.connection.database.is_in_transaction() {
            true => Err(Error::invalid("the session's database is already part of a transaction")),
            false => Ok(OpenTransaction::new(modes, clock::now(), self.save_settings())),
        }
    }

    fn take_transaction(&mut self) -> Option<Arc<OpenTransaction>> {
        self.lent_database.take();
        self.connection.transaction.take()
    }

    pub(super) async fn run_transaction_command(
        &mut self,
        command: TransactionCommand,
    ) -> Result<Output> {
        use TransactionCommand::*;
        let open = self.connection.transaction.clone();
        if !matches!(command, End { .. } | RollbackTo(_)) {
            open.as_ref().map_or(Ok(()), |open| open.check_open())?;
        }
        let modes = open.as_ref().map(|open| open.modes()).unwrap_or_default();
        let warn = |warning| Ok(Output::default().with_warnings(vec![warning]));
        match (command, open) {
            (ShowIsolation, _) => {
                return Output::of([("transaction_isolation", texts([modes.level().name()]))]);
            }
            (ShowReadOnly, _) => {
                let value = if modes.is_read_only() { "on" } else { "off" };
                return Output::of([("transaction_read_only", texts([value]))]);
            }
            (Begin(modes), None) => {
                self.connection.transaction = Some(self.new_transaction(modes)?)
            }
            (Begin(modes), Some(open)) => {
                open.set_modes(modes)?;
                return warn(Warning::AlreadyInTransaction);
            }
            (Set(_) | End { chains: false, .. }, None) => return warn(Warning::NoTransaction),
            (End { .. }, None) => {
                return Err(Error::invalid("AND CHAIN needs an open transaction"));
            }
            (Savepoint(_) | Release(_) | RollbackTo(_), None) => {
                return Err(Error::invalid(
                    "a savepoint needs an open transaction; run BEGIN first",
                ));
            }
            (Set(modes), Some(open)) => open.set_modes(modes)?,
            (Savepoint(name), Some(open)) => open.set_savepoint(name, self.save_settings())?,
            (Release(name), Some(open)) => open.release(&name)?,
            (RollbackTo(name), Some(open)) => {
                let settings = blocking(move || open.roll_back_to(&name)).await?;
                self.restore_settings(&settings).await?
            }
            (End { commits, chains }, Some(_)) => {
                if commits { self.commit().await } else { self.rollback().await }?;
                self.connection.transaction =
                    chains.then(|| self.new_transaction(modes)).transpose()?;
            }
        }
        Ok(Output::default())
    }
}

/// Fails a transaction when it is dropped. A statement that returns an error or is abandoned drops it.
pub(super) struct FailUnlessDone(Option<Arc<OpenTransaction>>);

impl FailUnlessDone {
    pub(super) fn new(transaction: Option<&Arc<OpenTransaction>>) -> Self {
        Self(transaction.cloned())
    }

    /// Disarms the guard. The transaction still fails if reading the rows of `output` does.
    pub(super) fn done(mut self, output: Output) -> Output {
        match self.0.take() {
            Some(transaction) => output.within(&transaction),
            None => output,
        }
    }
}

impl Drop for FailUnlessDone {
    fn drop(&mut self) {
        self.0.iter().for_each(|transaction| transaction.fail());
    }
}
