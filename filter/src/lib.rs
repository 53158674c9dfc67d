//! Predicates, and the key encoding in which they are evaluated.
//!
//! A user writes a [`Predicate`]. Binding it to a schema produces its normal form, a [`Condition`],
//! in which each leaf applies a [`Query`] to an [`Operand`]. Indexes and scans answer those queries
//! with the same [`Keys`], so they always agree. This crate does no I/O and knows no SQL.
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
mod decode;
mod error;
mod expression;
mod geometry;
mod join;
mod key;
mod key_filter;
mod key_set;
mod labels;
mod operand;
mod place;
mod predicate;
mod query;
mod text;
mod tuple;
mod value;

pub use condition::{Condition, Leaf};
pub use decode::values_of;
pub use error::FilterError;
pub use expression::{Compiler, Expression, Formula};
pub use geometry::{Bounds, Geometries, Geometry, Region, Relation};
pub use key::{KeyShape, KeyValues, Keys, word_at_or_after};
pub use key_filter::KeyFilter;
pub use key_set::{KeyRange, KeySet};
pub use labels::{Labels, Lists};
pub use operand::{Operand, col, point};
pub use predicate::Predicate;
pub use query::Query;
pub use text::{
    Analyzer, FOLDING_VERSION, LANGUAGES, Literals, Pattern, Phrase, Tokenizer, Words, fold_case,
    is_text, texts,
};
pub use tuple::tuple_part;
pub use value::Value;
