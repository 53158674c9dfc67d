//! Row ids, sets of rows, and the algebra of [`Coverage`].
//!
//! Everything that Fragmenta derives from a table's rows carries the set of rows for which it is
//! current. This crate is that arithmetic. It does no I/O and knows nothing of Arrow.
//!
//! ```
//! use fragmenta_coverage::{Coverage, RowId, RowSet};
//!
//! let live = RowSet::consecutive(RowId::new(0), 150);
//! let mut coverage = Coverage::new(RowSet::consecutive(RowId::new(0), 100));
//! coverage.shrink(&[RowId::new(7)].into_iter().collect());
//!
//! // A refresh builds the 50 appended rows and the one that changed.
//! assert_eq!(coverage.missing(&live).len(), 51);
//! ```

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
