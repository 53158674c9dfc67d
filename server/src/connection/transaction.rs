//! The server's part in a transaction: implicit transactions, the default isolation level, and the settings and cursors
//! that a rollback undoes.

use fragmenta_postgres::error::Result;

use super::Connection;
use crate::commands::TransactionControl;
use crate::settings::Settings;

/// The settings that a rollback returns to. Outside a transaction, a request that fails is rolled back too.
#[derive(Default)]
pub(super) struct SavedSettings {
    /// `None` until the transaction changes a setting.
    pub(super) before_transaction: Option<Settings>,
    /// The settings at each savepoint, oldest first.
    savepoints: Vec<(String, Settings)>,
}

impl SavedSettings {
    /// Forgets the savepoint `name` and the later ones, and returns its settings.
    fn release(&mut self, name: &str) -> Option<Settings> {
        let position = self.savepoints.iter().rposition(|(other, _)| other == name)?;
        self.savepoints.drain(position..).next().map(|(_, settings)| settings)
    }
}

impl Connection<'_> {
    /// Begins a transaction that ends with the current request.
    pub(super) fn begin_implicit_transaction(&mut self) -> Result<()> {
        self.session.sql("BEGIN")?;
        self.is_implicit = true;
        self.apply_default_isolation()
    }

    /// Commits or rolls back a request, unless it has left an explicit transaction open.
    pub(super) fn end_implicit_transaction(&mut self, mut has_failed: bool) -> Result<()> {
        if std::mem::take(&mut self.is_implicit) {
            self.portals.retain(|_, portal| portal.is_held);
            self.new_monitor();
            has_failed |= self.session.has_failed_transaction();
            let ended = if has_failed { self.session.rollback() } else { self.session.commit() };
            has_failed |= ended.is_err();
            ended.or_else(|error| self.report(error.into()))?;
        }
        if !self.session.is_in_transaction() {
            self.after_transaction(!has_failed).or_else(|failure| self.report(failure))?;
        }
        self.client.end();
        Ok(())
    }

    /// Updates the server's state after the session has run `control`.
    pub(super) fn after_control(
        &mut self,
        control: &TransactionControl,
        was_in_transaction: bool,
    ) -> Result<()> {
        match control {
            TransactionControl::Begin { has_isolation_level } => {
                // `BEGIN` turns an implicit transaction into an explicit one.
                self.is_implicit = false;
                if !has_isolation_level && !was_in_transaction {
                    self.apply_default_isolation()?;
                }
            }
            TransactionControl::Commit | TransactionControl::Rollback => {
                self.is_implicit &= self.session.is_in_transaction();
                self.after_transaction(*control == TransactionControl::Commit)?;
            }
            TransactionControl::Savepoint(name) => {
                self.saved_settings.savepoints.push((name.clone(), self.settings.clone()));
            }
            TransactionControl::Release(name) => drop(self.saved_settings.release(name)),
            TransactionControl::RollbackTo(name) => {
                if let Some(settings) = self.saved_settings.release(name) {
                    self.saved_settings.savepoints.push((name.clone(), settings.clone()));
                    self.replace_settings(settings)?;
                }
            }
        }
        Ok(())
    }

    /// Closes the cursors that end with the transaction, and restores the settings unless it has committed.
    fn after_transaction(&mut self, has_committed: bool) -> Result<()> {
        self.portals.retain(|_, portal| {
            portal.is_committed |= has_committed;
            portal.is_held && portal.is_committed
        });
        let saved = std::mem::take(&mut self.saved_settings).before_transaction;
        if let Some(settings) = saved.filter(|_| !has_committed) {
            // The monitor of the failed statement may be cancelled.
            self.new_monitor();
            self.replace_settings(settings)?;
        }
        Ok(())
    }

    fn apply_default_isolation(&mut self) -> Result<()> {
        if self.settings.is_serializable() {
            self.session.sql("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")?;
        }
        Ok(())
    }
}
