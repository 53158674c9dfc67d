//! The database's own log.

use std::sync::Arc;

use fragmenta_format::{
    Catalog, CatalogChange, CatalogEdit, Definition, Error, Features, Flaw, Folder, Object, Result,
    Stamp, TableId, TableName, TransactionId,
};
use fragmenta_store::Store;

use crate::log::{Entry, Log, Proposal, Slot, State, read_referenced};
use crate::{Backoff, Environment, objects};

/// Maps names to tables and holds the views, under the same protocol as a table's log.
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

    /// The latest version that this handle has seen. It may be out of date, and costs no request.
    pub fn last_seen(&self) -> Option<Arc<Catalog>> {
        self.0.last_seen()
    }

    /// Gives `name` to a table, which with a `definition` is a materialized view. With `replace`, another of
    /// that kind that has the name is dropped in the same commit.
    pub fn add_table(
        &self,
        name: &TableName,
        id: TableId,
        definition: Option<&Definition>,
        replace: bool,
    ) -> Result<()> {
        name.check()?;
        let object = definition
            .map_or_else(|| Object::Table(name.clone()), |definition| definition.object.clone());
        self.commit(|catalog| {
            let mut changes = objects::make_way(catalog, &object, replace)?;
            changes.push(CatalogChange::AddTable(name.clone(), id));
            changes.extend(
                definition.map(|definition| objects::define(catalog, definition)).transpose()?,
            );
            Ok(changes)
        })
    }

    /// Gives `name` to a companion of the table `owner`, and drops any that had it.
    pub fn add_companion(&self, owner: TableId, name: &TableName, id: TableId) -> Result<()> {
        self.commit(|catalog| {
            if catalog.table(&name.owner())?.1 != owner {
                return Err(Error::conflict(format!("'{}' was replaced", name.owner())));
            }
            let old = catalog.table(name).ok().map(|_| CatalogChange::DropTable(name.clone()));
            Ok(old.into_iter().chain([CatalogChange::AddTable(name.clone(), id)]).collect())
        })
    }

    /// Stores a view, an arrangement or a cluster.
    pub fn define(&self, definition: &Definition, replace: bool) -> Result<()> {
        definition.object.relation().map_or(Ok(()), TableName::check)?;
        self.commit(|catalog| {
            let mut changes = objects::make_way(catalog, &definition.object, replace)?;
            changes.push(objects::define(catalog, definition)?);
            Ok(changes)
        })
    }

    /// Frees an object's name, and if it is to `cascade` those of all that needs it. A table's files stay.
    pub fn drop_object(&self, object: &Object, cascade: bool) -> Result<()> {
        self.commit(|catalog| objects::remove(catalog, object, cascade))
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
