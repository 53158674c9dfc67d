//! Defines views and arrangements, and connects the engine's maintenance to their refresh.
//!
//! The crate `fragmenta-views` keeps their rows current.

pub(crate) mod define;
mod reads;
mod text;

use std::sync::Arc;

use fragmenta::views::Refresher;
use fragmenta::{Database, Result, Table};
use fragmenta_provider::formula::SqlCompiler;
use fragmenta_views::materialized::{self, RefreshOptions};
use fragmenta_views::{Round, ViewCache};

pub(crate) use self::text::current_text;
pub use self::text::view_query;
use crate::catalog::SqlPlanner;
use crate::runtime::with_runtime;

/// Returns a handle that can compute the formulas that SQL has stored, and follow sources and refresh views during
/// [`maintenance`](Database::maintenance).
///
/// The caller needs no Tokio runtime. The database of a [`Session`](crate::Session) is already such a handle.
pub fn with_sql(database: &Database) -> Database {
    with_shared_cache(database, Arc::default())
}

pub(crate) fn with_shared_cache(database: &Database, cache: Arc<ViewCache>) -> Database {
    database
        .with_compiler(Arc::new(SqlCompiler))
        .with_follower(Arc::new(fragmenta_sources::PostgresFollower))
        .with_refresher(Arc::new(SqlRefresher { cache, round: None }))
}

#[derive(Debug)]
struct SqlRefresher {
    cache: Arc<ViewCache>,
    round: Option<Arc<Round>>,
}

impl Refresher for SqlRefresher {
    fn reads_the_past(&self, query: &str) -> bool {
        crate::syntax::reads_the_past(query)
    }

    fn refresh(&self, view: &Table) -> Result<bool> {
        let options = RefreshOptions { is_full: false, round: self.round.clone() };
        let refresh = || {
            materialized::refresh(view.database(), &self.cache, &SqlPlanner, view.name(), options)
        };
        Ok(with_runtime(refresh)?.has_committed)
    }

    fn compact_state(&self, view: &Table) -> Result<()> {
        materialized::compact_state(view)
    }

    fn for_round(&self) -> Box<dyn Refresher> {
        Box::new(Self { cache: self.cache.clone(), round: Some(Arc::default()) })
    }
}
