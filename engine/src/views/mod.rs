//! The storage side of views, for the query layer that is built on the engine.
//!
//! The engine stores the definitions of views and the rows of materialized views, and reports what
//! changed in their sources. It never interprets a query. Applications create and refresh views
//! through `fragmenta-sql`.

mod replace;
mod rows;
mod sources;
mod state;
mod status;

use std::sync::Arc;

use fragmenta_commit::CatalogAction;
use fragmenta_format::{Definition, Object, ObjectId};

pub use self::sources::Difference;
pub use self::state::{StateFile, StateFiles};
pub use self::status::{SEMANTICS_ID, ViewStatus};
pub use crate::handle::Refresher;
use crate::{Database, Error, Result, Timestamp};

impl Database {
    /// Returns the definitions of the views, arrangements and clusters, oldest first.
    pub fn definitions(&self) -> Result<Vec<Arc<Definition>>> {
        Ok(self.head()?.definitions().to_vec())
    }

    /// Returns the time by the database's clock, which a view's filters on the time compare with.
    pub fn now(&self) -> Timestamp {
        self.shared.environment.now()
    }

    /// Returns every definition that depends on `object`, directly or indirectly.
    pub fn dependants(&self, object: &Object) -> Result<Vec<Arc<Definition>>> {
        Ok(self.head()?.dependants(object).into_iter().cloned().collect())
    }

    /// Stores the definition of a view, an arrangement or a cluster. Conflicts if one of its
    /// dependencies was dropped or replaced.
    pub fn define(&self, mut definition: Definition, replace: bool) -> Result<()> {
        if let Object::Table(_) | Object::MaterializedView(_) = definition.object {
            return Err(Error::invalid(format!(
                "{} has rows, so create it with Database::create_table or Database::materialize",
                definition.object
            )));
        }
        definition.id = ObjectId::new(self.shared.environment.random());
        self.shared
            .catalog
            .commit(vec![CatalogAction::Define { definition: Arc::new(definition), replace }])
    }

    /// Drops `object` and its arrangements. If other objects depend on it, they are dropped too
    /// with `cascade`, and otherwise the call fails.
    pub fn drop_object(&self, object: &Object, cascade: bool) -> Result<()> {
        let drop = CatalogAction::Drop { object: object.clone(), cascade, purge: false };
        self.using_spare_reserve(|| self.shared.catalog.commit(vec![drop.clone()]))
    }
}
