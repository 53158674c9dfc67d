//! What a query means in Fragmenta. This crate corrects DataFusion where it would ignore a clause,
//! return a wrong value, or build a plan of unbounded size. It knows nothing about tables or
//! storage.
//!
//! A statement passes through the corrections in this order:
//!
//! 1. [`bound_statement`] rejects a statement whose plan would be far larger than its text.
//! 2. [`syntax::normalize`] rejects the clauses that DataFusion would silently ignore, and rewrites
//!    the syntax that it lacks or misreads.
//! 3. [`mark_scopes`] marks each `SELECT` whose meaning depends on its tables' columns, such as one
//!    with `USING`. A marked `SELECT` is rewritten during planning, when the columns are known.
//! 4. The caller plans the statement with the session from [`state`], and [`check_plan`] checks the
//!    size of the plan.
//! 5. The session's analyzer converts operands to a common type, lets DataFusion insert its casts,
//!    and then replaces the operators and casts that could return a wrong value.
//!
//! The analyzer is idempotent: a second run on the same plan changes nothing.

mod amended;
mod analyzer;
mod ast;
mod conditionals;
mod convert;
mod date_trunc;
mod expressions;
mod intervals;
mod joins;
mod json;
mod kernel;
mod limits;
mod logical_time;
mod numbers;
mod operands;
mod order;
mod patterns;
mod quantified;
mod scope;
mod session;
mod set_operations;
mod sorted_input;
mod subquery;
pub mod syntax;
mod timestamps;
mod tuple_set;
pub mod walk;
mod zone;

pub use convert::assign;
pub use limits::{COLUMNS, bound_statement, check_plan, is_large, past_limit};
pub use order::{ORDER_KEY_FUNCTION, bare_sort_key, with_single_zero, without_order_key};
pub use scope::{LateralCall, MergedColumns, mark_scopes};
pub use session::{start_clock, state};
pub use tuple_set::tuple_parts;
pub use zone::DEFAULT_TIME_ZONE;
