//! Limits on the size of input. `docs/limits.md` lists these and the other limits.

/// The maximum number of columns in a table.
pub const COLUMNS: usize = 10_000;

/// The maximum size of one string or binary value, in bytes.
pub const VALUE_BYTES: usize = 1 << 30;

/// The maximum size of a full-text query's JSON, in bytes.
pub const QUERY_BYTES: usize = 1 << 20;

/// The maximum number of words and phrases in a typed query.
pub const TYPED_WORDS: usize = 1024;

/// The maximum number of those that are prefixes.
pub const TYPED_PREFIXES: usize = 32;

/// The maximum number of terms that a prefix stands for.
pub const PREFIX_TERMS: usize = 1000;
