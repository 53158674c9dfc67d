#![doc = include_str!("../README.md")]

mod coverage;
mod fragment_set;
mod id;
mod row_list;
mod row_set;

pub use coverage::Coverage;
pub use fragment_set::FragmentSet;
pub use id::{FragmentId, RowAddress, RowId};
pub use row_list::{RowList, Span};
pub use row_set::RowSet;
