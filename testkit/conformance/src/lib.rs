//! The conformance suite for index methods that filter rows, whether built in or your own. It does not need the engine.
//!
//! [`check`] builds segments of random keys, for each type that a method can search. It compares searches of them with
//! a model that knows nothing of the key encoding. The inputs are the same on every run.
//!
//! ```
//! let zonemap = fragmenta_indexes::method("zonemap")?;
//! fragmenta_conformance::check(zonemap, &[("rows_per_zone", "3")])?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod domain;
mod sample;
mod segment;
mod suite;

pub use segment::Segment;
pub use suite::{Failure, check};
