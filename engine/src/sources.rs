//! The storage side of sources, for the crate that follows upstream databases.
//!
//! The engine stores each source's progress, and keeps everyone but its follower from writing its subsources.
//! Applications create sources through `fragmenta-sql`.

use std::collections::HashSet;
use std::sync::Arc;

use fragmenta_commit::CatalogAction;
use fragmenta_format::{Catalog, Definition, Object, SourceProgress};

pub use crate::handle::Follower;
use crate::handle::Settings;
use crate::{Database, Error, ObjectId, Result, Snapshot, Table};

/// A source, as it was at one position of the database's log.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Source {
    /// The source's name and options.
    pub definition: Arc<Definition>,
    /// The connection that it uses.
    pub connection: Arc<Definition>,
    /// How far the source has read the upstream database's log.
    pub progress: SourceProgress,
    /// The source's subsources that still exist, in order of name.
    pub tables: Vec<Table>,
}

impl Database {
    /// Returns the source with this name.
    pub fn source(&self, name: &str) -> Result<Source> {
        self.source_in(&*self.head()?, name)
    }

    /// Returns the sources, oldest first.
    pub fn sources(&self) -> Result<Vec<Source>> {
        let catalog = self.head()?;
        let sources =
            catalog.definitions().iter().filter_map(|definition| match &definition.object {
                Object::Source(name) => Some(self.source_in(&catalog, name)),
                _ => None,
            });
        sources.collect()
    }

    fn source_in(&self, catalog: &Catalog, name: &str) -> Result<Source> {
        let find = |object: &Object| {
            catalog.object(object)?;
            catalog
                .definition(object)
                .cloned()
                .ok_or_else(|| Error::missing(object.entity(), object.name()))
        };
        let definition = find(&Object::Source(name.to_owned()))?;
        let connection = definition
            .dependencies
            .first()
            .ok_or_else(|| Error::invalid(format!("source '{name}' has no connection")))?;
        let progress =
            catalog.progress().get(&definition.id).map(Arc::as_ref).cloned().unwrap_or_default();
        let ids: HashSet<&ObjectId> = progress.tables.iter().collect();
        let tables = catalog.tables().filter(|(_, id)| ids.contains(&ObjectId::from(*id)));
        let tables = tables.map(|(name, _)| self.table_in(catalog, name)).collect::<Result<_>>()?;
        Ok(Source { connection: find(&connection.object)?, definition, progress, tables })
    }

    /// Stores the next revision of the progress of `source`. Conflicts if another process has stored one since `source`
    /// was read. In a transaction, it commits together with the rows that it accounts for.
    pub fn advance_source(&self, source: &mut Source) -> Result<()> {
        source.progress.revision += 1;
        let advance =
            CatalogAction::AdvanceSource(source.definition.id, source.progress.clone().into());
        self.monitor().watch(|| self.shared.catalog.commit(vec![advance]))
    }

    /// Returns a handle that writes subsources, and no other tables.
    #[must_use]
    pub fn as_follower(&self) -> Self {
        self.with(Settings { is_follower: true, ..self.settings.clone() })
    }
}

impl Snapshot {
    /// Fails if this is the latest version of a subsource that has stopped, or whose first copy is unfinished.
    pub(crate) fn check_followed(&self) -> Result<()> {
        match self.manifest().subsource_error() {
            Some(reason) if self.is_current && !self.table.database.settings.is_follower => {
                Err(Error::invalid(format!(
                    "subsource '{}' cannot be read: {reason}",
                    self.table.name()
                )))
            }
            _ => Ok(()),
        }
    }
}
