//! Keeps a spreadsheet from running the text of a CSV file as a formula.
//!
//! Such text is prefixed with an apostrophe. Text that already has apostrophes before a formula gets one more,
//! so removing one apostrophe always restores the value.

/// Whether `text` must be prefixed with an apostrophe.
pub(crate) fn needs_escape(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@'])
}

/// Returns the original value, if `text` is an escaped formula.
pub(crate) fn unescape(text: &str) -> Option<&str> {
    text.strip_prefix('\'').filter(|rest| needs_escape(rest))
}
