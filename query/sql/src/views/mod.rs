//! Views, and the two ways to keep their rows: materialized views and arrangements.
//!
//! One mechanism, in [`delta`], feeds both.

mod arranged;
pub(crate) mod define;
mod delta;
mod first_types;
pub(crate) mod materialized;
mod moment;
mod plan;
mod reads;
mod stored;
mod text;

use std::sync::Arc;

use fragmenta::views::Refresher;
use fragmenta::{Database, Error, Result, Table};
use fragmenta_format::Definition;

pub(crate) use self::arranged::{Access, Arrangement, Kind, Memory, keys_of};
pub(crate) use self::delta::{Keyed, Keys, Physical, retyped, test};
pub(crate) use self::moment::Moment;
pub(crate) use self::plan::{Reading, flow_of, provider};
pub(crate) use self::text::current_text;
pub use self::text::view_query;
use crate::SqlCompiler;
use crate::bridge::with_a_runtime;

/// The cluster that always exists, and that a session starts in.
pub(crate) const DEFAULT_CLUSTER: &str = "default";

/// A handle that can do what SQL has defined: compute its formulas, and refresh its materialized views in
/// [`maintenance`](Database::maintenance). It needs no Tokio runtime. A [`Session`](crate::Session)'s database is one already.
pub fn with_sql(database: &Database) -> Database {
    sharing(database, Arc::default())
}

pub(crate) fn sharing(database: &Database, memory: Arc<Memory>) -> Database {
    database.with_compiler(Arc::new(SqlCompiler)).with_refresher(Arc::new(SqlRefresher(memory)))
}

#[derive(Debug)]
struct SqlRefresher(Arc<Memory>);

impl Refresher for SqlRefresher {
    fn reads_the_past(&self, query: &str) -> bool {
        crate::syntax::reads_the_past(query)
    }

    fn refresh(&self, view: &Table) -> Result<()> {
        with_a_runtime(|| {
            materialized::refresh(view.database(), &self.0, view.name(), false).map(drop)
        })
    }
}

/// Says whose query it was that failed.
fn failed(definition: &Definition, error: Error) -> Error {
    match error {
        Error::InvalidInput { message } => {
            Error::invalid(format!("{} cannot be brought up to date: {message}", definition.object))
        }
        Error::MemoryLimit { message } => Error::MemoryLimit {
            message: format!("{} cannot be brought up to date: {message}", definition.object),
        },
        other => other,
    }
}
