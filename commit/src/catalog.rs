//! The database's own log.

use std::sync::Arc;

use fragmenta_format::{
    Catalog, CatalogChange, CatalogEdit, Entity, Error, Features, Flaw, Folder, Result, Stamp,
    TableId, TableName, TransactionId,
};
use fragmenta_store::Store;

use crate::log::{Entry, Log, Proposal, Slot, State, read_referenced};
use crate::{Backoff, Environment};

/// Maps names to tables, under the same protocol as a table's log.
#[derive(Debug)]
pub struct CatalogLog(Log<Catalog>);

impl CatalogLog {
    /// The log of the database in `store`. Nothing is read yet.
    pub fn new(store: Arc<dyn Store>, environment: Arc<dyn Environment>) -> Self {
        Self(Log::new(Folder::catalog(store), environment))
    }

    /// The latest version.
    pub fn head(&self) -> Result<Arc<Catalog>> {
        self.0.head()
    }

    /// Gives `name` to a table. With `replace`, a table that has the name is dropped in the same commit.
    pub fn add_table(&self, name: &TableName, id: TableId, replace: bool) -> Result<()> {
        name.check()?;
        self.commit(|catalog| {
            let add = CatalogChange::AddTable(name.clone(), id);
            match catalog.table(name) {
                Err(_) => Ok(vec![add]),
                Ok((taken, _)) if replace => Ok(vec![CatalogChange::DropTable(taken.clone()), add]),
                Ok((taken, _)) => {
                    Err(Error::AlreadyExists { entity: Entity::Table, name: taken.to_string() })
                }
            }
        })
    }

    /// Frees a table's name. Its files stay.
    pub fn drop_table(&self, name: &TableName) -> Result<()> {
        self.commit(|catalog| Ok(vec![CatalogChange::DropTable(catalog.table(name)?.0.clone())]))
    }

    /// Forgets a dropped table, whose files are gone.
    pub fn forget_table(&self, id: TableId) -> Result<()> {
        self.commit(|_| Ok(vec![CatalogChange::ForgetTable(id)]))
    }

    fn commit(&self, changes: impl Fn(&Catalog) -> Result<Vec<CatalogChange>>) -> Result<()> {
        let _turn = self.0.take_turn();
        let transaction = TransactionId::new(self.0.environment.random());
        let mut backoff = Backoff::new(self.0.environment.as_ref());
        loop {
            let mut state = self.head()?;
            let edit = CatalogEdit::new(self.0.stamp_after(&state, transaction)?, changes(&state)?);
            Arc::make_mut(&mut state).apply(&edit).map_err(Error::invalid)?;
            if self.0.propose(&Proposal { entry: &edit, state: &state, files: &[] })? == Slot::Ours
            {
                return Ok(());
            }
            backoff.wait();
        }
    }
}

impl Entry for CatalogEdit {
    fn stamp(&self) -> Stamp {
        self.stamp
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.to_bytes()
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, Flaw> {
        Self::from_bytes(bytes)
    }
}

impl State for Catalog {
    type Entry = CatalogEdit;

    fn stamp(&self) -> Stamp {
        self.stamp()
    }

    fn features(&self) -> &Features {
        self.features()
    }

    fn apply(&mut self, edit: &CatalogEdit) -> Result<(), Flaw> {
        self.apply(edit)
    }

    fn load(folder: &Folder, path: &str) -> Result<Self> {
        Self::from_bytes(&read_referenced(folder, path)?).map_err(|flaw| flaw.in_file(path))
    }

    fn save(&self, _folder: &Folder, _previous: Option<&str>) -> Result<Vec<u8>> {
        Ok(self.to_bytes())
    }
}
