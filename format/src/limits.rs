//! Limits on the size of input. `docs/limits.md` lists these and the other limits.

/// The maximum number of columns in a table.
pub const COLUMNS: usize = 10_000;

/// The maximum size of one string or binary value, in bytes.
pub const VALUE_BYTES: usize = 1 << 30;

/// The maximum size of a full-text query's JSON, in bytes.
pub const QUERY_BYTES: usize = 1 << 20;
