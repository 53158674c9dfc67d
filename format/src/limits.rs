//! Limits on the size of input. `docs/limits.md` lists these and the other limits.

/// The maximum number of columns in a table.
pub const COLUMNS: usize = 10_000;

/// The maximum size of one string or binary value, in bytes.
pub const VALUE_BYTES: usize = 1 << 30;

/// The maximum size of a full-text query's JSON, in bytes.
pub const QUERY_BYTES: usize = 1 << 20;

/// The maximum number of words and phrases in a `query_string` query, which is text as typed into a search box.
pub const TYPED_WORDS: usize = 1024;

/// The maximum number of prefixes, such as `pre*`, in a `query_string` query.
pub const TYPED_PREFIXES: usize = 32;

/// The maximum number of terms that one prefix expands to.
pub const PREFIX_TERMS: usize = 1000;
