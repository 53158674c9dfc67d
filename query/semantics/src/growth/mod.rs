//! Keeps a plan in proportion to its statement, and a value within the limit on its size.
//!
//! DataFusion writes a `WITH` query or a view out at each use, and some of its rules copy an operand. Under nesting,
//! either multiplies. What can be shared is shared here, and the rest is refused before it is built.

mod fence;
mod plan;
mod pushdown;
mod statement;
mod values;

pub(crate) use self::fence::{AboveNoFence, AddFences, RemoveFences};
pub use self::plan::{check_plan, is_large};
pub(crate) use self::pushdown::BoundedPushdown;
pub use self::statement::bound_statement;
pub(crate) use self::values::bounded;

/// The columns of a query.
pub const COLUMNS: usize = 10_000;

/// Subqueries in expressions within each other. DataFusion's checks of a plan take twice as long with each level.
const SUBQUERY_LEVELS: usize = 12;

/// The message for a statement that has more than `limit` of `what`.
pub fn past_limit(limit: usize, what: &str) -> String {
    format!("the statement passes the limit of {limit} {what}")
}

fn too_many_subquery_levels() -> String {
    past_limit(
        SUBQUERY_LEVELS,
        "subqueries within each other; write the inner ones as WITH queries",
    )
}
