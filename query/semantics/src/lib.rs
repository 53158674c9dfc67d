//! What a query means: our corrections to DataFusion. This crate knows no tables.
//!
//! A statement passes through the corrections in this order:
//!
//! 1. [`bound_statement`] refuses a statement whose plan would be out of proportion. [`syntax::normalize`] refuses
//!    the clauses that nothing would carry out, and rewrites the spellings that DataFusion lacks or misreads.
//! 2. [`mark_scopes`] marks each `SELECT` whose meaning depends on its tables' columns, such as one with
//!    `USING`. Such a `SELECT` is rewritten while it is planned.
//! 3. The analyzer of [`state`] gives operands a common type, lets DataFusion insert its casts, and then
//!    replaces the operators and casts that could give a wrong value.
//!
//! The analyzer may run on a plan any number of times: a second run changes nothing.

mod analyzer;
mod bags;
mod choices;
mod convert;
mod date_trunc;
mod growth;
mod kernel;
mod numbers;
mod operands;
mod order;
mod patterns;
mod quantified;
mod scope;
mod session;
mod sorted_input;
mod subquery;
pub mod syntax;
mod tuple_set;
mod zone;

pub use convert::assign;
pub use growth::{COLUMNS, bound_statement, check_plan, is_large, past_limit};
pub use order::without_order_key;
pub use scope::{MergedColumns, mark_scopes};
pub use session::{start_clock, state};
pub use tuple_set::tuple_parts;
pub use zone::DEFAULT_TIME_ZONE;
