//! Predicates, and the key encoding that they are decided in.
//!
//! A user writes a [`Predicate`]. Binding it to a schema gives its normal form, a [`Condition`],
//! whose leaves are sets of [`Keys`]. Indexes and scans both answer in those keys, which is why they
//! agree. This crate does no I/O and knows no SQL.
//!
//! ```
//! use arrow::array::record_batch;
//! use fragmenta_filter::col;
//!
//! let rows = record_batch!(("n", Int32, [Some(2), Some(4), None]))?;
//! let condition = (!col("n").gt(2.5)).bind(&rows.schema())?;
//! assert_eq!(condition.evaluate(&rows)?.iter().collect::<Vec<_>>(), [true, false, false]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bind;
mod condition;
mod error;
mod expression;
mod key;
mod key_set;
mod place;
mod predicate;
mod value;

pub use condition::Condition;
pub use error::FilterError;
pub use expression::Expression;
pub use key::{KeyShape, KeyValues, Keys, word_at_or_after};
pub use key_set::{KeyRange, KeySet};
pub use predicate::{Column, Predicate, col};
pub use value::Value;
