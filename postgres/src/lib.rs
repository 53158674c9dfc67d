//! PostgreSQL's types, its text and binary forms of values, and its error codes.
//!
//! The server and the sources share this crate. It touches no socket and no table.

mod column;
mod decode;
mod encode;
pub mod error;
mod fields;
mod json;
mod numeric;
mod time;
mod types;

pub use column::{Column, HIDDEN_SUFFIX, formats};
pub use decode::{decode, parameter};
pub use encode::Cells;
pub use fields::Fields;
pub use time::{EPOCH_MICROS, Zone};
pub use types::{Scalar, Type};
