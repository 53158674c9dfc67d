//! Limits the size of a plan relative to its statement, and the size of a computed value.
//!
//! DataFusion inlines a `WITH` query or a view at each use, and some of its rules copy an operand.
//! With nesting, both grow exponentially. These modules avoid the copies where they can, and
//! otherwise reject the statement before the large plan is built.

mod fence;
mod plan;
mod pushdown;
mod statement;
mod values;

pub(crate) use self::fence::{AddFences, RemoveFences, would_cross_a_fence};
pub use self::plan::{check_plan, is_large};
pub(crate) use self::pushdown::is_too_large_for_pushdown;
pub use self::statement::bound_statement;
pub(crate) use self::values::bounded;

/// The maximum number of columns in a query's result.
pub const COLUMNS: usize = 10_000;

/// The maximum nesting depth of subqueries in expressions. DataFusion's plan checks take twice as
/// long with each level.
const MAX_SUBQUERY_LEVELS: usize = 12;

/// Returns the error message for a statement that has more than `limit` of `what`.
pub fn past_limit(limit: usize, what: &str) -> String {
    format!("the statement passes the limit of {limit} {what}")
}

fn too_many_subquery_levels() -> String {
    past_limit(
        MAX_SUBQUERY_LEVELS,
        "subqueries within each other; write the inner ones as WITH queries",
    )
}
