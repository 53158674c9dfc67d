//! Sizes past which input is refused. `docs/limits.md` lists the others.

/// The columns of one table.
pub const COLUMNS: usize = 10_000;

/// The bytes of one string or binary value.
pub const VALUE_BYTES: usize = 1 << 30;

/// The bytes of a full-text query's JSON.
pub const QUERY_BYTES: usize = 1 << 20;
