//! What the engine does for views: it keeps their definitions and their rows, and tells what changed in their sources.
//!
//! It reads no query. `fragmenta-sql` does, and works out a view's rows.

mod replace;
mod rows;
mod sources;
mod status;

use std::sync::Arc;

use fragmenta_commit::CatalogAction;
use fragmenta_format::{Definition, Object, ObjectId};

pub use self::sources::Difference;
pub use self::status::{SEMANTICS_ID, ViewStatus};
pub use crate::handle::Refresher;
use crate::{Database, Error, Result};

impl Database {
    /// The views, arrangements and clusters, oldest first.
    pub fn definitions(&self) -> Result<Vec<Arc<Definition>>> {
        Ok(self.head()?.definitions().to_vec())
    }

    /// All that needs an object, directly or not.
    pub fn dependants(&self, object: &Object) -> Result<Vec<Arc<Definition>>> {
        Ok(self.head()?.dependants(object).into_iter().cloned().collect())
    }

    /// Stores a view, an arrangement or a cluster. It conflicts if something that it needs was dropped or replaced.
    pub fn define(&self, mut definition: Definition, replace: bool) -> Result<()> {
        if let Object::Table(_) | Object::MaterializedView(_) = definition.object {
            return Err(Error::invalid(format!("{} is created with its rows", definition.object)));
        }
        definition.id = ObjectId::new(self.shared.environment.random());
        self.shared
            .catalog
            .commit(vec![CatalogAction::Define { definition: Arc::new(definition), replace }])
    }

    /// Drops an object, and its own arrangements. If anything else needs it, that is an error unless it is to `cascade`.
    pub fn drop_object(&self, object: &Object, cascade: bool) -> Result<()> {
        let drop = CatalogAction::Drop { object: object.clone(), cascade, purge: false };
        self.using_spare_reserve(|| self.shared.catalog.commit(vec![drop.clone()]))
    }
}
